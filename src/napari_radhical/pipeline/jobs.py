"""What decides a slide's nuclei and their measurements, the tiles it needs, and a tile's work."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.voting import REACH_UM
from napari_radhical.cell_types.names import FEATURE_COLUMNS
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.measuring.cell_types import TypeMeasurer
from napari_radhical.measuring.classes import class_membranes, class_nuclei
from napari_radhical.measuring.membranes import MembraneMeasurer
from napari_radhical.measuring.nuclei import Sampler, measure_nuclei
from napari_radhical.measuring.points import PointReader
from napari_radhical.measuring.quality import QualityMeasurer
from napari_radhical.measuring.stain import StainMeasurer
from napari_radhical.networks.model import model_for
from napari_radhical.networks.point_model import load_point_model, load_type_model
from napari_radhical.pipeline.detections import Detections
from napari_radhical.quality.lattice import Run, to_runs
from napari_radhical.results.record import ModelRecord, Provenance
from napari_radhical.results.store import Store, TileRecord, write_tile
from napari_radhical.settings import Settings, Thresholds
from napari_radhical.slides.images import short_lived_chunks
from napari_radhical.slides.regions import Region, rectangle
from napari_radhical.slides.sampling import require_brightfield
from napari_radhical.slides.slide import Slide

# Large tiles waste the least on their halo. Small ones follow a region and share out a field.
TILE_UM, SMALL_TILE_UM = 1024, 512
_FEWEST_LARGE_TILES = 9
_NEAR_UNREAD_UM = 1
Measurer = Callable[[RunLengthMasks, Columns], Columns]


@dataclass(frozen=True)
class Typist:
    """Measures each nucleus's type, and the features on which marks can correct it."""

    measurer: TypeMeasurer

    @classmethod
    def of(cls, slide: Slide, settings: Settings) -> "Typist | None":
        if settings.type_model is None:
            return None
        return cls(
            TypeMeasurer.of(slide, load_type_model(settings.type_model, settings.full_precision))
        )

    @property
    def record(self) -> ModelRecord:
        return _record_of(self.measurer)

    def __call__(self, masks: RunLengthMasks, shapes: Columns) -> Columns:
        """The features are kept in half precision, which saves 32 MB on a million cells."""
        columns = self.measurer(masks, shapes)
        return columns | {name: columns[name].astype(np.float16) for name in FEATURE_COLUMNS}


@dataclass(frozen=True)
class Job:
    """All that decides what a tile holds. `measurers` add what the marker needs to the shapes."""

    cascade: Cascade
    settings: Settings
    thresholds: Thresholds
    marker: Marker | None = None
    measurers: tuple[Measurer, ...] = ()
    detections: Detections | None = None
    typist: Typist | None = None
    stain: StainMeasurer | None = None
    quality: QualityMeasurer | None = None

    @classmethod
    def of(
        cls,
        slide: Slide,
        settings: Settings,
        marker: Marker | None = None,
        detections: Detections | None = None,
    ) -> "Job":
        model = model_for(settings, marker)
        cascade = Cascade.of(slide, model)
        require_brightfield(slide)
        measurers = _measurers(cascade, marker) if marker else ()
        thresholds, typist = model.card.thresholds_for(settings), Typist.of(slide, settings)
        job = cls(cascade, settings, thresholds, marker, measurers, detections, typist)
        load = partial(load_point_model, full_precision=settings.full_precision)
        return replace(
            job,
            stain=StainMeasurer.of(slide, load("stain")) if marker else None,
            # Without a marker or types, no figure rests on which cells are usable.
            quality=QualityMeasurer.of(slide, load("quality")) if marker or typist else None,
        )

    @property
    def type_model(self) -> ModelRecord | None:
        return self.typist.record if self.typist else None

    @property
    def measuring_models(self) -> dict[str, ModelRecord | None]:
        """Those that look at the nuclei once they are found, under their names in `Provenance`."""
        return {
            "type_model": self.type_model,
            "stain_model": _record_of(self.stain) if self.stain else None,
            "quality_model": _record_of(self.quality) if self.quality else None,
        }

    def can_extend(self, earlier: Provenance) -> bool:
        """Whether its tiles may join those of an earlier run. Two models' work is never mixed."""
        return earlier.model.sha256 == self.cascade.model.sha256 and all(
            getattr(earlier, name) == record for name, record in self.measuring_models.items()
        )

    def columns(self, masks: RunLengthMasks) -> Columns:
        columns = masks.measure(self.cascade.slide.analysable_mpp())
        for measurer in filter(None, (*self.measurers, self.stain, self.typist)):
            columns |= measurer(masks, columns)
        return columns

    def plan(self, region: Region, done: Store | None = None) -> list[Box]:
        """The tiles that the region needs, less those in `done`, a store from an equal job."""
        cascade, slide = self.cascade, self.cascade.slide
        area = region.on(slide.bounds)
        if area.is_empty:
            raise RadhicalError(f"{slide.source}: the region covers none of it. Check the region.")
        if self.detections:  # All are kept, so that a wider region never needs their file again.
            area = rectangle(slide.bounds)
        shapely.prepare(area)
        # A tile owns a nucleus by its votes, which can peak a little away from its centroid.
        reach_px = round(REACH_UM / 2 / slide.analysable_mpp())
        large = cascade.tiles(TILE_UM)
        is_whole = not region.include and done is None and len(large) >= _FEWEST_LARGE_TILES
        is_fast = cascade.model.card.method == "default"
        tiles = large if is_whole and is_fast else cascade.tiles(SMALL_TILE_UM)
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

    def store_tile(self, folder: Path, tile: Box, check: Callable[[], None]) -> TileRecord:
        """`check` is called often, and may raise to stop the tile."""
        cascade, slide = self.cascade, self.cascade.slide
        run = TileRun(cascade, tile, self.thresholds, check=check)
        with short_lived_chunks():
            if self.detections:
                edges = (math.ceil(edge * cascade.levels[0].downsample) for edge in tile)
                masks, given = self.detections.starting_in(Box(*edges))
            else:
                masks, given = run.nuclei(), {}
            columns = self.columns(masks) | given if len(masks) else {}
            # Only a score asks what pen may be hiding in a tile that shows no nucleus.
            artefacts = self._artefacts(tile) if self.marker or len(masks) else ()
        unread = slide.unread_in(cascade.on_slide(run.window))
        if unread and len(masks):
            edges_px = [columns[edge] for edge in Box._fields]
            near_px = round(_NEAR_UNREAD_UM / slide.analysable_mpp())
            is_whole = ~np.any([box.grown(near_px).meets(*edges_px) for box in unread], axis=0)
            masks = masks.only(is_whole)
            columns = {n: v[is_whole] for n, v in columns.items()}
        record = TileRecord(
            tile,
            computed_px=run.computed_px,
            unread=tuple(unread),
            unread_because=next(iter(unread.values()), ""),
            arithmetic=cascade.model.arithmetic,
            artefacts=artefacts,
            square_px=self.quality.square_px if self.quality else 0,
        )
        return write_tile(folder, record, masks, columns)

    def _artefacts(self, tile: Box) -> tuple[Run, ...]:
        if self.quality is None:
            return ()
        squares = self.cascade.on_slide(tile).scaled(1 / self.quality.square_px)
        return to_runs(self.quality.artefacts(squares), squares)


def _record_of(reader: PointReader) -> ModelRecord:
    return ModelRecord(name=reader.model.name, sha256=reader.model.sha256)


def _measurers(cascade: Cascade, marker: Marker) -> tuple[Measurer, ...]:
    card = cascade.model.card
    measurers: list[Measurer] = [partial(measure_nuclei, Sampler.of(cascade))]
    if marker.is_membranous:
        measurers.append(MembraneMeasurer(cascade))
        return (*measurers, *[partial(class_membranes, cascade)] * bool(card.intensity))
    if card.intensity:
        raise RadhicalError(f"The model {card.name} is for HER2, not {marker.name}.")
    return (*measurers, *[partial(class_nuclei, cascade)] * bool(card.classes))
