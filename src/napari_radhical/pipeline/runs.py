"""A job's tiles into a store, going on from those that an earlier run of the same job finished."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_radhical import __version__
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.corrections.edits import Corrections
from napari_radhical.errors import RadhicalError, SlideError
from napari_radhical.files import (
    explained_write_errors,
    json_fields_in,
    locked,
    remove_scratch_files,
)
from napari_radhical.geometry import Box
from napari_radhical.pipeline.cluster import store_tiles_on
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.execution import map_tiles
from napari_radhical.pipeline.jobs import Job
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.record import Inputs, LevelShare, ModelRecord, Provenance
from napari_radhical.results.result import Result
from napari_radhical.results.store import (
    STORE_PREFIX,
    Store,
    TileRecord,
    finished_tiles,
    write_index,
)
from napari_radhical.results.summary import SUMMARY_FILE
from napari_radhical.scratch import Scratch
from napari_radhical.slides.opening import require_unchanged

_UNFINISHED_KEPT_S = 30 * 24 * 3600


def run(
    job: Job,
    wanted: Inputs,
    folder: Path,
    scratch: Scratch | None,
    control: Control,
    done: Store | None = None,
) -> Result:
    """Find the nuclei, into a new store in a locked result folder. The caller adds the stains.

    The nuclei in `done` are kept, with their ids. `scratch` is given if the folder is temporary.
    """
    slide = job.cascade.slide
    tiles = job.plan(wanted.region, done)
    with new_store(folder, _run_key(job, tiles, done)) as store_folder:
        if done is not None:
            done.copy_to(store_folder)
        keep_in = control.unfinished_in if scratch and slide.path else None
        with _lasting(store_folder, keep_in) as working:
            remove_scratch_files(working)
            records = finished_tiles(working, tiles)
            missing = [tile for tile in tiles if tile not in records]
            records |= zip(missing, _store_tiles(job, working, missing, control), strict=True)
            require_unchanged(slide)
        ordered = [*(done.records if done is not None else ()), *(records[t] for t in tiles)]
        _require_some_pixels(job, ordered)
        no_cells = job.columns(RunLengthMasks.empty())
        no_cells |= {"imported_class": np.empty(0, np.uint32)} if job.detections else {}
        write_index(store_folder, ordered, no_cells)
    inputs = replace(wanted, settings=wanted.settings.changed(thresholds=job.thresholds))
    nuclei = Nuclei(Store(store_folder, scratch), Corrections(), slide.analysable_mpp())
    return Result(inputs, _provenance(job, ordered, len(ordered) - len(missing)), nuclei, None)


def _store_tiles(job: Job, folder: Path, tiles: list[Box], control: Control) -> list[TileRecord]:
    if control.client and not job.detections:  # Measuring given nuclei is too light to send away.
        return store_tiles_on(control.client, job, folder, tiles, control)
    return map_tiles(lambda tile: job.store_tile(folder, tile, control.check), tiles, control)


def _run_key(job: Job, tiles: list[Box], done: Store | None) -> str:
    """A hash of all that the tiles depend on. It names their folder, so none is ever stale."""
    slide = job.cascade.slide
    if slide.path is None:
        return uuid.uuid4().hex[:16]
    inputs = (
        *(__version__, slide.fingerprint, slide.mpp, tiles, done is not None and done.folder.name),
        *(job.cascade.model.sha256, job.thresholds, job.settings.full_precision),
        job.measuring_models,
        *(job.marker and job.marker.compartment, job.detections and job.detections.sha256),
    )
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


@contextmanager
def new_store(folder: Path, key: str) -> Iterator[Path]:
    """If the block fails, the store stays only if it has tiles that a rerun can go on from."""
    store = folder / f"{STORE_PREFIX}{key}"
    with explained_write_errors(folder):
        store.mkdir(exist_ok=True)
    try:
        yield store
    except BaseException as error:
        is_committed = json_fields_in(folder / SUMMARY_FILE).get("store") == store.name
        is_useful = any(store.glob("tile*.json")) and not isinstance(error, SlideError)
        if not (is_committed or is_useful):
            shutil.rmtree(store, ignore_errors=True)
        raise


@contextmanager
def _lasting(store: Path, keep_in: Path | None) -> Iterator[Path]:
    """Where tiles wait until all are done: in `keep_in`, if `store` would not outlive a crash."""
    with ExitStack() as held:
        working = store
        with suppress(
            RadhicalError
        ):  # It cannot be written to, or another window is at work there.
            if keep_in:
                held.enter_context(locked(keep_in / store.name))
                working = keep_in / store.name
        try:
            yield working
        except SlideError:
            if working != store:
                shutil.rmtree(working, ignore_errors=True)
            raise
        if working == store:
            return
        with explained_write_errors(store):
            shutil.copytree(working, store, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    for other in working.parent.iterdir():
        with suppress(OSError):
            if other == working or time.time() - other.stat().st_mtime > _UNFINISHED_KEPT_S:
                shutil.rmtree(other)


def _require_some_pixels(job: Job, records: list[TileRecord]) -> None:
    causes = [record.unread_because for record in records if record.unread]
    if causes and not any(record.nuclei for record in records):
        raise SlideError(
            f"{job.cascade.slide.source}: its pixels cannot be read ({causes[0]}). "
            "Copy or scan it again."
        )


def _provenance(job: Job, records: list[TileRecord], tiles_reused: int) -> Provenance:
    cascade, model, detections = job.cascade, job.cascade.model, job.detections
    shares = cascade.shares({record.tile: record.computed_px for record in records})
    return Provenance(
        version=__version__,
        model=ModelRecord(name="imported detections", sha256=detections.sha256)
        if detections
        else ModelRecord(name=model.card.name, sha256=model.sha256),
        used_preset=job.settings.thresholds is None,
        arithmetic=", ".join(sorted({record.arithmetic for record in records} - {""})),
        levels=tuple(
            LevelShare(mpp=level.mpp, share_computed=round(share, 5))
            for level, share in zip(cascade.levels, shares, strict=True)
        ),
        tiles_reused=tiles_reused,
        icc_profile_applied=cascade.slide.is_profiled,
        network_classes=model.card.classes or None,
        imported_classes=tuple(detections.class_names) if detections else None,
        note=cascade.slide.note,
    ).changed(**job.measuring_models)
