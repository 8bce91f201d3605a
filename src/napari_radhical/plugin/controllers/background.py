"""Work off the GUI thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import platformdirs
from qtpy.QtCore import QObject, Qt, Signal

from napari_radhical.errors import CancelledError, RadhicalError
from napari_radhical.pipeline.control import Control, Progress
from napari_radhical.plugin.kinds import PLUGIN

Answer = TypeVar("Answer")
Post = Callable[[Callable[[], None]], None]
Work = Callable[[Control, Post], Answer]


class Background(QObject):
    """Runs one task at a time. A cancelled task's callbacks never run.

    A task's `work` runs in a thread, and may post calls to the GUI thread, where `done` runs too.
    """

    progressed = Signal(object)
    busy_changed = Signal(bool)
    failed = Signal(str)
    _posted = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, "radhical-gui")
        self._controls: list[Control] = []
        self._is_closed = False
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._controls)

    def start(self, work: Work[Answer], done: Callable[[Answer], None] = lambda _: None) -> None:
        """For work of which only the latest request counts: it cancels the tasks before it."""
        self._cancel_all()
        self.enqueue(work, done)

    def enqueue(self, work: Work[Answer], done: Callable[[Answer], None] = lambda _: None) -> None:
        """For work of which every request counts: it waits for the tasks before it."""

        def post(call: Callable[[], None]) -> None:
            self._posted.emit(control, call)

        def report(progress: Progress) -> None:
            post(partial(self.progressed.emit, progress))

        def run() -> None:
            try:
                control.check()
                post(partial(self._finish, control, partial(done, work(control, post))))
            except CancelledError:
                pass
            except Exception as error:
                post(partial(self._finish, control, partial(self._fail, error)))

        if self._is_closed:
            return
        unfinished = platformdirs.user_cache_path(PLUGIN) / "unfinished"
        self._controls.append(control := Control(report, unfinished_in=unfinished))
        self.busy_changed.emit(True)
        self._thread.submit(run)

    def cancel(self) -> None:
        if self._controls:
            self._cancel_all()
            self.busy_changed.emit(False)

    def close(self) -> None:
        """It calls nothing in Qt, whose objects may be gone by now."""
        self._is_closed = True
        self._cancel_all()
        self._thread.shutdown(cancel_futures=True)

    def _cancel_all(self) -> None:
        while self._controls:
            self._controls.pop().cancelled.set()

    def _deliver(self, control: Control, call: Callable[[], None]) -> None:
        if not control.cancelled.is_set():
            call()

    def _finish(self, control: Control, then: Callable[[], None]) -> None:
        self._controls.remove(control)
        self.busy_changed.emit(self.busy)
        then()

    def _fail(self, error: Exception) -> None:
        self.failed.emit(str(error) or type(error).__name__)
        if not isinstance(error, RadhicalError):
            raise error  # A fault of ours: napari shows it with its traceback.
