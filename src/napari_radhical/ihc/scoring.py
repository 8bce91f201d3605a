"""One slide's cells, graded and counted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.assessment import Assessment, Basis
from napari_radhical.clinical.markers import Marker
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import UNMEASURED, Grader, Grades
from napari_radhical.ihc.hotspots import CellDensity, Hotspot
from napari_radhical.ihc.settings import Cutoffs

LEFT_OUT = UNMEASURED + 1  # the grade of a cell that is excluded, or not tumour
NOT_COUNTED = LEFT_OUT + 1  # of one that is deleted, or outside the region
AS_MEASURED = 255  # in place of a verdict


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

    def with_cutoffs(self, cutoffs: Cutoffs) -> "Scoring":
        return replace(self, cutoffs=cutoffs)

    @cached_property
    def grades(self) -> Grades:
        grades = self.grader.grades(self.cutoffs)
        if self.verdicts is not None:
            grades = np.where(self.verdicts == AS_MEASURED, grades, self.verdicts)
        return np.maximum(grades, ~self.counted * np.uint8(NOT_COUNTED))

    @cached_property
    def assessment(self) -> Assessment:
        counts = [int(np.count_nonzero(self.grades == grade)) for grade in range(NOT_COUNTED)]
        graded = tuple(counts[: len(self.marker.grades)])
        tallies = counts[UNMEASURED], counts[LEFT_OUT], self.corrections, self.unread_mm2
        return Assessment(self.marker, graded, self.basis, *tallies, self.is_confirmed)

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
