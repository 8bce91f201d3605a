"""A result's cell types: the model's, corrected by what marks have taught."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cell_types.adaptation import TypeCorrection, fit_correction
from napari_radhical.cell_types.calls import TYPE_COLUMNS, CellTypes
from napari_radhical.cells.masks import Columns
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.store import Rows, Store
from napari_radhical.slides.regions import Region

_SAMPLE_CELLS = 2000
_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Examples:
    """One image's marked cells, and then a sample of its others, which marks should move little."""

    columns: Columns
    is_tumour: NDArray[np.bool_]  # of the marked ones
    type_model_sha256: str


def correction_of(classifier: TumourClassifier | None) -> TypeCorrection | None:
    """A classifier of format 1 is none."""
    if classifier is None or classifier.type_model_sha256 is None:
        return None
    return TypeCorrection(weights=classifier.weights, offset=classifier.bias)


def marked_rows(nuclei: Nuclei) -> tuple[Rows, Rows]:
    """Of the cells that are marked as tumour, and of those marked as not."""
    marks = nuclei.marks("tumour")
    return marks.get("yes", _NO_ROWS), marks.get("no", _NO_ROWS)


def examples_of(nuclei: Nuclei, region: Region, type_model_sha256: str) -> Examples | None:
    """None without marks. While the marks stay the same, so does the object that is given."""
    tumour, other = marked_rows(nuclei)
    if not len(marked := np.concatenate([tumour, other])):
        return None
    store, drawn = nuclei.store, nuclei.drawn.columns
    is_drawn = marked >= len(store)

    def gather() -> Examples:
        order = np.argsort(is_drawn, kind="stable")
        own, added = marked[~is_drawn], marked[is_drawn] - len(store)
        sample = store.memo.latest("sample", region, lambda: _sample(store, region))
        columns = {
            name: np.concatenate(
                [store.columns[name][own], drawn[name][added], store.columns[name][sample]]
            )
            for name in TYPE_COLUMNS
        }
        return Examples(columns, order < len(tumour), type_model_sha256)

    drawn_keys = [nuclei.drawn.keys[row - len(store)] for row in marked[is_drawn]]
    return store.memo.latest(
        "examples", (len(tumour), marked.tobytes(), drawn_keys, region), gather
    )


def _sample(store: Store, region: Region) -> Rows:
    """Chosen by place, so that the tiles' order and the cells outside the region do not matter."""
    x, y = store.columns["x"], store.columns["y"]
    rows = np.flatnonzero(region.holds(x, y))
    scattered = (x[rows] * 7548.776 + y[rows] * 5698.403) % 1
    return rows[np.argsort(scattered)[:_SAMPLE_CELLS]]


@lru_cache(maxsize=16)
def classifier_from(images: tuple[Examples, ...]) -> TumourClassifier:
    """From the examples of one or more images that were typed by the same model."""
    columns = {name: np.concatenate([i.columns[name] for i in images]) for name in TYPE_COLUMNS}
    firsts = np.cumsum([0, *(len(image.columns[TYPE_COLUMNS[0]]) for image in images)])
    marked = [first + np.arange(len(i.is_tumour)) for i, first in zip(images, firsts, strict=False)]
    verdicts = np.concatenate([image.is_tumour for image in images])
    correction = fit_correction(columns, np.concatenate(marked), verdicts)
    return TumourClassifier(
        weights=correction.weights,
        bias=correction.offset,
        type_model_sha256=images[0].type_model_sha256,
    )


def types_of(nuclei: Nuclei, classifier: TumourClassifier | None) -> CellTypes:
    """Per row of `nuclei`. A marked cell is what its mark says."""
    store, correction = nuclei.store, correction_of(classifier)
    types = store.memo.latest("types", correction, lambda: CellTypes.of(store.columns, correction))
    if len(nuclei.drawn):
        types = types.joined(CellTypes.of(nuclei.drawn.columns, correction))
    return types.with_verdicts(*marked_rows(nuclei)) if nuclei.marks("tumour") else types
