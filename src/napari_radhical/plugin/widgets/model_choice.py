"""Picking the model, and being warned before a slow one takes on a large area."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QMessageBox, QWidget

from napari_radhical.pipeline.jobs import Job
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.widgets.basics import Choice, ask_for_file, duration_text
from napari_radhical.preview.estimate import Estimator
from napari_radhical.slides.regions import Region

_TITLES = {
    "he": "H&E",
    "ihc": "IHC (DAB)",
    "paper": "RADHicaL as published (slow)",
    "laddernet": "LadderNet (IHC)",
}
LONG_RUN_S = 30


class ModelChoice(Choice):
    def __init__(self, context: PluginContext, names: tuple[str, ...] = tuple(_TITLES)) -> None:
        super().__init__(
            "The networks that find the nuclei.", context.workspace.guarded(self._pick)
        )
        self._workspace, self._names = context.workspace, names
        self._estimating = context.new_background()
        self._estimating.failed.connect(self._workspace.say)

    def refresh(self) -> None:
        if state := self._workspace.current:
            titles = {name: _TITLES[name] for name in self._names}
            missing = f"Missing: {Path(state.settings.model).stem}"
            titles.setdefault(state.settings.model, card.name if (card := state.card) else missing)
            options = [(title, name) for name, title in titles.items()]
            self.offer([*options, ("From a file…", None)], state.settings.model)

    def start_run(self, state: SlideState, region: Region, start: Callable[[], None]) -> None:
        """At once, unless the model is the published one and the user will not wait for it."""
        if not (card := state.card) or card.method != "paper":
            start()
            return
        slide, settings, marker = state.slide, state.settings, state.marker

        def decide(seconds: float) -> None:
            self._workspace.say("")
            if slide is state.slide and (seconds < LONG_RUN_S or _will_wait(self, seconds)):
                start()

        self._workspace.say("Estimating the time…")
        self._estimating.start(
            lambda control, _: Estimator(region).seconds(Job.of(slide, settings, marker), control),
            decide,
        )

    def _pick(self, model: str | None) -> None:
        try:
            if chosen := model or ask_for_file(self, "Open a model", "Models (*.safetensors)"):
                self._workspace.change_settings(model=str(chosen), thresholds=None)
        finally:
            self.refresh()


def _will_wait(parent: QWidget, seconds: float) -> bool:
    question = f"This model will take about {duration_text(seconds)} here. Start all the same?"
    return bool(
        QMessageBox.question(parent, "A long run", question) == QMessageBox.StandardButton.Yes
    )
