"""Writing a result into its folder, so that the folder never holds half of one.

A run writes a new store of nuclei beside the old one. Replacing summary.json, which names the
store, is the single step that commits it.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.files import (
    explained_write_errors,
    json_fields_in,
    locked,
    relative_path,
    replacing,
    scratch_beside,
)
from napari_radhical.results.analysis import Analysis
from napari_radhical.results.exports import EXPORT_FILES, write_cells_csv
from napari_radhical.results.folders import result_folder
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.reading import AnyAnalysis, read_folder
from napari_radhical.results.store import STORE_PREFIX, Store
from napari_radhical.results.summary import SUMMARY_FILE, Summary
from napari_radhical.scratch import new_scratch

CELLS_FILE = "cells.csv"
# While these fields of summary.json are unchanged, so are cells.csv and the exports.
_FIELDS_OF_CELLS = (
    *("store", "cells", "counts", "types", "corrections_sha256"),
    *("settings", "region", "marker", "all_cells", "stains"),
)


def save_in(result: AnyAnalysis, out: Path, tag: str = "") -> AnyAnalysis:
    """Save into the slide's folder in `out`. Results of one slide differ in folder by `tag`."""
    if result.inputs.slide.path is None and result.folder.parent == out.absolute():
        return save_as(result, result.folder)
    with result_folder(out, result.inputs.slide, tag) as folder:
        return save_as(result, folder)


def save_as(result: AnyAnalysis, folder: Path) -> AnyAnalysis:
    """Make this the result in a folder, and give it as it is stored there."""
    with locked(folder):
        return commit(result, folder)[0]


def catch_up(folder: Path) -> None:
    """Bring a folder's summary and table up to date with its journal of corrections."""
    with locked(folder):
        commit(read_folder(folder, Analysis), folder)


@contextmanager
def still_stored(result: AnyAnalysis) -> Iterator[AnyAnalysis]:
    """Lock the result's folder, with its files up to date, so that exports can join them."""
    with locked(result.folder):
        if json_fields_in(result.folder / SUMMARY_FILE).get("store") != result.store.folder.name:
            raise RadhicalError(
                f"{result.folder}: a later run replaced this result. Open it again."
            )
        yield commit(result, result.folder)[0]


def commit(
    result: AnyAnalysis, folder: Path, started: float | None = None, has_new_tiles: bool = False
) -> tuple[AnyAnalysis, bool]:
    """Write what has changed in a locked folder. Gives the stored result, and whether any had.

    Its corrections join those that the folder holds. `started`, from `perf_counter`, sets its
    seconds.
    """
    store = _store_in(folder, result.store)
    result = _placed(_with_journal_of(folder, result), folder)
    stored = json_fields_in(folder / SUMMARY_FILE)
    has_changed = has_new_tiles or not (folder / CELLS_FILE).is_file()
    has_changed |= any(stored.get(key) != result.summary.get(key) for key in _FIELDS_OF_CELLS)
    if has_changed:
        with (
            _exports_removed(folder),
            replacing(folder / SUMMARY_FILE) as summary_file,
            replacing(folder / CELLS_FILE) as table_file,  # in place first: Excel may hold it open
        ):
            write_cells_csv(result, table_file)
            summary = _timed(result.summary, started)
            summary_file.write_text(summary.to_text())
        result = result.with_provenance(summary.provenance)
    elif stored.get("slide") != result.inputs.slide.to_json():  # It has only moved.
        with replacing(folder / SUMMARY_FILE) as summary_file:
            summary_file.write_text(result.summary.to_text())
    for other in folder.glob(f"{STORE_PREFIX}*"):
        # Only a run removes unfinished stores, as one of them may be waiting to be resumed.
        if other.name != store.folder.name and (started or other.name == stored.get("store")):
            shutil.rmtree(other, ignore_errors=True)
    if store is not result.store:
        result = replace(result, nuclei=Nuclei(store, result.corrections, result.mpp))
    return result, has_changed


def _store_in(folder: Path, store: Store) -> Store:
    """A store's name is a hash of what its nuclei depend on, so a copy is made only once."""
    target = folder / store.folder.name
    if target.resolve() == store.folder.resolve():
        return store
    if not store.folder.is_dir():
        raise RadhicalError(f"{store.folder.parent}: this result has gone. Run the analysis again.")
    if not store.is_copied_in(target):
        store.copy_to(target)
    return Store(target)


def _with_journal_of(folder: Path, result: AnyAnalysis) -> AnyAnalysis:
    journal, own = Journal(folder, result.inputs.slide), result.corrections
    if own.edits and own.source != str(journal.path):
        journal.write(own.edits)
    found = journal.read(own.edits)
    is_same = found.edits == own.edits and (not own.edits or found.source == own.source)
    return result if is_same else result.corrected(found)


def _placed(result: AnyAnalysis, folder: Path) -> AnyAnalysis:
    """With the way from this folder to the slide, by which the two can move together."""
    slide = result.inputs.slide
    if slide.path is None or (folder == result.folder and not Path(slide.path).exists()):
        return result
    return result.with_slide(replace(slide, relative_path=relative_path(slide.path, folder)))


def _timed(summary: Summary, started: float | None) -> Summary:
    if started is None:
        return summary
    seconds = round(time.perf_counter() - started, 3)
    return replace(summary, provenance=summary.provenance.changed(seconds=seconds))


@contextmanager
def _exports_removed(folder: Path) -> Iterator[None]:
    """They would show the earlier result's cells. If the block fails, they are put back."""
    hidden: dict[Path, Path] = {}
    try:
        for export in (folder / name for name in EXPORT_FILES.values()):
            if export.exists():
                with explained_write_errors(export):
                    hidden[export] = export.rename(scratch_beside(export))
        yield
    except BaseException:
        for export, scratch in hidden.items():
            scratch.rename(export)
        raise
    for scratch in hidden.values():
        scratch.unlink(missing_ok=True)


def temporary_copy(result: AnyAnalysis) -> AnyAnalysis:
    """One that stays readable whatever is written into its folder later."""
    scratch = new_scratch()
    result.store.copy_to(target := Path(scratch.name) / result.store.folder.name)
    return replace(result, nuclei=Nuclei(Store(target, scratch), result.corrections, result.mpp))
