"""ER and PR: status by ASCO/CAP 2020, with the Allred score and the H-score beside it."""

from fractions import Fraction
from typing import Literal, NamedTuple

from napari_radhical.clinical.proportions import Proportion

ReceptorStatus = Literal["negative", "low_positive", "positive"]


class NuclearCounts(NamedTuple):
    negative: int
    weak: int
    moderate: int
    strong: int

    @property
    def stained(self) -> Proportion:
        return Proportion(self.weak + self.moderate + self.strong, sum(self))

    @property
    def grade_sum(self) -> int:
        return self.weak + 2 * self.moderate + 3 * self.strong


class Allred(NamedTuple):
    proportion: int
    intensity: int

    @property
    def total(self) -> int:
        return self.proportion + self.intensity


def allred(counts: NuclearCounts) -> Allred:
    """Exactly 10%, a third and two thirds stay in the lower band. Intensity is the mean grade."""
    stained = counts.stained
    if not stained.positive:
        return Allred(0, 0)
    upper_edges = (10, Fraction(100, 3), Fraction(200, 3))
    proportion = 1 + (stained.percent >= 1) + sum(stained.percent > edge for edge in upper_edges)
    mean_grade = Fraction(counts.grade_sum, stained.positive)
    return Allred(proportion, 1 + (mean_grade > Fraction(5, 3)) + (mean_grade > Fraction(7, 3)))


def h_score(counts: NuclearCounts) -> float:
    return 100 * counts.grade_sum / sum(counts)


def er_status(percent: Fraction | float) -> ReceptorStatus:
    """From the percentage of stained nuclei alone, whatever their intensity."""
    return "low_positive" if 1 <= percent <= 10 else pr_status(percent)


def pr_status(percent: Fraction | float) -> ReceptorStatus:
    """Like ER's, without its band of low positives."""
    return "negative" if percent < 1 else "positive"
