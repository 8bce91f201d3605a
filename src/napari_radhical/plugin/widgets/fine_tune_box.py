"""Fine-tuning from the corrections, with its loss as it falls."""

import time
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QPointF
from qtpy.QtGui import QPainter, QPolygonF
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.networks.catalogue import model_file_for
from napari_radhical.networks.model import load_model
from napari_radhical.pipeline.control import Control, Progress
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.controllers.background import Post
from napari_radhical.plugin.widgets.basics import Text, allow, button, fill, row
from napari_radhical.plugin.widgets.progress_row import ProgressRow
from napari_radhical.training.checkpoints import checkpoint_path
from napari_radhical.training.fine_tuning import Gain, corrected_fields, fine_tune
from napari_radhical.training.recipe import FINE_TUNING

_SMOOTHING = 0.15


class LossPlot(QWidget):
    def __init__(self) -> None:
        super().__init__(toolTip="The training error, smoothed.")
        self.setFixedHeight(56)
        self.points: list[tuple[float, float]] = []
        self.hide()

    def add(self, share_done: float, loss: float) -> None:
        earlier = self.points[-1][1] if self.points else loss
        self.points.append((share_done, earlier + _SMOOTHING * (loss - earlier)))
        self.show()
        self.update()

    def paintEvent(self, event: Any) -> None:  # noqa: N802
        if not self.points:
            return
        losses = [loss for _, loss in self.points]
        top, span = max(losses), max(losses) - min(losses) or 1
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(self.palette().windowText().color())
        height = self.height() - 18
        painter.drawPolyline(
            QPolygonF(
                [QPointF(x * self.width(), 2 + (top - y) / span * height) for x, y in self.points]
            )
        )
        painter.drawText(2, self.height() - 2, f"Loss {losses[-1]:.2f}")
        painter.end()


class FineTuneBox(QWidget):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._workspace, self.recipe = context.workspace, FINE_TUNING
        self._corrector = context.corrector
        self._model: Path | None = None
        self._background = context.new_background()
        self._background.failed.connect(self._workspace.say)
        guarded = self._workspace.guarded
        self.start_button = button(
            "Fine-tune",
            "Learn a new model from this slide's reviewed areas and corrections.",
            guarded(self._start),
        )
        self.use_button = button(
            "Use the new model", "Then run again; your corrections stay.", guarded(self._use)
        )
        self.use_button.hide()
        self._background.busy_changed.connect(lambda _: self.refresh())
        self.progress = ProgressRow(self._background, self._background.cancel)
        self.plot, self.outcome = LossPlot(), Text()
        fill(
            QVBoxLayout(self),
            row(self.start_button, self.use_button),
            self.progress,
            self.plot,
            self.outcome,
        )

    def refresh(self) -> None:
        state = self._workspace.current
        result = state.result if state else None
        obstacle = "Correct an area and mark it as reviewed first."
        if result is not None and (result.corrections.reviewed or result.is_imported):
            obstacle = "It is running." * self._background.busy
        allow(self.start_button, obstacle)

    def _start(self) -> None:
        state, recipe = self._workspace.current, self.recipe
        assert state
        assert state.result is not None
        result, slide, settings = state.result, state.slide, state.settings
        out = self._corrector.journal().path.with_name(
            f"fine-tuned {datetime.now():%Y-%m-%d %H-%M-%S}.safetensors"
        )

        def work(control: Control, post: Post) -> Gain:
            started = time.perf_counter()

            def follow(step: int, loss: float) -> None:
                control.check()
                control.on_progress(Progress(step, recipe.steps, time.perf_counter() - started))
                post(partial(self.plot.add, step / recipe.steps, loss))

            start = load_model(
                model_file_for(settings, result.inputs.marker).path,
                settings.device,
                full_precision=True,
            )
            try:
                return fine_tune(
                    start, corrected_fields(result, slide), out, recipe, settings.device, follow
                )
            finally:
                checkpoint_path(out).unlink(missing_ok=True)

        self.plot.points.clear()
        self.outcome.say("")
        self._background.start(work, partial(self._finish, out))

    def _finish(self, model: Path, gain: Gain) -> None:
        self._model = model
        advice = "" if gain.after > gain.before else " It is no better; review more first."
        self.outcome.say(f"{gain.text()}{advice}\nSaved as {model}")
        self.use_button.show()

    def _use(self) -> None:
        self._workspace.change_settings(model=str(self._model), thresholds=None)
