"""A marker's score, with a legend that also gives the count of each grade."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.clinical.assessment import COUNTED, Assessment
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.grading import UNMEASURED
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.palette import grade_colours
from napari_radhical.ihc.scoring import LEFT_OUT
from napari_radhical.plugin.widgets.basics import (
    HEADLINE_STYLE,
    WARNING_STYLE,
    Swatch,
    Text,
    fill,
    row,
)


class ScoreCard(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.headline, self.details = Text(style=HEADLINE_STYLE), Text()
        self.flags = Text(style=WARNING_STYLE)
        self.legend = [(Swatch(), Text(" ")) for _ in range(LEFT_OUT + 1)]
        self._rows = [row(*entry) for entry in self.legend]
        fill(QVBoxLayout(self), self.headline, self.details, *self._rows, self.flags)

    def refresh(
        self,
        marker: Marker,
        assessment: Assessment | None,
        hotspots: tuple[Hotspot, ...],
        notice: str,
        is_in_case: bool,
    ) -> None:
        """A `notice` says why the score is out of date; the headline is then withheld."""
        colours = grade_colours(marker)
        for grade, (swatch, label) in enumerate(self.legend):
            is_idle = grade >= UNMEASURED and not (assessment and _apart(assessment, grade))
            self._rows[grade].setVisible(grade in colours and not is_idle)
            if grade in colours:
                swatch.show_colour(colours[grade][1])
                label.setText(colours[grade][0].capitalize() + _count_text(assessment, grade))
        lines = (
            [*assessment.details(), f"Counted: {COUNTED[assessment.basis]}."] if assessment else []
        )
        # In a case ISH and the pathologist have their say, so there the Case panel tells.
        lines += ["HER2-low"] if assessment and assessment.is_her2_low and not is_in_case else []
        lines += [
            f"Hotspot {rank}: {spot.percent:.1f}% of {spot.cells:,} cells"
            for rank, spot in enumerate(hotspots if marker.has_hotspots else (), 1)
        ]
        self.headline.say(assessment.headline() if assessment and not notice else "")
        self.details.say("\n".join(lines))
        self.details.setEnabled(not notice)
        self.flags.say(notice or "\n".join(assessment.flags.values() if assessment else ()))


def _apart(assessment: Assessment, grade: int) -> int:
    return assessment.unmeasured if grade == UNMEASURED else assessment.left_out


def _count_text(assessment: Assessment | None, grade: int) -> str:
    if assessment is None:
        return ""
    if grade >= UNMEASURED:
        return f": {_apart(assessment, grade):,}"
    count, stained = assessment.counts[grade], assessment.stained
    return f": {count:,}" + (f" ({count / stained.total:.1%})" if stained.assessable else "")
