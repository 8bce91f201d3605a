"""One slide's cells, graded and counted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.assessment import Assessment, Basis
from napari_radhical.clinical.her2 import FEWEST_IN_FOCUS, MembraneCounts
from napari_radhical.clinical.markers import Marker
from napari_radhical.clinical.tallies import Tally
from napari_radhical.clinical.withholding import ALL_USABLE, Contradiction, Unusable
from napari_radhical.geometry import Box
from napari_radhical.ihc.foci import FocusFinder
from napari_radhical.ihc.grading import UNMEASURED, Grader, Grades
from napari_radhical.ihc.hotspots import CellDensity, Hotspot
from napari_radhical.ihc.settings import Cutoffs, cutoffs_of

LEFT_OUT = UNMEASURED + 1  # the grade of a cell that is excluded, unusable or not tumour
NOT_COUNTED = LEFT_OUT + 1  # of one that is deleted, or outside the region
AS_MEASURED = 255  # in place of a verdict
_INTENSE_COMPLETE = MembraneCounts._fields.index("intense_complete")
_NUDGES = (0.9, 1.1)  # small changes of all of a marker's cut-offs


@dataclass(frozen=True, eq=False)
class Scoring:
    """The grade of each cell of a slide under some cut-offs, and the clinical score of them all."""

    marker: Marker
    columns: Mapping[str, NDArray[Any]]
    grader: Grader
    cutoffs: Cutoffs
    counted: NDArray[np.bool_]
    basis: Basis
    bounds: Box
    mpp: float
    verdicts: Grades | None = None  # what people and the cell types say of each cell
    corrections: int = 0
    unread_mm2: float = 0
    is_confirmed: bool = False
    ignores_foci: bool = False
    unusable: Unusable = ALL_USABLE
    contradictions: tuple[Contradiction, ...] = ()

    def with_cutoffs(self, cutoffs: Cutoffs) -> "Scoring":
        regraded = replace(self, cutoffs=cutoffs)
        kept = ("_overruling", "_focus_finder")
        vars(regraded).update({name: vars(self)[name] for name in kept if name in vars(self)})
        return regraded

    @cached_property
    def grades(self) -> Grades:
        return self._grades_under(self.cutoffs)

    @cached_property
    def assessment(self) -> Assessment:
        tally = self._tally(self.grades)
        nudged = (self._tally(self._grades_under(self._nudged(factor))) for factor in _NUDGES)
        return Assessment(
            self.marker,
            tally.counts,
            self.basis,
            unmeasured=int(np.count_nonzero(self.grades == UNMEASURED)),
            left_out=int(np.count_nonzero(self.grades == LEFT_OUT)),
            corrections=self.corrections,
            unread_mm2=self.unread_mm2,
            is_confirmed=self.is_confirmed,
            focus_cells=tally.focus_cells or 0,
            ignores_foci=self.ignores_foci,
            nudged=tuple(t._replace(focus_cells=None) if self.ignores_foci else t for t in nudged),
            unusable=self.unusable,
            contradictions=self.contradictions,
        )

    @cached_property
    def foci(self) -> tuple[Hotspot, ...]:
        """Of 3+ cells, on a HER2 slide that is not 3+ as a whole."""
        if not self.assessment.focus_cells or self.assessment.category == "3+":
            return ()
        return self._focus_finder.foci(self.grades == _INTENSE_COMPLETE)

    @cached_property
    def density(self) -> CellDensity:
        scored = self.grades < UNMEASURED
        x, y = self.columns["x"][scored], self.columns["y"][scored]
        return CellDensity.of(x, y, self.grades[scored] > 0, self.bounds, self.mpp)

    @cached_property
    def hotspots(self) -> tuple[Hotspot, ...]:
        return tuple(self.density.hotspots()) if self.marker.has_hotspots else ()

    def class_names(self) -> list[str]:
        """The `class` in cells.csv of each grade. A cell that does not count is `other`."""
        names = self.marker.grades
        return [*names, *["other"] * (NOT_COUNTED + 1 - len(names))]

    def _grades_under(self, cutoffs: Cutoffs) -> Grades:
        is_measured, given = self._overruling
        return self.grader.grades(cutoffs) * is_measured + given

    @cached_property
    def _overruling(self) -> tuple[Grades, Grades]:
        """A factor and a term for the measured grades, which is far quicker than choosing."""
        verdicts = np.uint8(AS_MEASURED) if self.verdicts is None else self.verdicts
        given = np.where(self.counted, verdicts, np.uint8(NOT_COUNTED))
        is_measured = (given == AS_MEASURED).view(np.uint8)
        return is_measured, given * (1 - is_measured)

    def _nudged(self, factor: float) -> Cutoffs:
        values = {name: getattr(self.cutoffs, name) * factor for name in cutoffs_of(self.marker)}
        if "membrane_complete" in values:
            values["membrane_complete"] = min(values["membrane_complete"], 1)
        return self.cutoffs.model_copy(update=values)

    def _tally(self, grades: Grades) -> Tally:
        counts = tuple(int(np.count_nonzero(grades == g)) for g in range(len(self.marker.grades)))
        if not self.marker.is_membranous or counts[_INTENSE_COMPLETE] < FEWEST_IN_FOCUS:
            return Tally(counts)
        if Tally(counts).her2.score == "3+":  # Pooled with other images, all of it is a focus.
            return Tally(counts, counts[_INTENSE_COMPLETE])
        foci = self._focus_finder.foci(grades == _INTENSE_COMPLETE)
        return Tally(counts, sum(focus.positive for focus in foci))

    @cached_property
    def _focus_finder(self) -> FocusFinder:
        x, y = self.columns["x"], self.columns["y"]
        return FocusFinder.of(x, y, self.grades < UNMEASURED, self.bounds, self.mpp)
