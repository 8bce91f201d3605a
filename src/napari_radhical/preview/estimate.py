"""Estimates how long a slide, or a region of it, would take, by timing a few sample tiles."""

import statistics

import numpy as np

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.inference import Memo, busy_seconds
from napari_radhical.cascade.voting import REACH_UM
from napari_radhical.geometry import Box
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.execution import map_tiles, worker_count
from napari_radhical.pipeline.jobs import SMALL_TILE_UM, TILE_UM, Job
from napari_radhical.preview.frames import LIVE_TILE_UM
from napari_radhical.slides.regions import Region
from napari_radhical.slides.sampling import spread, tissue_share

_CANDIDATES, _SAMPLES = 600, 8
_LEAST_TISSUE = 0.08
# A factor, from the benchmarks, for what the samples leave out: decoding, writing, and the glass in
# blocks at the tissue's edge.
_OVERHEAD = 1.5
_PATCH_SAMPLE_UM, _PATCH_SAMPLES = 32, 16  # The published model is too slow for larger ones.


class Estimator:
    """Estimates a run's time, and keeps its samples so that later estimates are quick.

    Use one only for jobs that differ in nothing but thresholds, and from one thread at a time.
    """

    def __init__(self, region: Region | None = None) -> None:
        self._region = region or Region()
        self._memos: dict[Box, Memo] = {}
        self._all_px = self._tissue_px = 0.0

    def seconds(self, job: Job, control: Control) -> float:
        if not self._tissue_px:
            self._choose_samples(job, control)
        method = job.cascade.model.card.method
        time_tile = self._time_patches if method == "paper" else self._time_tile
        timings = map_tiles(lambda tile: time_tile(job, tile, control), list(self._memos), control)
        whole, coarsest = zip(*timings, strict=True)
        halo = (1 + 2 * REACH_UM / (TILE_UM if method == "default" else SMALL_TILE_UM)) ** 2
        busy_s = statistics.mean(whole) * self._tissue_px + min(coarsest) * self._all_px
        return float(halo * busy_s / worker_count())

    def _time_tile(self, job: Job, tile: Box, control: Control) -> tuple[float, float]:
        """Seconds per coarsest-level pixel: for the whole cascade, and for that level alone."""
        cascade, memo = job.cascade, self._memos[tile]
        earlier = dict(memo)
        run = TileRun(cascade, tile, job.thresholds, memo, check=control.check)
        started = busy_seconds()
        job.columns(run.nuclei())
        if class_map := cascade.levels[-1].class_map:  # The run's reads were cached, so time one.
            class_map.read_once(cascade.box_at(tile, len(cascade.levels) - 1))
        spent = busy_seconds() - started
        spent += sum(block.seconds for key, block in earlier.items() if memo[key] is block)
        # The coarsest level is timed on tiles so small that their overhead dominates it.
        coarsest_s = memo[cascade.levels[0].mpp, 0].seconds / 4
        return _OVERHEAD * spent / run.window.area, _OVERHEAD * coarsest_s / run.window.area

    def _time_patches(self, job: Job, tile: Box, control: Control) -> tuple[float, float]:
        run, clock = TileRun(job.cascade, tile, job.thresholds, check=control.check, reach_um=0), []
        for depth in (len(job.cascade.levels), 1):
            started = busy_seconds()
            run.probe(depth)
            clock.append((busy_seconds() - started) / tile.area)
        return clock[0] - clock[1], clock[1]

    def _choose_samples(self, job: Job, control: Control) -> None:
        cascade, is_paper = job.cascade, job.cascade.model.card.method == "paper"
        planned = job.plan(self._region)
        side_um = _PATCH_SAMPLE_UM if is_paper else LIVE_TILE_UM
        parts = [part for tile in spread(planned, 60) for part in cascade.split(tile, side_um)]
        candidates = spread(sorted(set(parts)), _CANDIDATES)
        shares = tissue_share(cascade.slide, [cascade.on_slide(tile) for tile in candidates])
        tissue = [candidates[i] for i in np.flatnonzero(shares >= _LEAST_TISSUE)] or candidates[:1]
        self._memos = {
            tile: {} for tile in spread(tissue, _PATCH_SAMPLES if is_paper else _SAMPLES)
        }
        if not is_paper:
            # Untimed, since a first run also compiles, and decodes more than its share of the file.
            map_tiles(
                lambda t: TileRun(cascade, t, job.thresholds).nuclei(), list(self._memos), control
            )
        tissue_area, area = (sum(tile.area for tile in tiles) for tiles in (tissue, candidates))
        self._all_px = sum(tile.area for tile in planned)
        self._tissue_px = self._all_px * tissue_area / area
