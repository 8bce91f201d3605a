"""The features of a tumour classifier of format 1: a cell's shape, and its neighbourhood.

They serve stored classifiers, and marks on results that have no cell types, which must go on giving
the scores that they gave. So nothing here may change.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import SHAPE_FEATURE_COUNT, TumourClassifier
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.stains import Floats, unmix

FEWEST_MARKS = 3
_BIN_UM = 8
_LARGEST_GRID = 6_000_000
_SCALES_UM = (12, 32)
_STAINED_OD = 0.15
_RIDGE = 1.0
# What each feature typically varies by, which puts all slides on one scale.
_OWN_SPREADS = (1.0, 0.6)
_AROUND_SPREADS = (0.3, 0.2, 0.1, 0.15, 0.15, 0.25)


def fit_classifier(features: Floats, labels: NDArray[np.bool_]) -> TumourClassifier:
    """Ridge logistic regression by Newton's method, with both classes weighted alike."""
    centre = features.mean(axis=0)
    design = np.column_stack([features - centre, np.ones(len(features))]).astype(np.float64)
    share = np.where(labels, labels.mean(), 1 - labels.mean())
    ridge, solution = (
        np.diag([_RIDGE] * SHAPE_FEATURE_COUNT + [1e-6]),
        np.zeros(SHAPE_FEATURE_COUNT + 1),
    )
    for _ in range(12):
        chance = expit(design @ solution)
        gradient = design.T @ ((chance - labels) / share / 2) + ridge @ solution
        solution -= np.linalg.solve(
            (design.T * (chance * (1 - chance) / share / 2)) @ design + ridge, gradient
        )
    return TumourClassifier(
        format_version=1,
        weights=solution[:-1].round(5).tolist(),
        bias=round(float(solution[-1] - centre @ solution[:-1]), 5),
    )


def is_tumour(classifier: TumourClassifier, features: Floats) -> NDArray[np.bool_]:
    return np.asarray(features @ np.array(classifier.weights, np.float32) + classifier.bias > 0)


class Neighbourhoods:
    """Smoothed maps of the model's cells, from which any cell's features are read."""

    def __init__(
        self, columns: Mapping[str, NDArray[Any]], stains: Stains, bounds: Box, mpp: float
    ) -> None:
        self._stains = stains
        self._bin_px = max(_BIN_UM / mpp, (bounds.area / _LARGEST_GRID) ** 0.5)
        self._grid, self._bin_um = bounds.scaled(1 / self._bin_px), self._bin_px * mpp
        self._swelling = np.zeros(2, np.float32)
        bins, shapes, haematoxylin, stained = self._describe(columns)
        everyone = np.ones(len(bins), np.float32)
        if stained.any() and not stained.all():
            local = np.column_stack(
                [self._mean(bins, v, ~stained, _SCALES_UM[0])[bins] for v in shapes.T]
            )
            self._swelling = np.median((shapes - local)[stained], axis=0)
            shapes = shapes - stained[:, None] * self._swelling
        cytoplasm = np.nan_to_num(unmix(columns["clearest_rgb_od"], stains)[:, 0]).clip(0, 1)
        stain_features = [
            _relative(v, ~stained) for v in (haematoxylin, columns["texture"], cytoplasm)
        ]
        self._maps = []
        for scale_um in _SCALES_UM:
            area = self._smooth(np.ones(self._grid.area, np.float32), scale_um)
            per_1000_um2 = self._sum(bins, everyone, scale_um) / area * 1000 / self._bin_um**2
            maps = [
                np.log(per_1000_um2 + 1),
                *(self._mean(bins, v, everyone, scale_um) for v in shapes.T),
            ]
            maps += [self._mean(bins, values, ~stained, scale_um) for values in stain_features]
            self._maps += [
                values / spread for values, spread in zip(maps, _AROUND_SPREADS, strict=True)
            ]

    def features(self, columns: Mapping[str, NDArray[Any]]) -> Floats:
        bins, shapes, _, stained = self._describe(columns)
        own = (shapes - stained[:, None] * self._swelling) / np.array(_OWN_SPREADS, np.float32)
        return np.column_stack([own, *(values[bins] for values in self._maps)]).astype(np.float32)

    def _describe(self, columns: Mapping[str, NDArray[Any]]) -> tuple[Any, Any, Any, Any]:
        row, column = ((columns[axis] / self._bin_px).astype(np.intp) for axis in "yx")
        shapes = np.log(
            np.column_stack([columns["area_um2"], columns["length_um"] / columns["width_um"]]),
            dtype=np.float32,
        )
        haematoxylin, dab = np.nan_to_num(unmix(columns["nucleus_rgb_od"], self._stains)).T
        return row * self._grid.right + column, shapes, haematoxylin, dab > _STAINED_OD

    def _smooth(self, flat: Floats, scale_um: float) -> Floats:
        grid = flat.astype(np.float32).reshape(self._grid.shape)
        blurred = cv2.GaussianBlur(
            grid, (0, 0), scale_um / self._bin_um, borderType=cv2.BORDER_CONSTANT
        )
        return np.asarray(blurred, np.float32).ravel()

    def _sum(self, bins: Any, values: Any, scale_um: float) -> Floats:
        return self._smooth(np.bincount(bins, values, self._grid.area).astype(np.float32), scale_um)

    def _mean(self, bins: Any, values: Any, weights: Any, scale_um: float) -> Floats:
        """Where cells are few it leans to the slide's own mean."""
        prior = 0.02 * (self._bin_um / scale_um) ** 2
        overall = float((values * weights).sum() / max(1, weights.sum()))
        total = self._sum(bins, values * weights, scale_um) + prior * overall
        return np.asarray(total / (self._sum(bins, weights, scale_um) + prior), np.float32)


def _relative(values: Any, among: NDArray[np.bool_]) -> Floats:
    """As a logarithm against the slide's typical value, since stains differ in strength."""
    logs = np.log(np.nan_to_num(values).clip(min=0) + 0.03)
    return np.asarray(logs - (np.median(logs[among]) if among.any() else 0), np.float32)
