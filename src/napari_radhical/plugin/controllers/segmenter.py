"""Runs of the cascade that end in a layer of nuclei."""

from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.pipeline.segmenting import segment
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.layers.results import nuclei_layer
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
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
        self.background.failed.connect(workspace.message)
        workspace.layer_lost.connect(self._on_layer_lost)
        workspace.result_arrived.connect(self._on_result_opened)

    def run(self, state: SlideState, region: Region) -> None:
        slide, settings = state.slide, state.settings.for_nuclei()
        self._running = state
        self.background.start(
            lambda control, _: segment(slide, region=region, settings=settings, control=control),
            self._workspace.reported(partial(self._finish, state)),
        )

    def show(self, state: SlideState, result: Result) -> None:
        state.segmentation = result
        self._workspace.put_layer(state, "nuclei", nuclei_layer(result))
        self.updated.emit()

    def _finish(self, state: SlideState, result: Result) -> None:
        if result.mpp == state.slide.mpp:
            state.imported = None
            self.show(state, state.with_corrections(result))
            self._workspace.reveal(state, "nuclei")

    def _on_result_opened(self, state: SlideState, result: Result) -> None:
        state.imported = result if result.is_imported else state.imported
        if "marker" not in result.summary:
            state.segmentation = state.with_corrections(result)
            self._workspace.restore_settings(state, ScoreSettings(**result.summary["settings"]))
            self.updated.emit()

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if role == "slide" and state is self._running:
            self.background.cancel()
