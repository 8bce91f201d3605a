"""Where focus is lost, from the blur that is measured at each cell."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.quality.lattice import Lattice, Mask, grown

# As the sigma of a Gaussian. A faint membrane is lost long before a nucleus is.
_LOST_FROM_UM, _MEMBRANES_LOST_FROM_UM = 1.85, 0.95
_NEIGHBOURHOOD_SQUARES = 9
_FEWEST_BLURRED = 5
_NEAR_CELL_SQUARES = 2
_COMPLETE_SHARE = 0.1  # as for a 2+


def lost_focus(
    lattice: Lattice,
    index: NDArray[np.intp],
    blur_um: NDArray[np.floating],
    is_complete: Callable[[], Mask] | None,
) -> Mask:
    """The squares around which most cells are blurred. `index` has the square of each cell.

    `is_complete` is given for a stain of membranes. Less blur then spoils a square, unless complete
    membranes show there all the same.
    """
    lost = _mostly(lattice, index, blur_um >= _LOST_FROM_UM)
    if is_complete is None:
        return lost
    soft = _mostly(lattice, index, blur_um >= _MEMBRANES_LOST_FROM_UM)
    if soft.any():
        soft &= _around(lattice, index[is_complete()]) <= _COMPLETE_SHARE * _around(lattice, index)
    return lost | soft


def _mostly(lattice: Lattice, index: NDArray[np.intp], is_blurred: Mask) -> Mask:
    if len(blurred := index[is_blurred]) < _FEWEST_BLURRED:
        return np.zeros(lattice.squares.shape, np.bool_)
    around = _around(lattice, blurred)
    is_mostly_blurred = (around >= _FEWEST_BLURRED) & (2 * around > _around(lattice, index))
    return np.asarray(is_mostly_blurred & grown(lattice.counts(blurred) > 0, _NEAR_CELL_SQUARES))


def _around(lattice: Lattice, index: NDArray[np.intp]) -> NDArray[np.float32]:
    """How many of these cells are in each square's neighbourhood."""
    size, counts = (_NEIGHBOURHOOD_SQUARES,) * 2, lattice.counts(index)
    sums = cv2.boxFilter(counts, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(sums, np.float32)
