"""The threshold search, on the areas that the user has reviewed."""

from collections.abc import Callable
from functools import partial

from qtpy.QtWidgets import QDoubleSpinBox, QVBoxLayout, QWidget

from napari_radhical.pipeline.control import Control
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.controllers.background import Post
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.widgets.basics import Text, allow, button, caption, fill, row
from napari_radhical.plugin.widgets.progress_row import ProgressRow
from napari_radhical.settings import Thresholds
from napari_radhical.training.curves import Curves
from napari_radhical.training.fine_tuning import corrected_fields, is_reviewed
from napari_radhical.training.tuning import Tuner


class AutoTuneBox(QWidget):
    def __init__(self, context: PluginContext, show_curves: Callable[[list[Curves]], None]) -> None:
        super().__init__()
        self._workspace, self._show_curves = context.workspace, show_curves
        self._tuned: tuple[object, object] | None = None
        self._background = context.new_background()
        self._background.failed.connect(self._workspace.say)
        self.loss = QDoubleSpinBox(decimals=1, minimum=0.1, maximum=20, value=1, suffix=" %")
        self.loss.setToolTip("How much of the most careful run's F-score may go.")
        self.start_button = button(
            "Auto-tune",
            "Find the fastest thresholds that keep your reviewed areas right.",
            self._workspace.guarded(self._start),
        )
        self.outcome = Text()
        controls = row(caption("Loss allowed"), self.loss, self.start_button)
        progress = ProgressRow(self._background, self._background.cancel)
        fill(QVBoxLayout(self), controls, progress, self.outcome)
        self._background.busy_changed.connect(lambda _: self.refresh())

    def refresh(self) -> None:
        state = self._workspace.current
        result = state.result if state else None
        obstacle = "Mark some areas as reviewed in the Correct panel first."
        if result is not None and result.corrections.reviewed:
            obstacle = "It is running." if self._background.busy else ""
        allow(self.start_button, obstacle)
        if self._tuned and self._tuned != (state, state and state.card):
            self._tuned = None
            self._show_curves([])
            self.outcome.say("")

    def _start(self) -> None:
        state = self._workspace.current
        assert state
        result = state.result
        slide = state.slide
        model = state.model
        present = model.card.thresholds_for(state.settings)
        allowed = self.loss.value() / 100

        def work(control: Control, _: Post) -> tuple[Thresholds, list[Curves], str]:
            assert result is not None
            tuner = Tuner(
                model, list(filter(is_reviewed, corrected_fields(result, slide))), control
            )
            naive = present.naive()
            best = tuner.search(naive, allowed)
            scores = (f"{tuner.trial(thresholds).nucleus_f:.3f}" for thresholds in (best, naive))
            text = "F-score on the reviewed areas: {}; computing everything gives {}."
            return best, tuner.curves(), text.format(*scores)

        self._background.start(work, partial(self._finish, state, model.card))

    def _finish(
        self, state: SlideState, card: object, found: tuple[Thresholds, list[Curves], str]
    ) -> None:
        if state is self._workspace.current and state.card == card:
            self._tuned = state, card
            self._show_curves(found[1])
            self.outcome.say(found[2])
            self._workspace.change_settings(thresholds=found[0])
