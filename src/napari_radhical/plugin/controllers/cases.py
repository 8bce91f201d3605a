"""The open case. One of its images at a time is in the viewer, and what is done there is kept."""

import time
from functools import lru_cache, partial
from pathlib import Path

from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.cases.case import Case, CaseImage
from napari_radhical.cases.running import record, score_image
from napari_radhical.cases.storage import CASE_FILE, save_case
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.control import Control
from napari_radhical.plugin.controllers.background import Background, Post
from napari_radhical.plugin.controllers.corrector import Corrector
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.layers.slides import slide_layer
from napari_radhical.plugin.state.autosave import with_earlier_corrections
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.regions import Region


class CaseController(QObject):
    updated = Signal()

    def __init__(
        self, workspace: Workspace, regions: Regions, scorer: Scorer, corrector: Corrector
    ) -> None:
        super().__init__()
        self._workspace, self._regions, self._scorer = workspace, regions, scorer
        self._corrector = corrector
        self.case = Case()
        self.shown: tuple[Marker, CaseImage, SlideState] | None = None
        # As last seen in the viewer: only what the user changes there is written to the case.
        self._shown_mpp: float | None = None
        self._shown_region = Region()
        self._saved = self.case.model_dump_json()
        self.background = Background()
        self.background.failed.connect(workspace.message)
        # Not at once: when all layers are being removed, the regions go just before their slide.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._keep_viewers_work)
        for signal in (scorer.updated, workspace.switched):
            signal.connect(self._soon.start)
        workspace.layer_lost.connect(self._on_layer_lost)

    @property
    def has_unsaved_work(self) -> bool:
        self._keep_viewers_work()
        return self.case.model_dump_json() != self._saved

    def open(self, case: Case) -> None:
        self.background.cancel()
        self._close_shown()
        self.case, self._saved = case, case.model_dump_json()
        present = [(marker, image) for marker, image in case.images() if image.path.exists()]
        self.updated.emit()
        if present:
            self.show(*present[0])

    def add(self, files: dict[Path, Marker]) -> None:
        for path, marker in files.items():
            self.case.add(marker, path)
        self.updated.emit()
        if self.shown is None and self.case.images():
            self.show(*self.case.images()[0])

    def remove(self, marker: Marker, image: CaseImage) -> None:
        if self.shown and self.shown[1] is image:
            self._close_shown()
        stain = self.case.stains[marker]
        stain.images = [other for other in stain.images if other is not image]
        self.updated.emit()

    def set_all_cells(self, all_cells: bool) -> None:
        for _, image in self.case.images():
            image.all_cells = all_cells
        if self.shown:
            self._scorer.set_all_cells(self.shown[2], all_cells)
        if any(image.result is not None for _, image in self.case.images()):
            self.run()
        self.updated.emit()

    def without_mpp(self) -> list[CaseImage]:
        return [
            image for _, image in self.case.images() if image.mpp is None and _lacks_mpp(image.path)
        ]

    def share_mpp(self, mpp: float) -> None:
        for image in self.without_mpp():
            image.mpp, image.error = mpp, None
            if self.shown and self.shown[1] is image:
                self._workspace.switch_to(self.shown[2])
                self._workspace.set_mpp(mpp)
        self.updated.emit()

    def show(self, marker: Marker, image: CaseImage) -> None:
        if self.shown and self.shown[1] is image:
            self._workspace.switch_to(self.shown[2])
            return
        slide = open_slide(image.path, image.mpp)
        self._close_shown()
        self._workspace.add([slide_layer(slide)])
        state = self._workspace.current
        assert state
        state.marker, state.all_cells = marker, image.all_cells
        self._workspace.restore_settings(
            state, self.case.stains[marker].settings.changed(stains=image.stains)
        )
        self._regions.add(state, image.outlines())
        self._show_result(state, marker, image)
        self.shown = marker, image, state
        self._shown_mpp, self._shown_region = slide.mpp, state.region()
        self._workspace.switched.emit()

    def run(self) -> None:
        """Score every image that is new or out of date."""
        self._keep_viewers_work()
        jobs = [
            (marker, image, image.model_copy(), self.case.stains[marker].settings)
            for marker, image in self.case.outdated()
        ]

        def work(control: Control, post: Post) -> None:
            for done, (marker, image, frozen, settings) in enumerate(jobs):
                part = control.for_part(done, len(jobs), started)
                outcome = score_image(frozen, marker, settings, part)
                if isinstance(outcome, Result):
                    outcome = with_earlier_corrections(outcome)
                post(partial(self._receive, marker, image, outcome))

        started = time.perf_counter()
        self.background.start(work, lambda _: self.updated.emit())
        self.updated.emit()

    def save(self, folder: Path) -> None:
        if (folder / CASE_FILE).exists() and folder.absolute() != self.case.folder:
            raise RadhicalError(f"{folder}: it holds another case. Choose or make another folder.")
        self._keep_viewers_work()
        self.case.saved_by_hand = True
        save_case(self.case, folder)
        self._saved = self.case.model_dump_json()
        if self.shown and (saved := self.shown[1].result) is not None:
            self._corrector.move_to(self.shown[2], saved)
        self.updated.emit()

    def _receive(self, marker: Marker, image: CaseImage, outcome: Result | RadhicalError) -> None:
        record(image, outcome)
        if self.shown and self.shown[1] is image:
            self._show_result(self.shown[2], marker, image)
        self.updated.emit()

    def _show_result(self, state: SlideState, marker: Marker, image: CaseImage) -> None:
        if image.result is not None and image.is_current(self.case.stains[marker].settings):
            self._scorer.adopt(state, image.result)

    def _keep_viewers_work(self) -> None:
        if self.shown is None or "slide" not in self.shown[2].layers:
            return
        marker, image, state = self.shown
        if state.marker != marker:  # It is being scored as something else now.
            self.shown = None
            self.updated.emit()
            return
        self.case.stains[marker].settings = state.settings.changed(stains=None)
        image.all_cells, image.stains = state.all_cells, state.settings.stains
        if state.slide.mpp != self._shown_mpp:
            image.mpp = self._shown_mpp = state.slide.mpp
            image.error = None
        if state.score and state.score_is_current():
            image.result, image.regraded = state.score.result, state.score.scoring
            image.region, image.error = image.result.summary["region"], None
            self._shown_region = state.score.inputs[0]
        elif (region := state.region()) != self._shown_region:
            image.region, self._shown_region = region.to_geojson(), region
        self.updated.emit()

    def _close_shown(self) -> None:
        self._keep_viewers_work()
        if self.shown:
            state, self.shown = self.shown[2], None
            self._workspace.close(state)

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if self.shown and self.shown[2] is state and role == "slide":
            self.shown = None
            self.updated.emit()


@lru_cache(maxsize=1024)
def _lacks_mpp(path: Path) -> bool:
    try:
        return open_slide(path).mpp is None
    except RadhicalError:
        return False
