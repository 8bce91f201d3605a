"""How long the whole slide would take, from timing a few tiles of it."""

import statistics

import numpy as np

from napari_radhical.analysis.execution import Control, map_tiles, worker_count
from napari_radhical.analysis.jobs import TILE_UM, Job
from napari_radhical.analysis.preview import LIVE_TILE_UM
from napari_radhical.cascade.answers import Memo, busy_seconds
from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.voting import REACH_UM
from napari_radhical.geometry import Box
from napari_radhical.slides.sampling import spread, tissue_share

_CANDIDATES, _SAMPLES = 600, 8
_LEAST_TISSUE = 0.08
_OVERHEAD = 1.5  # decoding, glass in blocks at the tissue's edge, and writing; from benchmarks


class Estimator:
    """For jobs that differ only in their thresholds. Use it from one thread at a time."""

    def __init__(self) -> None:
        self._memos: dict[Box, Memo] = {}
        self._tissue_px: float | None = None

    def seconds(self, job: Job, control: Control) -> float:
        cascade = job.cascade
        if self._tissue_px is None:
            self._choose_samples(job, control)
        assert self._tissue_px is not None

        def seconds_per_px(tile: Box) -> tuple[float, float]:
            memo = self._memos[tile]
            earlier = dict(memo)
            run = TileRun(cascade, tile, job.thresholds, memo, control.check)
            started = busy_seconds()
            job.columns(run.nuclei())
            spent = busy_seconds() - started
            spent += sum(block.seconds for key, block in earlier.items() if memo[key] is block)
            coarsest_s = memo[cascade.levels[0].mpp, 0].seconds
            return spent / run.window.area, coarsest_s / run.window.area

        timings = map_tiles(seconds_per_px, list(self._memos), control)
        whole, coarsest = [t[0] for t in timings], [t[1] for t in timings]
        # The coarsest level is timed on tiles so small that their overhead dominates it.
        everywhere = min(coarsest) / 4 * cascade.levels[0].bounds.area
        halo = (1 + 2 * REACH_UM / TILE_UM) ** 2
        return (
            halo
            * _OVERHEAD
            * (statistics.mean(whole) * self._tissue_px + everywhere)
            / worker_count()
        )

    def _choose_samples(self, job: Job, control: Control) -> None:
        cascade = job.cascade
        candidates = spread(cascade.tiles(LIVE_TILE_UM), _CANDIDATES)
        shares = tissue_share(cascade.slide, [cascade.on_slide(tile) for tile in candidates])
        tissue = [candidates[index] for index in np.flatnonzero(shares >= _LEAST_TISSUE)]
        self._memos = {tile: {} for tile in spread(tissue or candidates, _SAMPLES)}
        # Untimed, since a first run also compiles, and decodes more than its share of the file.
        map_tiles(
            lambda tile: TileRun(cascade, tile, job.thresholds).nuclei(), list(self._memos), control
        )
        tissue_area, area = (sum(tile.area for tile in tiles) for tiles in (tissue, candidates))
        self._tissue_px = cascade.levels[0].bounds.area * tissue_area / area
