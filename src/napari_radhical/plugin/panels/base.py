"""What every panel has: a scrolling column, and a place for messages that stays in sight."""

from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.widgets.basics import WARNING_STYLE, Text, column, fill

_WIDTH_PX = 350


class Panel(QWidget):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.context = PluginContext.of(viewer)
        self.workspace = self.context.workspace
        self.message = Text(style=WARNING_STYLE)
        self.workspace.message.connect(self.message.say)
        self.setMinimumWidth(_WIDTH_PX)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def lay_out(self, *parts: QWidget, footer: tuple[QWidget, ...] = ()) -> None:
        content = column(*parts)
        content.layout().setContentsMargins(4, 2, 4, 2)
        content.layout().addStretch()
        scroller = QScrollArea(widgetResizable=True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(content)
        fill(QVBoxLayout(self), scroller, *footer, self.message)

    def sizeHint(self) -> QSize:  # noqa: N802
        return QSize(_WIDTH_PX, 2000)
