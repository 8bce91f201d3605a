"""Keeps each slide's score in step with its marker, regions, stains and cut-offs."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.settings import ScoreSettings, Stains
from napari_radhical.ihc.stains import estimate_stains
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.scoring import score_again
from napari_radhical.plugin.controllers.background import Background, Post
from napari_radhical.plugin.controllers.hotspots import heat_layer, show_hotspots
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.layers.results import GradeImages
from napari_radhical.plugin.state.slide import Score, ScoreInputs, SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result

_SCORE_ROLES = ("classes", "grades", "membranes", "heat", "hotspots")
_SETTLE_MS = 200


class Scorer(QObject):
    updated = Signal()
    scored = Signal(object)  # state: a run has ended

    def __init__(self, workspace: Workspace, regions: Regions) -> None:
        super().__init__()
        self._workspace, self._regions = workspace, regions
        self._queue: list[SlideState] = []  # The first is running.
        self.background, self._stains, self._spots = Background(), Background(), Background()
        for background in self.backgrounds:
            background.failed.connect(workspace.message)
        self.background.failed.connect(self._run_next)
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settle.timeout.connect(self._catch_up)
        workspace.switched.connect(self._on_switched)
        workspace.settings_changed.connect(self._on_settings_changed)
        workspace.layer_lost.connect(self._on_layer_lost)
        workspace.result_arrived.connect(self._on_result_opened)
        regions.changed.connect(self._follow_inputs)

    @property
    def backgrounds(self) -> tuple[Background, ...]:
        return self.background, self._stains, self._spots

    @property
    def busy(self) -> bool:
        return self._settle.isActive() or any(background.busy for background in self.backgrounds)

    def is_queued(self, state: SlideState) -> bool:
        return state in self._queue

    def set_marker(self, state: SlideState, marker: Marker | None) -> None:
        if marker == state.marker:
            return
        self._forget(state)
        state.marker, state.score = marker, None
        self._workspace.drop_layers(state, _SCORE_ROLES)
        if state.settings.model in ("he", "ihc"):
            model = "ihc" if marker else "he"
            if model != state.settings.model:
                state.settings = state.settings.changed(model=model, thresholds=None)
        self._workspace.settings_changed.emit()
        self._on_switched()

    def use_imported(self, state: SlideState, nuclei: Result) -> None:
        self._forget(state)
        state.imported, state.score = nuclei, None
        self._workspace.drop_layers(state, _SCORE_ROLES)
        if state.marker:
            self.run(state)

    def set_all_cells(self, state: SlideState, all_cells: bool) -> None:
        state.all_cells = all_cells
        self._follow_inputs(state)

    def run(self, state: SlideState) -> None:
        """Now, or after the slides that are waiting. Only tiles not computed yet are computed."""
        if state not in self._queue:
            self._queue.append(state)
        if state is self._queue[0]:
            self._start(state)

    def adopt(self, state: SlideState, result: Result) -> None:
        """Show a result that was scored elsewhere with the state's present inputs."""
        if state.settings.stains is None:
            state.estimated_stains = result.stains
        self._show(state, result, state.score_inputs())
        self.scored.emit(state)
        self.updated.emit()

    def cancel(self) -> None:
        self._queue.clear()
        self.background.cancel()
        self.updated.emit()

    def _start(self, state: SlideState) -> None:
        slide, marker = state.slide, state.marker
        region, _, all_cells, classifier = state.score_inputs()
        settings = state.settings
        earlier, imported = state.score.result if state.score else None, state.imported
        if earlier is not None and earlier.is_imported and imported is None:
            earlier = None

        def work(control: Control, _: Post) -> Result:
            assert marker
            given = (
                None if imported is None or earlier is not None else Detections.stored_in(imported)
            )
            return score_again(
                earlier, slide, marker, region, all_cells, settings, control, None, given
            )

        def done(result: Result) -> None:
            self._run_next()
            if result.mpp == state.slide.mpp:
                used = result.stains
                if settings.stains is None:
                    state.estimated_stains = used
                self._show(state, result, (region, used, all_cells, classifier))
            self.scored.emit(state)
            self.updated.emit()

        self.background.start(work, self._workspace.reported(done))
        self.updated.emit()

    def _run_next(self, *_: object) -> None:
        del self._queue[:1]
        if self._queue:
            self._start(self._queue[0])
        self.updated.emit()

    def _forget(self, state: SlideState) -> None:
        if state in self._queue[1:]:
            self._queue.remove(state)
        elif state in self._queue:
            self.background.cancel()
            self._run_next()

    def _show(self, state: SlideState, result: Result, inputs: ScoreInputs) -> None:
        result = state.with_corrections(result)
        assert result.scoring
        scoring = result.scoring.with_cutoffs(state.settings.cutoffs)
        state.score = Score(result, scoring, GradeImages(result, scoring), inputs)
        self._put_layers(state)
        self._workspace.reveal(state, "grades")
        self._settle.start()

    def _put_layers(self, state: SlideState) -> None:
        assert state.score
        for role, layer_data in state.score.images.layers().items():
            self._workspace.put_layer(state, role, layer_data)

    def _follow_inputs(self, state: SlideState) -> None:
        score = state.score
        is_stale = score and state.is_current(score.result) and not state.score_is_current()
        if state in self._workspace.states and (is_stale or state in self._queue):
            self.run(state)
        self.updated.emit()

    def _on_settings_changed(self) -> None:
        state = self._workspace.current
        if state and (score := state.score):
            if score.scoring.cutoffs != state.settings.cutoffs:
                self.regrade(state)
            if score.inputs[1::2] != (state.stains, state.settings.classifier):
                self._follow_inputs(state)
        self.updated.emit()

    def regrade(self, state: SlideState) -> None:
        """Recolour and recount under the cut-offs and corrections, with no network run."""
        score = state.score
        assert score
        assert score.result.scoring
        score.scoring = score.result.scoring.with_cutoffs(state.settings.cutoffs)
        score.images.regrade(score.result, score.scoring)
        score.hotspots = None
        for layer in (
            state.layers[r] for r in ("classes", "grades", "membranes") if r in state.layers
        ):
            if layer.data_level == len(layer.data) - 1:
                layer.data = list(layer.data)  # napari keeps its own copy of the coarsest level.
            else:
                layer.refresh(thumbnail=False, extent=False)
        self._settle.start()

    def _catch_up(self) -> None:
        """What is too slow to follow a slider."""
        state = self._workspace.current
        if state is None or state.score is None or state.score.hotspots is not None:
            return
        self._put_layers(state)
        scoring = state.score.scoring
        if scoring.marker == "ki67":
            self._spots.start(
                lambda control, post: (scoring.density.heat_map(), scoring.density.hotspots()),
                partial(self._show_hotspots, state, scoring),
            )
        else:
            state.score.hotspots = []

    def _show_hotspots(
        self, state: SlideState, scoring: Any, found: tuple[NDArray[np.float32], list[Hotspot]]
    ) -> None:
        if state in self._workspace.states and state.score and state.score.scoring is scoring:
            heat, state.score.hotspots = found
            self._workspace.put_layer(state, "heat", heat_layer(heat, scoring))
            show_hotspots(self._workspace, state, state.score.hotspots, scoring.mpp)
            self.updated.emit()

    def _on_switched(self) -> None:
        state = self._workspace.current
        if state and state.marker and not (state.estimated_stains or state.obstacle()):
            slide = state.slide

            def done(stains: Stains) -> None:
                if slide is state.slide:
                    state.estimated_stains = stains
                    self._workspace.settings_changed.emit()

            self._stains.start(lambda control, post: estimate_stains(slide), done)
        self._settle.start()

    def _on_result_opened(self, state: SlideState, result: Result) -> None:
        summary = result.summary
        if "marker" in summary and state.score is None:
            state.marker, state.all_cells = summary["marker"], summary["all_cells"]
            self._workspace.restore_settings(state, ScoreSettings(**summary["settings"]))
            if state.settings.stains is None:
                state.estimated_stains = result.stains
            self._regions.add(state, result.region)
            result = state.with_corrections(result)
            assert result.scoring
            images = GradeImages(result, result.scoring)
            state.score = Score(result, result.scoring, images, state.score_inputs())
            # Later, since the reader's other layers are still to come.
            QTimer.singleShot(0, self._catch_up)
            self._workspace.switched.emit()
            self.scored.emit(state)

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if role == "slide":
            self._forget(state)
