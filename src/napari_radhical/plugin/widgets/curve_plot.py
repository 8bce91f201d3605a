"""One level's Figure 5, with its sliders' positions."""

from typing import Any

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.training.curves import SHARE_COLOUR, THRESHOLDS, TPR_COLOUR, Curves

_CAPTION_PX = 16


class CurvePlot(QWidget):
    def __init__(self) -> None:
        super().__init__(toolTip="Against the threshold, from 0 to 1. The lines are the sliders.")
        self.setFixedHeight(76)
        self.curves: Curves | None = None
        self._positions: list[float] = []
        self.hide()

    def show_curves(self, curves: Curves | None, positions: list[float]) -> None:
        self.curves, self._positions = curves, positions
        self.setVisible(curves is not None)
        self.update()

    def paintEvent(self, event: Any) -> None:  # noqa: N802
        if self.curves is None:
            return
        painter, flag = QPainter(self), Qt.AlignmentFlag
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        width, floor = self.width() - 2, self.height() - _CAPTION_PX
        lines = (
            ("True positives", self.curves.true_positive_rate, TPR_COLOUR, flag.AlignLeft),
            ("Computed", self.curves.share_kept, SHARE_COLOUR, flag.AlignRight),
        )
        for name, shares, colour, side in lines:
            painter.setPen(QPen(QColor(colour), 2))
            points = zip(1 + THRESHOLDS * width, floor - shares * (floor - 2), strict=True)
            painter.drawPolyline(QPolygonF([QPointF(*point) for point in points]))
            share = shares[round(self._positions[0] * CERTAIN)]
            painter.drawText(QRectF(0, floor, width, _CAPTION_PX), side, f"{name} {share:.0%}")
        painter.setPen(QPen(self.palette().windowText().color(), 1, Qt.PenStyle.DashLine))
        for x in (1 + position * width for position in self._positions):
            painter.drawLine(QPointF(x, 0), QPointF(x, floor))
        painter.end()
