"""Offers an estimate for a slide that has no pixel size. Only the user applies it."""

from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from qtpy.QtCore import QObject, Signal

from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.pixel_size import estimate_mpp
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.slides.slide import Slide


class PixelSizeEstimator(QObject):
    updated = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self.background = workspace, Background()
        self._estimates: WeakKeyDictionary[Slide, float | None] = WeakKeyDictionary()
        workspace.switched.connect(self._on_switched)

    @property
    def offer(self) -> float | None:
        """For the current slide, while it has no pixel size."""
        state = self._workspace.current
        return self._estimates.get(state.slide) if state else None

    def _on_switched(self) -> None:
        state = self._workspace.current
        if state and (slide := state.slide).mpp is None and slide not in self._estimates:
            self.background.start(lambda *_: _estimate(slide), partial(self._take, slide))

    def _take(self, slide: Slide, estimate: float | None) -> None:
        self._estimates[slide] = estimate
        self.updated.emit()


def _estimate(slide: Slide) -> float | None:
    with suppress(RadhicalError):  # Nobody asked, so there is nothing to report.
        return estimate_mpp(slide)
    return None
