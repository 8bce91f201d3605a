"""Four findings as a subtype, with the rule that gave it and all that should give pause."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from napari_radhical.clinical.findings import Finding, parse_value
from napari_radhical.clinical.her2 import Ish, is_her2_low
from napari_radhical.clinical.ki67 import SURELY_HIGH_PERCENT, SURELY_LOW_PERCENT
from napari_radhical.clinical.markers import KI67, MARKERS, Marker
from napari_radhical.clinical.subtypes import (
    BAND_STARTS,
    RULE_NAMES,
    SUBTYPE_NAMES,
    Rules,
    Subtype,
    Values,
)


@dataclass(frozen=True)
class Decision:
    """A subtype, or the candidates that remain while it is undecided, with the reasons."""

    subtype: Subtype | None
    candidates: list[Subtype]
    provisional: bool
    rules: Rules
    reason: str
    flags: dict[str, str]  # code: sentence
    other_rules: dict[Rules, Subtype | None]  # only those that would differ
    her2_low: bool | None  # None while HER2 is unknown, or a 2+ waits for ISH

    @property
    def headline(self) -> str:
        if self.subtype:
            return SUBTYPE_NAMES[self.subtype] + (" (provisional)" if self.provisional else "")
        return "Undecided: ISH needed" if "ish_needed" in self.flags else "Undecided"

    def details(self) -> list[str]:
        lines = [self.reason]
        if not self.subtype:
            lines.append(f"Candidates: {'; '.join(SUBTYPE_NAMES[c] for c in self.candidates)}.")
        return lines + [
            f"By {RULE_NAMES[rules]}: {SUBTYPE_NAMES[other] if other else 'undecided'}."
            for rules, other in self.other_rules.items()
        ]

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "flags": list(self.flags), "flag_texts": list(self.flags.values())}


def decide(findings: Mapping[Marker, Finding], ish: Ish | None, rules: Rules) -> Decision:
    every = {marker: findings.get(marker, Finding(marker)) for marker in MARKERS}
    known: dict[str, Any] = {marker.key: finding.value for marker, finding in every.items()}
    values = Values(**known, ish=ish)
    subtype, candidates = values.subtype(rules), values.candidates(rules)
    unsure: dict[str, Any] = {m.key: None for m, finding in every.items() if finding.provisional}
    provisional = _outcomes(replace(values, **unsure), rules) != _outcomes(values, rules)

    flags = _her2_flags(values)
    if values.is_er_negative_pr_positive:
        flags["er_negative_pr_positive"] = "ER-negative with PR-positive is rarely real. Repeat ER."
    if provisional:
        flags["provisional"] = (
            "Provisional: it rests on tumour not yet confirmed or outlined, or incomplete counts."
        )
    for finding in every.values():
        flags |= finding.flags() | _interval_flags(finding, values, rules)
        flags |= _borderline_flags(finding, values, rules)
    others = {other: values.subtype(other) for other in RULE_NAMES}
    differing = {other: found for other, found in others.items() if found != subtype}
    her2_low = values.her2 and is_her2_low(values.her2, ish)
    reason = _reason(values, rules)
    # Even where its marker would not matter: one wrong file casts doubt on the others.
    if doubted := [marker.name for marker, finding in every.items() if finding.is_contradicted]:
        subtype, differing = None, {}
        reason = f"No subtype until you correct or confirm the slides of {' and '.join(doubted)}."
    return Decision(subtype, candidates, provisional, rules, reason, flags, differing, her2_low)


def _outcomes(values: Values, rules: Rules) -> set[Subtype | None]:
    return {call.subtype for call in values.calls(rules)}


def _reason(values: Values, rules: Rules) -> str:
    outcomes = _outcomes(values, rules)
    if len(outcomes) == 1:
        # With a marker unknown, the reason that holds in every case is the one that omits it.
        unknown = [marker.name for marker in BAND_STARTS if getattr(values, marker.key) is None]
        reasons = [call.because for call in values.calls(rules)]
        best = min(reasons, key=lambda text: sum(f"{name} is" in text for name in unknown))
        return f"{RULE_NAMES[rules]}: {best}."
    needed = [
        marker.name
        for marker, starts in BAND_STARTS.items()
        if getattr(values, marker.key) is None and _turns_on(values, marker, starts, rules)
    ]
    if values.her2_positive is None:
        needed.append({None: "HER2", "2+": "ISH"}.get(values.her2, "a review of HER2"))
    return f"{RULE_NAMES[rules]}: the subtype depends on {' and '.join(needed)}."


def _turns_on(values: Values, marker: Marker, tried: tuple[float, ...], rules: Rules) -> bool:
    """Whether these values of a marker lead to different subtypes, all else being equal."""
    changes: list[dict[str, Any]] = [{marker.key: value} for value in tried]
    return (
        len(
            {tuple(c.subtype for c in replace(values, **change).calls(rules)) for change in changes}
        )
        > 1
    )


def _her2_flags(values: Values) -> dict[str, str]:
    if (values.her2, values.ish) == ("2+", None):
        return {"ish_needed": "HER2 is 2+: ISH needed."}
    if (values.her2, values.ish) in (("0", "positive"), ("1+", "positive"), ("3+", "negative")):
        return {"her2_discordant": f"HER2 is {values.her2}, but ISH is {values.ish}. Review both."}
    return {}


def _interval_flags(finding: Finding, values: Values, rules: Rules) -> dict[str, str]:
    marker = finding.marker
    if marker not in BAND_STARTS or finding.source != "measured" or finding.pooled is None:
        return {}
    low, high = finding.pooled.stained.interval
    crossed = [
        cut
        for cut in BAND_STARTS[marker]
        if low < cut <= high and _turns_on(values, marker, (cut - 0.5, cut), rules)
    ]
    if not crossed:
        return {}
    interval = f"the 95% interval ({low:.1f}–{high:.1f}%)"
    text = f"{interval} straddles {crossed[0]}%, on which the subtype turns."
    return {f"{marker.key}_straddles_cutoff": f"{marker.name}: {text}"}


def _borderline_flags(finding: Finding, values: Values, rules: Rules) -> dict[str, str]:
    marker, value, flags = finding.marker, finding.value, {}
    if value is None or isinstance(value, str):
        return {}
    if finding.source == "measured" and finding.pooled:
        near = tuple(float(tally.stained.percent) for tally in finding.pooled.near_tallies)
        if _turns_on(values, marker, (float(value), *near), rules):
            text = "borderline: a small change of cut-off changes the subtype."
            flags[f"{marker.key}_borderline"] = f"{marker.name}: {text}"
    low, high = SURELY_LOW_PERCENT, SURELY_HIGH_PERCENT
    if marker == KI67 and low < value < high and _turns_on(values, KI67, (low, high), rules):
        flags["ki67_borderline_range"] = (
            f"Ki67: borderline: it decides the subtype, and between {low}% and {high}% "
            "labs do not agree on it."
        )
    return flags


def decide_typed(typed: Mapping[Marker, object], ish: Ish | None, rules: Rules) -> Decision:
    """From values that a person states. Raises ValueError for one that is not valid."""
    findings = {
        marker: Finding(marker, override=parse_value(marker, str(value)))
        for marker, value in typed.items()
        if value is not None
    }
    return decide(findings, ish, rules)
