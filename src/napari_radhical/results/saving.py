"""Placing results in folders, so that no slide's result replaces another's and none is half made.

A run writes a new store beside the old one. Replacing summary.json, which names the store, is the
single step that commits it.
"""

import itertools
import json
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import SlideError
from napari_radhical.files import explained_write_errors, relative_path, replacing
from napari_radhical.results.exports import EXPORT_FILES, write_cells_csv
from napari_radhical.results.result import SUMMARY_FILE, Result, open_result
from napari_radhical.results.store import Store
from napari_radhical.slides.formats import size_in_bytes
from napari_radhical.slides.slide import Slide

_STORE_PREFIX = "nuclei-"
_CLAIM_FILE = ".slide"


def describe_slide(slide: Slide) -> dict[str, Any]:
    return {
        "name": slide.name,
        "path": slide.path and str(slide.path.resolve()),
        "bytes": slide.path and size_in_bytes(slide.path),
        "width": slide.width,
        "height": slide.height,
        "origin": list(slide.origin),
    }


def _claims(out: Path, slide: dict[str, Any], tag: str) -> list[str]:
    """Either path will do: the results may have moved with the slide, or alone.

    An image from memory has nothing to be recognised by, so it always gets a folder of its own.
    """
    paths = (
        [slide["path"], relative_path(slide["path"], out)] if slide["path"] else [uuid.uuid4().hex]
    )
    return [json.dumps([path, tag]) for path in paths if path]


def _is_claimed(folder: Path, claims: list[str]) -> bool:
    file = folder / _CLAIM_FILE
    return file.is_file() and not set(claims).isdisjoint(file.read_text().splitlines())


def _folders(out: Path, slide: dict[str, Any]) -> Iterator[Path]:
    name = Path(slide["name"]).name.strip(". ") or "slide"
    return (out / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))


def find_folder(out: Path, slide: dict[str, Any]) -> Path | None:
    """The folder that the slide already has in `out`."""
    folders = itertools.takewhile(Path.is_dir, _folders(out, slide))
    return next((f for f in folders if _is_claimed(f, _claims(out, slide, ""))), None)


def claim_folder(out: Path, slide: dict[str, Any], tag: str = "") -> Path:
    """`out/name`, or `out/name-2` and so on when that belongs to another slide or to the user."""
    claims = _claims(out, slide, tag)
    for folder in _folders(out, slide):
        claim_file = folder / _CLAIM_FILE
        with suppress(FileExistsError):
            folder.mkdir(exist_ok=True)
            if not any(folder.iterdir()):
                with claim_file.open("x") as file:
                    file.write("\n".join(claims))
        if _is_claimed(folder, claims):
            break
    return folder


@contextmanager
def store_folder(out: Path, slide: dict[str, Any], tag: str = "", key: str = "") -> Iterator[Path]:
    """Inside the slide's result folder. If the block fails, only a `key`'s finished tiles stay."""
    with explained_write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        folder = claim_folder(out, slide, tag)
        store = folder / f"{_STORE_PREFIX}{key or uuid.uuid4().hex[:8]}"
        store.mkdir(exist_ok=True)
        try:
            yield store
        except BaseException as error:
            is_useful = key and any(store.glob("tile*.json")) and not isinstance(error, SlideError)
            if _committed_store(folder) != store and not is_useful:
                shutil.rmtree(store, ignore_errors=True)
            if [path.name for path in folder.iterdir()] == [_CLAIM_FILE]:
                shutil.rmtree(folder, ignore_errors=True)
            raise


def remove_other_stores(kept: Path) -> None:
    """Those of runs that were broken off, and whose settings have since been changed."""
    for other in kept.parent.glob(f"{_STORE_PREFIX}*"):
        if other != kept:
            shutil.rmtree(other, ignore_errors=True)


def _committed_store(folder: Path) -> Path | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        name = Path(json.loads((folder / SUMMARY_FILE).read_bytes())["store"]).name
        return folder / name if name.startswith(_STORE_PREFIX) else None
    return None


def commit(result: Result, started: float | None = None) -> Result:
    """Write cells.csv and summary.json, with the corrections that the folder holds.

    `started`, from `perf_counter`, sets the seconds.
    """
    folder, slide = result.folder, result.summary["slide"]
    previous = _committed_store(folder)
    journal = Journal(folder, slide)
    if result.corrections.edits and result.corrections.source != str(journal.path):
        journal.write(result.corrections.edits)
    result = result.corrected(journal.read()).refreshed()
    summary = {
        **result.summary,
        "slide": {**slide, "relative_path": slide["path"] and relative_path(slide["path"], folder)},
        "store": result.store.folder.name,
    }
    if started is not None and (stored := _same_summary(folder, summary)):
        return replace(result, summary=stored, was_finished=True)
    with replacing(folder / SUMMARY_FILE) as summary_file, replacing(folder / "cells.csv") as csv:
        write_cells_csv(result, csv)
        if started is not None:
            summary["seconds"] = round(time.perf_counter() - started, 3)
        summary_file.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
        for name in EXPORT_FILES.values():  # They would show the earlier run's nuclei.
            (folder / name).unlink(missing_ok=True)
    if previous and previous != result.store.folder:
        shutil.rmtree(previous, ignore_errors=True)
    result.summary.update(summary)
    return result


def _same_summary(folder: Path, summary: dict[str, Any]) -> dict[str, Any] | None:
    """The stored one, if a rerun that computed no tile would change nothing in it but the time."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored: dict[str, Any] = json.loads((folder / SUMMARY_FILE).read_bytes())
        timings = {name: stored[name] for name in ("seconds", "tiles_reused")}
        is_same = json.loads(json.dumps(summary)) | timings == stored
        return stored if is_same and (folder / "cells.csv").exists() else None
    return None


def save_copy(result: Result, out: Path, tag: str = "") -> Result:
    """Results of one slide with different tags get different folders."""
    if (
        result.folder.resolve().parent == out.resolve()
        and _committed_store(result.folder) == result.store.folder
    ):
        return commit(replace(result, summary=dict(result.summary)))  # Its nuclei are there.
    with store_folder(out, result.summary["slide"], tag) as store:
        shutil.copytree(result.store.folder, store, dirs_exist_ok=True)
        return commit(
            Result(store.parent, dict(result.summary), Store(store), corrections=result.corrections)
        )


def catch_up(folder: Path, result: Result) -> None:
    """Bring a folder's tables up to date with its journal; if it has none, copy this result."""
    if (folder / SUMMARY_FILE).exists():
        commit(open_result(folder))
        return
    store = folder / f"{_STORE_PREFIX}{uuid.uuid4().hex[:8]}"
    with explained_write_errors(folder):
        shutil.copytree(result.store.folder, store)
    commit(Result(folder, dict(result.summary), Store(store)))
