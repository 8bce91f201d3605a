"""A share of cells, with what can be said from so many."""

import math
from dataclasses import dataclass
from fractions import Fraction

FEWEST_ASSESSABLE = 20
FEWEST_RELIABLE = 500
_Z_95 = 1.959964


@dataclass(frozen=True)
class Proportion:
    positive: int
    total: int

    def __post_init__(self) -> None:
        if not 0 <= self.positive <= self.total:
            raise ValueError(f"{self.positive} of {self.total} is not a share of cells")

    @property
    def assessable(self) -> bool:
        return self.total >= FEWEST_ASSESSABLE

    @property
    def percent(self) -> Fraction:
        """Exact, so that 0.996% is never rounded over a cut-off of 1%."""
        return Fraction(100 * self.positive, self.total)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, in percent. It covers sampling only, not errors of detection."""
        share, weight = self.positive / self.total, _Z_95**2 / self.total
        centre = (share + weight / 2) / (1 + weight)
        spread = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
        return 100 * max(0, min(share, centre - spread)), 100 * min(1, max(share, centre + spread))


def percent_text(percent: Fraction | float) -> str:
    """One decimal, or more where rounding would land on a whole number, as cut-offs are."""
    texts = (f"{float(percent):.{digits}f}" for digits in range(1, 8))
    honest = (text for text in texts if float(text) % 1 or float(text) == percent)
    if round(float(percent)) in (0, 1, 10, 14, 20, 100):
        return next(honest, f"{float(percent):.1f}") + "%"
    return f"{float(percent):.1f}%"
