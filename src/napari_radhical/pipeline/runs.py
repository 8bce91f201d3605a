"""A job's tiles into a store, going on from those that an earlier run of the same job finished."""

import hashlib
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from napari_radhical import __version__
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.pipeline.cluster import store_tiles_on
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.execution import map_tiles
from napari_radhical.pipeline.jobs import Job
from napari_radhical.results.result import FORMAT_VERSION, Result
from napari_radhical.results.saving import describe_slide, remove_other_stores, store_folder
from napari_radhical.results.store import Store, TileRecord, finished_tiles, write_index
from napari_radhical.slides.formats import files_of
from napari_radhical.slides.regions import Region

_UNFINISHED_KEPT_S = 30 * 24 * 3600


@contextmanager
def run(
    job: Job, out: str | Path | None, region: Region, control: Control, done: Store | None = None
) -> Iterator[Result]:
    """A result for the block to commit. The nuclei in `done` are kept, with their ids."""
    slide = job.cascade.slide
    region = region.placed(slide.origin)
    tiles = job.plan(region, done)
    key = _run_key(job, tiles)
    scratch = None if out else tempfile.TemporaryDirectory(prefix="radhical-")
    parent = Path(scratch.name if scratch else str(out))
    with store_folder(parent, describe_slide(slide), control.tag, key) as folder:
        if done is not None:
            shutil.copytree(done.folder, folder, dirs_exist_ok=True)
        with _lasting(folder, control.unfinished_in if scratch and slide.path else None) as working:
            records = finished_tiles(working, tiles)
            missing = [tile for tile in tiles if tile not in records]
            records |= zip(missing, _store_tiles(job, working, missing, control), strict=True)
        ordered = [*(done.records if done is not None else ()), *(records[t] for t in tiles)]
        _require_some_pixels(job, ordered)
        no_cells = job.columns(RunLengthMasks.empty())
        no_cells |= {"imported_class": np.empty(0, np.uint32)} if job.detections else {}
        store = write_index(folder, ordered, no_cells)
        summary = _summary(job, ordered) | {"tiles_reused": len(ordered) - len(missing)}
        yield Result(folder.parent, summary, store, scratch).within(region)
        remove_other_stores(folder)


def _store_tiles(job: Job, folder: Path, tiles: list[Box], control: Control) -> list[TileRecord]:
    if control.client and not job.detections:  # Measuring given nuclei is too light to send away.
        return store_tiles_on(control.client, job, folder, tiles, control)
    return map_tiles(lambda tile: job.store_tile(folder, tile, control.check), tiles, control)


def _run_key(job: Job, tiles: list[Box]) -> str:
    """Of all that the tiles depend on. It names their folder, so stale ones are never met."""
    slide = job.cascade.slide
    if slide.path is None:
        return uuid.uuid4().hex[:16]
    states = [(file.name, file.stat()) for file in files_of(slide.path)]
    inputs = (
        *(__version__, str(slide.path.resolve()), slide.mpp, tiles),
        [(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states],
        *(job.cascade.model.sha256, job.thresholds, job.settings.full_precision),
        *(job.marker and job.marker == "her2", job.detections and job.detections.sha256),
    )
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


@contextmanager
def _lasting(folder: Path, keep_in: Path | None) -> Iterator[Path]:
    """Where tiles wait until all are done, if `folder` would not outlive a crash."""
    working = keep_in and keep_in / folder.name
    try:
        if working:
            working.mkdir(parents=True, exist_ok=True)
    except OSError:
        working = None
    yield working or folder
    if working:
        shutil.copytree(working, folder, dirs_exist_ok=True)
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


def _summary(job: Job, records: list[TileRecord]) -> dict[str, Any]:
    cascade, model = job.cascade, job.cascade.model
    shares = cascade.shares({record.tile: record.computed_px for record in records})
    summary = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "cells": None,
        "corrections": 0,
        "mpp": cascade.slide.mpp,
        "complete": False,  # until the result is refreshed
        "seconds": None,
        "slide": describe_slide(cascade.slide),
        "icc_profile_applied": False,
        "model": {"name": model.card.name, "sha256": model.sha256},
        "arithmetic": ", ".join(sorted({r.arithmetic for r in records if r.arithmetic})),
        "settings": job.settings.changed(thresholds=job.thresholds).model_dump(mode="json"),
        "levels": [
            {"mpp": level.mpp, "share_computed": round(share, 5)}
            for level, share in zip(cascade.levels, shares, strict=True)
        ],
        "region": None,
    }
    if model.card.classes:
        summary["network_classes"] = list(model.card.classes)
    if job.detections:
        summary["model"] = {"name": "imported detections", "sha256": job.detections.sha256}
        summary["imported_classes"] = job.detections.class_names
    if cascade.slide.note:
        summary["note"] = cascade.slide.note
    return summary
