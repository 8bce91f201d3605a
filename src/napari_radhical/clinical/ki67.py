"""Ki67: only the share of stained nuclei matters, never their intensity."""

from fractions import Fraction
from typing import Literal

Ki67Band = Literal["low", "intermediate", "high"]
LOW_BELOW_PERCENT, HIGH_FROM_PERCENT = 14, 20
# Between these, labs do not agree on an index (IKWG 2021).
SURELY_LOW_PERCENT, SURELY_HIGH_PERCENT = 5, 30


def ki67_band(percent: Fraction | float) -> Ki67Band:
    if percent < LOW_BELOW_PERCENT:
        return "low"
    return "high" if percent >= HIGH_FROM_PERCENT else "intermediate"
