"""The subtype from typed values. It imports nothing heavy."""

from typing import get_args

from napari_radhical.clinical.decision import Decision, decide_typed
from napari_radhical.clinical.her2 import Ish
from napari_radhical.clinical.subtypes import RULE_NAMES, Rules
from napari_radhical.errors import RadhicalError


def subtype(
    er: float | str | None = None,
    pr: float | str | None = None,
    ki67: float | str | None = None,
    her2: str | int | None = None,
    ish: Ish | None = None,
    rules: Rules = "st-gallen-2013",
) -> Decision:
    """From percentages of stained cells and a HER2 score. Leave out what is not known."""
    if ish not in (None, *get_args(Ish)):
        raise RadhicalError(f"{ish!r} is not an ISH result. Give positive or negative.")
    if rules not in RULE_NAMES:
        raise RadhicalError(f"{rules!r} is not a set of rules. Use: {', '.join(RULE_NAMES)}.")
    try:
        return decide_typed({"er": er, "pr": pr, "ki67": ki67, "her2": her2}, ish, rules)
    except ValueError as error:
        raise RadhicalError(str(error)) from error
