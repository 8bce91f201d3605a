"""The subtype from typed values. It imports nothing heavy."""

from typing import get_args

from napari_radhical.clinical.decision import Decision, decide_typed
from napari_radhical.clinical.her2 import Ish
from napari_radhical.clinical.markers import ER, HER2, KI67, PR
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
    """Give the breast-cancer subtype for values that you state. Leave out what is not known.

    Parameters
    ----------
    er, pr, ki67
        The percentage of tumour cells that are stained.
    her2
        0, 1+, 2+ or 3+.
    ish
        `positive` or `negative`. It settles a HER2 score of 2+.
    rules
        `st-gallen-2013`, `st-gallen-2011` or `maisonneuve-2014`.

    Returns
    -------
    Decision
        Its `subtype` is None while it is undecided, and `candidates` lists those that remain.

    Examples
    --------
    >>> subtype(er=90, pr=5, ki67=12, her2="2+").candidates
    ['luminal_b_her2_negative', 'luminal_b_her2_positive']
    """
    if ish not in (None, *get_args(Ish)):
        raise RadhicalError(f"{ish!r} is not an ISH result. Give positive or negative.")
    if rules not in RULE_NAMES:
        raise RadhicalError(f"{rules!r} is not a set of rules. Use: {', '.join(RULE_NAMES)}.")
    try:
        return decide_typed({ER: er, PR: pr, KI67: ki67, HER2: her2}, ish, rules)
    except ValueError as error:
        raise RadhicalError(str(error)) from error
