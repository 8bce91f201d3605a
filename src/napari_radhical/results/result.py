"""A finished analysis of one slide."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.clinical.assessment import basis_of
from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Corrections
from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.files import read_versioned_json
from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import Cutoffs, Stains
from napari_radhical.results.grading import classifier_from_marks, grader_of, verdicts
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.store import Store
from napari_radhical.results.tables import to_names, to_table
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.formats import size_in_bytes
from napari_radhical.slides.pyramids import BoxArray, halving_downsamples
from napari_radhical.slides.regions import Region, rectangle
from napari_radhical.spreadsheets import inert

FORMAT_VERSION = 2
SUMMARY_FILE = "summary.json"
# Scores that only some nuclear markers have, and that must not outlive a change of marker.
_SCORE_KEYS = ("allred", "allred_proportion", "allred_intensity", "h_score", "hotspots")


@dataclass(frozen=True, eq=False)
class Result:
    """`summary` is the content of summary.json. Coordinates are level-0 pixels."""

    folder: Path
    summary: dict[str, Any]
    store: Store
    # A result that was given no folder lives in this one, for as long as it is in use.
    scratch: tempfile.TemporaryDirectory[str] | None = field(default=None, repr=False)
    corrections: Corrections = field(default_factory=Corrections, repr=False)
    was_finished: bool = False  # by an earlier run, so that this one skipped the slide

    def __len__(self) -> int:
        return int(np.count_nonzero(self.in_region))

    @property
    def mpp(self) -> float:
        return float(self.summary["mpp"])

    @property
    def bounds(self) -> Box:
        return Box(0, 0, self.summary["slide"]["height"], self.summary["slide"]["width"])

    @cached_property
    def region(self) -> Region:
        return Region.from_geojson(self.summary["region"] or [])

    @cached_property
    def nuclei(self) -> Nuclei:
        return Nuclei(self.store, self.corrections, self.mpp)

    @cached_property
    def in_region(self) -> NDArray[np.bool_]:
        """Per row of `nuclei`. Whole tiles are stored, so some lie outside a region."""
        if not self.summary["region"]:
            return self.nuclei.present
        model, drawn = self.store.columns, self.nuclei.drawn_columns
        inside = self.store.latest(
            "inside", self.summary["region"], lambda: self.region.holds(model["x"], model["y"])
        )
        return np.append(inside, self.region.holds(drawn["x"], drawn["y"])) & self.nuclei.present

    @property
    def is_imported(self) -> bool:
        """Whether its nuclei are another program's detections."""
        return "imported_classes" in self.summary

    @cached_property
    def unread(self) -> list[Box]:
        """The damaged tiles that lie in the region."""
        boxes = sorted({box for record in self.store.records for box in record.unread})
        area = self.region.on(self.bounds) if boxes else None
        return [box for box in boxes if shapely.intersection(area, rectangle(box)).area]

    @property
    def unread_mm2(self) -> float:
        return sum(box.area for box in self.unread) * (self.mpp / 1000) ** 2

    def outlines(self) -> Iterator[tuple[NDArray[np.intp], RunLengthMasks]]:
        """The nuclei that count, with their rows of `nuclei`, some thousands at a time."""
        for tile, rows in self.store.rows_near(self.bounds):
            if (wanted := self.in_region[rows]).any():
                yield np.flatnonzero(wanted) + rows.start, self.store.outlines(tile).only(wanted)
        ids, drawn = self.nuclei.drawn_outlines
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
            "imported_class": self.summary.get("imported_classes"),
            "network_class": ["", *self.summary.get("network_classes", [])[1:]],
            "network_intensity": ["", "faint", "intense"],
        }
        for column, names in ((c, names) for c, names in coded.items() if c in columns):
            shown = [str(inert(name)) if for_spreadsheets else name for name in names or ()]
            texts = to_names(columns[column][self.in_region], shown)
            table = table.drop_columns(column).append_column(column, texts)
        return table

    @cached_property
    def scoring(self) -> Scoring | None:
        """The grades, if this came from `score`."""
        summary = self.summary
        if "marker" not in summary:
            return None
        area_mm2 = self.bounds.area * (self.mpp / 1000) ** 2
        marker, classifier = summary["marker"], self.classifier
        return Scoring(
            marker,
            self.nuclei,
            grader_of(self.nuclei, marker, self.stains),
            Cutoffs(**summary["settings"]["cutoffs"]),
            self.in_region,
            basis_of(bool(self.region.include), summary["all_cells"], area_mm2, bool(classifier)),
            self.bounds,
            self.mpp,
            verdicts(self.nuclei, marker, self.stains, self.bounds, classifier),
            self.corrections.count,
            self.unread_mm2,
        )

    @property
    def stains(self) -> Stains:
        return Stains(**self.summary["stains"])

    @cached_property
    def classifier(self) -> TumourClassifier | None:
        """Learnt from this slide's own marks if there are enough; or else the one it was given."""
        given = self.summary["settings"].get("classifier")
        own = classifier_from_marks(self.nuclei, self.stains, self.bounds)
        return own or (TumourClassifier(**given) if given else None)

    def corrected(self, corrections: Corrections) -> "Result":
        """With these corrections. Its summary catches up in `refreshed`, which takes longer."""
        return replace(self, corrections=corrections)

    def refreshed(self) -> "Result":
        """With its summary's counts and scores worked out anew."""
        summary = {**self.summary, "cells": len(self), "corrections": self.corrections.count}
        summary |= {
            "complete": not self.unread,
            "unread": [box._asdict() for box in self.unread],
            "unread_mm2": self.unread_mm2,
        }
        if self.scoring:
            summary |= self.scoring.to_json()
        return replace(self, summary=summary)

    def within(self, region: Region) -> "Result":
        """The same nuclei under another region, which the stored tiles must cover."""
        outlines = region.to_geojson() if region.include or region.exclude else None
        return replace(self, summary={**self.summary, "region": outlines})

    def scored(self, marker: Marker, stains: Stains, cutoffs: Cutoffs, all_cells: bool) -> "Result":
        """The same measurements graded anew, with the scores in the summary. Nothing is written."""
        summary = {
            **{key: value for key, value in self.summary.items() if key not in _SCORE_KEYS},
            "marker": marker,
            "all_cells": all_cells,
            "stains": stains.model_dump(mode="json"),
            "settings": {**self.summary["settings"], "cutoffs": cutoffs.model_dump()},
        }
        return replace(self, summary=summary).refreshed()

    def labels(self, box: Box | None = None, downsample: int = 1) -> NDArray[np.uint32]:
        """Ids as an image, 0 being background. `box` is in pixels of the downsampled image."""
        box = self.bounds.scaled(1 / downsample) if box is None else Box(*box)
        ids = self.nuclei.ids(box, downsample)
        return self._shown_ids[ids] if self.summary["region"] else ids

    def label_pyramid(self) -> list[BoxArray]:
        """Lazy label images that halve in size, to lie over `Slide.pyramid()`."""
        return self.pyramid_of(self.labels, np.uint32, lambda: self)

    def pyramid_of(
        self, read: Callable[..., NDArray[Any]], dtype: type, source: "Callable[[], Result]"
    ) -> list[BoxArray]:
        """At least two levels: napari lets its brush loose on one, and the paint would be lost."""
        steps = halving_downsamples(self.bounds)
        return [
            BoxArray(
                partial(read, downsample=d),
                self.bounds.scaled(1 / d).shape,
                np.dtype(dtype),
                source,
            )
            for d in (steps if len(steps) > 1 else [1, 2])
        ]

    def slide_path(self) -> Path | None:
        """Where the slide is now: beside the result as it was, or at its old address."""
        slide = self.summary["slide"]
        places = [self.folder / slide[key] for key in ("relative_path", "path") if slide[key]]
        found = (p for p in places if p.exists() and size_in_bytes(p) == slide["bytes"])
        return next((path.resolve() for path in found), None)

    def save(self, out: str | Path) -> "Result":
        """Copy into `out/<name of the slide>/`."""
        from napari_radhical.results.saving import save_copy

        return save_copy(self, Path(out))

    def export(self, *kinds: str, origin: Origin = "bounds") -> None:
        """Add files for other programs to the result's folder: `labels`, `geojson`, `parquet`."""
        from napari_radhical.results.exports import export

        export(self, kinds, origin)

    @cached_property
    def _shown_ids(self) -> NDArray[np.uint32]:
        return np.append([0], self.nuclei["id"] * self.in_region).astype(np.uint32)


def open_result(path: str | Path) -> Result:
    """A result's folder, or the summary.json in it."""
    folder = Path(path).parent if Path(path).name == SUMMARY_FILE else Path(path)
    if not (folder / SUMMARY_FILE).is_file():
        if any(folder.glob("nuclei-*")):
            raise RadhicalError(f"{path}: its run is not finished. Start it again to go on.")
        raise RadhicalError(f"{path}: no result is here. Open the folder with {SUMMARY_FILE}.")

    def build(summary: dict[str, Any]) -> Result:
        corrections = Journal(folder, summary["slide"]).read()
        store = Store(folder / Path(summary["store"]).name)
        result = Result(folder, summary, store, corrections=corrections)
        # The journal is ahead of the summary if a window closed just after an edit.
        return result.refreshed() if corrections.edits else result

    return read_versioned_json(folder / SUMMARY_FILE, FORMAT_VERSION, "a result", build)
