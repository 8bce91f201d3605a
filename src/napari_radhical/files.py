"""Stored files: written so that a reader never sees a part, and read with their version checked."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from napari_radhical.errors import RadhicalError, explain

Read = TypeVar("Read")


@contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RadhicalError(
            f"{path}: cannot be written ({error.strerror or error}). "
            "Choose a writable folder with free space."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def relative_path(path: str | Path, folder: Path) -> str | None:
    """With forward slashes. Windows has no relative path between drives."""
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
