"""Small pieces of Qt, made the same way in every panel."""

import html
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from magicgui.widgets import FloatSlider
from pydantic.fields import FieldInfo
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_radhical.text import as_unicode

WARNING_STYLE = "color: #202020; background: #ffd97a; padding: 4px; border-radius: 3px;"
CHECKED_STYLE = "QPushButton:checked { background: #3f5fd0; color: white; }"
HEADLINE_STYLE = "font-size: 15px; font-weight: bold;"


class Text(QLabel):
    """Never rich text, whatever a file is called. It takes no room while empty."""

    def __init__(self, text: str = "", style: str = "", wrap: bool = True) -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.setStyleSheet(style)
        if wrap:
            self.setMinimumWidth(1)  # Or a long path would widen the dock.
        if not text:
            self.hide()

    def say(self, text: str) -> None:
        self.setText(as_unicode(text))
        self.setVisible(bool(text))
        self._claim_height()

    def resizeEvent(self, event: Any) -> None:  # noqa: N802
        super().resizeEvent(event)
        self._claim_height()

    def _claim_height(self) -> None:
        """Short of room, Qt would cut wrapped lines off rather than scroll."""
        if self.wordWrap() and self.isVisible() and self.maximumHeight() > self.minimumHeight():
            self.setMinimumHeight(0)
            self.setMinimumHeight(max(0, self.heightForWidth(self.width())))


class Choice(QComboBox):
    """A drop-down that reports only what the user picks."""

    def __init__(self, tip: str, picked: Callable[[Any], object]) -> None:
        super().__init__(toolTip=tip)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self._options: list[tuple[str, Any]] = []
        self.currentIndexChanged.connect(lambda index: picked(self._options[index][1]))

    def wheelEvent(self, event: Any) -> None:  # noqa: N802
        event.ignore()  # Scrolling the panel must not change a choice.

    def offer(self, options: Iterable[tuple[str, Any]], current: Any) -> None:
        options = list(options)
        with QSignalBlocker(self):
            if [text for text, _ in options] != [text for text, _ in self._options]:
                self.clear()
                self.addItems([text for text, _ in options])
            self._options = options
            self.setCurrentIndex(next((i for i, o in enumerate(options) if o[1] == current), -1))


class Tick(QCheckBox):
    def __init__(self, text: str, tip: str, toggled: Callable[[bool], object]) -> None:
        super().__init__(text, toolTip=tip)
        self.toggled.connect(toggled)

    def show_state(self, checked: bool) -> None:
        with QSignalBlocker(self):
            self.setChecked(checked)


class Slider(QWidget):
    """For a setting, with the title and help of its declaration."""

    def __init__(
        self, field: FieldInfo, span: tuple[float, float], moved: Callable[[float], object]
    ) -> None:
        super().__init__(toolTip=field.description)
        self.control = FloatSlider(min=span[0], max=span[1], step=0.01, readout=False)
        self._readout = caption("0.00")
        self.control.changed.connect(lambda value: moved(round(value, 2)))
        title = caption(str(field.title), 6.2)
        fill(QHBoxLayout(self), title, self.control.native, self._readout)

    def show_value(self, value: float) -> None:
        self._readout.setText(f"{value:.2f}")
        if round(self.control.value, 2) != value:
            with self.control.changed.blocked():
                self.control.value = min(max(value, self.control.min), self.control.max)


class Swatch(QLabel):
    def __init__(self, colour: str | Iterable[int] = "white") -> None:
        super().__init__()
        self.setFixedWidth(14)
        self.show_colour(colour)

    def show_colour(self, colour: str | Iterable[int]) -> None:
        pixmap = QPixmap(12, 12)
        pixmap.fill(QColor(colour) if isinstance(colour, str) else QColor(*colour))
        self.setPixmap(pixmap)


def button(text: str, tip: str, clicked: Callable[[], object]) -> QPushButton:
    made = QPushButton(text, toolTip=tip)
    made.clicked.connect(lambda: clicked())
    return made


def allow(widget: QWidget, obstacle: str | None) -> None:
    """Enable it; or disable it, with the reason in place of its tip."""
    if widget.property("tip") is None:
        widget.setProperty("tip", widget.toolTip())
    widget.setEnabled(not obstacle)
    widget.setToolTip(f"<qt>{html.escape(obstacle)}</qt>" if obstacle else widget.property("tip"))


def heading(text: str) -> Text:
    return Text(text, "font-weight: bold; padding-top: 5px;")


def folded(title: str, *widgets: QWidget) -> QCollapsible:
    """For what few users need to touch."""
    made = QCollapsible(title)
    made.setDuration(0)
    made.addWidget(column(*widgets))
    for layout in (made.layout(), made.content().layout()):
        layout.setContentsMargins(0, 2, 0, 0)
    return made


def caption(text: str, width_em: float = 0) -> Text:
    """Captions of one width line up the controls beside them."""
    return Text(text, f"min-width: {width_em}em;" if width_em else "", wrap=False)


def fill(layout: Any, *widgets: QWidget) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(3)
    for widget in widgets:
        is_elastic = isinstance(widget, Choice) or (isinstance(widget, Text) and widget.wordWrap())
        layout.addWidget(widget, is_elastic and isinstance(layout, QHBoxLayout))


def row(*widgets: QWidget) -> QWidget:
    made = QWidget()
    fill(QHBoxLayout(made), *widgets)
    return made


def column(*widgets: QWidget) -> QWidget:
    made = QWidget()
    fill(QVBoxLayout(made), *widgets)
    return made


def ask_for_file(parent: QWidget, title: str, kinds: str) -> Path | None:
    name = QFileDialog.getOpenFileName(parent, title, "", kinds)[0]
    return Path(name) if name else None


def ask_for_folder(parent: QWidget, title: str) -> Path | None:
    name = QFileDialog.getExistingDirectory(parent, title)
    return Path(name) if name else None


def duration_text(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{round(seconds / 60)} min"
