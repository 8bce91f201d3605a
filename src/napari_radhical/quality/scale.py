"""How far a stated pixel size is from the one that the size and spacing of nuclei suggest."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

FEWEST_NUCLEI = 20
# The upper quartile of area, as fragments and lymphocytes sway it less than the median.
_USUAL_AREA_UM2, _USUAL_SPACING_UM = 42, 8.3
# Models split or join nuclei of an unlikely size, so neither follows the pixel size in full.
_AREA_WEIGHT, _SPACING_WEIGHT = 0.41, 0.52
_BLOCK_ROWS, _MOST_BLOCKS = 2000, 10


def log2_size_error(
    x: NDArray[np.floating], y: NDArray[np.floating], area_um2: NDArray[np.floating], mpp: float
) -> float | None:
    """Of the true pixel size over the stated one. None from too few nuclei."""
    if len(x) < FEWEST_NUCLEI:
        return None
    # Rows that follow each other lie together, so blocks of them keep their neighbours.
    step = math.ceil(len(x) / (_BLOCK_ROWS * _MOST_BLOCKS))
    some = np.arange(len(x)) // _BLOCK_ROWS % step == 0
    points = np.column_stack([x[some], y[some]]) * mpp
    spacing_um = max(float(np.median(KDTree(points).query(points, 2)[0][:, 1])), mpp)
    by_area = math.log2(_USUAL_AREA_UM2 / float(np.percentile(area_um2, 75)))
    return _AREA_WEIGHT * by_area + _SPACING_WEIGHT * math.log2(_USUAL_SPACING_UM / spacing_um)
