"""Keeps each slide's score, and its layers, in step with what the score should be made from."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.pipeline.analysing import analyse
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.controllers.hotspots import heat_layer, show_hotspots
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.layers.results import GradeImages
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.results.staleness import Staleness

_GRADE_ROLES = ("classes", "grades", "membranes")
_SCORE_ROLES = (*_GRADE_ROLES, "heat", "hotspots")
_FOLLOWED_UNASKED = (Staleness.GRADES, Staleness.TYPES)
_SETTLE_MS = 200


class Scorer(QObject):
    updated = Signal()
    scored = Signal(object)  # state: it shows a new score

    def __init__(self, workspace: Workspace, regions: Regions) -> None:
        super().__init__()
        self._workspace = workspace
        self._queue: list[SlideState] = []  # The first is running.
        self.background, self._spots = Background(), Background()
        for background in self.backgrounds:
            background.failed.connect(workspace.say)
        self.background.failed.connect(self._run_next)
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settle.timeout.connect(self._catch_up)
        workspace.opened.connect(self._on_opened)
        workspace.switched.connect(self._settle.start)
        workspace.settings_changed.connect(self._on_settings_changed)
        workspace.layer_lost.connect(self._on_layer_lost)
        regions.changed.connect(self.follow_inputs)

    @property
    def backgrounds(self) -> tuple[Background, ...]:
        return self.background, self._spots

    @property
    def busy(self) -> bool:
        return self._settle.isActive() or any(background.busy for background in self.backgrounds)

    def is_queued(self, state: SlideState) -> bool:
        return state in self._queue

    def set_marker(self, state: SlideState, marker: Marker | None) -> None:
        if marker != state.marker:
            if state.is_in_case:
                state.leave_case()
            self._discard_score(state)
            self._workspace.set_marker(state, marker)

    def use_imported(self, state: SlideState, nuclei: Result) -> None:
        """Score another program's nuclei in place of the model's."""
        state.entry.imported = nuclei
        self._discard_score(state)
        if state.marker:
            self.run(state)
        self.updated.emit()

    def set_all_cells(self, state: SlideState, all_cells: bool) -> None:
        state.entry.all_cells = all_cells
        self.follow_inputs(state)

    def follow_inputs(self, state: SlideState) -> None:
        """Score again unasked, unless that would mean finding all of the nuclei anew."""
        is_stale = state.score_staleness() in _FOLLOWED_UNASKED
        if state in self._workspace.states and (is_stale or state in self._queue):
            self.run(state)
        self.updated.emit()

    def run(self, state: SlideState) -> None:
        """Now, or after the slides that are waiting. Only tiles not computed yet are computed."""
        if state not in self._queue:
            self._queue.append(state)
        if state is self._queue[0]:
            self._start(state)

    def cancel(self) -> None:
        self._queue.clear()
        self.background.cancel()
        self.updated.emit()

    def show(self, state: SlideState, result: Result) -> None:
        """Make a result the slide's score."""
        self._take(state, result)
        self._put_layers(state)
        self._workspace.reveal(state, "grades")
        self.scored.emit(state)
        self.updated.emit()

    def recolour(self, state: SlideState) -> None:
        """After a change of cut-offs or corrections, which needs no run."""
        if (score := state.score) is None or state.images is None:
            return
        state.images.show(score)
        state.hotspots = None
        for layer in (state.layers[role] for role in _GRADE_ROLES if role in state.layers):
            if layer.data_level == len(layer.data) - 1:
                layer.data = list(layer.data)  # napari keeps its own copy of the coarsest level.
            else:
                layer.refresh(thumbnail=False, extent=False)
        self._settle.start()
        self.updated.emit()

    def _take(self, state: SlideState, result: Result) -> None:
        state.entry.result = state.with_corrections(result)
        if result.inputs.settings.stains is None:
            state.estimated_stains = result.stains
        assert state.score is not None
        state.images, state.hotspots = GradeImages(state.score), None
        self._settle.start()

    def _start(self, state: SlideState) -> None:
        slide, wanted = state.slide, state.inputs
        earlier, imported = state.entry.result, state.entry.imported

        def done(result: Result) -> None:
            self._run_next()
            if result.mpp == state.slide.mpp:
                self.show(state, result)

        self.background.start(
            lambda control, _: analyse(slide, wanted, control, None, earlier, imported),
            self._workspace.reported(done),
        )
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

    def _discard_score(self, state: SlideState) -> None:
        self._forget(state)
        state.entry.result = state.images = None
        self._workspace.drop_layers(state, _SCORE_ROLES)

    def _put_layers(self, state: SlideState) -> None:
        for role, layer_data in state.images.layers().items() if state.images else ():
            self._workspace.put_layer(state, role, layer_data)

    def _on_opened(self, state: SlideState) -> None:
        if state.entry.result is not None:
            self._take(state, state.entry.result)
            # Later, since a reader's other layers are still to come.
            QTimer.singleShot(0, self._catch_up)
            self.scored.emit(state)

    def _on_settings_changed(self) -> None:
        if state := self._workspace.current:
            if state.images and state.images.result is not state.score:
                self.recolour(state)
            if state.score_staleness() in _FOLLOWED_UNASKED:
                self.follow_inputs(state)
        self.updated.emit()

    def _catch_up(self) -> None:
        """What is too slow to follow a slider."""
        state = self._workspace.current
        if state is None or state.hotspots is not None or (scoring := state.scoring) is None:
            return
        self._put_layers(state)
        if scoring.marker.has_hotspots:
            self._spots.start(
                lambda control, post: (scoring.density.heat_map(), scoring.hotspots),
                partial(self._show_hotspots, state, scoring),
            )
        else:
            state.hotspots = scoring.foci
            show_hotspots(self._workspace, state, scoring.foci, scoring)

    def _show_hotspots(
        self,
        state: SlideState,
        scoring: Scoring,
        found: tuple[NDArray[np.float32], tuple[Hotspot, ...]],
    ) -> None:
        if state in self._workspace.states and state.scoring is scoring:
            heat, state.hotspots = found
            self._workspace.put_layer(state, "heat", heat_layer(heat, scoring))
            show_hotspots(self._workspace, state, state.hotspots, scoring)
            self.updated.emit()

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if role == "slide":
            self._forget(state)
