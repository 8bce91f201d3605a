"""Keeps the outlines and the corrected result of a slide that is in no case, as the user goes."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from qtpy.QtCore import QObject, QTimer

from napari_radhical.files import replacing
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.state.autosave import claim_autosave, find_autosave, is_autosave
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.folders import OUTLINES_FILE
from napari_radhical.results.result import Result
from napari_radhical.results.saving import catch_up, save_as
from napari_radhical.slides.regions import read_region

_CATCH_UP_MS = 3000


class SlideSaver(QObject):
    """Corrections and outlines are written at once. The tables, which are slow, follow soon."""

    def __init__(self, workspace: Workspace, regions: Regions) -> None:
        super().__init__()
        self._workspace, self._regions = workspace, regions
        self._behind: dict[Path, Callable[[], object]] = {}  # what brings each folder up to date
        self._followed: WeakKeyDictionary[SlideState, Result] = WeakKeyDictionary()
        self.background = Background()
        self.background.failed.connect(workspace.say)
        self.timer = QTimer(self, singleShot=True, interval=_CATCH_UP_MS)
        self.timer.timeout.connect(lambda: self.background.enqueue(lambda *_: self.flush()))
        workspace.opened.connect(workspace.reported(self._restore_outlines))
        regions.changed.connect(workspace.reported(self._save_outlines))

    def follow(self, state: SlideState, was_edited: bool = False) -> None:
        """An autosave folder keeps the latest run. One that the user chose gains only edits."""
        if state.is_in_case or state.journal is None or (result := state.result) is None:
            return
        if self._followed.get(state) is result and not was_edited:
            return
        self._followed[state], folder = result, state.journal.path.parent
        if state.journal.path.exists() and is_autosave(folder, result.inputs.slide):
            self._behind[folder] = partial(save_as, result, folder)
        elif was_edited:
            self._behind[folder] = partial(catch_up, folder)
        self.timer.start()

    def flush(self) -> None:
        while self._behind:
            self._behind.popitem()[1]()

    def _save_outlines(self, state: SlideState) -> None:
        slide = state.slide.record
        if state.is_in_case or slide.path is None:
            return
        if state.region.has_outlines:
            with replacing(claim_autosave(slide)[0] / OUTLINES_FILE) as scratch:
                scratch.write_text(state.region.geojson)
        elif folder := find_autosave(slide):
            with suppress(OSError):
                (folder / OUTLINES_FILE).unlink()

    def _restore_outlines(self, state: SlideState) -> None:
        """Not for a result or an image of a case, which have outlines of their own."""
        if state.is_in_case or state.result is not None or not state.slide.path:
            return
        if (folder := find_autosave(state.slide.record)) and (folder / OUTLINES_FILE).exists():
            self._regions.restore(state, read_region(folder / OUTLINES_FILE))
            self._workspace.say(f"Your outlines of {state.slide.name} were restored from {folder}")
