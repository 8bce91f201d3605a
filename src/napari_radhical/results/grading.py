"""A result's cells as grades: the measurements first, then what people and the classifier say."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.markers import Marker
from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.grading import Grader, JoinedGrader, grader_for
from napari_radhical.ihc.scoring import AS_MEASURED, LEFT_OUT
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.stains import Floats
from napari_radhical.ihc.tumour import FEWEST_MARKS, Neighbourhoods, fit_classifier, is_tumour
from napari_radhical.results.nuclei import Nuclei


def grader_of(cells: Nuclei, marker: Marker, stains: Stains) -> Grader:
    store = cells.store
    model = store.memo.latest(
        "grader", (marker, stains), lambda: grader_for(marker, store.columns, stains)
    )
    if not cells.drawn:
        return model
    return JoinedGrader(model, grader_for(marker, cells.drawn.columns, stains))


def tumour_features(cells: Nuclei, stains: Stains, bounds: Box) -> tuple[Floats, Floats]:
    """Of the model's nuclei, computed once, and of the drawn ones."""

    def compute() -> tuple[Neighbourhoods, Floats]:
        around = Neighbourhoods(cells.store.columns, stains, bounds, cells.mpp)
        return around, around.features(cells.store.columns)

    around, features = cells.store.memo.latest("features", stains, compute)
    return features, around.features(cells.drawn.columns)


def classifier_from_marks(cells: Nuclei, stains: Stains, bounds: Box) -> TumourClassifier | None:
    """None until enough cells are marked each way."""
    marks = cells.marks("tumour")
    if any(len(marks.get(value, ())) < FEWEST_MARKS for value in ("yes", "no")):
        return None
    model, drawn = tumour_features(cells, stains, bounds)
    rows = [
        np.vstack([model[at[at < len(model)]], drawn[at[at >= len(model)] - len(model)]])
        for at in (marks["yes"], marks["no"])
    ]
    return fit_classifier(np.vstack(rows), np.repeat([True, False], [len(part) for part in rows]))


def verdicts(
    cells: Nuclei, marker: Marker, stains: Stains, bounds: Box, classifier: TumourClassifier | None
) -> NDArray[np.uint8] | None:
    """Per cell: the grade that a person gave it, `LEFT_OUT`, or `AS_MEASURED`."""
    if not (cells.corrections.edits or classifier):
        return None
    given = np.full(cells.count, AS_MEASURED, np.uint8)
    for name, rows in cells.marks("grade").items():
        if name in marker.grades:
            given[rows] = marker.grades.index(name)
    counts = np.ones(cells.count, bool)
    if classifier:
        counts = np.concatenate(
            [is_tumour(classifier, f) for f in tumour_features(cells, stains, bounds)]
        )
    for value, rows in cells.marks("tumour").items():
        counts[rows] = value == "yes"
    counts[cells.marks("excluded").get("yes", [])] = False
    return np.where(counts, given, np.uint8(LEFT_OUT))
