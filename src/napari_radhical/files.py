"""Stored files: written so that a reader never sees a part, and read with their version checked."""

import errno
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import ValidationError

from napari_radhical.errors import RadhicalError, explain

Read = TypeVar("Read")
LOCK_FILE = ".lock"
_LOCK_WAIT_S = 5  # Long enough for another window to finish saving, but not for a whole run.
_SCRATCH_NAME = re.compile(r"\.[0-9a-f]{8}\..+")


@contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message. The block must do nothing but write it."""
    try:
        yield
    except OSError as error:
        raise RadhicalError(
            f"{path}: cannot be written ({error.strerror or error}). {_remedy(path, error)}"
        ) from error


def _remedy(path: Path, error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space, or choose another folder."
    if (isinstance(error, PermissionError) or error.errno == errno.EBUSY) and path.is_file():
        return "If it is open in another program, such as Excel, close it there and try again."
    return "Choose a folder that you can write to."


def scratch_beside(path: Path) -> Path:
    """A hidden, unused name in the same folder, which `remove_scratch_files` recognises."""
    return path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` if the block succeeds."""
    scratch = scratch_beside(path)
    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """Those that a killed process left. Call it only while the folder is `locked`."""
    for path in folder.glob(".*"):
        if _SCRATCH_NAME.fullmatch(path.name):
            with suppress(OSError):
                path.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs and windows from writing in a folder, which is made if need be.

    A thread may lock a folder that it holds already. The system frees a killed process's lock.
    """
    with explained_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder.resolve() / LOCK_FILE, is_singleton=True)
        try:
            lock.acquire(_LOCK_WAIT_S)
        except filelock.Timeout:
            raise RadhicalError(
                f"{folder}: another run or window is writing here. "
                "Wait for it to end, or choose another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


def relative_path(path: str | Path, folder: Path) -> str | None:
    """From `folder`, with forward slashes. None between two drives of Windows, which has none."""
    try:
        return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()
    except ValueError:
        return None


def read_versioned_json(
    path: str | Path, version: int, kind: str, build: Callable[[Any], Read]
) -> Read:
    """`build` makes the value from a stored file's fields; whatever goes wrong is one message."""
    try:
        fields = json.loads(Path(path).read_bytes())
        if fields["format_version"] > version:
            raise RadhicalError(f"{path}: it is from a later version. Upgrade napari-radhical.")
        return build(fields)
    except OSError as error:
        raise RadhicalError(f"{error.filename}: cannot be read ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise RadhicalError(f"{path}: this is not {kind}, or it is damaged ({cause}).") from error


def json_fields_in(path: Path) -> dict[str, Any]:
    """The fields of a JSON file that is about to be replaced; none if it is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
