"""Planning a slide's tiles, and computing them into a store."""

import shutil
import tempfile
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
from napari_radhical.results.saving import describe_slide, new_store_folder
from napari_radhical.results.store import Store, TileRecord, write_index, write_tile
from napari_radhical.settings import Settings, Thresholds
from napari_radhical.slides.regions import Region, rectangle
from napari_radhical.slides.sampling import require_brightfield
from napari_radhical.slides.slide import Slide

# Large tiles waste the least on their halo. Small ones follow a region and share out a field.
TILE_UM, SMALL_TILE_UM = 1024, 512
_FEWEST_LARGE_TILES = 12
Measurer = Callable[[Outlines, Columns], Columns]


@dataclass(frozen=True)
class Job:
    """All that decides what a tile holds. `measurers` add columns to its nuclei's shapes."""

    cascade: Cascade
    settings: Settings
    thresholds: Thresholds
    measurers: tuple[Measurer, ...] = ()

    @classmethod
    def of(cls, slide: Slide, settings: Settings) -> "Job":
        model = model_for(settings)
        cascade = Cascade.of(slide, model)
        require_brightfield(slide)
        return cls(cascade, settings, model.thresholds_for(settings))

    def columns(self, outlines: Outlines) -> Columns:
        columns = outlines.measure(self.cascade.slide.analysable_mpp())
        for measurer in self.measurers:
            columns |= measurer(outlines, columns)
        return columns

    def plan(self, region: Region, done: Store | None = None) -> list[Box]:
        """The tiles that the region needs, less those in `done`, a store from an equal job."""
        cascade, slide = self.cascade, self.cascade.slide
        area = region.on(slide.bounds)
        if area.is_empty:
            raise RadhicalError(f"{slide.source}: the region covers none of it. Check the region.")
        shapely.prepare(area)
        # A tile owns a nucleus by its votes, which can peak a little away from its centroid.
        reach_px = round(REACH_UM / 2 / slide.analysable_mpp())
        large = cascade.tiles(TILE_UM)
        is_whole = not region.include and done is None and len(large) >= _FEWEST_LARGE_TILES
        tiles = large if is_whole else cascade.tiles(SMALL_TILE_UM)
        covered = {
            small
            for record in (done.records if done is not None else ())
            for small in cascade.split(record.tile, SMALL_TILE_UM)
        }
        return [
            tile
            for tile in tiles
            if tile not in covered
            and area.intersects(rectangle(cascade.on_slide(tile).grown(reach_px)))
        ]

    @contextmanager
    def run(
        self, out: str | Path | None, region: Region, control: Control, done: Store | None = None
    ) -> Iterator[Result]:
        """A result for the block to commit. The nuclei in `done` are kept, with their ids."""
        tiles = self.plan(region, done)
        scratch = None if out else tempfile.TemporaryDirectory(prefix="radhical-")
        parent = Path(scratch.name if scratch else str(out))
        with new_store_folder(parent, describe_slide(self.cascade.slide)) as folder:
            kept = done.records if done is not None else []
            if done is not None:
                shutil.copytree(done.folder, folder, dirs_exist_ok=True)

            def work(tile: Box) -> TileRecord:
                run = TileRun(self.cascade, tile, self.thresholds, observe=control.check)
                outlines = run.nuclei()
                columns = self.columns(outlines) if len(outlines) else {}
                return write_tile(folder, tile, outlines, columns, run.computed_px)

            records = kept + map_tiles(work, tiles, control)
            store = write_index(folder, records, self.columns(Outlines.empty()))
            summary = self._summary(records) | {"tiles_reused": len(kept)}
            yield Result(folder.parent, summary, store, scratch).within(region)

    def _summary(self, records: list[TileRecord]) -> dict[str, Any]:
        cascade, model = self.cascade, self.cascade.model
        shares = cascade.shares({record.tile: record.computed_px for record in records})
        return {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "cells": None,
            "corrections": 0,
            "mpp": cascade.slide.mpp,
            "complete": True,
            "seconds": None,
            "slide": describe_slide(cascade.slide),
            "model": {"name": model.card.name, "sha256": model.sha256},
            "arithmetic": f"{model.device.type} {model.dtype}".replace("torch.", ""),
            "settings": self.settings.changed(thresholds=self.thresholds).model_dump(mode="json"),
            "levels": [
                {"mpp": level.mpp, "share_computed": round(share, 5)}
                for level, share in zip(cascade.levels, shares, strict=True)
            ],
            "region": None,
        }


def found_with(result: Result, settings: Settings) -> bool:
    """Whether these settings would find a result's nuclei. With their model gone, by its name."""
    summary = result.summary
    try:
        model = model_for(settings)
    except RadhicalError:
        return bool(summary["settings"]["model"] == settings.model)
    thresholds = Thresholds(**summary["settings"]["thresholds"])
    return summary["model"]["sha256"] == model.sha256 and thresholds == model.thresholds_for(
        settings
    )
