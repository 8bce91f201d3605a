"""Why a slide may have no status: it is not what it is said to be, or too little is usable."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, get_args

from napari_radhical.errors import RadhicalError

Check = Literal[
    "looks_like_he",
    "stain_not_nuclear",
    "stain_not_membranous",
    "pixel_size_mismatch",
    "duplicate_file",
]
CHECKS: tuple[Check, ...] = get_args(Check)


def as_check(flag: str) -> Check:
    for check in CHECKS:
        if check == flag:
            return check
    raise RadhicalError(f"{flag!r} cannot be confirmed. Use one of: {', '.join(CHECKS)}.")


class Contradiction(NamedTuple):
    """What a slide shows, against what was said of it."""

    flag: Check
    text: str
    is_confirmed: bool = False  # A person has seen this, and stands by what was said.


class UnusableArea(NamedTuple):
    reason: str  # as in cells.csv
    area_mm2: float
    cells: int

    @property
    def text(self) -> str:
        return f"{self.reason.replace('_', ' ')} {self.area_mm2:.2g} mm²"


class Unusable(NamedTuple):
    """What the quality map leaves out of a region."""

    areas: tuple[UnusableArea, ...] = ()
    tumour_cells: int = 0  # those that are seen there, or that it must hide

    @classmethod
    def pooled(cls, parts: Iterable["Unusable"]) -> "Unusable":
        totals: dict[str, UnusableArea] = {}
        tumour_cells = 0
        for part in parts:
            tumour_cells += part.tumour_cells
            for reason, area_mm2, cells in part.areas:
                _, more_mm2, more_cells = totals.get(reason, (reason, 0.0, 0))
                totals[reason] = UnusableArea(reason, area_mm2 + more_mm2, cells + more_cells)
        return cls(tuple(totals.values()), tumour_cells)

    @property
    def cells(self) -> int:
        return sum(area.cells for area in self.areas)

    def sentences(self) -> list[str]:
        if not self.areas:
            return []
        return [f"Unusable: {', '.join(area.text for area in self.areas)}; {self.cells:,} cells."]

    def to_json(self) -> dict[str, Any]:
        return {a.reason: {"area_mm2": round(a.area_mm2, 5), "cells": a.cells} for a in self.areas}


ALL_USABLE = Unusable()
