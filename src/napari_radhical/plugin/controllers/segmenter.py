"""Runs of the cascade that end in a layer of nuclei."""

from functools import partial

from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.pipeline.analysing import analyse
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.layers.results import nuclei_layer
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.record import Inputs
from napari_radhical.results.result import Result
from napari_radhical.slides.regions import Region


class Segmenter(QObject):
    """A run belongs to the slide that it started on, whichever is shown when it ends."""

    updated = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._running: SlideState | None = None
        self.background = Background()
        self.background.failed.connect(workspace.say)
        workspace.layer_lost.connect(self._on_layer_lost)
        workspace.opened.connect(self._on_opened)

    def run(self, state: SlideState, region: Region) -> None:
        """Nuclei that it has are kept if they still stand, so only new area is computed."""
        slide, earlier = state.slide, state.segmentation
        settings = ScoreSettings(**dict(state.settings.for_nuclei()))
        wanted = Inputs(slide.record, settings, region=region)
        self._running = state
        self.background.start(
            lambda control, _: analyse(slide, wanted, control, earlier=earlier),
            self._workspace.reported(partial(self._finish, state)),
        )

    def show(self, state: SlideState, result: Result) -> None:
        state.segmentation = result
        self._workspace.put_layer(state, "nuclei", nuclei_layer(result))
        self.updated.emit()

    def _finish(self, state: SlideState, result: Result) -> None:
        if result.mpp == state.slide.mpp:
            state.entry.imported = None
            self.show(state, state.with_corrections(result))
            self._workspace.reveal(state, "nuclei")

    def _on_opened(self, state: SlideState) -> None:
        if state.segmentation is not None:
            state.segmentation = state.with_corrections(state.segmentation)
            # Later, since the reader's layer of nuclei is still to come.
            QTimer.singleShot(0, partial(self._show_again, state))

    def _show_again(self, state: SlideState) -> None:
        if state in self._workspace.states and state.segmentation is not None:
            self.show(state, state.segmentation)

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if role == "slide" and state is self._running:
            self.background.cancel()
