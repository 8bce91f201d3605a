"""Groups accepted pixels into nuclei by their votes.

A vote is the place that a pixel's network predicts for the centre of its nucleus. Votes are counted
on a grid, each peak of the count is one nucleus, and a pixel joins the peak nearest to its vote.
Touching nuclei come apart because their pixels vote for different centres.

Every step is local and counts in whole numbers, so a nucleus is the same in any tile that holds
`REACH_UM` around its centre.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.arrays import Array, add_at, cast, namespace, nonzero, to_host
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.pixels import Pixels
from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.cascade.transfers import beside
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.cells.tidying import (
    SMALLEST_NUCLEUS_UM2,
    fill_holes,
    is_sliver,
    join_segments,
    keep_largest_parts,
    segment_keys,
)
from napari_radhical.geometry import Box
from napari_radhical.networks.outputs import VOTE_UNIT_UM

# Votes are counted on a grid whose cells are about 1 µm wide. These three are in such cells.
_LONGEST_VOTE = 17
_JOIN_RADIUS = 3.2
_PEAK_RADIUS = 3.3
# The farthest that anything can affect a nucleus from: a vote's length, two joining radii, a peak's
# radius and the smoothing.
REACH_UM = 32
_SMALLEST_PEAK_UM2 = 1.3
_SLIVER_UM = 3.0
_SMOOTHING_GAIN = 16
_EDGE = 8  # the width of the border of empty cells around the votes


class CentreVotes:
    """Collects the accepted pixels of a tile's window with their votes, and makes nuclei of them.

    A pixel accepted at a coarse level stands for a square of the finest level's pixels, and its
    vote weighs as much as all of theirs.
    """

    def __init__(self, cascade: Cascade, window: Box) -> None:
        self._cascade = cascade
        self._last = len(cascade.levels) - 1
        self._grid = cascade.levels[-1]
        self._cell_px = max(1, round(1 / self._grid.mpp))
        self._window = cascade.box_at(window, self._last)
        self._cells = self._window.scaled(1 / self._cell_px).grown(_LONGEST_VOTE + _EDGE)
        self._cast: dict[int, list[tuple[Array, ...]]] = {}  # by level

    def cast(self, level: int, pixels: Pixels, doubled_share: Array) -> None:
        """Record the pixels that `level` accepted, and the grid cell that each votes for."""
        cells_per_vote = VOTE_UNIT_UM / self._grid.mpp / self._cell_px
        xp, votes, side = namespace(pixels.y), pixels.votes(), self._side_px(level)
        starts = [self._cascade.descend(at, level, self._last) for at in (pixels.y, pixels.x)]
        cell: Array = 0
        for axis, start in enumerate(starts):
            step = (votes[:, axis] * cells_per_vote).clip(-_LONGEST_VOTE, _LONGEST_VOTE)
            # Whole cells are added as integers: far from the origin, a float32 sum would round.
            whole = start // self._cell_px
            within = cast(start - whole * self._cell_px, "float32") / self._cell_px
            voted = whole + cast(xp.floor(within + (step + side / 2 / self._cell_px)), "int32")
            last = (self._grid.bounds.shape[axis] - 1) // self._cell_px
            cell = cell * self._cells.shape[1] + voted.clip(0, last) - self._cells[axis]
        self._cast.setdefault(level, []).append((*starts, cell, doubled_share))

    def nuclei_centred_in(self, tile: Box, least_confidence: float) -> RunLengthMasks:
        """The nuclei whose peaks lie in `tile`, in level-0 pixels.

        A nucleus's confidence is its pixels' mean probability. Those below `least_confidence` are
        dropped, as are specks and slivers at the slide's edge.
        """
        if not self._cast:
            return RunLengthMasks.empty()
        xp = namespace(next(iter(self._cast.values()))[0][0])
        voters: list[tuple[Any, ...]] = [
            (self._side_px(level), *map(xp.concatenate, zip(*parts, strict=True)))
            for level, parts in self._cast.items()
        ]
        owners, count = self._owners([(side, cell) for side, _, _, cell, _ in voters], tile)
        area: Array = 0
        share_sum: Array = 0
        for (side, *_, share), owner in zip(voters, owners, strict=True):
            area += side**2 * xp.bincount(owner, minlength=count + 1)
            share_sum += side**2 * xp.bincount(owner, cast(share, "float64"), minlength=count + 1)
        confidence = to_host(share_sum) / to_host(area).clip(min=1) / (2 * CERTAIN)
        is_sure = (confidence >= least_confidence) & (to_host(area) > 0)
        is_sure[0] = False  # Owner 0 holds the pixels that voted near none of the tile's peaks.
        keys = []
        for (side, top, left, *_), owner in zip(voters, owners, strict=True):
            kept = nonzero(beside(owner, is_sure)[owner])
            keys += segment_keys(owner[kept], top[kept], left[kept], side, self._window)
        runs = join_segments(xp.concatenate(keys), self._window)
        masks = fill_holes(keep_largest_parts(runs.renumbered()))
        sure = confidence[np.unique(runs.owner)].round(3).astype(np.float32)
        large = masks.areas_px() * self._grid.mpp**2 >= SMALLEST_NUCLEUS_UM2
        large &= ~is_sliver(masks, self._grid.bounds, _SLIVER_UM / self._grid.mpp)
        found = replace(masks, confidence=sure).only(large)
        return found.scaled(self._grid.downsample, self._cascade.slide.bounds)

    def _side_px(self, level: int) -> int:
        return round(self._cascade.levels[level].mpp / self._grid.mpp)

    def _owners(self, voted: list[tuple[int, Array]], tile: Box) -> tuple[list[Array], int]:
        """Find the peaks, and give each vote to the nearest one within `_JOIN_RADIUS`.

        Returns each vote's peak, and the number of peaks. The tile's own peaks count from 1; a vote
        for another tile's peak, or for none, gets 0.
        """
        box, like = self._cells, voted[0][1]
        xp, row = namespace(like), box.shape[1]
        # The tally spans only the rows that got a vote.
        extremes = to_host(xp.stack([end(cell) for _, cell in voted for end in (xp.min, xp.max)]))
        first, last = int(extremes.min()) // row - _EDGE, int(extremes.max()) // row + _EDGE
        cells = [cell - first * row for _, cell in voted]
        tally = xp.zeros((last + 1 - first) * row, dtype=xp.int32, device=like.device)
        for (side, _), cell in zip(voted, cells, strict=True):
            add_at(tally, cell, side**2)
        peaks = _peaks(tally, row, _SMALLEST_PEAK_UM2 / self._grid.mpp**2)
        is_owned = self._cascade.box_at(tile, self._last).holds(
            (peaks // row + first + box.top) * self._cell_px,
            (peaks % row + box.left) * self._cell_px,
        )
        numbers, nearest = cast(xp.cumsum(is_owned, 0) * is_owned, "int32"), tally
        nearest[:] = 0
        for offset in _disc(_JOIN_RADIUS, row)[::-1].tolist():
            nearest[peaks + offset] = numbers
        return [nearest[cell] for cell in cells], len(peaks)


@cache
def _disc_offsets(radius: float) -> NDArray[np.int64]:
    """(y, x) steps of up to `radius`, nearest first."""
    span = range(-int(radius), int(radius) + 1)
    steps = sorted((math.hypot(y, x), y, x) for y in span for x in span)
    return np.array([(y, x) for length, y, x in steps if length <= radius], np.int64)


def _disc(radius: float, row_length: int) -> NDArray[np.int64]:
    offsets = _disc_offsets(radius)
    return offsets[:, 0] * row_length + offsets[:, 1]


def _peaks(tally: Array, row: int, smallest: float) -> Array:
    """Flat indices of the smoothed tally's local maxima. Of equal neighbours the first wins."""
    xp, smooth = namespace(tally), tally
    pairs = xp.empty_like(tally)
    for step in (1, row):  # Smooth in place with the kernel [1, 2, 1], across and then down.
        xp.add(smooth[step:], smooth[:-step], out=pairs[step:])
        xp.add(pairs[step:-step], pairs[2 * step :], out=smooth[step:-step])
    peaks = nonzero(smooth >= math.ceil(smallest * _SMOOTHING_GAIN))
    offsets = _disc(_PEAK_RADIUS, row)[1:]
    for some in (offsets[:4], offsets[4:]):  # The nearest four rule out most candidates.
        rivals = smooth[beside(peaks, some)[:, None] + peaks] + beside(peaks, some < 0)[:, None]
        peaks = peaks[nonzero((smooth[peaks] >= rivals).all(0))]
    return peaks
