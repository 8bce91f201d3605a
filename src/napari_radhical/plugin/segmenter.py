"""Runs of the cascade that end in a layer of nuclei."""

from functools import partial

from qtpy.QtCore import QObject, Signal

from napari_radhical.analysis.segmenting import segment
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.plugin.background import Background
from napari_radhical.plugin.result_layers import nuclei_layer
from napari_radhical.plugin.session import Session
from napari_radhical.plugin.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.slides.regions import Region


class Segmenter(QObject):
    """A run belongs to the slide that it started on, whichever is shown when it ends."""

    updated = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._running: Session | None = None
        self.background = Background()
        self.background.failed.connect(workspace.message)
        workspace.layer_lost.connect(self._on_layer_lost)
        workspace.result_arrived.connect(self._on_result_opened)

    def run(self, session: Session, region: Region) -> None:
        slide, settings = session.slide, session.settings.for_nuclei()
        self._running = session
        self.background.start(
            lambda control, _: segment(slide, region=region, settings=settings, control=control),
            self._workspace.reported(partial(self._finish, session)),
        )

    def show(self, session: Session, result: Result) -> None:
        session.nuclei = result
        self._workspace.put_layer(session, "nuclei", nuclei_layer(result))
        self.updated.emit()

    def _finish(self, session: Session, result: Result) -> None:
        if result.mpp == session.slide.mpp:
            session.imported = None
            self.show(session, session.with_corrections(result))
            self._workspace.reveal(session, "nuclei")

    def _on_result_opened(self, session: Session, result: Result) -> None:
        session.imported = result if result.is_imported else session.imported
        if "marker" not in result.summary:
            session.nuclei = session.with_corrections(result)
            self._workspace.restore_settings(session, ScoreSettings(**result.summary["settings"]))
            self.updated.emit()

    def _on_layer_lost(self, session: Session, role: str) -> None:
        if role == "slide" and session is self._running:
            self.background.cancel()
