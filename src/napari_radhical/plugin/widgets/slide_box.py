"""Opening and picking a slide, and giving its pixel size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QDoubleSpinBox, QFileDialog, QPushButton, QVBoxLayout, QWidget

from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.io.reader import read
from napari_radhical.plugin.layers.shapes import in_slide_pixels
from napari_radhical.plugin.widgets.basics import (
    WARNING_STYLE,
    Choice,
    Text,
    allow,
    button,
    caption,
    fill,
    heading,
    row,
)
from napari_radhical.slides.formats import SLIDE_SUFFIXES, ZARR_METADATA

_PATTERNS = (*(f"*{suffix}" for suffix in SLIDE_SUFFIXES), *ZARR_METADATA)
SLIDE_FILTER = f"Slides and images ({' '.join(_PATTERNS)})"
_SCANNERS = {"40×": 0.25, "20×": 0.5}


class MppBox(QDoubleSpinBox):
    def __init__(self, entered: Callable[[float], None]) -> None:
        super().__init__(decimals=4, maximum=100, singleStep=0.01, keyboardTracking=False)
        self.setSpecialValueText("unknown")
        self.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        self.setStyleSheet("min-width: 64px; padding: 1px;")
        self.setToolTip("The width of one pixel, in µm: about 0.25 at 40×, and 0.5 at 20×.")
        self._shown: float | None = None
        self.valueChanged.connect(lambda mpp: entered(mpp) if mpp else self.show_mpp(self._shown))

    def show_mpp(self, mpp: float | None) -> None:
        self._shown = mpp
        with QSignalBlocker(self):
            self.setValue(mpp or 0)

    def wheelEvent(self, event: Any) -> None:  # noqa: N802
        event.ignore()  # Scrolling the panel must not change the slide's scale.


class EstimateButton(QPushButton):
    """It shows only while there is an estimate of the current slide's pixel size."""

    def __init__(self, context: PluginContext, accept: Callable[[float], None]) -> None:
        super().__init__(toolTip="From the size of the nuclei, so only rough. Measuring is better.")
        estimator = self._estimator = context.pixel_size
        self.clicked.connect(lambda: accept(estimator.offer) if estimator.offer else None)
        for signal in (estimator.updated, context.workspace.switched):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.setText(f"Use the estimate: {self._estimator.offer} µm/pixel")
        self.setEnabled(self._estimator.offer is not None)
        if self.parent() or not self.isEnabled():  # Shown with no parent, it would be a window.
            self.setVisible(self.isEnabled())


class SlideBox(QWidget):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        workspace = self._workspace = context.workspace
        guarded = workspace.guarded
        self.open_button = button(
            "Open slide…", "Slides, images, or a result's summary.json.", guarded(self._open)
        )
        self.slides = Choice("The slide that is shown and analysed.", guarded(workspace.pick))
        self.mpp = MppBox(workspace.set_mpp)
        self.scanners = {
            name: button(name, f"A typical {name} scan: {mpp} µm.", partial(workspace.set_mpp, mpp))
            for name, mpp in _SCANNERS.items()
        }
        self.measure_button = button("Measure", "Draw a line over a known length.", self._measure)
        self.length = QDoubleSpinBox(decimals=1, minimum=0.1, maximum=1e5, value=100, suffix=" µm")
        self.use_line_button = button(
            "Use", "Set the pixel size from the line.", guarded(self._use_line)
        )
        self._ruler_row = row(caption("Draw a line. It is"), self.length, self.use_line_button)
        self._size_row = row(
            caption("µm/pixel"), self.mpp, *self.scanners.values(), self.measure_button
        )
        self.estimate_button = EstimateButton(context, workspace.set_mpp)
        self.obstacle = Text(style=WARNING_STYLE)
        parts = (
            heading("1. Open a slide"),
            row(self.open_button, self.slides),
            self._size_row,
            self._ruler_row,
            self.obstacle,
            self.estimate_button,
        )
        fill(QVBoxLayout(self), *parts)
        for signal in (workspace.switched, workspace.layers_changed):
            signal.connect(self._refresh)
        self._refresh()

    def _open(self) -> None:
        kinds = f"{SLIDE_FILTER};;Results (summary.json);;All files (*)"
        for name in QFileDialog.getOpenFileNames(self, "Open slide", "", kinds)[0]:
            self._workspace.add(read(name))

    def _measure(self) -> None:
        self._context.regions.draw("ruler", "add_line")
        self._ruler_row.show()

    def _use_line(self) -> None:
        state = self._workspace.current
        ruler = state.layers.get("ruler") if state else None
        if state is None or ruler is None or not ruler.data:
            raise RadhicalError("Press Measure, then drag a line over something of known length.")
        start, stop = in_slide_pixels(ruler.data[-1], ruler, state.layers["slide"])[[0, -1]]
        if (length_px := float(np.linalg.norm(stop - start))) < 10:
            raise RadhicalError("That line is too short to measure by. Draw a longer one.")
        self._workspace.drop_layers(state, ["ruler"])
        self._workspace.set_mpp(round(self.length.value() / length_px, 4))

    def _refresh(self) -> None:
        state = self._workspace.current
        slides = [(other.slide.name, other) for other in self._workspace.states]
        images = [(f"Layer: {layer.name}", layer) for layer in self._workspace.external_images()]
        self.slides.offer(slides + images, state)
        allow(self._size_row, None if state else "Open a slide first.")
        self._ruler_row.setVisible(bool(state and "ruler" in state.layers))
        self.mpp.show_mpp(state.slide.mpp if state else None)
        first_step = "Pick the layer to analyse." if images else ""
        self.obstacle.say((state.obstacle() or state.slide.note or "") if state else first_step)
