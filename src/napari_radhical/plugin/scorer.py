"""Keeps each slide's score in step with its marker, regions, stains and cut-offs."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.analysis.detections import Detections
from napari_radhical.analysis.execution import Control
from napari_radhical.analysis.scoring import score_again
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.settings import ScoreSettings, Stains
from napari_radhical.ihc.stains import estimate_stains
from napari_radhical.plugin.background import Background, Post
from napari_radhical.plugin.hotspot_layers import heat_layer, show_hotspots
from napari_radhical.plugin.regions import Regions
from napari_radhical.plugin.result_layers import GradeImages
from napari_radhical.plugin.session import Score, ScoreInputs, Session
from napari_radhical.plugin.workspace import Workspace
from napari_radhical.results.result import Result

_SCORE_ROLES = ("classes", "grades", "membranes", "heat", "hotspots")
_SETTLE_MS = 200


class Scorer(QObject):
    updated = Signal()
    scored = Signal(object)  # session: a run has ended

    def __init__(self, workspace: Workspace, regions: Regions) -> None:
        super().__init__()
        self._workspace, self._regions = workspace, regions
        self._queue: list[Session] = []  # The first is running.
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

    def is_queued(self, session: Session) -> bool:
        return session in self._queue

    def set_marker(self, session: Session, marker: Marker | None) -> None:
        if marker == session.marker:
            return
        self._forget(session)
        session.marker, session.score = marker, None
        self._workspace.drop_layers(session, _SCORE_ROLES)
        if session.settings.model in ("he", "ihc"):
            model = "ihc" if marker else "he"
            if model != session.settings.model:
                session.settings = session.settings.changed(model=model, thresholds=None)
        self._workspace.settings_changed.emit()
        self._on_switched()

    def use_imported(self, session: Session, nuclei: Result) -> None:
        self._forget(session)
        session.imported, session.score = nuclei, None
        self._workspace.drop_layers(session, _SCORE_ROLES)
        if session.marker:
            self.run(session)

    def set_all_cells(self, session: Session, all_cells: bool) -> None:
        session.all_cells = all_cells
        self._follow_inputs(session)

    def run(self, session: Session) -> None:
        """Now, or after the slides that are waiting. Only tiles not computed yet are computed."""
        if session not in self._queue:
            self._queue.append(session)
        if session is self._queue[0]:
            self._start(session)

    def adopt(self, session: Session, result: Result) -> None:
        """Show a result that was scored elsewhere with the session's present inputs."""
        if session.settings.stains is None:
            session.estimated_stains = result.stains
        self._show(session, result, session.score_inputs())
        self.scored.emit(session)
        self.updated.emit()

    def cancel(self) -> None:
        self._queue.clear()
        self.background.cancel()
        self.updated.emit()

    def _start(self, session: Session) -> None:
        slide, marker = session.slide, session.marker
        region, _, all_cells, classifier = session.score_inputs()
        settings = session.settings
        earlier, imported = session.score.result if session.score else None, session.imported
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
            if result.mpp == session.slide.mpp:
                used = result.stains
                if settings.stains is None:
                    session.estimated_stains = used
                self._show(session, result, (region, used, all_cells, classifier))
            self.scored.emit(session)
            self.updated.emit()

        self.background.start(work, self._workspace.reported(done))
        self.updated.emit()

    def _run_next(self, *_: object) -> None:
        del self._queue[:1]
        if self._queue:
            self._start(self._queue[0])
        self.updated.emit()

    def _forget(self, session: Session) -> None:
        if session in self._queue[1:]:
            self._queue.remove(session)
        elif session in self._queue:
            self.background.cancel()
            self._run_next()

    def _show(self, session: Session, result: Result, inputs: ScoreInputs) -> None:
        result = session.with_corrections(result)
        assert result.scoring
        scoring = result.scoring.with_cutoffs(session.settings.cutoffs)
        session.score = Score(result, scoring, GradeImages(result, scoring), inputs)
        self._put_layers(session)
        self._workspace.reveal(session, "grades")
        self._settle.start()

    def _put_layers(self, session: Session) -> None:
        assert session.score
        for role, layer_data in session.score.images.layers().items():
            self._workspace.put_layer(session, role, layer_data)

    def _follow_inputs(self, session: Session) -> None:
        score = session.score
        is_stale = score and session.is_current(score.result) and not session.score_is_current()
        if session in self._workspace.sessions and (is_stale or session in self._queue):
            self.run(session)
        self.updated.emit()

    def _on_settings_changed(self) -> None:
        session = self._workspace.session
        if session and (score := session.score):
            if score.scoring.cutoffs != session.settings.cutoffs:
                self.regrade(session)
            if score.inputs[1::2] != (session.stains, session.settings.classifier):
                self._follow_inputs(session)
        self.updated.emit()

    def regrade(self, session: Session) -> None:
        """Recolour and recount under the cut-offs and corrections, with no network run."""
        score = session.score
        assert score
        assert score.result.scoring
        score.scoring = score.result.scoring.with_cutoffs(session.settings.cutoffs)
        score.images.regrade(score.result, score.scoring)
        score.hotspots = None
        for layer in (
            session.layers[r] for r in ("classes", "grades", "membranes") if r in session.layers
        ):
            if layer.data_level == len(layer.data) - 1:
                layer.data = list(layer.data)  # napari keeps its own copy of the coarsest level.
            else:
                layer.refresh(thumbnail=False, extent=False)
        self._settle.start()

    def _catch_up(self) -> None:
        """What is too slow to follow a slider."""
        session = self._workspace.session
        if session is None or session.score is None or session.score.hotspots is not None:
            return
        self._put_layers(session)
        scoring = session.score.scoring
        if scoring.marker == "ki67":
            self._spots.start(
                lambda control, post: (scoring.density.heat_map(), scoring.density.hotspots()),
                partial(self._show_hotspots, session, scoring),
            )
        else:
            session.score.hotspots = []

    def _show_hotspots(
        self, session: Session, scoring: Any, found: tuple[NDArray[np.float32], list[Hotspot]]
    ) -> None:
        if (
            session in self._workspace.sessions
            and session.score
            and session.score.scoring is scoring
        ):
            heat, session.score.hotspots = found
            self._workspace.put_layer(session, "heat", heat_layer(heat, scoring))
            show_hotspots(self._workspace, session, session.score.hotspots, scoring.mpp)
            self.updated.emit()

    def _on_switched(self) -> None:
        session = self._workspace.session
        if session and session.marker and not (session.estimated_stains or session.obstacle()):
            slide = session.slide

            def done(stains: Stains) -> None:
                if slide is session.slide:
                    session.estimated_stains = stains
                    self._workspace.settings_changed.emit()

            self._stains.start(lambda control, post: estimate_stains(slide), done)
        self._settle.start()

    def _on_result_opened(self, session: Session, result: Result) -> None:
        summary = result.summary
        if "marker" in summary and session.score is None:
            session.marker, session.all_cells = summary["marker"], summary["all_cells"]
            self._workspace.restore_settings(session, ScoreSettings(**summary["settings"]))
            if session.settings.stains is None:
                session.estimated_stains = result.stains
            self._regions.add(session, result.region)
            result = session.with_corrections(result)
            assert result.scoring
            images = GradeImages(result, result.scoring)
            session.score = Score(result, result.scoring, images, session.score_inputs())
            # Later, since the reader's other layers are still to come.
            QTimer.singleShot(0, self._catch_up)
            self._workspace.switched.emit()
            self.scored.emit(session)

    def _on_layer_lost(self, session: Session, role: str) -> None:
        if role == "slide":
            self._forget(session)
