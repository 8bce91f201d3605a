"""Work off the GUI thread, where only the latest request counts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import platformdirs
from qtpy.QtCore import QObject, Qt, Signal

from napari_radhical.errors import CancelledError, RadhicalError
from napari_radhical.pipeline.control import Control, Progress
from napari_radhical.plugin.io.reader import PLUGIN

Answer = TypeVar("Answer")
Post = Callable[[Callable[[], None]], None]


class Background(QObject):
    """Starting a task cancels the one before. A cancelled task's callbacks never run."""

    progressed = Signal(object)
    busy_changed = Signal(bool)
    failed = Signal(str)
    _posted = Signal(object, object)

    def __init__(self) -> None:
        super().__init__()
        self._thread = ThreadPoolExecutor(1, "radhical-gui")
        self._control: Control | None = None
        self._is_closed = False
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self._control is not None

    def start(
        self,
        work: Callable[[Control, Post], Answer],
        done: Callable[[Answer], None] = lambda answer: None,
    ) -> None:
        """`work` runs in a thread and may post calls to the GUI thread, where `done` runs too."""

        def post(call: Callable[[], None]) -> None:
            self._posted.emit(control, call)

        def report(progress: Progress) -> None:
            post(partial(self.progressed.emit, progress))

        def run() -> None:
            try:
                control.check()
                post(partial(self._finish, partial(done, work(control, post))))
            except CancelledError:
                pass
            except Exception as error:
                post(partial(self._finish, partial(self._fail, error)))

        if self._is_closed:
            return
        if self._control:
            self._control.cancelled.set()
        unfinished = platformdirs.user_cache_path(PLUGIN) / "unfinished"
        control = self._control = Control(report, unfinished_in=unfinished)
        self.busy_changed.emit(True)
        self._thread.submit(run)

    def cancel(self) -> None:
        if self._control:
            self._control.cancelled.set()
            self._finish(lambda: None)

    def close(self) -> None:
        """It calls nothing in Qt, whose objects may be gone by now."""
        self._is_closed = True
        if self._control:
            self._control.cancelled.set()
        self._control = None
        self._thread.shutdown(cancel_futures=True)

    def _deliver(self, control: Control, call: Callable[[], None]) -> None:
        if not control.cancelled.is_set():
            call()

    def _finish(self, then: Callable[[], None]) -> None:
        self._control = None
        self.busy_changed.emit(False)
        then()

    def _fail(self, error: Exception) -> None:
        self.failed.emit(str(error) or type(error).__name__)
        if not isinstance(error, RadhicalError):
            raise error  # A fault of ours: napari shows it with its traceback.
