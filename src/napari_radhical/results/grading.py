"""A result's cells as grades: the measurements first, then what people and the classifier say."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Corrections
from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.grading import Grader, JoinedGrader, dark_objects, grader_for
from napari_radhical.ihc.nuclear_stain import EVEN_SHARES, Shares, as_drawn, estimate_shares
from napari_radhical.ihc.scoring import AS_MEASURED, LEFT_OUT
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.shape_features import (
    FEWEST_MARKS,
    Neighbourhoods,
    fit_classifier,
    is_tumour,
)
from napari_radhical.ihc.stain_estimate import estimate_stains
from napari_radhical.ihc.stains import Floats
from napari_radhical.quality.reasons import LOST_FOCUS
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.quality import quality_of
from napari_radhical.results.record import Inputs
from napari_radhical.results.store import Store


def stains_of(store: Store, inputs: Inputs) -> Stains:
    """Those that were given, or else those of the model's nuclei in the region."""
    assert inputs.marker
    given = inputs.settings.stains
    return given or estimate_stains(store.columns, _witnesses(store, inputs), inputs.marker)


def _witnesses(store: Store, inputs: Inputs) -> NDArray[np.bool_]:
    """The cells in the region, less those under an artefact unless there are no others."""
    assert inputs.slide.mpp
    uncorrected, inside = (
        Nuclei(store, Corrections(), inputs.slide.mpp),
        store.in_region(inputs.region),
    )
    reasons = quality_of(uncorrected, inputs.region, inputs.slide.bounds).reasons
    clean = inside & np.isin(reasons, (0, LOST_FOCUS))  # Blur changes no colour.
    return np.asarray(clean if clean.any() else inside)


def grader_of(cells: Nuclei, marker: Marker, stains: Stains, inputs: Inputs) -> Grader:
    store = cells.store

    def prepare() -> tuple[Shares, Grader]:
        columns, shares = store.columns, EVEN_SHARES
        if "p_nuclear_stain" in columns and not marker.is_membranous:
            checked, is_dark = dark_objects(columns, stains)
            shares = estimate_shares(checked, is_dark & _witnesses(store, inputs))
        return shares, grader_for(marker, columns, stains, shares)

    shares, model = store.memo.latest("grader", (marker, stains, inputs.region), prepare)
    if not cells.drawn:
        return model
    return JoinedGrader(model, grader_for(marker, as_drawn(cells.drawn.columns), stains, shares))


def _shape_features(cells: Nuclei, stains: Stains, bounds: Box) -> tuple[Floats, Floats]:
    """Of the model's nuclei, computed once, and of the drawn ones."""

    def compute() -> tuple[Neighbourhoods, Floats]:
        around = Neighbourhoods(cells.store.columns, stains, bounds, cells.mpp)
        return around, around.features(cells.store.columns)

    around, features = cells.store.memo.latest("features", stains, compute)
    return features, around.features(cells.drawn.columns)


def shape_classifier_from_marks(
    cells: Nuclei, stains: Stains, bounds: Box
) -> TumourClassifier | None:
    """For a result without cell types. None until enough cells are marked each way."""
    marks = cells.marks("tumour")
    if any(len(marks.get(value, ())) < FEWEST_MARKS for value in ("yes", "no")):
        return None
    model, drawn = _shape_features(cells, stains, bounds)
    rows = [
        np.vstack([model[at[at < len(model)]], drawn[at[at >= len(model)] - len(model)]])
        for at in (marks["yes"], marks["no"])
    ]
    return fit_classifier(np.vstack(rows), np.repeat([True, False], [len(part) for part in rows]))


def tumour_by_shape(
    cells: Nuclei, stains: Stains, bounds: Box, classifier: TumourClassifier
) -> NDArray[np.bool_]:
    """Per cell, what a classifier of format 1 says."""
    return np.concatenate(
        [is_tumour(classifier, f) for f in _shape_features(cells, stains, bounds)]
    )


def verdicts(
    cells: Nuclei, marker: Marker, tumour: NDArray[np.bool_] | None, counts_graded: bool
) -> NDArray[np.uint8] | None:
    """Per cell: the grade that a person gave it, `LEFT_OUT`, or `AS_MEASURED`.

    `tumour` says which cells count, or is None if all do. With `counts_graded`, so does any cell
    that a person has graded.
    """
    if not cells.corrections.edits and tumour is None:
        return None
    given = np.full(cells.count, AS_MEASURED, np.uint8)
    counts = np.ones(cells.count, bool) if tumour is None else tumour.copy()
    for name, rows in cells.marks("grade").items():
        if name in marker.grades:
            given[rows] = marker.grades.index(name)
            counts[rows] |= counts_graded
    for value, rows in cells.marks("tumour").items():
        counts[rows] = value == "yes"
    counts[cells.marks("excluded").get("yes", [])] = False
    return np.where(counts, given, np.uint8(LEFT_OUT))
