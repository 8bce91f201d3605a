"""The open case. One of its images at a time is in the viewer, where it is changed in place."""

import shutil
from functools import partial
from pathlib import Path

from qtpy.QtCore import QObject, Signal

from napari_radhical.cases.case import Case, MarkerSlides
from napari_radhical.cases.entries import CaseImage
from napari_radhical.cases.running import scored_images
from napari_radhical.cases.storage import relocate
from napari_radhical.clinical.markers import Marker
from napari_radhical.clinical.withholding import CHECKS
from napari_radhical.corrections.edits import Edit
from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.control import Control
from napari_radhical.plugin.controllers.background import Background, Post
from napari_radhical.plugin.controllers.case_saver import CaseJournals, CaseSaver
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.state.autosave import is_draft
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.slides.opening import open_slide


class CaseController(QObject):
    updated = Signal()

    def __init__(self, workspace: Workspace, scorer: Scorer) -> None:
        super().__init__()
        self._workspace, self._scorer = workspace, scorer
        self.saver, self.background = CaseSaver(), Background()
        self.background.failed.connect(workspace.say)
        self.saver.moved.connect(self._on_moved)
        for signal in (scorer.updated, workspace.switched):
            signal.connect(self._on_changed)

    @property
    def case(self) -> Case:
        return self.saver.case

    @property
    def shown(self) -> SlideState | None:
        """The image of the case that is open in the viewer."""
        return next((state for state in self._workspace.states if state.is_in_case), None)

    def open(self, case: Case) -> None:
        """The case before it is saved first. If that fails, it stays open."""
        self.saver.flush()
        self._leave_for(case)
        for slides, image in case.images():
            if image.path.exists() and not image.is_replaced:
                self.show(slides, image)
                break

    def discard_draft(self) -> None:
        if is_draft(folder := self.saver.folder):
            self.saver.flush()
            self._leave_for(Case())
            shutil.rmtree(folder, ignore_errors=True)

    def edit(self, target: Case | MarkerSlides, **fields: object) -> None:
        """Set fields of the case, or of one of its markers."""
        try:
            for name, value in fields.items():
                setattr(target, name, value)
        finally:
            self._on_changed()

    def add(self, files: dict[Path, Marker]) -> None:
        for path, marker in files.items():
            self.case.add(marker, path)
        self._on_changed()
        if self.shown is None and self.case.images():
            self.show(*self.case.images()[0])

    def remove(self, image: CaseImage) -> None:
        if self._is_shown(image):
            self._close_shown()
        self.case.remove(image)
        self._on_changed()

    def put_back(self, slides: MarkerSlides) -> None:
        """The image of this marker that was removed last."""
        self.case.put_back(image := slides.removed[-1])
        self._on_changed()
        self.show(slides, image)

    def relocate(self, slides: MarkerSlides, image: CaseImage, path: Path) -> None:
        relocate(self.case, image, path)
        self.saver.soon(even_if_unchanged=True)
        self._on_changed()
        self.show(slides, image)

    def set_all_cells(self, all_cells: bool) -> None:
        for _, image in self.case.images():
            image.all_cells = all_cells
        if any(image.result is not None for _, image in self.case.images()):
            self.run()
        self._on_changed()

    def confirm(self) -> None:
        """Vouch for the tumour cells of every image that waits for that."""
        self._apply({image: [result.confirmation()] for image, result in self.case.unconfirmed()})

    def confirm_slides(self) -> None:
        """Stand by what was said of every slide, against each check that it fails."""
        self._apply(self.case.confirmations_despite(CHECKS))

    def without_mpp(self) -> list[CaseImage]:
        return [image for _, image in self.case.images() if image.lacks_mpp]

    def share_mpp(self, mpp: float) -> None:
        for image in self.without_mpp():
            if self._is_shown(image):
                self._workspace.switch_to(self.shown)
                self._workspace.set_mpp(mpp)
            image.mpp, image.error = mpp, None
        self._on_changed()

    def show(self, slides: MarkerSlides, image: CaseImage) -> None:
        if self._is_shown(image):
            self._workspace.switch_to(self.shown)
            return
        slide = open_slide(image.path, image.mpp)
        if not image.is_slide(slide.record):
            raise RadhicalError(f"{image.path}: another image has replaced the case's.")
        self._close_shown()
        self._workspace.open_image(slide, slides, image, CaseJournals(self.saver, slides, image))

    def run(self) -> None:
        """Score every image that is new or out of date."""
        copy = self.case.snapshot()
        originals = dict(zip((i for _, i in copy.images()), self.case.images(), strict=True))

        def work(control: Control, post: Post) -> None:
            for scored in scored_images(copy, control):
                post(partial(self._workspace.reported(self._receive), *originals[scored], scored))

        self.background.start(work)
        self.updated.emit()

    def save_as(self, folder: Path) -> None:
        was_running = self.background.busy
        self.background.cancel()  # It reads results from a draft that is about to go.
        self.saver.save_as(folder)
        if was_running:
            self.run()

    def _apply(self, edits: dict[CaseImage, list[Edit]]) -> None:
        try:
            for slides, image in self.case.images():
                if (result := image.result) is None or image not in edits:
                    continue
                state = self.shown if self._is_shown(image) else None
                journals = CaseJournals(self.saver, slides, image)
                journal = (
                    (state and state.journal) or journals.find(result) or journals.make(result)[0]
                )
                journal.write(edits[image])
                image.result = result.corrected(journal.read(result.corrections.edits))
                if state:
                    state.journal = journal
                    self._scorer.recolour(state)
        finally:
            self._on_changed()

    def _receive(self, slides: MarkerSlides, image: CaseImage, scored: CaseImage) -> None:
        """The user may have gone on meanwhile, and a newer score is never replaced."""
        if image.current_result(slides.marker, slides.settings) is None:
            image.error = scored.error
            if (result := scored.result) is not None and not scored.error:
                is_replaced = image.fingerprint not in (None, scored.fingerprint)
                image.fingerprint, image.imported = scored.fingerprint, scored.imported
                if (state := self.shown) and state.entry is image and not is_replaced:
                    if result.mpp == state.slide.mpp:
                        self._scorer.show(state, result)
                else:
                    if self._is_shown(image):
                        self._close_shown()
                    journal = CaseJournals(self.saver, slides, image).find(result)
                    image.result = result.corrected(journal.read()) if journal else result
        self._on_changed()

    def _is_shown(self, image: CaseImage) -> bool:
        return (state := self.shown) is not None and state.entry is image

    def _close_shown(self) -> None:
        if state := self.shown:
            self._workspace.close(state)

    def _leave_for(self, case: Case) -> None:
        self.background.cancel()
        self._close_shown()
        self.saver.follow(case)
        self.updated.emit()

    def _on_changed(self) -> None:
        self.case.learn_from_marks()
        if (state := self.shown) and state.images and state.images.result is not state.score:
            self._scorer.recolour(state)
        self.saver.soon()
        self.updated.emit()

    def _on_moved(self) -> None:
        if state := self.shown:
            state.journal = None
            if state.entry.result is not None:
                self._scorer.show(state, state.entry.result)
                self._scorer.follow_inputs(state)
