"""Applies edits to the current slide: into the journal first, then onto the screen."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.editing.editor import Editor
from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.jobs import Job
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.state.autosave import new_journal
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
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
        state, result = self._target()
        key = (state.slide, state.marker, state.model, state.thresholds)
        if self._job is None or self._job[0] != key:
            # Colours are measured even without a marker, so that drawn nuclei can be scored later.
            usual: Marker = "her2" if state.model.card.intensity else "er"
            self._job = key, Job.of(state.slide, state.settings, state.marker or usual)
        return Editor(result, self._job[1])

    def apply(self, make: Callable[[Editor], Edit | None]) -> None:
        state, _ = self._target()
        if edit := make(self.editor()):
            state.undone.clear()
            self._write(state, edit)

    def undo(self) -> None:
        state, result = self._target()
        if active := result.corrections.active:
            state.undone.append(active[-1])
            self._write(state, active[-1].model_copy(update={"active": False}))

    def redo(self) -> None:
        state, _ = self._target()
        if state.undone:
            self._write(state, state.undone.pop())

    def move_to(self, state: SlideState, saved: Result) -> None:
        """After a result is saved elsewhere, its corrections go on there."""
        if state.journal is None or state.journal.path.parent != saved.folder.resolve():
            state.journal = Journal(saved.folder, saved.summary["slide"])
        state.journal.read()
        self._show(state)

    def flush(self) -> None:
        """Bring cells.csv and summary.json up to date wherever an edit has left them behind."""
        while self._behind:
            catch_up(*self._behind.popitem())

    def _target(self) -> tuple[SlideState, Result]:
        state = self._workspace.current
        if state is None or state.result is None:
            raise RadhicalError("Find or score this slide's nuclei first.")
        return state, state.result

    def _write(self, state: SlideState, edit: Edit) -> None:
        result = state.result
        assert result is not None
        if state.journal is None:
            state.journal, notice = new_journal(result)
            self._workspace.message.emit(notice)
        try:
            state.journal.write([edit])
            state.journal.read()
        except RadhicalError as error:
            raise RadhicalError(
                f"{error} Your work is kept in this window: free some space and go on, "
                "or save the result in another folder."
            ) from error
        finally:
            self._show(state)
        self._behind[state.journal.path.parent] = result
        self.catch_up_timer.start()

    def _show(self, state: SlideState) -> None:
        assert state.journal
        corrections = state.journal.remembered()
        if state.segmentation is not None:
            self._segmenter.show(state, state.segmentation.corrected(corrections))
        if state.score:
            state.score.result = state.score.result.corrected(corrections)
            self._scorer.regrade(state)
            self._scorer.updated.emit()
        self.edited.emit()

    def _catch_up(self) -> None:
        self.background.start(lambda *_: self.flush())
