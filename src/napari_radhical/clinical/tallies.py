"""Counts of graded cells, which can be pooled, and the call that they give."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from napari_radhical.clinical.her2 import Her2Call, Her2Score, MembraneCounts, her2_call
from napari_radhical.clinical.markers import Marker
from napari_radhical.clinical.proportions import Proportion


class Tally(NamedTuple):
    counts: tuple[int, ...]  # in the order of the marker's grades
    focus_cells: int | None = 0  # as for `her2_call`

    @classmethod
    def pooled(cls, tallies: Iterable["Tally"]) -> "Tally":
        counts, focus_cells = zip(*tallies, strict=True)
        known = [cells for cells in focus_cells if cells is not None]
        return cls(tuple(map(sum, zip(*counts, strict=True))), sum(known) if known else None)

    @property
    def stained(self) -> Proportion:
        return Proportion(sum(self.counts[1:]), sum(self.counts))

    @property
    def her2(self) -> Her2Call:
        return her2_call(MembraneCounts(*self.counts), self.focus_cells)

    def value(self, marker: Marker) -> Fraction | Her2Score:
        """What the marker's rule is applied to."""
        return self.her2.score if marker.is_membranous else self.stained.percent

    def category(self, marker: Marker) -> str:
        """The status, Ki67's band or HER2's score, as people read it."""
        if marker.is_membranous:
            return self.her2.score
        return marker.rule(self.stained.percent).replace("_", " ")

    def scaled(self, factor: float) -> "Tally":
        """With `factor` times as many stained cells, as far as there are unstained ones."""
        stained = [round(count * factor) for count in self.counts[1:]]
        return self._replace(counts=(max(0, sum(self.counts) - sum(stained)), *stained))
