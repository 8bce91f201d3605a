"""Separate nuclei from accepted pixels: each votes for a centre, and joins the nearest peak.

Every step is local and counts in whole numbers, so a nucleus is the same in any tile that holds
`REACH_UM` around its centre.
"""

import math
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.outlines import Outlines
from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.cascade.tidying import (
    SMALLEST_NUCLEUS_UM2,
    fill_holes,
    join_segments,
    keep_largest_parts,
)
from napari_radhical.geometry import Box, Indices, expand_ranges
from napari_radhical.networks.outputs import VOTE_UNIT_UM

# Votes are counted in cells of about 1 µm, which is the unit of these four.
_LONGEST_VOTE = 17
_JOIN_RADIUS = 3.2
_PEAK_RADIUS = 3.3
_SMOOTHING = np.array([1, 2, 1], np.float32)
REACH_UM = 32  # a vote's length, two joining radii, a peak's radius and the smoothing
_SMALLEST_PEAK_UM2 = 1.3
_PAD = 8


class Ballots:
    """The accepted pixels of a window, as rectangles of the last level, and where they voted."""

    def __init__(self, cascade: Cascade, window: Box) -> None:
        self._cascade = cascade
        self._last = len(cascade.levels) - 1
        self._grid = cascade.levels[-1]
        self._cell_px = max(1, round(1 / self._grid.mpp))
        self._window = cascade.box_at(window, self._last)
        self._cast: list[tuple[Indices, ...]] = []

    def cast(
        self,
        level: int,
        y: Indices,
        x: Indices,
        votes: NDArray[np.float32],
        doubled_share: NDArray[np.uint16],
    ) -> None:
        cells_per_vote = VOTE_UNIT_UM / self._grid.mpp / self._cell_px
        fields: list[Indices] = []
        for axis, index in enumerate((y, x)):
            size_px = self._grid.bounds.shape[axis]
            start = self._cascade.descend(index, level, self._last)
            stop = np.minimum(self._cascade.descend(index + 1, level, self._last), size_px)
            step = (votes[:, axis] * cells_per_vote).clip(-_LONGEST_VOTE, _LONGEST_VOTE)
            cell = np.floor((start + stop) * (0.5 / self._cell_px) + step).astype(np.int32)
            fields += [start, stop - start, cell.clip(0, (size_px - 1) // self._cell_px)]
        self._cast.append((*fields, doubled_share.astype(np.int32)))

    def nuclei_centred_in(self, tile: Box, least_confidence: float) -> Outlines:
        if not self._cast:
            return Outlines.empty()
        top, height, cell_y, left, width, cell_x, share = map(
            np.concatenate, zip(*self._cast, strict=True)
        )
        box = Box.around(cell_y, cell_x).grown(_PAD)
        cells = (cell_y - box.top) * box.shape[1] + (cell_x - box.left)
        tally = np.bincount(cells, height * width, box.area).astype(np.float32).reshape(box.shape)
        peaks = _peaks(tally, _SMALLEST_PEAK_UM2 / self._grid.mpp**2)

        peak_y, peak_x = np.divmod(peaks, box.shape[1])
        owned = self._cascade.box_at(tile, self._last).holds(
            (peak_y + box.top) * self._cell_px, (peak_x + box.left) * self._cell_px
        )
        nearest = np.full(box.area, -1, np.int32)
        numbers = np.where(owned, np.cumsum(owned) - 1, -1)
        for offset in _disc(_JOIN_RADIUS, box.shape[1])[::-1]:
            nearest[peaks + offset] = numbers
        owner = nearest[cells]

        area, belief = (np.bincount(owner + 1, height * width * weight) for weight in (2, share))
        is_sure = belief >= least_confidence * CERTAIN * area
        rows = np.where((owner >= 0) & is_sure[owner + 1] & (width > 0), height, 0)
        owner, left, width = (np.repeat(values, rows) for values in (owner, left, width))
        outlines = join_segments(owner, expand_ranges(top, rows), left, width, self._window)
        kept = np.flatnonzero(np.bincount(owner)) + 1
        confidence = (belief[kept] / area[kept] / CERTAIN).round(3).astype(np.float32)
        outlines = replace(fill_holes(keep_largest_parts(outlines)), confidence=confidence)
        large = outlines.areas_px() * self._grid.mpp**2 >= SMALLEST_NUCLEUS_UM2
        return outlines.only(large).scaled(self._grid.downsample, self._cascade.slide.bounds)


@cache
def _disc_offsets(radius: float) -> NDArray[np.int32]:
    """(y, x) steps of up to `radius`, nearest first."""
    span = range(-int(radius), int(radius) + 1)
    steps = sorted((math.hypot(y, x), y, x) for y in span for x in span)
    return np.array([(y, x) for length, y, x in steps if length <= radius], np.int32)


def _disc(radius: float, row_length: int) -> Indices:
    offsets = _disc_offsets(radius)
    return offsets[:, 0] * row_length + offsets[:, 1]


def _peaks(tally: NDArray[np.float32], smallest: float) -> Indices:
    """Flat indices of the smoothed tally's local maxima. Of equal neighbours the first wins."""
    smooth = cv2.sepFilter2D(tally, -1, _SMOOTHING, _SMOOTHING).ravel()
    peaks = np.flatnonzero(smooth >= smallest * _SMOOTHING.sum() ** 2)
    for offset in _disc(_PEAK_RADIUS, tally.shape[1])[1:]:
        beats = np.greater if offset < 0 else np.greater_equal
        peaks = peaks[beats(smooth[peaks], smooth[peaks + offset])]
    return peaks.astype(np.int32)
