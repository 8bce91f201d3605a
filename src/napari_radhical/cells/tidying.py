"""Makes each nucleus one solid piece, working on its runs with no label image."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from napari_radhical.arrays import Array, cast, in_order, namespace, nonzero, to_host
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.geometry import Box, Indices, expand_ranges

SMALLEST_NUCLEUS_UM2 = 5.0
# Owner, row, column and length share one 64-bit key, which sorts far faster than four arrays.
_PLACE_BITS, _LENGTH_BITS = 16, 8
_ROW = 1 << _PLACE_BITS


def _places(owner: Array, y: Array, x: Array) -> Array:
    """One sort key per pixel, by owner, row and column. The pixel below is `_ROW` further on."""
    return (cast(owner, "int64") * _ROW + y) * _ROW + x


def segment_keys(owner: Array, top: Array, left: Array, side: int, window: Box) -> list[Array]:
    """Encode squares of pixels for `join_segments`, as one integer for each row of each square."""
    keys = _places(owner, top - window.top, left - window.left) << _LENGTH_BITS | side
    return [keys + (row * _ROW << _LENGTH_BITS) for row in range(side)]


def join_segments(keys: Array, window: Box) -> RunLengthMasks:
    """Merge the keys of `segment_keys`, in any order, into sorted runs.

    The merging happens on the keys' device, so only the finished runs are copied from a GPU.
    """
    if not len(keys):
        return RunLengthMasks.empty()
    xp, keys = namespace(keys), in_order(keys)
    starts = keys >> _LENGTH_BITS
    ends = starts + (keys & (1 << _LENGTH_BITS) - 1)
    breaks = nonzero(starts[1:] != ends[:-1])
    firsts, lasts = xp.concatenate([starts[:1], starts[breaks + 1]]), ends[breaks]
    starts, ends = to_host(xp.stack([firsts, xp.concatenate([lasts, ends[-1:]])]))
    fields = (
        starts >> 2 * _PLACE_BITS,
        (starts >> _PLACE_BITS & _ROW - 1) + window.top,
        (starts & _ROW - 1) + window.left,
        ((ends & _ROW - 1) + window.left).clip(max=window.right),
    )
    runs = RunLengthMasks(*(values.astype(np.int32) for values in fields))
    return runs.runs(runs.y < window.bottom)  # Squares overhang the slide's far edges.


def _spans(
    runs: RunLengthMasks, among: RunLengthMasks
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    y, origin = runs.y - among.y.min() + 1, among.left.min()
    return _places(runs.owner, y, runs.left - origin), _places(runs.owner, y, runs.right - origin)


def _parts(runs: RunLengthMasks) -> Indices:
    """Label the connected parts: runs of one owner that touch from row to row share a number."""
    starts, ends = _spans(runs, runs)
    first = np.searchsorted(ends, starts + _ROW, "right").astype(np.int32)
    counts = np.searchsorted(starts, ends + _ROW, "left").astype(np.int32) - first
    edges = np.repeat(np.arange(len(starts), dtype=np.int32), counts), expand_ranges(first, counts)
    graph = coo_array((np.ones(counts.sum()), edges), shape=(len(starts),) * 2)
    parts: Indices = connected_components(graph, directed=False)[1]
    return parts


def is_sliver(outlines: RunLengthMasks, bounds: Box, thinnest_px: float) -> NDArray[np.bool_]:
    """Which nuclei only just reach in over the image's edge, their centres lying outside it."""
    top, left, bottom, right = outlines.extents()
    across = ((left == 0) | (right == bounds.right)) & (right - left < thinnest_px)
    down = ((top == 0) | (bottom == bounds.bottom)) & (bottom - top < thinnest_px)
    return np.asarray(across | down)


def keep_largest_parts(outlines: RunLengthMasks) -> RunLengthMasks:
    if not len(outlines):
        return outlines
    parts = _parts(outlines)
    areas = np.bincount(parts, outlines.right - outlines.left).astype(np.int64)
    ranks = (areas * len(areas) - np.arange(len(areas)))[parts]
    best = np.maximum.reduceat(ranks, outlines.first_runs[:-1])
    return outlines.runs(ranks == best[outlines.owner])


def fill_holes(outlines: RunLengthMasks) -> RunLengthMasks:
    """The masks with their enclosed holes filled.

    A hole is a connected group of gaps between runs, none of which opens to the outside through the
    row above or below.
    """
    owner, y, left, right = outlines.owner, outlines.y, outlines.left, outlines.right
    has_gap = (owner[1:] == owner[:-1]) & (y[1:] == y[:-1])
    before = np.flatnonzero(has_gap)
    if not len(before):
        return outlines
    gaps = RunLengthMasks(owner[before], y[before], right[before], left[before + 1])
    row_starts, row_ends = _spans(_bridged(outlines, has_gap), outlines)
    gap_starts, gap_ends = _spans(gaps, outlines)
    is_open = np.zeros(len(before), bool)
    for step in (-_ROW, _ROW):
        row = np.searchsorted(row_starts, gap_starts + step, "right") - 1
        is_open |= (row < 0) | (row_ends[row] < gap_ends + step)
    parts = _parts(gaps)
    has_gap[before[np.isin(parts, parts[is_open])]] = False
    return _bridged(outlines, has_gap)


def _bridged(outlines: RunLengthMasks, joins_next: NDArray[np.bool_]) -> RunLengthMasks:
    firsts = outlines.runs(np.append(True, ~joins_next))
    return RunLengthMasks(
        firsts.owner, firsts.y, firsts.left, outlines.right[np.append(~joins_next, True)]
    )
