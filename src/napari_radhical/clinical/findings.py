"""One marker of one patient: its fields pooled, its controls, and the pathologist's own value."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, cast, get_args

from napari_radhical.clinical.assessment import Assessment, Basis
from napari_radhical.clinical.her2 import Her2Score
from napari_radhical.clinical.markers import Marker
from napari_radhical.clinical.proportions import percent_text
from napari_radhical.clinical.subtypes import Percent
from napari_radhical.clinical.tallies import Tally
from napari_radhical.clinical.withholding import Unusable

ControlState = Literal["unchecked", "present", "absent", "failed"]
_WEAKEST_BASIS_FIRST: tuple[Basis, ...] = (
    "slide",
    "field",
    "automatic",
    "classifier",
    "all_cells",
    "region",
)


def parse_value(marker: Marker, text: str) -> float | Her2Score:
    """A percentage, or HER2's score, as people type it. Raises ValueError with the remedy."""
    plain = text.strip().replace(" ", "")
    if marker.is_membranous:
        if not (match := re.fullmatch(r"([0-3])\+?", plain)):
            raise ValueError(f"{text!r} is not a HER2 score. Give 0, 1+, 2+ or 3+.")
        return cast(Her2Score, get_args(Her2Score)[int(match[1])])
    match = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)%?", plain.replace(",", "."))
    if not match or float(match[1]) > 100:
        raise ValueError(f"{text!r} is not a percentage for {marker.name}. Give 0 to 100.")
    return float(match[1])


def value_text(value: Percent | str) -> str:
    return value if isinstance(value, str) else percent_text(value)


@dataclass(frozen=True)
class Finding:
    """What is known of one marker. `fields` has an assessment for each of its scored images."""

    marker: Marker
    fields: tuple[Assessment, ...] = ()
    control: ControlState = "unchecked"
    override: float | Her2Score | None = None
    unscored: int = 0  # slides or fields of this marker that are missing from the counts

    @cached_property
    def pooled(self) -> Assessment | None:
        if not self.fields:
            return None
        fields = self.fields
        tally = Tally.pooled(field.tally for field in fields)
        nudged = zip(*(field.nudged or (field.tally,) * 2 for field in fields), strict=True)
        return Assessment(
            self.marker,
            tally.counts,
            basis=min((field.basis for field in fields), key=_WEAKEST_BASIS_FIRST.index),
            unmeasured=sum(field.unmeasured for field in fields),
            left_out=sum(field.left_out for field in fields),
            corrections=sum(field.corrections for field in fields),
            unread_mm2=sum(field.unread_mm2 for field in fields),
            is_confirmed=not any(field.awaits_confirmation for field in fields),
            focus_cells=sum(field.focus_cells for field in fields),
            ignores_foci=tally.focus_cells is None,
            nudged=tuple(map(Tally.pooled, nudged)),
            unusable=Unusable.pooled(field.unusable for field in fields),
            contradictions=tuple(found for field in fields for found in field.contradictions),
        )

    @property
    def measured(self) -> Percent | Her2Score | None:
        pooled = self.pooled
        if self.control == "failed" or pooled is None or pooled.status in (None, "not_assessable"):
            return None
        return pooled.value

    @property
    def value(self) -> Percent | Her2Score | None:
        """What the subtype rests on. A failed stain has none, not even the pathologist's."""
        if self.control == "failed":
            return None
        return self.measured if self.override is None else self.override

    @property
    def status(self) -> str | None:
        """By the marker's rule, for the value that the subtype rests on."""
        if self.value is not None:
            return self.marker.rule(self.value)
        if self.control == "failed":
            return "not_assessable"
        return self.pooled.status if self.pooled else None

    @property
    def source(self) -> Literal["measured", "pathologist"] | None:
        return (
            None if self.value is None else "measured" if self.override is None else "pathologist"
        )

    @property
    def provisional(self) -> bool:
        pooled = self.pooled
        return self.source == "measured" and bool(self.unscored or (pooled and pooled.provisional))

    @property
    def is_contradicted(self) -> bool:
        """Whether a slide that its value would rest on may be another one."""
        is_used = self.override is None and self.control != "failed"
        return is_used and bool(self.pooled and self.pooled.unconfirmed)

    @property
    def _voters(self) -> list[Assessment]:
        return [f for f in self.fields if f.stained.assessable and not f.withholding_flags]

    @cached_property
    def votes(self) -> Counter[str]:
        """The paper's vote: each field that can be assessed gives its own category."""
        return Counter(field.category for field in self._voters)

    @property
    def majority(self) -> str | None:
        """None for a tie."""
        (first, most), (_, runner_up), *_ = [*self.votes.most_common(), ("", 0), ("", 0)]
        return first if most > runner_up else None

    @property
    def spread(self) -> tuple[Percent | str, Percent | str] | None:
        values: list[Any] = [field.value for field in self._voters]
        return (min(values), max(values)) if values else None

    def flags(self) -> dict[str, str]:
        name, pooled, value = self.marker.name, self.pooled, self.value
        flags = _as_clauses(pooled.withholding_flags) if pooled else {}
        if self.control == "failed":
            flags["failed_control"] = (
                "the controls failed, so the stain is not assessable. Repeat it."
            )
        elif value is None:
            if pooled is None:
                flags["missing"] = "it is missing."
            elif pooled.status:
                flags["not_assessable"] = "it is not assessable."
            elif not flags:
                flags["not_assessable"] = "there is no status until the tumour is outlined."
        elif self.marker.needs_internal_control and not isinstance(value, str) and value <= 10:
            if self.marker.rule(value) == "low_positive":
                flags["low_positive"] = "low positive (1–10%); it may behave like ER-negative."
            if self.control != "present":
                flags["no_internal_control"] = "10% or less, with no internal control recorded."
        if self.source == "measured" and pooled:
            flags |= self._counting_flags(pooled)
        return {f"{self.marker.key}_{code}": f"{name}: {text}" for code, text in flags.items()}

    def _counting_flags(self, pooled: Assessment) -> dict[str, str]:
        flags = _as_clauses(pooled.call_flags)
        if "low_cell_count" in pooled.flags:
            flags["low_cell_count"] = f"only {pooled.stained.total} cells were counted."
        if "few_tumour_cells" in pooled.flags:
            flags["few_tumour_cells"] = "few cells were taken for tumour. Check that there is any."
        if self.unscored:
            total = self.unscored + len(self.fields)
            flags["incomplete_coverage"] = f"{self.unscored} of {total} images are not scored."
        if pooled.unread_mm2:
            flags["unread_area"] = f"{pooled.unread_mm2:.2g} mm² could not be read."
        if len(self.votes) > 1 and self.majority is None:
            flags["vote_tie"] = "the fields' vote is a tie."
        elif self.majority not in (None, pooled.category):
            flags["vote_disagrees"] = f"most fields are {self.majority}, unlike the pooled cells."
        return flags


def _as_clauses(flags: dict[str, str]) -> dict[str, str]:
    """To follow the marker's name and a colon."""
    return {code: text[0].lower() + text[1:] for code, text in flags.items()}
