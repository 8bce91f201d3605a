"""From measurements to grades. Each grader prepares once, so that moving a cut-off is instant."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.membranes import RIDGE_STEPS_PER_OD, SECTORS
from napari_radhical.ihc.settings import DARKEST_DAB_OD, Cutoffs, Stains
from napari_radhical.ihc.stains import Floats, unmix, white_density

Grades = NDArray[np.uint8]
# Grades index `marker.grades`. This one is for a cell that could not be measured.
UNMEASURED = 5
# In the columns `network_class` and `network_intensity`, 0 means that no network was asked.
NEGATIVE = 1
FAINT, INTENSE = 1, 2
_BLACK_OD = 1.3
_CLEAR_OD = 0.15  # summed over R, G and B
_NUCLEAR_CONTRAST, _BROWN_RATIO, _OPAQUE_OD = 1.25, 1.5, 0.6
_FEWEST_STAINED_SECTORS = 4
_CREST_PER_RIDGE = 5


class Grader(Protocol):
    density: Floats  # per cell, what the intensity cut-offs are compared with; NaN if unmeasured

    def grades(self, cutoffs: Cutoffs) -> Grades: ...

    def measurements(self, cutoffs: Cutoffs, rows: slice = ...) -> Columns: ...


def grader_for(marker: Marker, columns: Columns, stains: Stains) -> Grader:
    if marker.is_membranous:
        return MembraneGrader(columns, stains)
    return NuclearGrader(columns, stains, graded=marker.grades_intensity)


def _unmeasurable(columns: Columns, stains: Stains) -> NDArray[np.bool_]:
    """In the black of an eyepiece, a fold or ink; or a clear hole, with no stain to read."""
    nucleus, clearest = (
        columns[f"{part}_rgb_od"] - white_density(stains) for part in ("nucleus", "clearest")
    )
    is_hole = nucleus.sum(axis=1) < np.minimum(_CLEAR_OD, clearest.sum(axis=1))
    is_lit = clearest.min(axis=1) < _BLACK_OD  # False for NaN too
    return np.asarray(~is_lit | is_hole | np.isnan(nucleus[:, 0]))


class NuclearGrader:
    """By the nucleus's mean DAB, unless that only lies over it from a membrane or the cytoplasm."""

    def __init__(self, columns: Columns, stains: Stains, graded: bool) -> None:
        self._haematoxylin, self._dab = unmix(columns["nucleus_rgb_od"], stains).T
        self._surround = unmix(columns["surround_rgb_od"], stains)[:, 1]
        clearest = unmix(columns["clearest_rgb_od"], stains)[:, 1]
        # Among crowded positive nuclei the surround is brown too. Then it is enough to be darker
        # than the gaps between them, and either browner than blue or too dark to tell.
        is_brown = (self._dab > _BROWN_RATIO * self._haematoxylin) | (self._dab > _OPAQUE_OD)
        stands_out = self._dab > _NUCLEAR_CONTRAST * self._surround
        is_nuclear = stands_out | (is_brown & (self._dab > clearest))
        # Ki67 ignores intensity, so its cut-off must not move with a scanner's contrast.
        gain = 1 if graded else DARKEST_DAB_OD / stains.darkest_dab
        self._unmeasured = _unmeasurable(columns, stains)
        density = np.where(self._unmeasured, np.nan, gain * self._dab * is_nuclear)
        self.density = density.astype(np.float32)
        self._graded, self._network_class = graded, columns.get("network_class")
        if self._network_class is not None:  # It has said which stain is nuclear.
            self.density = np.where(self._unmeasured, np.nan, gain * self._dab).astype(np.float32)

    def grades(self, cutoffs: Cutoffs) -> Grades:
        grades = self._unmeasured * np.uint8(UNMEASURED)
        steps = (
            (cutoffs.weak, cutoffs.moderate, cutoffs.strong) if self._graded else (cutoffs.ki67,)
        )
        for step in steps:
            grades += self.density >= step
        if (called := self._network_class) is None:
            return grades
        decided = (called > NEGATIVE) * grades.clip(min=1)
        return np.asarray(np.where(self._unmeasured | (called == 0), grades, decided))

    def measurements(self, cutoffs: Cutoffs, rows: slice = slice(None)) -> Columns:
        return {
            "dab_od": self._dab[rows],
            "haematoxylin_od": self._haematoxylin[rows],
            "surround_dab_od": self._surround[rows],
        }


class MembraneGrader:
    """By how much of the cell's outline is stained, and how darkly."""

    def __init__(self, columns: Columns, stains: Stains) -> None:
        # Row k holds each cell's (k + 1)-th highest ridge: one comparison then counts sectors.
        self.ranked_ridges = np.ascontiguousarray(np.sort(columns["ridges"], axis=1).T[::-1])
        # On a crest the cytoplasm's DAB adds to the membrane's, but alone it is never intense.
        own_od = self.ranked_ridges[_FEWEST_STAINED_SECTORS - 1] / np.float32(RIDGE_STEPS_PER_OD)
        dab = np.minimum(unmix(columns["membrane_rgb_od"], stains)[:, 1], _CREST_PER_RIDGE * own_od)
        self.density = np.where(_unmeasurable(columns, stains), np.nan, dab).astype(np.float32)
        self._unmeasured = np.isnan(self.density)
        self._network_intensity = columns.get("network_intensity")

    def grades(self, cutoffs: Cutoffs) -> Grades:
        faint = ridge_steps(cutoffs)
        needed = math.ceil(round(cutoffs.membrane_complete * SECTORS, 6))
        stained = self.ranked_ridges[_FEWEST_STAINED_SECTORS - 1] >= faint
        complete = self.ranked_ridges[needed - 1] >= faint
        intense = self.density >= cutoffs.membrane_intense
        if (called := self._network_intensity) is not None:
            intense = np.where(called == 0, intense, called == INTENSE)
        intense &= stained
        grades = stained.astype(np.uint8) + complete
        grades += intense * (np.uint8(3) - np.uint8(2) * complete)
        return np.asarray(np.maximum(grades, self._unmeasured * np.uint8(UNMEASURED)))

    def measurements(self, cutoffs: Cutoffs, rows: slice = slice(None)) -> Columns:
        stained = self.ranked_ridges[:, rows] >= ridge_steps(cutoffs)
        return {
            "membrane_dab_od": self.density[rows],
            "completeness": stained.sum(axis=0, dtype=np.uint8) / np.float32(SECTORS),
        }


class JoinedGrader:
    """Two sets of cells, one after the other."""

    def __init__(self, first: Grader, second: Grader) -> None:
        self._first, self._second = first, second
        self.density = np.concatenate([first.density, second.density])

    def grades(self, cutoffs: Cutoffs) -> Grades:
        return np.concatenate([self._first.grades(cutoffs), self._second.grades(cutoffs)])

    def measurements(self, cutoffs: Cutoffs, rows: slice = slice(None)) -> Columns:
        seam = len(self._first.density)
        start, stop, _ = rows.indices(len(self.density))
        first = self._first.measurements(cutoffs, slice(start, stop))
        second = self._second.measurements(
            cutoffs, slice(max(0, start - seam), max(0, stop - seam))
        )
        return {name: np.concatenate([first[name], second[name]]) for name in first}


def ridge_steps(cutoffs: Cutoffs) -> int:
    return min(255, math.ceil(round(cutoffs.membrane_faint * RIDGE_STEPS_PER_OD, 6)))
