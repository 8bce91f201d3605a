"""Temporary folders for results that were given none. Those of killed processes are cleared."""

import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import filelock

from napari_radhical.files import LOCK_FILE, explained_write_errors

Scratch = tempfile.TemporaryDirectory[str]
_PREFIX = "radhical-"
_READY_FILE = ".ready"  # Made once the lock is held, so that a new folder is never taken for dead.


def new_scratch() -> Scratch:
    """A folder that is removed when nothing refers to it any more."""
    with explained_write_errors(Path(tempfile.gettempdir())):
        root, _ = _root_of_process(os.getpid())
        Path(root.name).mkdir(mode=0o700, exist_ok=True)  # The system may have cleared it since.
        return tempfile.TemporaryDirectory(dir=root.name, ignore_cleanup_errors=True)


@cache
def _root_of_process(process_id: int) -> tuple[Scratch, filelock.BaseFileLock]:
    """One folder holds all of a process's. Its lock tells other processes that it is in use."""
    _remove_abandoned()
    root = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    lock = filelock.FileLock(Path(root.name) / LOCK_FILE, thread_local=False)
    lock.acquire()
    (Path(root.name) / _READY_FILE).touch()
    return root, lock


def _remove_abandoned() -> None:
    for ready in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_READY_FILE}"):
        with suppress(OSError):  # A lock that is held raises one too.
            with filelock.FileLock(ready.with_name(LOCK_FILE), timeout=0):
                pass
            shutil.rmtree(ready.parent, ignore_errors=True)
