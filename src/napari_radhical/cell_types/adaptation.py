"""What a few marks teach: a small correction to the model's odds that a cell is tumour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, FiniteFloat

from napari_radhical.cell_types.names import (
    FEATURE_COLUMNS,
    FEATURE_COUNT,
    PROBABILITY_COLUMNS,
    TUMOUR,
)
from napari_radhical.settings import Frozen

Cells = Mapping[str, NDArray[Any]]  # with `PROBABILITY_COLUMNS` and `FEATURE_COLUMNS`
# The cells' wish to stay as they are weighs as much as this many marks: when the marks are evenly
# of both kinds, and when all are of one, which alone would pull every cell their way.
_ANCHOR_MARKS = (5.0, 30.0)
_WEIGHT_PENALTY = 2.0
_OFFSET_PENALTY = 0.1
_MOST_ANCHORS = 5000
_LEAST_PROBABILITY = 1e-6


class TypeCorrection(Frozen):
    """Added to the log odds of tumour: `offset`, and `weights` times a cell's features.

    It holds for any image, but only with the model whose features it was fitted to.
    """

    weights: tuple[FiniteFloat, ...] = Field(
        (0.0,) * FEATURE_COUNT, min_length=FEATURE_COUNT, max_length=FEATURE_COUNT
    )
    offset: FiniteFloat = 0.0

    def apply(self, cells: Cells) -> dict[str, NDArray[np.float32]]:
        """New `PROBABILITY_COLUMNS`. The odds of immune against stroma stay as they were."""
        change = np.full(len(cells[FEATURE_COLUMNS[0]]), self.offset, np.float32)
        for name, weight in zip(FEATURE_COLUMNS, self.weights, strict=True):
            change += np.float32(weight) * cells[name]
        odds = _probabilities(cells, slice(None))
        odds[TUMOUR] *= np.exp(change.clip(-50, 50))
        return dict(zip(PROBABILITY_COLUMNS, odds / odds.sum(axis=0), strict=True))


def fit_correction(cells: Cells, marked: ArrayLike, is_tumour: ArrayLike) -> TypeCorrection:
    """From the rows of the marked cells, and whether each is tumour. One kind of mark is enough.

    It is a logistic regression that starts from the model's own answers. All cells are drawn
    weakly towards those answers, so that marks move the cells that resemble them and few others.
    """
    # These are slow to import, and most runs have no marks.
    from scipy.optimize import minimize
    from scipy.special import expit

    rows, truth = np.asarray(marked, np.intp), np.asarray(is_tumour, np.float64)
    if rows.shape != truth.shape or rows.ndim != 1:
        raise ValueError("each marked cell needs one verdict")
    if not len(rows):
        return TypeCorrection()
    count = len(cells[FEATURE_COLUMNS[0]])
    anchors = np.linspace(0, count - 1, min(count, _MOST_ANCHORS)).round().astype(np.intp)
    rows = np.concatenate([rows, anchors])
    probabilities = _probabilities(cells, rows).astype(np.float64)
    log_odds = np.log(probabilities[TUMOUR] / np.delete(probabilities, TUMOUR, 0).sum(axis=0))
    targets = np.concatenate([truth, expit(log_odds[len(truth) :])])
    anchoring = np.interp(abs(2 * truth.mean() - 1), (0, 1), _ANCHOR_MARKS)
    shares = np.repeat([1, anchoring / len(anchors)], [len(truth), len(anchors)])
    features = np.column_stack(
        [*(cells[name][rows] for name in FEATURE_COLUMNS), np.ones(len(rows))]
    )
    penalties = np.array([*[_WEIGHT_PENALTY] * FEATURE_COUNT, _OFFSET_PENALTY])

    def cost(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        corrected = log_odds + features @ weights
        misfit = shares @ (np.logaddexp(0, corrected) - targets * corrected)
        slope = (shares * (expit(corrected) - targets)) @ features
        return misfit + penalties @ weights**2 / 2, slope + penalties * weights

    *weights, offset = minimize(cost, np.zeros(len(penalties)), jac=True, method="L-BFGS-B").x
    return TypeCorrection(weights=tuple(round(w, 5) for w in weights), offset=round(offset, 5))


def _probabilities(cells: Cells, rows: slice | NDArray[np.intp]) -> NDArray[np.float32]:
    """(types, cells), and never so sure that marks could not overturn them."""
    stacked = np.array([cells[name][rows] for name in PROBABILITY_COLUMNS], np.float32)
    return np.maximum(stacked, _LEAST_PROBABILITY)
