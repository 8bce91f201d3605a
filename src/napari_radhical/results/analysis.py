"""A slide's nuclei with their record, and all that follows from those two."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.clinical.assessment import basis_of
from napari_radhical.corrections.edits import Corrections
from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import Cutoffs, Stains
from napari_radhical.results.grading import classifier_from_marks, grader_of, verdicts
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.record import Inputs, Provenance
from napari_radhical.results.store import Rows, Store
from napari_radhical.results.summary import Summary
from napari_radhical.results.tables import to_names, to_table
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.regions import Region, rectangle
from napari_radhical.spreadsheets import inert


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
        )

    @cached_property
    def in_region(self) -> NDArray[np.bool_]:
        """Per row of `nuclei`, whether it is present and in the region. Whole tiles are stored."""
        if not self.region.has_outlines:
            return self.nuclei.present
        model, drawn = self.store.columns, self.nuclei.drawn.columns
        inside = self.store.memo.latest(
            "inside", self.region, lambda: self.region.holds(model["x"], model["y"])
        )
        return np.append(inside, self.region.holds(drawn["x"], drawn["y"])) & self.nuclei.present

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
        inputs, stains, classifier = self.inputs, self.stains, self.classifier
        if inputs.marker is None or stains is None:
            return None
        area_mm2 = self.bounds.area * (self.mpp / 1000) ** 2
        return Scoring(
            inputs.marker,
            self.nuclei,
            grader_of(self.nuclei, inputs.marker, stains),
            inputs.settings.cutoffs,
            self.in_region,
            basis_of(bool(self.region.include), inputs.all_cells, area_mm2, bool(classifier)),
            self.bounds,
            self.mpp,
            verdicts(self.nuclei, inputs.marker, stains, self.bounds, classifier),
            self.corrections.count,
            self.unread_mm2,
        )

    @cached_property
    def classifier(self) -> TumourClassifier | None:
        """Learnt from this slide's own marks if there are enough; or else the one it was given."""
        own = self.stains and classifier_from_marks(self.nuclei, self.stains, self.bounds)
        return own or self.inputs.settings.classifier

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
        known = ("in_region", "classifier", "scoring")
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
        columns = {name: v for name, v in self.nuclei.items() if v.ndim == 1}
        if scoring := self.scoring:
            measured = scoring.grader.measurements(scoring.cutoffs)
            columns |= {name: values.round(4) for name, values in measured.items()}
        table = to_table({name: values[self.in_region] for name, values in columns.items()})
        if scoring:
            classes = to_names(scoring.grades[self.in_region], scoring.class_names())
            table = table.add_column(4, "class", classes)
        coded = {
            "imported_class": self.provenance.imported_classes or (),
            "network_class": ("", *(self.provenance.network_classes or ())[1:]),
            "network_intensity": ("", "faint", "intense"),
        }
        for column, names in ((c, names) for c, names in coded.items() if c in columns):
            shown = [str(inert(name)) if for_spreadsheets else name for name in names]
            texts = to_names(columns[column][self.in_region], shown)
            table = table.drop_columns(column).append_column(column, texts)
        return table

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
