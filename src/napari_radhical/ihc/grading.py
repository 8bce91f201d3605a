"""From measurements to grades. Each grader prepares once, so that moving a cut-off is instant."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.outlines import Columns
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.membranes import RIDGE_STEPS_PER_OD, SECTORS
from napari_radhical.ihc.settings import Cutoffs, Stains
from napari_radhical.ihc.stains import Floats, unmix, white_density

Grades = NDArray[np.uint8]
# Grades index `CLASSES[marker]`. This one is for a cell that could not be measured.
UNMEASURED = 5
_BLACK_OD = 1.3
_NUCLEAR_CONTRAST = 1.25
_FEWEST_STAINED_SECTORS = 4


class Grader(Protocol):
    density: Floats  # per cell, what the intensity cut-offs are compared with; NaN if unmeasured

    def grades(self, cutoffs: Cutoffs) -> Grades: ...

    def measurements(self, cutoffs: Cutoffs, rows: slice = ...) -> Columns: ...


def grader_for(marker: Marker, columns: Columns, stains: Stains) -> Grader:
    if marker == "her2":
        return MembraneGrader(columns, stains)
    return NuclearGrader(columns, stains, graded=marker != "ki67")


def _unmeasurable(columns: Columns, stains: Stains) -> NDArray[np.bool_]:
    """Without pixels, or in the black of an eyepiece, a fold or ink, where no stain can be read."""
    darkness = (columns["clearest_rgb_od"] - white_density(stains)).min(axis=1)
    unmeasurable: NDArray[np.bool_] = ~(darkness < _BLACK_OD) | np.isnan(
        columns["nucleus_rgb_od"][:, 0]
    )
    return unmeasurable


class NuclearGrader:
    """By the nucleus's mean DAB, unless its surroundings are as brown: that is not nuclear."""

    def __init__(self, columns: Columns, stains: Stains, graded: bool) -> None:
        self._haematoxylin, self._dab = unmix(columns["nucleus_rgb_od"], stains).T
        self._surround = unmix(columns["surround_rgb_od"], stains)[:, 1]
        clearest = unmix(columns["clearest_rgb_od"], stains)[:, 1]
        is_nuclear = self._dab > np.minimum(self._surround, 2 * clearest + 0.1) * _NUCLEAR_CONTRAST
        self._unmeasured = _unmeasurable(columns, stains)
        self.density = np.where(self._unmeasured, np.nan, self._dab * is_nuclear).astype(np.float32)
        self._graded = graded

    def grades(self, cutoffs: Cutoffs) -> Grades:
        grades = self._unmeasured * np.uint8(UNMEASURED)
        steps = (
            (cutoffs.weak, cutoffs.moderate, cutoffs.strong) if self._graded else (cutoffs.ki67,)
        )
        for step in steps:
            grades += self.density >= step
        return grades

    def measurements(self, cutoffs: Cutoffs, rows: slice = slice(None)) -> Columns:
        return {
            "dab_od": self._dab[rows],
            "haematoxylin_od": self._haematoxylin[rows],
            "surround_dab_od": self._surround[rows],
        }


class MembraneGrader:
    """By how much of the cell's outline is stained, and how darkly."""

    def __init__(self, columns: Columns, stains: Stains) -> None:
        dab = unmix(columns["membrane_rgb_od"], stains)[:, 1]
        self.density = np.where(_unmeasurable(columns, stains), np.nan, dab).astype(np.float32)
        self._unmeasured = np.isnan(self.density)
        # Row k holds each cell's (k + 1)-th highest ridge: one comparison then counts sectors.
        self.ranked_ridges = np.ascontiguousarray(np.sort(columns["ridges"], axis=1).T[::-1])

    def grades(self, cutoffs: Cutoffs) -> Grades:
        faint = ridge_steps(cutoffs)
        needed = math.ceil(round(cutoffs.membrane_complete * SECTORS, 6))
        stained = self.ranked_ridges[_FEWEST_STAINED_SECTORS - 1] >= faint
        complete = self.ranked_ridges[needed - 1] >= faint
        intense = stained & (self.density >= cutoffs.membrane_intense)
        grades = stained.astype(np.uint8) + complete
        grades += intense * (np.uint8(3) - np.uint8(2) * complete)
        return np.maximum(grades, self._unmeasured * np.uint8(UNMEASURED))

    def measurements(self, cutoffs: Cutoffs, rows: slice = slice(None)) -> Columns:
        stained = self.ranked_ridges[:, rows] >= ridge_steps(cutoffs)
        return {
            "membrane_dab_od": self.density[rows],
            "completeness": stained.sum(axis=0, dtype=np.uint8) / np.float32(SECTORS),
        }


def ridge_steps(cutoffs: Cutoffs) -> int:
    return min(255, math.ceil(round(cutoffs.membrane_faint * RIDGE_STEPS_PER_OD, 6)))
