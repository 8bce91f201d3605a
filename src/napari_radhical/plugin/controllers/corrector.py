"""Applies edits to the current slide: into the journal first, then onto the screen."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_radhical.clinical.markers import ER, HER2
from napari_radhical.corrections.edits import Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.editing.editor import Editor
from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.jobs import Job
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result


class Corrector(QObject):
    edited = Signal(object)  # state

    def __init__(self, workspace: Workspace, segmenter: Segmenter, scorer: Scorer) -> None:
        super().__init__()
        self._workspace, self._segmenter, self._scorer = workspace, segmenter, scorer
        self._job: tuple[tuple[object, ...], Job] | None = None

    def editor(self) -> Editor:
        state, result = self._target()
        return Editor(result, partial(self._job_for, state, result))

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

    def journal(self) -> Journal:
        """The current slide's, which is made if it has none."""
        state, result = self._target()
        if state.journal is None:
            state.journal, notice = state.journals.make(result)
            self._workspace.say(notice)
        return state.journal

    def save(self, state: SlideState, result: Result, out: Path) -> Result:
        """Save a result in a folder, where its corrections then go on. A case keeps its own."""
        saved = result.save(out)
        if not state.is_in_case:
            state.journal = Journal(saved.folder, saved.inputs.slide)
            state.journal.read(saved.corrections.edits)
            self._show(state)
        return saved

    def _job_for(self, state: SlideState, result: Result) -> Job:
        # A drawn nucleus is measured in the colours that the result's others were.
        slide = state.slide if result.provenance.icc_profile_applied else state.slide.unprofiled
        key = (slide, state.marker, state.model, state.thresholds, state.settings.type_model)
        if self._job is None or self._job[0] != key:
            # Colours are measured even without a marker, so that drawn nuclei can be scored later.
            usual = HER2 if state.model.card.intensity else ER
            self._job = key, Job.of(slide, state.settings, state.marker or usual)
        return self._job[1]

    def _target(self) -> tuple[SlideState, Result]:
        state = self._workspace.current
        if state is None or state.result is None:
            raise RadhicalError("Find or score this slide's nuclei first.")
        return state, state.result

    def _write(self, state: SlideState, edit: Edit) -> None:
        journal = self.journal()
        try:
            journal.write([edit])
            journal.read()
        except RadhicalError as error:
            raise RadhicalError(
                f"{error} Your work is kept in this window: free some space and go on, "
                "or save the result in another folder."
            ) from error
        finally:
            self._show(state)

    def _show(self, state: SlideState) -> None:
        assert state.journal
        corrections = state.journal.remembered()
        if state.segmentation is not None:
            self._segmenter.show(state, state.segmentation.corrected(corrections))
        if state.entry.result is not None:
            state.entry.result = state.entry.result.corrected(corrections)
            self._scorer.recolour(state)
        self.edited.emit(state)
