"""The sliders that grade cells, under a histogram of those cells."""

from functools import partial

import numpy as np
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.grading import UNMEASURED
from napari_radhical.ihc.palette import LARGEST_OD, histogram_bands
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import GRADED, Cutoffs, cutoffs_of
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.plugin.widgets.basics import Slider, allow, fill
from napari_radhical.plugin.widgets.histogram import Histogram

_NETWORKS_SAY = ("weak", "ki67", "membrane_faint", "membrane_intense")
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

    def refresh(
        self, marker: Marker, cutoffs: Cutoffs, scoring: Scoring | None, is_classed: bool
    ) -> None:
        for name, slider in self.sliders.items():
            slider.setVisible(name in cutoffs_of(marker))
            is_idle = is_classed and name in _NETWORKS_SAY
            allow(slider, "This model decides that itself." if is_idle else None)
            slider.show_value(getattr(cutoffs, name))
        self.histogram.set_cutoffs(*histogram_bands(marker, cutoffs))
        cells = (scoring.grader, scoring.counted) if scoring else (None, None)
        if any(new is not old for new, old in zip(cells, self._plotted, strict=True)):
            self._plotted = cells
            densities = (
                scoring.grader.density[scoring.grades < UNMEASURED] if scoring else np.empty(0)
            )
            self.histogram.set_densities(densities.astype(np.float32))

    def _move(self, name: str, value: float) -> None:
        if state := self._workspace.current:
            cutoffs, changes = state.settings.cutoffs, {name: value}
            if name in GRADED:  # Push the neighbours along, so that the three stay in order.
                place = GRADED.index(name)
                changes |= {n: min(value, getattr(cutoffs, n)) for n in GRADED[:place]}
                changes |= {n: max(value, getattr(cutoffs, n)) for n in GRADED[place + 1 :]}
            self._workspace.change_settings(cutoffs=cutoffs.changed(**changes))
