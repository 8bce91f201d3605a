"""Saves the open case as the user goes: into its folder or, until it has one, into a draft."""

import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.cases.case import Case, MarkerSlides
from napari_radhical.cases.documents import content_sha256, entries_sha256
from napari_radhical.cases.entries import CaseImage
from napari_radhical.cases.storage import CASE_FILE, result_tags, save_case
from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.state.autosave import Journals, is_draft, new_draft_folder
from napari_radhical.results.folders import claim_folder, find_folder
from napari_radhical.results.result import Result

_EVERY_MS = 300


class CaseSaver(QObject):
    changed = Signal()  # where the case is kept, or whether it could be
    moved = Signal()  # The case's results now lie in another folder.

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, "radhical-save")
        self._saving: Future[Case] | None = None
        self._timer = QTimer(self, singleShot=True, interval=_EVERY_MS)
        self._timer.timeout.connect(self._save_in_background)
        self.follow(Case())

    @property
    def busy(self) -> bool:
        return bool(self._timer.isActive())

    def follow(self, case: Case) -> None:
        """Go on with another case. Call `flush` first."""
        self.case, self.problem = case, ""
        self._entries_when_opened = entries_sha256(case)
        self._draft, self._is_forced = new_draft_folder(), False

    @property
    def folder(self) -> Path:
        return self.case.folder or self._draft

    def soon(self, even_if_unchanged: bool = False) -> None:
        self._is_forced |= even_if_unchanged
        if not self._timer.isActive():
            self._timer.start()

    def flush(self) -> None:
        """Save now whatever is not saved yet. It calls nothing in Qt, which may be closing."""
        with suppress(RadhicalError):
            self._collect()
        if self._needs_saving():
            try:
                save_case(self.case, self.folder)
            except RadhicalError:
                if is_draft(self.folder):
                    raise
                save_case(self.case, new_draft_folder())

    def save_as(self, folder: Path) -> None:
        """Keep the case in this folder from now on. Its draft is removed."""
        with suppress(RadhicalError):
            self._collect()
        earlier = self.folder
        if (folder / CASE_FILE).exists() and folder.absolute() != earlier:
            raise RadhicalError(f"{folder}: it holds another case. Choose or make another folder.")
        self.case.saved_by_hand = True
        save_case(self.case, folder)
        self.problem = ""
        self.moved.emit()
        if is_draft(earlier) and earlier != self.folder:
            shutil.rmtree(earlier, ignore_errors=True)
        self.changed.emit()

    def fall_back_on_draft(self, error: RadhicalError) -> None:
        """The case's folder cannot take its changes, so they are kept where they can be."""
        if is_draft(self.folder):
            raise error
        self.save_as(new_draft_folder())
        self.problem = f"{error} Your changes are kept in a draft."
        self.changed.emit()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._thread.shutdown()

    def _needs_saving(self) -> bool:
        """A case that is only looked at is not marked as reviewed, and gets no draft."""
        case = self.case
        if is_changed := entries_sha256(case) != self._entries_when_opened:
            case.saved_by_hand = True
        if case.stored_as is None:
            return is_changed
        return self._is_forced or content_sha256(case) != case.stored_as.content_sha256

    def _save_in_background(self) -> None:
        if self._saving and not self._saving.done():
            self._timer.start()
            return
        try:
            try:
                self._collect()
            except RadhicalError as error:
                self.fall_back_on_draft(error)
        except RadhicalError as error:
            self.problem = f"NOT SAVED. {error}"  # The next change tries again.
        else:
            if self._needs_saving():
                self._is_forced = False
                self._saving = self._thread.submit(_saved, self.case.snapshot(), self.folder)
                self._timer.start()
        self.changed.emit()

    def _collect(self) -> None:
        """Wait for the save that is under way, and raise its error if it failed."""
        saving, self._saving = self._saving, None
        if saving:
            self.case.stored_as = saving.result().stored_as
            self.problem = "" if self.problem.startswith("NOT SAVED") else self.problem


def _saved(case: Case, folder: Path) -> Case:
    save_case(case, folder)
    return case


class CaseJournals(Journals):
    """The corrections of a case's image are always in the case's own folder."""

    def __init__(self, saver: CaseSaver, slides: MarkerSlides, image: CaseImage) -> None:
        self._saver, self._slides, self._image = saver, slides, image

    def find(self, result: Result) -> Journal | None:
        """Corrections that were made on the slide before it joined the case are brought along."""
        slide = result.inputs.slide
        folder = find_folder(self._saver.folder, slide, self._tag)
        if folder and (own := Journal(folder, slide)).path.exists():
            return own
        if (earlier := super().find(result)) and (edits := earlier.read().edits):
            (journal := self.make(result)[0]).write(edits)
            return journal
        return None

    def make(self, result: Result) -> tuple[Journal, str]:
        try:
            return self._in_present_folder(result), ""
        except RadhicalError as error:
            self._saver.fall_back_on_draft(error)
            return self._in_present_folder(result), ""

    @property
    def _tag(self) -> str:
        return result_tags(self._slides)[self._image]

    def _in_present_folder(self, result: Result) -> Journal:
        slide = result.inputs.slide
        journal = Journal(claim_folder(self._saver.folder, slide, self._tag), slide)
        journal.write()
        return journal
