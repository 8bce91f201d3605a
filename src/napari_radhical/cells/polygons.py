"""Converts run-length masks to polygons and back, without loss.

A pixel is inside a polygon when its centre is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.geometry import Box, Indices, expand_ranges


class Rings(NamedTuple):
    """The outlines of many nuclei and of their holes, as closed rings sorted by nucleus.

    No two rings touch, and none crosses itself.
    """

    xy: NDArray[np.float64]
    starts: Indices  # the index in `xy` of each ring's first point, followed by `len(xy)`
    owner: Indices
    is_hole: NDArray[np.bool_]

    def geometry(self, owner: int) -> shapely.Geometry:
        first, end = np.searchsorted(self.owner, [owner, owner + 1])
        rings = (self.xy[self.starts[at] : self.starts[at + 1]] for at in range(first, end))
        return shapely.build_area(shapely.MultiLineString(list(rings)))


def trace(outlines: RunLengthMasks) -> Rings:
    """The outline of every mask.

    A ring passes through the middle of the left and right edge of each run. Where it turns back, at
    the top or bottom of a shape, it steps half a pixel out to enclose that row's centres.
    """
    x = np.column_stack([outlines.left, outlines.right]).ravel()
    y = np.repeat(outlines.y, 2)
    owner = np.repeat(outlines.owner, 2)
    is_right = np.arange(len(x)) & 1
    following = _following(owner, y, x, is_right)
    order, first = _ring_order(following)
    after, downwards = following[order], 1 - 2 * is_right[order]
    inwards = np.sign(x[after] - x[order])
    # In half pixels: the end itself, then the two corners of a turn.
    xy = np.empty((len(x), 3, 2), np.int64)
    xy[..., 0] = np.column_stack([2 * x[order], 2 * x[order] + inwards, 2 * x[after] - inwards])
    xy[..., 1] = (2 * y[order] + 1)[:, None] + downwards[:, None] * (0, 1, 1)
    turns = y[after] == y[order]
    is_used = np.column_stack([np.ones_like(turns), turns, turns & (abs(x[after] - x[order]) > 1)])
    points, ring = xy[is_used], np.repeat(first, is_used.sum(axis=1))

    is_start = np.append(True, ring[1:] != ring[:-1])
    is_end = np.roll(is_start, -1)
    before, beyond = (np.roll(points, turn, axis=0) - points for turn in (1, -1))
    is_kept = is_start | is_end | (before[:, 0] * beyond[:, 1] != before[:, 1] * beyond[:, 0])
    points, starts = points[is_kept] / 2, np.flatnonzero(is_start[is_kept])
    closed = np.insert(points, np.append(starts[1:], [len(points)]), points[starts], axis=0)
    offsets = np.append(starts + np.arange(len(starts)), [len(closed)]).astype(np.int32)
    return Rings(closed, offsets, owner[ring[is_start]], is_right[ring[is_start]] == 1)


def _following(
    owner: Indices, y: Indices, x: Indices, is_right: NDArray[np.intp]
) -> NDArray[np.intp]:
    """For each end of a run, the index of the next end along its ring.

    A ring goes down through left ends and up through right ends. On the line between two rows, the
    ends that arrive and those that leave pair off from left to right.
    """
    line = owner.astype(np.int64) * (np.ptp(y) + 2) + (y - y.min())
    span = 2 * (int(np.ptp(x)) + 1)
    # At one column a right end comes first, which keeps pixels that touch by a corner apart.
    place = 2 * (x - x.min()) + 1 - is_right
    arriving, leaving = ((line + below) * span + place for below in (1 - is_right, is_right))
    following = np.empty(len(x), np.intp)
    following[np.argsort(arriving, kind="stable")] = np.argsort(leaving, kind="stable")
    return following


def _ring_order(following: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The indices of all run ends in ring order, and for each of them its ring's first end.

    It uses pointer jumping: each pass doubles the distance that is followed along the rings.
    """
    first, to_first = np.arange(len(following)), np.zeros(len(following), np.intp)
    jump, length = following, 1
    while (is_earlier := first[jump] < first).any():
        first = np.where(is_earlier, first[jump], first)
        to_first = np.where(is_earlier, to_first[jump] + length, to_first)
        jump, length = jump[jump], 2 * length
    order = np.argsort(first * length + (-to_first % length), kind="stable")
    return order, first[order]


def rasterise(polygons: Sequence[shapely.Geometry], bounds: Box) -> tuple[RunLengthMasks, Indices]:
    """The masks of the polygons that hold a pixel of `bounds`, and those polygons' indices."""
    parts, whose_part = shapely.get_parts(polygons, return_index=True)
    rings, whose_ring = shapely.get_rings(parts, return_index=True)
    xy, ring = shapely.get_coordinates(rings, return_index=True)
    edges = np.flatnonzero(ring[1:] == ring[:-1])
    rows = np.ceil(np.sort([xy[edges, 1], xy[edges + 1, 1]], axis=0) - 0.5)
    top, bottom = rows.clip(bounds.top, bounds.bottom).astype(np.int32)
    y, edges = expand_ranges(top, bottom - top), np.repeat(edges, bottom - top)
    (x0, y0), (x1, y1) = xy[edges].T, xy[edges + 1].T
    x = np.ceil(x0 + (y + 0.5 - y0) * (x1 - x0) / (y1 - y0) - 0.5).clip(bounds.left, bounds.right)
    owner = whose_part[whose_ring[ring[edges]]].astype(np.int32)
    order = np.lexsort((x, y, owner))
    left, right = x[order].astype(np.int32).reshape(-1, 2).T
    runs = RunLengthMasks(owner[order[::2]], y[order[::2]], left, right).runs(right > left)
    return runs.renumbered(), np.unique(runs.owner)
