"""The live preview: runs the cascade on the part of a slide that is on screen.

Coarse levels are shown first, and each tile's work is cached for the next pan or threshold.
"""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.inference import Memo
from napari_radhical.cascade.routing import Probabilities
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.geometry import Box, Indices
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.execution import map_tiles, worker_count
from napari_radhical.pipeline.jobs import SMALL_TILE_UM, TILE_UM, Job
from napari_radhical.preview.overlays import NOT_ASKED, ProbabilityMap, pack
from napari_radhical.settings import Thresholds

# With its halo, a tile of this size is a single block of the 1 µm network.
LIVE_TILE_UM = 224
_NUCLEI_VISIBLE_UM = 1.0  # per screen pixel
_TILES_PER_FRAME = 48
_CACHE_BYTES = 300 * 2**20


class View(NamedTuple):
    """The part of a slide that is on screen, and how far it is zoomed out."""

    box: Box  # level-0 pixels
    screen_px: float  # level-0 pixels per screen pixel


@dataclass(frozen=True, eq=False)
class Frame:
    """One update of the preview: the levels' probabilities so far, and in the end the nuclei.

    Its images show `box` of a grid that is `downsample` times coarser than level 0.
    """

    box: Box
    downsample: int
    maps: tuple[ProbabilityMap, ...]  # of the levels computed so far
    shares: list[float]  # per level, the share of its pixels that was computed
    is_final: bool
    ids: NDArray[np.int32] | None = None  # a label image; nucleus n is row n - 1 of `columns`
    columns: Columns | None = None


@dataclass
class _TileState:
    memo: Memo = field(default_factory=dict)
    thresholds: Thresholds | None = None
    maps: list[ProbabilityMap] = field(default_factory=list)
    computed_px: list[int] = field(default_factory=list)
    nuclei: tuple[RunLengthMasks, Columns] | None = None

    @property
    def nbytes(self) -> int:
        blocks = sum(block.outputs.nbytes for block in self.memo.values())
        return min(_CACHE_BYTES, 1 + blocks + sum(values.nbytes for values in self.maps))


class Previewer:
    """Computes preview frames, and caches each tile's network outputs between calls.

    Use one only for jobs that differ in nothing but thresholds, and from one thread at a time.
    """

    def __init__(self) -> None:
        self._states: LRUCache[Box, _TileState] = LRUCache(_CACHE_BYTES, lambda s: s.nbytes)
        self._lock = threading.Lock()

    def frames(self, job: Job, view: View, control: Control) -> Iterator[Frame]:
        """Ever finer frames, down to the finest level that can be seen."""
        cascade = job.cascade
        screen_um = view.screen_px * cascade.slide.analysable_mpp()
        with_nuclei = screen_um <= _NUCLEI_VISIBLE_UM
        visible = [level for level in cascade.levels if with_nuclei or 2 * level.mpp >= screen_um]
        deepest = max(1, len(visible))
        tile_um = LIVE_TILE_UM if with_nuclei else SMALL_TILE_UM if deepest > 1 else TILE_UM
        is_slow = cascade.model.card.method != "default"
        tiles = cascade.tiles(min(tile_um, SMALL_TILE_UM) if is_slow else tile_um, view.box)
        per_frame = worker_count() if is_slow else _TILES_PER_FRAME
        canvas = _Canvas(job, view)
        # After a pan or a slider step most is cached; starting coarse again would only flicker.
        is_familiar = any(self._states.get(tile, _TileState()).maps for tile in tiles)
        for depth in range(deepest if is_familiar else 1, deepest + 1):
            want_nuclei = with_nuclei and depth == deepest
            for start in range(0, len(tiles), per_frame):
                batch = tiles[start : start + per_frame]
                states = map_tiles(
                    lambda tile, d=depth, n=want_nuclei: self._advance(job, tile, d, n, control),  # type: ignore[misc]
                    batch,
                    control,
                )
                for tile, state in zip(batch, states, strict=True):
                    canvas.paint(tile, state, depth, want_nuclei)
                is_final = depth == deepest and batch[-1] == tiles[-1]
                yield canvas.frame(is_final, want_nuclei and is_final)

    def _advance(
        self, job: Job, tile: Box, depth: int, want_nuclei: bool, control: Control
    ) -> _TileState:
        with self._lock:
            state = self._states.get(tile, _TileState())
        is_enough = len(state.maps) >= depth and (state.nuclei or not want_nuclei)
        if state.thresholds == job.thresholds and is_enough:
            return state
        cores = [job.cascade.box_at(tile, level) for level in range(depth)]
        maps = [np.full(core.shape, NOT_ASKED, np.uint16) for core in cores]

        def record(level: int, y: Indices, x: Indices, probabilities: Probabilities) -> None:
            control.check()
            core = cores[level]
            inside = core.holds(y, x)
            maps[level][y[inside] - core.top, x[inside] - core.left] = pack(probabilities)[inside]

        run = TileRun(job.cascade, tile, job.thresholds, dict(state.memo), record)
        nuclei = None
        if want_nuclei:
            masks = run.nuclei()
            nuclei = masks, job.columns(masks)
        else:
            run.probe(depth)
        state = _TileState(run.memo or {}, job.thresholds, maps, run.computed_px, nuclei)
        with self._lock:
            self._states[tile] = state
        return state


class _Canvas:
    """The view at about the screen's resolution, painted tile by tile."""

    def __init__(self, job: Job, view: View) -> None:
        self._cascade = job.cascade
        self._downsample = 2 ** max(0, round(math.log2(view.screen_px)))
        self._box = view.box.scaled(1 / self._downsample)
        self._maps: list[ProbabilityMap] = []
        self._computed_px: dict[Box, list[int]] = {}
        self._depths: dict[Box, int] = {}
        # By level, a copy of its map that successive frames share until it is painted again.
        self._shown: dict[int, ProbabilityMap] = {}
        self._ids = np.zeros(self._box.shape, np.int32)
        self._columns: list[Columns] = []

    def paint(self, tile: Box, state: _TileState, depth: int, with_nuclei: bool) -> None:
        self._computed_px[tile] = state.computed_px
        done = self._depths.get(tile, 0)
        self._depths[tile] = depth
        for _ in range(len(self._maps), depth):
            self._maps.append(np.full(self._box.shape, NOT_ASKED, np.uint16))
        for index in range(done, depth):
            self._shown.pop(index, None)
            self._paint_level(index, tile, state.maps[index])
        if with_nuclei and state.nuclei:
            masks, columns = state.nuclei
            first_id = 1 + sum(len(earlier["x"]) for earlier in self._columns)
            ids = np.arange(first_id, first_id + len(masks), dtype=np.int32)
            masks.paint(self._ids, self._box, ids, self._downsample)
            self._columns.append(columns)

    def _paint_level(self, index: int, tile: Box, values: ProbabilityMap) -> None:
        core = self._cascade.box_at(tile, index)
        step = self._downsample / self._cascade.levels[index].downsample
        places, picks = [], []
        for axis in (0, 1):
            under = ((np.arange(*self._box[axis::2]) + 0.5) * step).astype(np.intp)
            start, stop = np.searchsorted(under, core[axis::2])
            places.append(slice(start, stop))
            picks.append(under[start:stop] - core[axis])
        self._maps[index][*places] = values.take(picks[0], axis=0).take(picks[1], axis=1)

    def frame(self, is_final: bool, with_nuclei: bool) -> Frame:
        for index in set(range(len(self._maps))) - self._shown.keys():
            self._shown[index] = self._maps[index].copy()
        maps = tuple(self._shown[index] for index in range(len(self._maps)))
        shares = self._cascade.shares(self._computed_px)[: len(maps)]
        if not with_nuclei:
            return Frame(self._box, self._downsample, maps, shares, is_final)
        columns = {n: np.concatenate([part[n] for part in self._columns]) for n in self._columns[0]}
        return Frame(self._box, self._downsample, maps, shares, is_final, self._ids, columns)
