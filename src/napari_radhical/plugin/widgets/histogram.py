"""The cells' densities, coloured by the grade that the cut-offs give them."""

from bisect import bisect_right
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_radhical.ihc.palette import LARGEST_OD

_BINS = 75
_AXIS_PX = 14


class Histogram(QWidget):
    def __init__(self) -> None:
        super().__init__(
            toolTip="Cells by the optical density of their stain. Heights are square roots."
        )
        self.setFixedHeight(66)
        self.counts = np.zeros(_BINS, np.intp)
        self._cutoffs: list[float] = []
        self._colours = ["grey"]

    def set_densities(self, densities: NDArray[np.float32]) -> None:
        bins = (densities[~np.isnan(densities)] * (_BINS / LARGEST_OD)).astype(np.intp)
        self.counts = np.bincount(bins.clip(0, _BINS - 1), minlength=_BINS)
        self.update()

    def set_cutoffs(self, cutoffs: list[float], colours: list[str]) -> None:
        """There is one more colour than cut-offs."""
        self._cutoffs, self._colours = cutoffs, colours
        self.update()

    def paintEvent(self, event: Any) -> None:  # noqa: N802
        painter = QPainter(self)
        floor, bar_px = self.height() - _AXIS_PX, self.width() / _BINS
        heights = np.sqrt(self.counts / max(1, self.counts.max())) * floor
        for index, height in enumerate(heights.tolist()):
            band = bisect_right(self._cutoffs, (index + 0.5) * LARGEST_OD / _BINS)
            painter.fillRect(
                QRectF(index * bar_px, floor - height, bar_px, height), QColor(self._colours[band])
            )
        painter.setPen(self.palette().windowText().color())
        painter.drawLine(0, floor, self.width(), floor)
        for cutoff in self._cutoffs:
            x = round(cutoff / LARGEST_OD * self.width())
            painter.drawLine(x, 0, x, floor)
        axis = QRectF(0, floor, self.width(), _AXIS_PX)
        flag = Qt.AlignmentFlag
        labels = {
            "0": flag.AlignLeft,
            "Stain density": flag.AlignHCenter,
            f"{LARGEST_OD}+": flag.AlignRight,
        }
        for text, side in labels.items():
            painter.drawText(axis, side, text)
        painter.end()
