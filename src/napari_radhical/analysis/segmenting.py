"""A slide, or a region of it, through a model and into a result."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely

from napari_radhical import __version__
from napari_radhical.analysis.execution import Control, map_tiles
from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.outlines import Columns, Outlines
from napari_radhical.cascade.voting import REACH_UM
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.networks.model import model_for
from napari_radhical.results.result import FORMAT_VERSION, Result
from napari_radhical.results.saving import commit, describe_slide, new_store_folder
from napari_radhical.results.store import Store, TileRecord, write_index, write_tile
from napari_radhical.settings import Settings, Thresholds
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.regions import Region, read_region, rectangle
from napari_radhical.slides.sampling import require_brightfield
from napari_radhical.slides.slide import Slide

# Large tiles waste the least on their halo. Small ones follow a region and share out a field.
TILE_UM, SMALL_TILE_UM = 1024, 512
_FEWEST_LARGE_TILES = 12


def segment(
    slide: Slide | str | Path,
    out: str | Path | None = None,
    *,
    mpp: float | None = None,
    region: Region | str | Path | None = None,
    settings: Settings | None = None,
    control: Control | None = None,
    **changes: Any,
) -> Result:
    """Find the nuclei of a slide, or those whose centres lie in `region`.

    The result is stored in `out/<name of the slide>/`, or else in a temporary folder.
    Other keywords change fields of `settings`, as in `segment(slide, preset="thorough")`.
    """
    settings = (settings or Settings()).changed(**changes)
    model_for(settings)
    started = time.perf_counter()
    job = Job.of(as_slide(slide, mpp), settings)
    region = read_region(region) if isinstance(region, str | Path) else region
    with job.run(out, region or Region(), control or Control()) as result:
        return commit(result, started)


def as_slide(slide: Slide | str | Path, mpp: float | None) -> Slide:
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    return slide if mpp is None else slide.with_mpp(mpp)


@dataclass(frozen=True)
class Job:
    """All that decides what a tile holds. `measure` adds columns to its nuclei's shapes."""

    cascade: Cascade
    settings: Settings
    thresholds: Thresholds
    measure: Callable[[Outlines, Columns], Columns] = lambda outlines, shapes: {}

    @classmethod
    def of(cls, slide: Slide, settings: Settings) -> "Job":
        model = model_for(settings)
        cascade = Cascade.of(slide, model)
        require_brightfield(slide)
        return cls(cascade, settings, model.thresholds_for(settings))

    def columns(self, outlines: Outlines) -> Columns:
        shapes = outlines.measure(self.cascade.slide.analysable_mpp())
        return shapes | self.measure(outlines, shapes)

    def plan(self, region: Region) -> list[Box]:
        cascade, slide = self.cascade, self.cascade.slide
        tiles = cascade.tiles(TILE_UM)
        if region.include or len(tiles) < _FEWEST_LARGE_TILES:
            tiles = cascade.tiles(SMALL_TILE_UM)
        area = region.on(slide.bounds)
        if area.is_empty:
            raise RadhicalError(f"{slide.source}: the region covers none of it. Check the region.")
        # A tile owns a nucleus by its votes, which can peak a little away from its centroid.
        reach_px = round(REACH_UM / 2 / slide.analysable_mpp())
        shapely.prepare(area)
        return [t for t in tiles if area.intersects(rectangle(cascade.on_slide(t).grown(reach_px)))]

    @contextmanager
    def run(
        self, out: str | Path | None, region: Region, control: Control, reuse: Store | None = None
    ) -> Iterator[Result]:
        """A result for the block to commit. `reuse` holds tiles from an equal job."""
        tiles = self.plan(region)
        scratch = None if out else tempfile.TemporaryDirectory(prefix="radhical-")
        parent = Path(scratch.name if scratch else str(out))
        known = {record.name: record for record in reuse.records} if reuse is not None else {}
        with new_store_folder(parent, describe_slide(self.cascade.slide)) as folder:

            def work(tile: Box) -> TileRecord:
                name = "tile-{}-{}-{}-{}".format(*tile)
                if reuse is not None and (record := known.get(name)):
                    if record.nuclei:
                        shutil.copy(record.path(reuse.folder), folder)
                    return record
                run = TileRun(self.cascade, tile, self.thresholds, observe=control.check)
                outlines = run.nuclei()
                columns = self.columns(outlines) if len(outlines) else {}
                return write_tile(folder, name, outlines, columns, run.computed_px)

            records = map_tiles(work, tiles, control)
            store = write_index(folder, records, self.columns(Outlines.empty()))
            summary = self._summary(tiles, records, region)
            summary["tiles_reused"] = sum(record.name in known for record in records)
            yield Result(folder.parent, summary, store, scratch)

    def _summary(self, tiles: list[Box], records: list[TileRecord], area: Region) -> dict[str, Any]:
        cascade, model = self.cascade, self.cascade.model
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "cells": None,
            "mpp": cascade.slide.mpp,
            "complete": True,
            "seconds": None,
            "slide": describe_slide(cascade.slide),
            "model": {"name": model.card.name, "sha256": model.sha256},
            "arithmetic": f"{model.device.type} {model.dtype}".replace("torch.", ""),
            "settings": self.settings.changed(thresholds=self.thresholds).model_dump(mode="json"),
            "levels": [
                {"mpp": level.mpp, "share_computed": round(share, 5)}
                for level, share in zip(
                    cascade.levels,
                    cascade.shares(tiles, [record.computed_px for record in records]),
                    strict=True,
                )
            ],
            "region": area.to_geojson() if area.include or area.exclude else None,
        }
