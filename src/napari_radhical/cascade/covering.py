"""Chooses the rectangles to convolve, when a dense level is needed at only some pixels.

A fully convolutional network computes whole rectangles, each with a margin. One large rectangle
wastes work on pixels that nobody needs, and many small ones waste it on margins and calls.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from napari_radhical.geometry import Box

_COST_PER_BLOCK_PX = 7000  # the fixed cost of one more block, in pixels of convolution


def cover(
    asked: NDArray[np.bool_], cell_px: int, sides_px: tuple[int, ...], margin_px: int
) -> Iterator[Box]:
    """Boxes that hold every true cell of `asked`, do not overlap, and are cheap to convolve.

    `asked` is a grid of cells `cell_px` wide, and the boxes are in cells too. A box's cost is that
    of its sides rounded up to one of `sides_px`, plus the network's margin. A box is cut in two for
    as long as that lowers the cost.
    """
    lengths_px = np.arange(max(asked.shape) + 1) * cell_px
    pieces = np.ceil(lengths_px / sides_px[-1]).clip(min=1)
    sides = np.array(sides_px)[np.searchsorted(sides_px, np.ceil(lengths_px / pieces))]
    # A network trims its margins layer by layer, so on average it convolves two thirds of them.
    cost_of_length = (sides + 4 * margin_px / 3) * pieces
    pending = [Box(0, 0, *asked.shape)]
    while pending:
        outer = pending.pop()
        part = asked[outer.top : outer.bottom, outer.left : outer.right]
        rows, columns = (np.flatnonzero(part.any(axis)) for axis in (1, 0))
        if not len(rows):
            continue
        box = Box.around(rows + outer.top, columns + outer.left)
        part = part[box.within(outer)]
        fits = max(box.shape) * cell_px <= sides_px[-1] or box.area == 1
        whole = cost_of_length[list(box.shape)].prod() if fits else np.inf
        (down, at_row), (across, at_column) = (_best_cut(p, cost_of_length) for p in (part, part.T))
        if whole <= min(down, across):
            yield box
        elif down <= across:
            pending += [box._replace(top=box.top + at_row), box._replace(bottom=box.top + at_row)]
        else:
            edge = box.left + at_column
            pending += [box._replace(left=edge), box._replace(right=edge)]


def _best_cut(part: NDArray[np.bool_], cost_of_length: NDArray[np.float64]) -> tuple[float, int]:
    """The cheapest horizontal cut of `part`: its cost, and the first row of the lower half.

    Each half is trimmed to its true cells before it is costed.
    """
    rows = np.flatnonzero(part.any(axis=1))
    if len(rows) < 2:
        return np.inf, 0
    starts, ends = part[rows].argmax(axis=1), part.shape[1] - part[rows, ::-1].argmax(axis=1)
    above, below = (
        (np.maximum.accumulate(ends[::way]) - np.minimum.accumulate(starts[::way]))[::way]
        for way in (1, -1)
    )
    costs = cost_of_length[rows[:-1] + 1] * cost_of_length[above[:-1]]
    costs += cost_of_length[len(part) - rows[1:]] * cost_of_length[below[1:]]
    best = int(costs.argmin())
    return float(costs[best]) + _COST_PER_BLOCK_PX, int(rows[best + 1])
