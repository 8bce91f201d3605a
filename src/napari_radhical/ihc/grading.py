"""From measurements to grades. Each grader prepares once, so that moving a cut-off is instant."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.membranes import RIDGE_STEPS_PER_OD, SECTORS
from napari_radhical.ihc.nuclear_stain import (
    LIKELY,
    Shares,
    estimate_shares,
    is_nuclear_by_contrast,
    is_nucleus,
    nuclear_stain_probability,
    weighed,
    without_impossible_veils,
)
from napari_radhical.ihc.settings import DARKEST_DAB_OD, GRADED, Cutoffs, Stains
from napari_radhical.ihc.stains import Floats, unmix, white_density

Grades = NDArray[np.uint8]
# Grades index `marker.grades`. This one is for a cell that could not be measured.
UNMEASURED = 5
# In the columns `network_class` and `network_intensity`, 0 means that no network was asked.
NEGATIVE = 1
FAINT, INTENSE = 1, 2
_DARK_OD, _BLACK_OD = 0.15, 1.3
_CLEAR_OD = 0.15  # summed over R, G and B
_OBSTACLES = (
    "",
    "no nucleus, but granules, ink or debris",
    "it lies in black, or at the image's edge",
    "it is a clear hole",
)
_FEWEST_STAINED_SECTORS = 4
_CREST_PER_RIDGE = 5
# Uneven cytoplasm gives low ridges of its own, in proportion to its density.
_DARKEST_BACKGROUND_OD, _RIDGE_PER_BACKGROUND = 0.3, 0.3
MOST_BACKGROUND_RIDGE_OD = _DARKEST_BACKGROUND_OD * _RIDGE_PER_BACKGROUND
# Blur spreads a membrane's stain. These say by how much its peak is raised again.
_RESTORED_BLUR_UM, _FADING_PER_UM2, _MOST_CREST_GAIN = (0.5, 2.0), 0.7, 2.5


class Grader(Protocol):
    density: Floats  # per cell, what the intensity cut-offs are compared with; NaN if unmeasured

    def grades(self, cutoffs: Cutoffs) -> Grades: ...

    def measurements(self, cutoffs: Cutoffs, rows: slice = ...) -> Columns: ...

    def reason(self, cutoffs: Cutoffs, row: int) -> str:
        """Why one cell has its grade, in a few words that fit on one line of the panel."""


def grader_for(
    marker: Marker, columns: Columns, stains: Stains, shares: Shares | None = None
) -> Grader:
    """Without `shares`, those of all of these cells are used."""
    if marker.is_membranous:
        return MembraneGrader(columns, stains)
    if "p_nuclear_stain" in columns:
        columns, is_dark = dark_objects(columns, stains)
        columns = weighed(columns, is_dark, shares or estimate_shares(columns, is_dark))
    return NuclearGrader(columns, stains, graded=marker.grades_intensity)


def dark_objects(columns: Columns, stains: Stains) -> tuple[Columns, NDArray[np.bool_]]:
    """What the model says, checked against the colours, and the objects where that matters."""
    dab, around = (unmix(columns[f"{at}_rgb_od"], stains)[:, 1] for at in ("nucleus", "clearest"))
    return without_impossible_veils(columns, dab, around), dab >= _DARK_OD


def _obstacles(columns: Columns, stains: Stains) -> NDArray[np.uint8]:
    """Per cell, which of `_OBSTACLES` keeps it from being measured, or 0."""
    nucleus, clearest = (
        columns[f"{part}_rgb_od"] - white_density(stains) for part in ("nucleus", "clearest")
    )
    is_hole = nucleus.sum(axis=1) < np.minimum(_CLEAR_OD, clearest.sum(axis=1))
    is_lit = (clearest.min(axis=1) < _BLACK_OD) & ~np.isnan(nucleus[:, 0])
    return np.select([~is_nucleus(columns), ~is_lit, is_hole], [1, 2, 3]).astype(np.uint8)


class NuclearGrader:
    """A model says whether the stain is in the nucleus. If it is, its density gives the grade."""

    def __init__(self, columns: Columns, stains: Stains, graded: bool) -> None:
        self._haematoxylin, self._dab = unmix(columns["nucleus_rgb_od"], stains).T
        self._surround = unmix(columns["surround_rgb_od"], stains)[:, 1]
        self._probability = nuclear_stain_probability(columns)
        self._is_nuclear = self._probability >= LIKELY
        if (is_unjudged := np.isnan(self._probability)).any():
            clearest = unmix(columns["clearest_rgb_od"], stains)[:, 1]
            self._is_nuclear |= is_unjudged & is_nuclear_by_contrast(
                self._haematoxylin, self._dab, self._surround, clearest
            )
        self._network_class = columns.get("network_class")
        self._is_nuclear |= self._network_class is not None  # A LadderNet decides for itself.
        self._cutoff_names = GRADED if graded else ("ki67",)
        # Ki67 ignores intensity, so its cut-off must not move with a scanner's contrast.
        self._gain = 1 if graded else DARKEST_DAB_OD / stains.darkest_dab
        self._obstacles = _obstacles(columns, stains)
        self._unmeasured = self._obstacles > 0
        density = np.where(self._unmeasured, np.nan, self._gain * self._dab * self._is_nuclear)
        self.density = density.astype(np.float32)

    def grades(self, cutoffs: Cutoffs) -> Grades:
        grades = self._unmeasured * np.uint8(UNMEASURED)
        for name in self._cutoff_names:
            grades += self.density >= getattr(cutoffs, name)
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

    def reason(self, cutoffs: Cutoffs, row: int) -> str:
        if self._obstacles[row]:
            return _OBSTACLES[self._obstacles[row]]
        if self._network_class is not None and self._network_class[row]:
            is_negative = self._network_class[row] == NEGATIVE
            return f"the LadderNet calls it {'negative' if is_negative else 'positive'}"
        density, probability = self._gain * self._dab[row], self._probability[row]
        steps = [getattr(cutoffs, name) for name in self._cutoff_names]
        chance = "" if np.isnan(probability) else f" ({probability:.0%})"
        if density < steps[0]:
            return f"{density:.2f} is under the cut-off, {steps[0]:g}"
        if not self._is_nuclear[row]:
            return f"the stain is not nuclear{chance and f' ({1 - probability:.0%})'}"
        reached = max(step for step in steps if density >= step)
        return f"it is nuclear{chance}; {density:.2f} reaches {reached:g}"


def _own_stain(columns: Columns, stains: Stains) -> tuple[NDArray[np.uint8], Floats]:
    """Each cell's ridges and the density on its crests, in focus and without its cytoplasm.

    Results of formats 1 to 3 have no measure of blur, and keep the values that they were given.
    """
    crest = unmix(columns["membrane_rgb_od"], stains)[:, 1]
    if "blur_um" not in columns:
        return columns["ridges"], crest
    cytoplasm = np.nan_to_num(unmix(columns["clearest_rgb_od"], stains)[:, 1]).clip(min=0)
    # What is darker than any background has spread from the membranes, or hides them.
    background = cytoplasm.clip(max=_DARKEST_BACKGROUND_OD)
    blur_um = np.nan_to_num(columns["blur_um"].astype(np.float32)).clip(*_RESTORED_BLUR_UM)
    gain = 1 + _FADING_PER_UM2 * (blur_um**2 - _RESTORED_BLUR_UM[0] ** 2)
    ridges = columns["ridges"] * gain[:, None]
    ridges -= (_RIDGE_PER_BACKGROUND * RIDGE_STEPS_PER_OD * background)[:, None]
    contrast = (crest - cytoplasm).clip(min=0) * gain.clip(max=_MOST_CREST_GAIN)
    density = contrast + np.minimum(crest, cytoplasm) - background
    return ridges.round().clip(0, 255).astype(np.uint8), density.clip(min=0)


class MembraneGrader:
    """By how much of the cell's outline is stained, and how darkly."""

    def __init__(self, columns: Columns, stains: Stains) -> None:
        ridges, dab = _own_stain(columns, stains)
        # Row k holds each cell's (k + 1)-th highest ridge: one comparison then counts sectors.
        self.ranked_ridges = np.ascontiguousarray(np.sort(ridges, axis=1).T[::-1])
        # However dark the cytoplasm is, it is never intense without a membrane.
        own_od = self.ranked_ridges[_FEWEST_STAINED_SECTORS - 1] / np.float32(RIDGE_STEPS_PER_OD)
        dab = np.minimum(dab, _CREST_PER_RIDGE * own_od)
        self._obstacles = _obstacles(columns, stains)
        self.density = np.where(self._obstacles > 0, np.nan, dab).astype(np.float32)
        self._unmeasured = np.isnan(self.density)
        self._network_intensity = columns.get("network_intensity")

    def grades(self, cutoffs: Cutoffs) -> Grades:
        faint = ridge_steps(cutoffs)
        stained = self.ranked_ridges[_FEWEST_STAINED_SECTORS - 1] >= faint
        complete = self.ranked_ridges[_complete_sectors(cutoffs) - 1] >= faint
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

    def reason(self, cutoffs: Cutoffs, row: int) -> str:
        if self._unmeasured[row]:
            return _OBSTACLES[self._obstacles[row]] or "much of its outline is off the image"
        stained = np.count_nonzero(self.ranked_ridges[:, row] >= ridge_steps(cutoffs))
        outline = f"{stained}/{SECTORS} sectors"
        if stained < _FEWEST_STAINED_SECTORS:
            return f"{outline} are stained, of {_FEWEST_STAINED_SECTORS} needed"
        outline += f" ({_complete_sectors(cutoffs)} complete)"
        if self._network_intensity is not None and (called := self._network_intensity[row]):
            return f"{outline}; called {'intense' if called == INTENSE else 'faint'}"
        side = "reaches" if self.density[row] >= cutoffs.membrane_intense else "under"
        return f"{outline}; {side} {cutoffs.membrane_intense:g}"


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

    def reason(self, cutoffs: Cutoffs, row: int) -> str:
        seam = len(self._first.density)
        grader, own_row = (self._first, row) if row < seam else (self._second, row - seam)
        return grader.reason(cutoffs, own_row)


def _complete_sectors(cutoffs: Cutoffs) -> int:
    return math.ceil(round(cutoffs.membrane_complete * SECTORS, 6))


def stained_sectors(
    grader: Grader, ridges: NDArray[np.uint8], cutoffs: Cutoffs, rows: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """(rows, sectors): those that count as stained. `ridges` is the stored column."""
    first, last = (rows.min(), rows.max()) if len(rows) else (0, 0)
    shares = grader.measurements(cutoffs, slice(first, last + 1))["completeness"][rows - first]
    ranks = np.argsort(~ridges[rows], axis=1).argsort(axis=1)
    return np.asarray(ranks < shares[:, None] * SECTORS)


def ridge_steps(cutoffs: Cutoffs) -> int:
    return min(255, math.ceil(round(cutoffs.membrane_faint * RIDGE_STEPS_PER_OD, 6)))
