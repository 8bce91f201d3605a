"""The sliders that grade cells, under a histogram of those cells."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import Cutoffs
from napari_radhical.plugin.palette import grade_colours
from napari_radhical.plugin.widgets.basics import Slider, fill
from napari_radhical.plugin.widgets.histogram import LARGEST_OD, Histogram
from napari_radhical.plugin.workspace import Workspace

_GRADED = ("weak", "moderate", "strong")
_SLIDERS: dict[Marker, tuple[str, ...]] = {
    "er": _GRADED,
    "pr": _GRADED,
    "ki67": ("ki67",),
    "her2": ("membrane_intense", "membrane_faint", "membrane_complete"),
}
_SPANS = {"membrane_faint": (0.01, 0.5), "membrane_complete": (0.4, 1.0)}


class CutoffBox(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._plotted: tuple[object, object] = (None, None)
        self.histogram = Histogram()
        self.sliders = {
            name: Slider(field, _SPANS.get(name, (0.01, LARGEST_OD)), partial(self._move, name))
            for name, field in Cutoffs.model_fields.items()
        }
        fill(QVBoxLayout(self), self.histogram, *self.sliders.values())

    def refresh(self, marker: Marker, cutoffs: Cutoffs, scoring: Scoring | None) -> None:
        for name, slider in self.sliders.items():
            slider.setVisible(name in _SLIDERS[marker])
            slider.show_value(getattr(cutoffs, name))
        colours = [colour for _, colour in grade_colours(marker).values()]
        if marker == "her2":
            self.histogram.set_cutoffs([cutoffs.membrane_intense], [colours[2], colours[3]])
        else:
            self.histogram.set_cutoffs([getattr(cutoffs, n) for n in _SLIDERS[marker]], colours)
        cells = (scoring.grader, scoring.counted) if scoring else (None, None)
        if any(new is not old for new, old in zip(cells, self._plotted, strict=True)):
            self._plotted = cells
            densities = scoring.grader.density[scoring.counted] if scoring else np.empty(0)
            self.histogram.set_densities(densities.astype(np.float32))

    def _move(self, name: str, value: float) -> None:
        if session := self._workspace.session:
            cutoffs, changes = session.settings.cutoffs, {name: value}
            if name in _GRADED:  # Push the neighbours along, so that the three stay in order.
                place = _GRADED.index(name)
                changes |= {n: min(value, getattr(cutoffs, n)) for n in _GRADED[:place]}
                changes |= {n: max(value, getattr(cutoffs, n)) for n in _GRADED[place + 1 :]}
            self._workspace.change_settings(cutoffs=cutoffs.changed(**changes))
