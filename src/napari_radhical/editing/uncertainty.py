"""Where a person's time is best spent."""

import numpy as np

from napari_radhical.geometry import Box
from napari_radhical.results.result import Result

_SIDE_UM = 96
_EMPHASIS = 3  # So that one nucleus in real doubt outweighs a crowd of sure ones.


def next_doubtful(result: Result, seen: set[Box]) -> Box | None:
    """The square with the most doubt among its nuclei, of those neither reviewed nor `seen`."""
    cells, side = result.nuclei, round(_SIDE_UM / result.mpp)
    rows = np.flatnonzero(result.in_region)
    y, x = (cells[axis][rows].astype(np.int32) for axis in "yx")
    doubt, grid = (1 - cells["confidence"][rows]) ** _EMPHASIS, result.bounds.scaled(1 / side)
    for box in result.corrections.reviewed:
        doubt = doubt * ~box.holds(y, x)
    totals = np.bincount(y // side * grid.right + x // side, doubt, grid.area).reshape(grid.shape)
    for box in seen:
        totals[box.top // side, box.left // side] = 0
    row, column = divmod(int(totals.argmax()), grid.right)
    return Box.pixel(row, column).scaled(side).clipped(result.bounds) if totals.any() else None
