"""Applies edits to the current slide: into the journal first, then onto the screen."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.analysis.editing import Editor
from napari_radhical.analysis.jobs import Job
from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.background import Background
from napari_radhical.plugin.journals import new_journal
from napari_radhical.plugin.scorer import Scorer
from napari_radhical.plugin.segmenter import Segmenter
from napari_radhical.plugin.session import Session
from napari_radhical.plugin.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.results.saving import catch_up

_CATCH_UP_MS = 3000


class Corrector(QObject):
    edited = Signal()

    def __init__(self, workspace: Workspace, segmenter: Segmenter, scorer: Scorer) -> None:
        super().__init__()
        self._workspace, self._segmenter, self._scorer = workspace, segmenter, scorer
        self._job: tuple[tuple[object, ...], Job] | None = None
        self._behind: dict[Path, Result] = {}  # folders whose tables lag their journals
        self.background = Background()
        self.background.failed.connect(workspace.message)
        self.catch_up_timer = QTimer(self, singleShot=True, interval=_CATCH_UP_MS)
        self.catch_up_timer.timeout.connect(self._catch_up)

    def editor(self) -> Editor:
        session, result = self._target()
        key = (session.slide, session.marker, session.model, session.thresholds)
        if self._job is None or self._job[0] != key:
            # Colours are measured even without a marker, so that drawn nuclei can be scored later.
            usual: Marker = "her2" if session.model.card.intensity else "er"
            self._job = key, Job.of(session.slide, session.settings, session.marker or usual)
        return Editor(result, self._job[1])

    def apply(self, make: Callable[[Editor], Edit | None]) -> None:
        session, _ = self._target()
        if edit := make(self.editor()):
            session.undone.clear()
            self._write(session, edit)

    def undo(self) -> None:
        session, result = self._target()
        if active := result.corrections.active:
            session.undone.append(active[-1])
            self._write(session, active[-1].model_copy(update={"active": False}))

    def redo(self) -> None:
        session, _ = self._target()
        if session.undone:
            self._write(session, session.undone.pop())

    def move_to(self, session: Session, saved: Result) -> None:
        """After a result is saved elsewhere, its corrections go on there."""
        if session.journal is None or session.journal.path.parent != saved.folder.resolve():
            session.journal = Journal(saved.folder, saved.summary["slide"])
        session.journal.read()
        self._show(session)

    def flush(self) -> None:
        """Bring cells.csv and summary.json up to date wherever an edit has left them behind."""
        while self._behind:
            catch_up(*self._behind.popitem())

    def _target(self) -> tuple[Session, Result]:
        session = self._workspace.session
        if session is None or session.result is None:
            raise RadhicalError("Find or score this slide's nuclei first.")
        return session, session.result

    def _write(self, session: Session, edit: Edit) -> None:
        result = session.result
        assert result is not None
        if session.journal is None:
            session.journal, notice = new_journal(result)
            self._workspace.message.emit(notice)
        try:
            session.journal.write([edit])
            session.journal.read()
        except RadhicalError as error:
            raise RadhicalError(
                f"{error} Your work is kept in this window: free some space and go on, "
                "or save the result in another folder."
            ) from error
        finally:
            self._show(session)
        self._behind[session.journal.path.parent] = result
        self.catch_up_timer.start()

    def _show(self, session: Session) -> None:
        assert session.journal
        corrections = session.journal.remembered()
        if session.nuclei is not None:
            self._segmenter.show(session, session.nuclei.corrected(corrections))
        if session.score:
            session.score.result = session.score.result.corrected(corrections)
            self._scorer.regrade(session)
            self._scorer.updated.emit()
        self.edited.emit()

    def _catch_up(self) -> None:
        self.background.start(lambda *_: self.flush())
