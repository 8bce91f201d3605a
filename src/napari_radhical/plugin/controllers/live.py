"""Live mode: follow the view, compute it in the background, and paint what arrives."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.cell_types.calls import TYPE_COLUMNS, CellTypes
from napari_radhical.ihc.grading import grader_for
from napari_radhical.ihc.scoring import AS_MEASURED, LEFT_OUT, Scoring
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.stain_estimate import estimate_stains
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.jobs import Job
from napari_radhical.plugin.controllers.background import Background, Post
from napari_radhical.plugin.controllers.live_painter import LivePainter
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.preview.estimate import Estimator
from napari_radhical.preview.frames import Frame, Previewer
from napari_radhical.results.cell_types import correction_of

_SETTLE_MS = 30
_SMALLEST_SHOWN_SCREEN_PX = 1.5


class Live(QObject):
    """The cascade's overlay, and a preview of the nuclei: outlined, or graded for a marker."""

    updated = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.show_overlay, self.show_grades = True, False
        self.level: int | None = None  # None follows the zoom
        self.show_probabilities = False
        self.frame: Frame | None = None
        self.scoring: Scoring | None = None
        self.stains: Stains | None = None  # of the frame, until the slide has a score
        self.estimate_s: float | None = None
        self._painter = LivePainter(workspace)
        self._forget()
        self.background = Background()
        self.background.failed.connect(workspace.say)
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settle.timeout.connect(self._compute)
        viewer = workspace.viewer
        camera = viewer.scene.camera.events
        for event in (camera.center, camera.zoom, viewer.canvas.events.size):
            event.connect(self._on_view_changed)
        workspace.switched.connect(self._on_switched)
        workspace.settings_changed.connect(self._on_settings_changed)
        workspace.layer_lost.connect(self._on_layer_lost)

    @property
    def busy(self) -> bool:
        return bool(self.background.busy or self._settle.isActive())

    def show(self, **options: Any) -> None:
        """Set `show_overlay`, `show_grades`, `level` or `show_probabilities`."""
        for name, value in options.items():
            setattr(self, name, value)
        self._paint()
        if options.keys() & {"show_overlay", "show_grades"}:
            self._settle.start()

    def choose_level(self, level: int) -> None:
        """Show this level's decisions from the next painting on."""
        self.level, self.show_probabilities = level, False

    def shown_level(self) -> int | None:
        """The level chosen, or else the finest whose pixels show; never one not computed yet."""
        state, frame = self._workspace.current, self.frame
        if state is None or frame is None or (card := state.card) is None:
            return None
        screen_um = frame.downsample * (state.slide.mpp or 1)
        gates = card.levels[:-1]
        wide = sum(spec.mpp >= screen_um * _SMALLEST_SHOWN_SCREEN_PX for spec in gates)
        return min(max(wide - 1, 0) if self.level is None else self.level, len(frame.maps) - 1)

    def close(self) -> None:
        self.background.close()
        self._forget()

    @property
    def _is_on(self) -> bool:
        return self.show_overlay or self.show_grades

    def _forget(self) -> None:
        self._previewer, self._estimator = Previewer(), Estimator()
        self._identity: tuple[Any, ...] | None = None
        self._asked: Any = None
        self.frame = self.scoring = self.stains = self.estimate_s = None

    def _on_view_changed(self, _: object = None) -> None:
        self._settle.start()

    def _on_switched(self) -> None:
        self.background.cancel()
        self._forget()
        self._on_settings_changed()

    def _on_settings_changed(self) -> None:
        if state := self._workspace.current:
            identity = (state.card, state.marker, state.settings.type_model)
            if identity != self._identity:
                self.background.cancel()
                self._forget()
                self._identity = identity
            if self._asked != state.thresholds:
                self.estimate_s = None
                self.background.cancel()  # The cores are needed for the slider.
                self._settle.start()
        self._paint()

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if state is self._workspace.current and role in ("overlay", "preview"):
            self.show_overlay = self.show_grades = False
            self._settle.start()

    def _compute(self) -> None:
        state, view = self._workspace.current, self._workspace.view()
        if state is None or view is None or state.obstacle() or not (self._is_on and state.card):
            self.background.cancel()
            self.frame = None
            self._paint()
            return
        if not self._painter.prepare(state, self.show_overlay):
            self._settle.start()
            return
        slide, marker, settings = state.slide, state.marker, state.settings
        previewer, estimator = self._previewer, self._estimator
        self._asked, needs_estimate = state.thresholds, self.estimate_s is None

        def work(control: Control, post: Post) -> None:
            job = Job.of(slide, settings, marker)
            for frame in previewer.frames(job, view, control):
                post(partial(self._receive, frame))
            if needs_estimate:
                post(partial(self._receive_estimate, estimator.seconds(job, control)))

        self.background.start(work)

    def _receive(self, frame: Frame) -> None:
        self.frame, self.stains = frame, None
        self._paint()

    def _receive_estimate(self, seconds: float) -> None:
        self.estimate_s = seconds
        self.updated.emit()

    def _paint(self) -> None:
        if state := self._workspace.current:
            self.scoring = self._score_view(state)
            unwanted = ["overlay"] * (not self.show_overlay) + ["preview"] * (not self._is_on)
            self._workspace.drop_layers(state, unwanted)
            self._painter.overlay(state, self.frame, self.shown_level(), self.show_probabilities)
            self._painter.nuclei(state, self.frame, self.scoring)
        self.updated.emit()

    def _score_view(self, state: SlideState) -> Scoring | None:
        frame, marker = self.frame, state.marker
        if not (self.show_grades and marker and frame and frame.columns):
            return None
        columns, slide = frame.columns, state.slide
        everything = np.ones(len(columns["x"]), bool)
        if self.stains is None and state.stains is None:
            self.stains = estimate_stains(columns, everything, marker)
        stains = state.stains or self.stains
        assert stains
        grader = grader_for(marker, columns, stains)
        cutoffs, mpp = state.settings.cutoffs, slide.analysable_mpp()
        verdicts = None
        if TYPE_COLUMNS[0] in columns and not state.entry.all_cells:
            score = state.score
            classifier = state.settings.classifier if score is None else score.classifier
            types = CellTypes.of(columns, correction_of(classifier))
            verdicts = np.where(types.is_tumour, np.uint8(AS_MEASURED), np.uint8(LEFT_OUT))
        return Scoring(
            marker, columns, grader, cutoffs, everything, "slide", slide.bounds, mpp, verdicts
        )
