"""One marker's counts as a clinical result, with what was counted and what to be wary of."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from napari_radhical.clinical.her2 import Her2Call, Her2Score, is_her2_low
from napari_radhical.clinical.markers import ER, Marker
from napari_radhical.clinical.proportions import (
    FEWEST_ASSESSABLE,
    FEWEST_RELIABLE,
    Proportion,
    percent_text,
)
from napari_radhical.clinical.receptors import NuclearCounts, allred, h_score
from napari_radhical.clinical.tallies import Tally
from napari_radhical.clinical.withholding import ALL_USABLE, Contradiction, Unusable

# Why the counted cells can, or cannot, be taken for tumour cells.
Basis = Literal["region", "all_cells", "classifier", "automatic", "field", "slide"]

LARGEST_FIELD_MM2 = 4
_SCARCE_PERCENT = 5  # So few tumour cells could all be the model's errors.
_NEAR_SHARES = (0.9, 1.1)  # A share this near to a guideline's cut-off is borderline.
_ONLY_WEAK_SHARE = 0.8
_NOTABLY_UNUSABLE_PERCENT = 5
COUNTED: dict[Basis, str] = {
    "region": "the cells inside the outlined tumour",
    "all_cells": "all cells, stated by the user to be tumour",
    "classifier": "the cells that the classifier takes for tumour",
    "automatic": "the cells that the model takes for tumour, in situ and normal ducts included",
    "field": "all cells of the field, stroma included",
    "slide": "all cells of the slide, stroma included",
}


def basis_of(
    has_region: bool, all_cells: bool, area_mm2: float, sorted_by: Basis | None = None
) -> Basis:
    """`sorted_by` is `automatic` or `classifier` if cells that are not tumour are left out."""
    if sorted_by:
        return sorted_by
    if has_region or all_cells:
        return "region" if has_region else "all_cells"
    return "field" if area_mm2 <= LARGEST_FIELD_MM2 else "slide"


def unread_text(area_mm2: float) -> str:
    return f"Incomplete: {area_mm2:.2g} mm² could not be read, and is not counted."


@dataclass(frozen=True)
class Assessment:
    """`counts` follow `marker.grades`. Scores are None with too few cells, and never 0."""

    marker: Marker
    counts: tuple[int, ...]
    basis: Basis
    unmeasured: int = 0
    left_out: int = 0  # excluded, unusable or not tumour
    corrections: int = 0
    unread_mm2: float = 0  # of the area that counts, in tiles that are damaged
    is_confirmed: bool = False  # A person has outlined the tumour, or vouched for the model's.
    focus_cells: int = 0  # intense, complete HER2 cells that lie in 3+ foci
    ignores_foci: bool = False  # as the results of releases before 0.4 did
    nudged: tuple[Tally, ...] = ()  # under slightly lower cut-offs, and slightly higher ones
    unusable: Unusable = ALL_USABLE
    contradictions: tuple[Contradiction, ...] = ()

    @property
    def tally(self) -> Tally:
        return Tally(self.counts, None if self.ignores_foci else self.focus_cells)

    @property
    def stained(self) -> Proportion:
        return self.tally.stained

    @property
    def her2(self) -> Her2Call | None:
        return self.tally.her2 if self.marker.is_membranous and self.stained.assessable else None

    @property
    def value(self) -> Fraction | Her2Score:
        """What the marker's rule is applied to. It needs enough cells to be assessable."""
        return self.tally.value(self.marker)

    @property
    def category(self) -> str:
        return self.tally.category(self.marker)

    @property
    def near_tallies(self) -> list[Tally]:
        """What a small change of the cells' cut-offs, or of the guideline's, would amount to."""
        near = (*self.nudged, *map(self.tally.scaled, _NEAR_SHARES))
        return [tally for tally in near if tally.stained.assessable]

    @property
    def call_flags(self) -> dict[str, str]:
        """Why the call itself should give pause."""
        if self.status in (None, "not_assessable"):
            return {}
        others = {tally.category(self.marker) for tally in self.near_tallies} - {self.category}
        is_weak = self.counts[1] > _ONLY_WEAK_SHARE * self.stained.positive
        focus = f"{self.focus_cells:,} cells lie in 3+ foci."
        candidates = {
            "borderline": (
                bool(others),
                f"Borderline: a small change of cut-off makes it {' or '.join(sorted(others))}.",
            ),
            "borderline_weak": (
                self.marker == ER and self.status != "negative" and is_weak,
                "Borderline: the stain is only weak. Check the controls.",
            ),
            "partly_unusable": (
                self.unusable_percent >= _NOTABLY_UNUSABLE_PERCENT,
                f"{self._unusable_text} It is left out.",
            ),
            "focus": (
                self.focus_cells > 0 and self.category != "3+",
                f"{focus} This score of an earlier release ignores them: score the slide anew."
                if self.ignores_foci
                else f"{focus} Test those by ISH.",
            ),
        }
        return {name: text for name, (applies, text) in candidates.items() if applies}

    @property
    def is_her2_low(self) -> bool | None:
        """By this stain alone. In a case, ISH and the pathologist's value decide."""
        return is_her2_low(self.her2.score) if self.her2 and self.status else None

    @property
    def status(self) -> str | None:
        """None if it is withheld, or if the stroma of a whole slide would falsify it."""
        if self.withholding_flags:
            return None
        if not self.stained.assessable:
            return "not_assessable"
        if self.basis == "slide":
            return None
        return self.marker.rule(self.value)

    @property
    def unconfirmed(self) -> list[Contradiction]:
        return [found for found in self.contradictions if not found.is_confirmed]

    @property
    def confirmed_despite(self) -> list[str]:
        return sorted({found.flag for found in self.contradictions if found.is_confirmed})

    @property
    def unusable_percent(self) -> float:
        """Of the tumour's cells."""
        return 100 * self.unusable.tumour_cells / max(1, self._tumour_cells)

    @property
    def withholding_flags(self) -> dict[str, str]:
        """Why there is no status, though there may be figures."""
        flags: dict[str, str] = {found.flag: found.text for found in self.unconfirmed}
        if self.unusable_percent > 50 and self._tumour_cells >= FEWEST_ASSESSABLE:
            flags["mostly_unusable"] = f"{self._unusable_text} Scan it again, or correct the map."
        return flags

    @property
    def _tumour_cells(self) -> int:
        return self.stained.total + self.unusable.tumour_cells

    @property
    def _unusable_text(self) -> str:
        return f"About {self.unusable_percent:.0f}% of the tumour is unusable."

    @property
    def provisional(self) -> bool:
        return self.basis == "field" or self.awaits_confirmation or self.unread_mm2 > 0

    @property
    def awaits_confirmation(self) -> bool:
        return self.basis == "automatic" and not self.is_confirmed

    @property
    def flags(self) -> dict[str, str]:
        total = self.stained.total
        candidates = {
            "not_assessable": (not self.stained.assessable, f"Under {FEWEST_ASSESSABLE} cells."),
            "low_cell_count": (
                FEWEST_ASSESSABLE <= total < FEWEST_RELIABLE,
                f"Only {total} cells were counted; {FEWEST_RELIABLE} or more are advised.",
            ),
            "provisional": (
                self.basis == "field" or self.awaits_confirmation,
                "Provisional until you confirm the tumour cells, or outline the tumour."
                if self.awaits_confirmation
                else "Provisional: no tumour is outlined.",
            ),
            "few_tumour_cells": (
                self.awaits_confirmation
                and 100 * total < _SCARCE_PERCENT * (total + self.left_out - self.unusable.cells),
                f"Under {_SCARCE_PERCENT}% of cells were taken for tumour. Check there is any.",
            ),
            "incomplete": (self.unread_mm2 > 0, unread_text(self.unread_mm2)),
            "no_tumour_region": (self.basis == "slide", "No status until the tumour is outlined."),
            "er_low_positive": (
                self.status == "low_positive",
                "ER low positive (1–10%): such tumours often behave like ER-negative ones.",
            ),
            "ish_needed": (self.status == "equivocal", "HER2 is 2+: ISH needed."),
            "unmeasured_cells": (
                self.unmeasured > 0,
                f"Left out, as they could not be measured: {self.unmeasured:,}.",
            ),
        }
        flags = {name: text for name, (applies, text) in candidates.items() if applies}
        return self.withholding_flags | flags | self.call_flags

    def scores(self) -> dict[str, Any]:
        """The marker's own figures, under their names in summary.json."""
        stained, known = self.stained, self.stained.assessable
        if self.marker.is_membranous:
            call = self.her2
            names = self.marker.grades
            return {
                "her2_score": call and call.score,
                "her2_ultralow": call and call.ultralow,
                "her2_reason": call and call.reason,
                "her2_focus_cells": self.focus_cells,
                "her2_low": self.is_her2_low,
                "ish_needed": self.status == "equivocal",
                "pattern_percent": call
                and {n: 100 * c / stained.total for n, c in zip(names, self.counts, strict=True)},
            }
        scores: dict[str, Any] = {
            "percent_positive": float(stained.percent) if known else None,
            "percent_interval": list(stained.interval) if known else None,
        }
        if self.marker.grades_intensity:
            counts = NuclearCounts(*self.counts)
            scores |= {
                "allred": allred(counts).total if known else None,
                "allred_proportion": allred(counts).proportion if known else None,
                "allred_intensity": allred(counts).intensity if known else None,
                "h_score": h_score(counts) if known else None,
            }
        return scores

    def to_json(self) -> dict[str, Any]:
        return {
            "marker": self.marker.key,
            "status": self.status,
            "provisional": self.provisional,
            **self.scores(),
            "counts": dict(zip(self.marker.grades, self.counts, strict=True)),
            "unmeasured": self.unmeasured,
            "left_out": self.left_out,
            "corrections": self.corrections,
            "unread_mm2": self.unread_mm2,
            "unusable": self.unusable.to_json(),
            "unusable_tumour_percent": round(self.unusable_percent, 1),
            "confirmed_despite": self.confirmed_despite,
            "basis": self.basis,
            "counted": COUNTED[self.basis],
            "flags": list(self.flags),
        }

    def headline(self) -> str:
        name = self.marker.name
        if withheld := self.withholding_flags:
            return f"{name} has no status: {_in_words(withheld)}"
        if not self.stained.assessable:
            return f"{name} not assessable"
        if self.her2:
            value: str = "0+" if self.her2.ultralow else self.her2.score
        else:
            value = percent_text(self.stained.percent)
        status = (self.status or "no status").replace("_", " ")
        caveat = " (incomplete)" if self.unread_mm2 else " (provisional)" * self.provisional
        return f"{name} {value}, {status}{caveat}"

    def details(self) -> list[str]:
        """The figures behind the headline, a short line each."""
        changes = [f"Corrections: {self.corrections:,}"] * bool(self.corrections)
        changes += [f"Cells left out: {self.left_out:,}"] * bool(self.left_out)
        lines = self._figures() + ["; ".join(changes)] * bool(changes) + self.unusable.sentences()
        if confirmed := self.confirmed_despite:
            lines.append(f"Confirmed by the user despite: {_in_words(confirmed)}.")
        return lines

    def _figures(self) -> list[str]:
        stained, scores = self.stained, self.scores()
        if not stained.assessable:
            return [f"{stained.total} cells"]
        if self.her2:
            return [f"{stained.total:,} cells: {self.her2.reason}"]
        low_end, high_end = stained.interval
        lines = [
            f"{stained.positive:,} of {stained.total:,} cells "
            f"(95% interval {low_end:.1f}–{high_end:.1f}%)"
        ]
        if self.marker.grades_intensity:
            lines.append(
                "Allred {allred_proportion} + {allred_intensity} = {allred}; "
                "H-score {h_score:.0f}".format(**scores)
            )
        return lines


def _in_words(flags: Iterable[str]) -> str:
    return ", ".join(flag.replace("_he", " H&E").replace("_", " ") for flag in flags)
