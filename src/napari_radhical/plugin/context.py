"""What the panels of one viewer share. It lasts as long as the viewer's window."""

import logging
from contextlib import suppress
from typing import Any

import pandas  # noqa: F401  napari would import it for the first Labels layer, stalling a pan.
from qtpy.QtCore import QCoreApplication, QTimer
from qtpy.QtWidgets import QOpenGLWidget

from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.controllers.cases import CaseController
from napari_radhical.plugin.controllers.corrector import Corrector
from napari_radhical.plugin.controllers.importer import Importer
from napari_radhical.plugin.controllers.live import Live
from napari_radhical.plugin.controllers.pixel_size import PixelSizeEstimator
from napari_radhical.plugin.controllers.quality import QualityController
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.controllers.reporter import Reporter
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.controllers.slide_saver import SlideSaver
from napari_radhical.plugin.controllers.tools import Tools
from napari_radhical.plugin.controllers.tumour import TumourController
from napari_radhical.plugin.kinds import PLUGIN
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.text import printable

_contexts: dict[int, "PluginContext"] = {}


class PluginContext:
    def __init__(self, viewer: Any) -> None:
        self.workspace = Workspace(viewer)
        self.regions = Regions(self.workspace)
        self.pixel_size = PixelSizeEstimator(self.workspace)
        self.live = Live(self.workspace)
        self.segmenter = Segmenter(self.workspace)
        self.scorer = Scorer(self.workspace, self.regions)
        self.corrector = Corrector(self.workspace, self.segmenter, self.scorer)
        self.tumour = TumourController(
            self.workspace, self.regions, self.segmenter, self.scorer, self.corrector
        )
        self.quality = QualityController(
            self.workspace, self.segmenter, self.scorer, self.corrector
        )
        self.tools = Tools(self.workspace, self.regions, self.corrector, self.tumour)
        self.cases = CaseController(self.workspace, self.scorer)
        self.reporter = Reporter(self.workspace, self.cases)
        self.slide_saver = SlideSaver(self.workspace, self.regions)
        self.importer = Importer(
            self.workspace, self.regions, self.live, self.segmenter, self.scorer
        )
        self.window = viewer.window.main_menu.parent()
        self._canvas = self.window.centralWidget().findChild(QOpenGLWidget)
        viewer.layers.events.removing.connect(self._enter_canvas_context)
        self._backgrounds = [
            self.segmenter.background,
            self.importer.background,
            self.pixel_size.background,
            self.cases.background,
            self.reporter.background,
            self.tumour.background,
            self.slide_saver.background,
            *self.scorer.backgrounds,
        ]
        self.scorer.scored.connect(self._show_score_alone)
        self.corrector.edited.connect(lambda state: self.slide_saver.follow(state, was_edited=True))
        for signal in (self.scorer.updated, self.segmenter.updated):
            signal.connect(self._follow_results)
        self._reviewed_soon = QTimer(singleShot=True, interval=0)
        self._reviewed_soon.timeout.connect(self.regions.show_marked_areas)
        for signal in (self.corrector.edited, self.segmenter.updated, self.scorer.scored):
            signal.connect(lambda *_: self._reviewed_soon.start())
            signal.connect(lambda *_: self.tools.brush.reload())
        self.workspace.adopt_open_layers()

    @classmethod
    def of(cls, viewer: Any) -> "PluginContext":
        # napari hands widgets a proxy, whose layers would be new wrappers at every access.
        viewer = getattr(viewer, "__wrapped__", viewer)
        if id(viewer) not in _contexts:
            context = _contexts[id(viewer)] = cls(viewer)
            viewer.window.main_menu.destroyed.connect(lambda: context.close())
            QCoreApplication.instance().aboutToQuit.connect(context.close)
        return _contexts[id(viewer)]

    @property
    def busy(self) -> bool:
        return (
            self.live.busy
            or self.tools.brush.busy
            or self.scorer.busy
            or self.tumour.busy
            or self.quality.busy
            or self.cases.saver.busy
            or any(b.busy for b in self._backgrounds)
        )

    def new_background(self) -> Background:
        """One that is stopped when the window closes."""
        self._backgrounds.append(Background())
        return self._backgrounds[-1]

    def close(self) -> None:
        if _contexts.get(id(self.workspace.viewer)) is self:
            del _contexts[id(self.workspace.viewer)]
            self.live.close()
            for background in self._backgrounds:
                background.close()
            with suppress(RadhicalError):  # The journal has the edits; the tables catch up later.
                self.slide_saver.flush()
            try:
                self.cases.saver.close()
            except RadhicalError as error:  # The window has gone, so this is all that can be done.
                logging.getLogger(PLUGIN).error("The case was not saved. %s", printable(str(error)))

    def _follow_results(self) -> None:
        for state in self.workspace.states:
            self.slide_saver.follow(state)

    def _enter_canvas_context(self, _: object) -> None:
        """napari frees a layer's shaders in any context that is current, which can crash Mesa."""
        self._canvas.makeCurrent()

    def _show_score_alone(self, state: object) -> None:
        """A preview would also colour the cells that do not count."""
        if state is self.workspace.current:
            self.live.show(show_overlay=False, show_grades=False)
