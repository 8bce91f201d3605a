"""A model against whatever references a data set has: outlines, class masks, points or scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.clinical.assessment import Assessment
from napari_radhical.clinical.findings import parse_value
from napari_radhical.clinical.markers import ER, HER2, Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.grading import UNMEASURED, ridge_steps
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.measuring.membranes import MembraneMeasurer
from napari_radhical.networks.card import MEMBRANE
from napari_radhical.pipeline.api import score, segment
from napari_radhical.pipeline.jobs import Job
from napari_radhical.results.result import Result
from napari_radhical.slides.slide import Slide
from napari_radhical.training.data.images import AnnotatedImage, DataSet, files_by_name, read_mask
from napari_radhical.training.data.manifest import Entry, Split
from napari_radhical.training.data.points import (
    MarkedCells,
    TypedPoints,
    has_types,
    read_points,
    read_typed_points,
)
from napari_radhical.training.evaluation.metrics import (
    Agreement,
    Points,
    Tally,
    agreement,
    tally_objects,
    tally_pixels,
    tally_points,
)
from napari_radhical.training.evaluation.restained import restained_fields
from napari_radhical.training.recipe import ladder_classes, membrane_class

MATCH_UM, _TYPE_MATCH_UM = 6.0, 3.0
_FEWEST_CELLS_FOR_AN_INDEX = 50
_RESTAINED_COPIES = 3
_PAPERS_MEASURES = Agreement._fields[:4]
Figures = dict[str, Any]


class Evaluation:
    """Outlines are averaged over the fields; pixels, objects and points are pooled."""

    def __init__(
        self, settings: ScoreSettings, marker: Marker | None, all_cells: bool = True
    ) -> None:
        self._settings, self._marker, self._all_cells = settings, marker, all_cells
        self._fields, self._seconds = 0, 0.0
        self._means: defaultdict[str, list[float]] = defaultdict(list)
        self._tallies: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)

    def run(self, slide: Slide) -> Result:
        if self._marker:
            result = score(slide, self._marker, all_cells=self._all_cells, settings=self._settings)
        else:
            result = segment(slide, settings=self._settings)
        if result.unread:
            raise RadhicalError(f"{slide.source}: part of it cannot be read. Copy it again.")
        self._fields, self._seconds = self._fields + 1, self._seconds + result.summary.seconds
        return result

    def add_field(self, field: AnnotatedImage, result: Result, judge_status: bool = True) -> None:
        labels = result.labels() if field.known is None else result.labels() * field.known
        if field.labels.any():
            found = agreement(field.labels, labels)
            for name in Agreement._fields[:-1] if field.exhaustive else _PAPERS_MEASURES:
                self._means[name].append(getattr(found, name))
        if field.classes is not None and self._marker:
            marked = self._add_classes(field, field.classes, labels, result)
            if not self._marker.is_membranous and judge_status:
                self._add_index(marked, _found_cells(result))

    def add_points(
        self, marked: MarkedCells, result: Result, roi: NDArray[np.bool_] | None
    ) -> None:
        marked, found = marked.inside(roi), _found_cells(result).inside(roi)
        for kind in ("detection", "positive", "negative") if self._marker else ("detection",):
            tally = tally_points(marked.of(kind), found.of(kind), MATCH_UM / result.mpp)
            self._count("points", kind, tally)
        if self._marker and not self._marker.is_membranous:
            self._add_index(marked, found)

    def add_types(self, marked: TypedPoints, result: Result) -> None:
        """Points of one type match one to one, so a nucleus that was missed is an error too."""
        if result.types:
            xy = _found_cells(result).xy
            for code, name in enumerate(CELL_TYPES):
                pair = marked.xy[marked.types == code], xy[result.types.codes == code]
                self._count("types", name, tally_points(*pair, _TYPE_MATCH_UM / result.mpp))

    def add_score(self, text: str, result: Result) -> None:
        assert self._marker
        value = parse_value(self._marker, text)
        found = result.summary.assessment
        assert found
        if self._marker.is_membranous:
            self._means["score_accuracy"].append(bool(found.her2) and found.value == value)
        self._means["status_accuracy"].append(found.status == self._marker.rule(value))

    def figures(self) -> Figures:
        figures: Figures = {"fields": self._fields, "seconds": self._seconds}
        figures |= {name: float(np.mean(values)) for name, values in self._means.items()}
        for (unit, name), tally in self._tallies.items():
            if unit == "types":
                figures.setdefault("type_f1", {})[name] = tally.f1
            elif unit != "points":
                scores = {f"{unit}_{measure}": value for measure, value in tally.scores().items()}
                figures.setdefault("classes", {}).setdefault(name, {}).update(scores)
            elif name == "detection" or "index_error" in figures:
                figures[f"{name}_f1"] = tally.f1
        if known := [f1 for f1 in figures.get("type_f1", {}).values() if f1 is not None]:
            figures["type_f1"]["mean"] = float(np.mean(known))
        rounded: Figures = _rounded(figures)
        return rounded

    def _count(self, unit: str, name: str, tally: Tally) -> None:
        self._tallies[unit, name] = self._tallies[unit, name].plus(tally)

    def _status(self, positive: int, total: int) -> str | None:
        assert self._marker
        counts = (total - positive, positive, 0, 0)[: len(self._marker.grades)]
        return Assessment(self._marker, counts, "all_cells").status

    def _add_index(self, marked: MarkedCells, found: MarkedCells) -> None:
        truth, ours = marked.counts(), found.counts()
        if truth[1] >= _FEWEST_CELLS_FOR_AN_INDEX:
            error = 100 * (ours[0] / max(ours[1], 1) - truth[0] / truth[1])
            self._means["index_error"].append(abs(error))
            self._means["index_bias"].append(error)
            self._means["status_accuracy"].append(self._status(*truth) == self._status(*ours))

    def _add_classes(
        self,
        field: AnnotatedImage,
        classes: NDArray[np.uint8],
        labels: NDArray[np.uint32],
        result: Result,
    ) -> MarkedCells:
        assert self._marker
        names = ladder_classes(self._marker)
        votes = [
            np.bincount(field.labels.ravel(), classes.ravel() == c) for c in range(1, len(names))
        ]
        marked_class = np.append([0], np.argmax(votes, axis=0)[1:] + 1)
        found_class = np.append([0], _found_classes(result, names))
        marked_xy, found_xy = _centres(field.labels), _found_cells(result).xy
        for value, name in enumerate(names[1:], 1):
            is_found = found_class[labels] == value
            if name == MEMBRANE:
                is_found = self._membranes(field) & (labels == 0)
            self._count("pixel", name, tally_pixels(classes == value, is_found))
            if name != MEMBRANE:
                marked = field.labels * (marked_class[field.labels] == value)
                self._count("object", name, tally_objects(marked, labels * is_found))
                points = marked_xy[marked_class[1:] == value], found_xy[found_class[1:] == value]
                self._count("centre", name, tally_points(*points, MATCH_UM / field.mpp))
        return MarkedCells(marked_xy, np.where(marked_class[1:] > 1, "positive", "negative"))

    def _membranes(self, field: AnnotatedImage) -> NDArray[np.bool_]:
        image = MembraneMeasurer(Job.of(field.as_slide(), self._settings, HER2).cascade).map
        ridges = cv2.resize(image.read(image.bounds), field.labels.shape[::-1])
        return np.asarray(ridges >= ridge_steps(self._settings.cutoffs))


def _found_cells(result: Result) -> MarkedCells:
    xy = np.column_stack([result.nuclei[axis] for axis in "xy"])
    scoring = result.scoring
    names = (
        np.array(scoring.class_names())[scoring.grades] if scoring else np.full(len(xy), "other")
    )
    return MarkedCells(xy, names)


def _found_classes(result: Result, names: tuple[str, ...]) -> NDArray[np.integer]:
    """A LadderNet's own; for another model, weak and moderate grades are both the paper's weak."""
    assert result.scoring
    grades = result.scoring.grades
    if MEMBRANE in names:
        return np.ones(len(grades), np.uint8)
    by_grade = np.where(grades < UNMEASURED, 1 + (grades > 0) + (grades > 2), 0)
    return np.asarray(np.minimum(result.nuclei.get("network_class", by_grade), len(names) - 1))


def _centres(labels: NDArray[np.int32]) -> Points:
    y, x = np.indices(labels.shape) + 0.5
    area, *sums = (np.bincount(labels.ravel(), w)[1:] for w in (None, x.ravel(), y.ravel()))
    return np.asarray(np.column_stack(sums) / area[:, None], np.float64)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(inner) for name, inner in value.items()}
    return round(value, 4) if isinstance(value, float) else value


def evaluate_fields(
    fields: Iterable[AnnotatedImage],
    settings: ScoreSettings,
    marker: Marker | None = None,
    restain: bool = False,
    on_field: Callable[[], None] = lambda: None,
) -> Figures:
    evaluation, marked = Evaluation(settings, marker), [f for f in fields if f.labels.any()]
    if restain and marked:
        classes = ladder_classes(marker) if marker else ()
        marked = restained_fields(marked, classes, _RESTAINED_COPIES, with_faults=False)
    for field in marked:
        evaluation.add_field(field, evaluation.run(field.as_slide()))
        on_field()
    return evaluation.figures()


def evaluate_folder(
    folder: Path,
    settings: ScoreSettings,
    marker: Marker | None = None,
    *,
    split: Split | None = None,
    mpp: float | None = None,
    restain: bool = False,
    whole_field: bool = False,
    all_cells: bool = False,
    on_field: Callable[[], None] = lambda: None,
) -> Figures:
    """Without a `split`: the validation fields, or else the test fields, or else all."""
    data = DataSet(folder)
    present = {entry.split for entry in data.entries}
    split = split or next((s for s in ("validation", "test") if s in present), None)
    entries = [entry for entry in data.entries if split in (None, entry.split)]
    if not entries:
        raise RadhicalError(f"{folder}: no field is in the {split} split. Check manifest.csv.")
    about = {"split": split or "all"}
    if restain:
        fields = (data.field(entry, mpp) for entry in entries)
        return about | evaluate_fields(fields, settings, marker, restain, on_field)
    has_scores = marker and any(entry.score for entry in entries)
    if not (data.masks or data.class_masks or (folder / "cells").is_dir() or has_scores):
        raise RadhicalError(
            f"{folder}: it has nothing to judge by. Add labels/, classes/ or cells/; "
            "or give --marker and a column score in manifest.csv."
        )
    # Class masks cover every nucleus, whereas points and scores are of the tumour cells.
    evaluation = Evaluation(settings, marker, all_cells or bool(data.class_masks))
    rois = {} if whole_field else files_by_name(folder / "roi")
    for entry in entries:
        _judge(evaluation, data, entry, mpp, marker, rois.get(entry.id))
        on_field()
    return about | evaluation.figures()


def _judge(
    evaluation: Evaluation,
    data: DataSet,
    entry: Entry,
    mpp: float | None,
    marker: Marker | None,
    roi: Path | None,
) -> None:
    slide, has_points = data.slide(entry, mpp), (data.folder / "cells").is_dir()
    result = evaluation.run(slide)
    if data.masks or data.class_masks:
        field = data.field(entry, mpp, membrane_class(ladder_classes(marker or ER)))
        evaluation.add_field(field, result, judge_status=not (has_points or entry.score))
    if has_points:
        marked = read_points(points_file := data.folder / "cells" / f"{entry.id}.csv")
        if has_types(points_file):
            evaluation.add_types(read_typed_points(points_file), result)
        evaluation.add_points(marked, result, read_mask(roi, slide) > 0 if roi else None)
    elif marker and entry.score:
        try:
            evaluation.add_score(entry.score, result)
        except ValueError as error:
            raise RadhicalError(f"{data.folder / 'manifest.csv'}: {error}") from error
