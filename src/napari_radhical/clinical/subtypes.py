"""The surrogate subtype from four markers, any of which may be unknown.

An unknown marker is tried at a value in each of its bands. The subtype is decided when all agree.
"""

import itertools
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple

from napari_radhical.clinical.her2 import Her2Score, Ish, her2_status
from napari_radhical.clinical.ki67 import HIGH_FROM_PERCENT, LOW_BELOW_PERCENT
from napari_radhical.clinical.markers import ER, KI67, PR

Percent = Fraction | float
Subtype = Literal[
    "luminal_a",
    "luminal_b_her2_negative",
    "luminal_b_her2_positive",
    "her2_positive",
    "triple_negative",
]
Rules = Literal["st-gallen-2013", "st-gallen-2011", "maisonneuve-2014"]
SUBTYPE_NAMES: dict[Subtype, str] = {
    "luminal_a": "Luminal A-like",
    "luminal_b_her2_negative": "Luminal B-like, HER2-negative",
    "luminal_b_her2_positive": "Luminal B-like, HER2-positive",
    "her2_positive": "HER2-positive (non-luminal)",
    "triple_negative": "Triple negative",
}
RULE_NAMES: dict[Rules, str] = {
    "st-gallen-2013": "St Gallen 2013",
    "st-gallen-2011": "St Gallen 2011",
    "maisonneuve-2014": "Maisonneuve 2014",
}
_POSITIVE_FROM, _PR_HIGH_FROM = 1, 20
# The lowest value of each band on which some rule turns.
BAND_STARTS = {
    ER: (0, _POSITIVE_FROM),
    PR: (0, _POSITIVE_FROM, _PR_HIGH_FROM),
    KI67: (0, LOW_BELOW_PERCENT, HIGH_FROM_PERCENT),
}


class Call(NamedTuple):
    subtype: Subtype | None  # None where the rules have no row
    because: str


@dataclass(frozen=True)
class Values:
    """Percentages of stained cells, and HER2. None is unknown."""

    er: Percent | None = None
    pr: Percent | None = None
    ki67: Percent | None = None
    her2: Her2Score | None = None
    ish: Ish | None = None

    @property
    def her2_positive(self) -> bool | None:
        """Amplification outranks a low score; a 3+ without it needs review."""
        if self.her2 is None or self.ish == "positive":
            return self.ish == "positive" if self.ish else None
        if (self.her2, self.ish) == ("3+", "negative"):
            return None
        return {"positive": True, "negative": False}.get(her2_status(self.her2, self.ish))

    @property
    def is_er_negative_pr_positive(self) -> bool:
        return self.er is not None and self.pr is not None and self.er < _POSITIVE_FROM <= self.pr

    def calls(self, rules: Rules) -> list[Call]:
        """What the rules give for every band that the unknown values could be in."""
        known = {ER: self.er, PR: self.pr, KI67: self.ki67}
        er, pr, ki67 = (BAND_STARTS[m] if value is None else (value,) for m, value in known.items())
        her2 = (False, True) if self.her2_positive is None else (self.her2_positive,)
        return [_call(*values, rules) for values in itertools.product(er, pr, ki67, her2)]

    def subtype(self, rules: Rules) -> Subtype | None:
        found = {call.subtype for call in self.calls(rules)}
        return found.pop() if len(found) == 1 else None

    def candidates(self, rules: Rules) -> list[Subtype]:
        calls = self.calls(rules)
        if self.is_er_negative_pr_positive and calls[0].subtype is None:
            # Repeating the stains usually finds ER after all, or no PR.
            calls = replace(self, er=_POSITIVE_FROM).calls(rules) + replace(self, pr=0).calls(rules)
        return [name for name in SUBTYPE_NAMES if any(call.subtype == name for call in calls)]


def _call(er: Percent, pr: Percent, ki67: Percent, her2: bool, rules: Rules) -> Call:
    her2_text = "HER2 is positive" if her2 else "HER2 is negative"
    if er < _POSITIVE_FROM and pr < _POSITIVE_FROM:
        return Call(
            "her2_positive" if her2 else "triple_negative",
            f"ER and PR are negative, and {her2_text}",
        )
    if er < _POSITIVE_FROM and rules != "st-gallen-2011":
        return Call(None, "ER-negative with PR-positive is unclassified; repeat ER")
    receptor_text = "ER or PR is positive" if rules == "st-gallen-2011" else "ER is positive"
    if her2:
        return Call("luminal_b_her2_positive", f"{receptor_text}, and {her2_text}")
    is_a, why = _luminal_a_or_b(pr, ki67, rules)
    return Call(
        "luminal_a" if is_a else "luminal_b_her2_negative", f"{receptor_text}, {her2_text}, {why}"
    )


def _luminal_a_or_b(pr: Percent, ki67: Percent, rules: Rules) -> tuple[bool, str]:
    low, high = LOW_BELOW_PERCENT, HIGH_FROM_PERCENT
    pr_text = (
        f"PR is at least {_PR_HIGH_FROM}%"
        if pr >= _PR_HIGH_FROM
        else f"PR is under {_PR_HIGH_FROM}%"
    )
    if rules == "st-gallen-2013":
        if pr < _PR_HIGH_FROM and ki67 < high:
            return False, f"and {pr_text}"
    elif ki67 < low:
        return True, f"and Ki67 is under {low}%"
    elif rules == "st-gallen-2011":
        return False, f"and Ki67 is at least {low}%"
    if ki67 >= high:
        return False, f"and Ki67 is at least {high}%"
    return pr >= _PR_HIGH_FROM, f"Ki67 is under {high}%, and {pr_text}"
