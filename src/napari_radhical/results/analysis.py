"""A slide's nuclei with their record, and all that follows from those two."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from napari_radhical.cell_types.calls import CellTypes
from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.cell_types.tumour_map import Composition, TumourMap
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.clinical.assessment import Basis, basis_of
from napari_radhical.clinical.markers import Marker
from napari_radhical.clinical.withholding import Check, Contradiction, Unusable
from napari_radhical.corrections.edits import Corrections, Edit
from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import Cutoffs, Stains
from napari_radhical.results.cell_table import CellColumns
from napari_radhical.results.cell_types import (
    Examples,
    classifier_from,
    correction_of,
    examples_of,
    types_of,
)
from napari_radhical.results.grading import (
    grader_of,
    shape_classifier_from_marks,
    tumour_by_shape,
    verdicts,
)
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.quality import Quality, quality_of
from napari_radhical.results.record import Inputs, Provenance
from napari_radhical.results.store import Rows, Store
from napari_radhical.results.summary import Summary
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.regions import Region, rectangle


@dataclass(frozen=True, eq=False)
class Analysis:
    """Its counts, grades and summary are derived when asked for, so none can lag behind another.

    `Result` adds the methods that write files. Coordinates are level-0 pixels.
    """

    inputs: Inputs  # with the thresholds that were used, even if those were a preset's
    provenance: Provenance = field(repr=False)
    nuclei: Nuclei = field(repr=False)
    stains: Stains | None = field(repr=False)  # given or estimated; None unless it is a score

    def __len__(self) -> int:
        return int(np.count_nonzero(self.in_region))

    @property
    def store(self) -> Store:
        return self.nuclei.store

    @property
    def folder(self) -> Path:
        return self.store.folder.parent

    @property
    def corrections(self) -> Corrections:
        return self.nuclei.corrections

    @property
    def mpp(self) -> float:
        return self.nuclei.mpp

    @property
    def bounds(self) -> Box:
        return self.inputs.slide.bounds

    @property
    def region(self) -> Region:
        return self.inputs.region

    @property
    def is_imported(self) -> bool:
        """Whether its nuclei are another program's detections."""
        return self.inputs.detections_sha256 is not None

    @cached_property
    def summary(self) -> Summary:
        scoring = self.scoring
        return Summary(
            inputs=self.inputs,
            provenance=self.provenance,
            store=self.store.folder.name,
            cells=len(self),
            corrections=self.corrections.count,
            corrections_sha256=self.corrections.sha256,
            unread=tuple(self.unread),
            unread_mm2=self.unread_mm2,
            stains=self.stains,
            assessment=scoring.assessment if scoring else None,
            hotspots=scoring.hotspots if scoring else (),
            foci=scoring.foci if scoring else (),
            type_counts=self.type_counts,
            composition=self.composition,
            unusable=self.unusable,
        )

    @cached_property
    def in_region(self) -> NDArray[np.bool_]:
        """Per row of `nuclei`, whether it is present and in the region. Whole tiles are stored."""
        if not self.region.has_outlines:
            return self.nuclei.present
        inside, drawn = self.store.in_region(self.region), self.nuclei.drawn.columns
        return np.append(inside, self.region.holds(drawn["x"], drawn["y"])) & self.nuclei.present

    @cached_property
    def quality(self) -> Quality:
        return quality_of(self.nuclei, self.region, self.bounds)

    @cached_property
    def is_usable(self) -> NDArray[np.bool_]:
        """Like `in_region`, without the cells that the quality map leaves out."""
        return np.asarray(self.in_region & (self.quality.reasons == 0))

    @cached_property
    def unusable(self) -> Unusable:
        if self.scoring:
            return self.scoring.unusable
        return self.quality.unusable(self.in_region, self.types.is_tumour if self.types else None)

    @cached_property
    def unread(self) -> list[Box]:
        """The damaged tiles that lie in the region."""
        boxes = sorted({box for record in self.store.records for box in record.unread})
        area = self.region.on(self.bounds) if boxes else None
        return [box for box in boxes if shapely.intersection(area, rectangle(box)).area]

    @property
    def unread_mm2(self) -> float:
        return sum(box.area for box in self.unread) * (self.mpp / 1000) ** 2

    @cached_property
    def scoring(self) -> Scoring | None:
        """The cells' grades, if this is a score."""
        inputs, stains = self.inputs, self.stains
        if inputs.marker is None or stains is None:
            return None
        area_mm2 = self.bounds.area * (self.mpp / 1000) ** 2
        sorted_by, tumour = self._counted_as_tumour(stains)
        given = verdicts(self.nuclei, inputs.marker, tumour, sorted_by == "automatic")
        return Scoring(
            inputs.marker,
            self.nuclei,
            grader_of(self.nuclei, inputs.marker, stains, inputs),
            inputs.settings.cutoffs,
            self.in_region,
            basis_of(bool(self.region.include), inputs.all_cells, area_mm2, sorted_by),
            self.bounds,
            self.mpp,
            self.quality.with_unusable_left_out(given),
            self.corrections.count,
            self.unread_mm2,
            bool(self.region.include) or self._confirmation in self.corrections.confirmed,
            ignores_foci=self.provenance.is_unchecked,
            unusable=self.quality.unusable(self.in_region, tumour),
            contradictions=self._contradictions(inputs.marker),
        )

    def _contradictions(self, marker: Marker) -> tuple[Contradiction, ...]:
        found = evidence.against(marker, self.mpp) if (evidence := self.quality.evidence) else ()
        return tuple(map(self.with_confirmation, found))

    def with_confirmation(self, found: Contradiction) -> Contradiction:
        """Saying whether a person has confirmed this slide despite it."""
        return found._replace(is_confirmed=self._despite(found.flag) in self.corrections.confirmed)

    def confirmation_despite(self, flag: Check) -> Edit:
        """The edit by which a person stands by what was said of the slide, against one check."""
        return Edit(title="Confirm the slide", confirmed=self._despite(flag))

    def _despite(self, flag: Check) -> str:
        """It lapses with another marker or pixel size."""
        return f"{flag} as {self.inputs.marker and self.inputs.marker.key} at {float(self.mpp)}"

    @property
    def examples(self) -> Examples | None:
        """What its marks can teach a model of cell types."""
        model = self.provenance.type_model
        return examples_of(self.nuclei, self.region, model.sha256) if model else None

    @cached_property
    def classifier(self) -> TumourClassifier | None:
        """Learnt from this slide's own marks, if it has any; or else the one that it was given."""
        if self.provenance.type_model:
            own = classifier_from((examples,)) if (examples := self.examples) else None
        else:
            stains = self.stains
            own = shape_classifier_from_marks(self.nuclei, stains, self.bounds) if stains else None
        given = self.inputs.settings.classifier
        return own or (given if given and self.can_use(given) else None)

    def can_use(self, classifier: TumourClassifier) -> bool:
        """A correction fits only the model of cell types that it was learnt on."""
        model = self.provenance.type_model
        return classifier.type_model_sha256 in (None, model.sha256 if model else None)

    @cached_property
    def types(self) -> CellTypes | None:
        """Per row of `nuclei`. Results of formats 1 and 2 have none."""
        return types_of(self.nuclei, self.classifier) if self.provenance.type_model else None

    @cached_property
    def type_counts(self) -> tuple[int, ...] | None:
        """Of the usable cells in the region, in the order of `CELL_TYPES`."""
        if (types := self.types) is None:
            return None
        return tuple(
            int(np.count_nonzero((types.codes == code) & self.is_usable))
            for code in range(len(CELL_TYPES))
        )

    @cached_property
    def tumour_map(self) -> TumourMap | None:
        if (types := self.types) is None:
            return None
        x, y = (self.nuclei[axis][self.is_usable] for axis in "xy")
        return TumourMap.of(x, y, types.codes[self.is_usable], self.bounds, self.mpp)

    @cached_property
    def composition(self) -> Composition | None:
        """The figures that are given for H&E: that is, unless this is a score."""
        found = None if self.inputs.marker else self.tumour_map
        return found.composition(self.region) if found else None

    def confirmation(self) -> Edit:
        """The edit by which a person vouches for the cells that are taken for tumour."""
        return Edit(title="Confirm", confirmed=self._confirmation)

    @property
    def _confirmation(self) -> str:
        """It lapses when other nuclei are found, or when the model would type them differently."""
        models, settings = (self.provenance.model, self.provenance.type_model), self.inputs.settings
        given = correction_of(settings.classifier)
        # The marks stand for what they taught, whose last digits can differ between machines.
        source = (
            [model and model.sha256 for model in models],
            settings.thresholds and settings.thresholds.model_dump(exclude_defaults=True),
            self.mpp,
            self.corrections.tumour_mark_keys
            or (settings.classifier and settings.classifier.case_marks_sha256)
            or (given and (*given.weights, given.offset)),
        )
        return hashlib.sha256(json.dumps(source).encode()).hexdigest()

    def _counted_as_tumour(self, stains: Stains) -> tuple[Basis | None, NDArray[np.bool_] | None]:
        """Who sorts the cells, and which of them count; or twice None, if all do."""
        if self.classifier and not self.classifier.type_model_sha256:
            return "classifier", tumour_by_shape(self.nuclei, stains, self.bounds, self.classifier)
        if self.inputs.all_cells or self.types is None:
            return None, None
        return "automatic", self.types.is_tumour

    def with_classifier(self, classifier: TumourClassifier | None) -> Self:
        settings = self.inputs.settings.changed(classifier=classifier)
        return replace(self, inputs=replace(self.inputs, settings=settings))

    def corrected(self, corrections: Corrections) -> Self:
        """With these corrections in place of its own."""
        if corrections is self.corrections:
            return self
        return replace(self, nuclei=Nuclei(self.store, corrections, self.mpp))

    def with_cutoffs(self, cutoffs: Cutoffs) -> Self:
        """Graded under other cut-offs. It is quick enough to follow a slider."""
        if cutoffs == self.inputs.settings.cutoffs or self.scoring is None:
            return self
        settings = self.inputs.settings.changed(cutoffs=cutoffs)
        regraded = self._with_same_cells(inputs=replace(self.inputs, settings=settings))
        vars(regraded)["scoring"] = self.scoring.with_cutoffs(cutoffs)
        return regraded

    def with_slide(self, slide: SlideRecord) -> Self:
        """With a newer record of the same slide, which may have moved. The pixel size stays."""
        slide = replace(slide, mpp=self.mpp)
        if slide.to_json() == self.inputs.slide.to_json():
            return self
        return self._with_same_cells(inputs=replace(self.inputs, slide=slide))

    def with_provenance(self, provenance: Provenance) -> Self:
        return self._with_same_cells(provenance=provenance)

    def _with_same_cells(self, **changes: Any) -> Self:
        """A copy that keeps what has been worked out about the cells, since that still holds."""
        copy = replace(self, **changes)
        known = (
            *("in_region", "quality", "is_usable", "unusable", "classifier", "types"),
            *("type_counts", "tumour_map", "composition", "scoring"),
        )
        vars(copy).update({name: vars(self)[name] for name in known if name in vars(self)})
        return copy

    def masks(self) -> Iterator[tuple[Rows, RunLengthMasks]]:
        """The nuclei in the region, with their rows of `nuclei`, some thousands at a time."""
        for tile, rows in self.store.rows_near(self.bounds):
            if (wanted := self.in_region[rows]).any():
                yield np.flatnonzero(wanted) + rows.start, self.store.masks(tile).only(wanted)
        ids, drawn = self.nuclei.drawn_masks
        if (wanted := self.in_region[ids - 1]).any():
            yield ids[wanted].astype(np.intp) - 1, drawn.only(wanted)

    @cached_property
    def cells(self) -> pa.Table:
        """One row per nucleus; `.to_pandas()` gives a data frame."""
        return self.table()

    def table(self, for_spreadsheets: bool = False) -> pa.Table:
        has_map = self.provenance.quality_model or not self.quality.map.is_clean
        columns = CellColumns(self.nuclei, self.in_region, self.provenance, for_spreadsheets)
        return columns.table(self.scoring, self.types, self.quality.reasons if has_map else None)

    def labels(self, box: Box | None = None, downsample: int = 1) -> NDArray[np.uint32]:
        """Draw the nuclei as an image of their ids, in which 0 is the background.

        Parameters
        ----------
        box
            (top, left, bottom, right) in pixels of the downsampled image. The default is all of it.
        downsample
            How many level-0 pixels one pixel of the image spans.
        """
        box = self.bounds.scaled(1 / downsample) if box is None else Box(*box)
        ids = self.nuclei.ids(box, downsample)
        return self._shown_ids[ids] if self.region.has_outlines else ids

    @cached_property
    def _shown_ids(self) -> NDArray[np.uint32]:
        return np.append([0], self.nuclei["id"] * self.in_region).astype(np.uint32)
