"""A run's progress, its time left, and Cancel."""

from collections.abc import Callable

from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QWidget

from napari_radhical.pipeline.control import Progress
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.widgets.basics import button, duration_text, fill


class ProgressRow(QWidget):
    def __init__(self, background: Background, cancel: Callable[[], None]) -> None:
        super().__init__()
        self.bar = QProgressBar()
        self.cancel_button = button("Cancel", "Stop this run.", cancel)
        fill(QHBoxLayout(self), self.bar, self.cancel_button)
        background.progressed.connect(self._show_progress)
        background.busy_changed.connect(self._show_busy)
        self.hide()

    def _show_busy(self, busy: bool) -> None:
        self._show_progress(Progress(0, 1, 0))
        self.setVisible(busy)

    def _show_progress(self, progress: Progress) -> None:
        self.bar.setRange(0, max(1, progress.total))
        self.bar.setValue(progress.done)
        left_s = progress.left_s
        self.bar.setFormat("%p%" if left_s is None else f"%p%, {duration_text(left_s)} left")
