"""Where focus is lost, from the blur that is measured at each cell."""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.quality.lattice import Lattice, Mask, grown

_LOST_FROM_UM = 1.9  # as the sigma of a Gaussian
_NEIGHBOURHOOD_SQUARES = 9
_FEWEST_BLURRED = 5
_NEAR_CELL_SQUARES = 2


def lost_focus(lattice: Lattice, index: NDArray[np.intp], blur_um: NDArray[np.floating]) -> Mask:
    """The squares around which most cells are blurred. `index` has the square of each cell."""
    blurred = index[blur_um >= _LOST_FROM_UM]
    if len(blurred) < _FEWEST_BLURRED:
        return np.zeros(lattice.squares.shape, np.bool_)
    here, size = lattice.counts(blurred), (_NEIGHBOURHOOD_SQUARES,) * 2
    around, everyone = (
        cv2.boxFilter(counts, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
        for counts in (here, lattice.counts(index))
    )
    is_mostly_blurred = (around >= _FEWEST_BLURRED) & (2 * around > everyone)
    return np.asarray(is_mostly_blurred & grown(here > 0, _NEAR_CELL_SQUARES))
