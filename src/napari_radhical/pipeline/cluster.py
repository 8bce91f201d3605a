"""A job's tiles on dask.distributed. Only paths and settings go out; only a record comes back."""

import logging
import queue
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from napari_radhical import __version__
from napari_radhical.clinical.markers import as_marker
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.networks.catalogue import bundled_models
from napari_radhical.networks.point_card import bundled_type_models
from napari_radhical.pipeline.control import Control, Progress
from napari_radhical.pipeline.execution import tile_graph
from napari_radhical.pipeline.jobs import Job
from napari_radhical.pipeline.memory import keep_freed_memory
from napari_radhical.results.record import ModelRecord
from napari_radhical.results.store import TileRecord
from napari_radhical.settings import Settings
from napari_radhical.slides.opening import open_slide

_CONNECT_S, _POLL_S = 5, 0.2
_opening = threading.Lock()


class Order(NamedTuple):
    """What a worker needs to make the same job, and to check that it has."""

    version: str
    slide: str
    fingerprint: str
    mpp: float | None
    settings: str  # as JSON
    model_sha256: str
    measuring_models: tuple[ModelRecord | None, ...]
    marker: str | None
    folder: str


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at that address; or None, with no address."""
    if address is None:
        yield None
        return
    from distributed import Client

    # Its log would repeat our one message, with a traceback.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise RadhicalError(
            f"{address}: no Dask scheduler answers there ({error}). Check the address."
        ) from error
    try:
        yield client
    finally:
        with suppress(OSError):  # The scheduler may be dead, which the run has said already.
            client.close()


def has_workers(client: Any) -> bool:
    with _explained_failures(client):
        return bool(client.nthreads())


@contextmanager
def _explained_failures(client: Any) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError

    try:
        yield
    except RadhicalError:
        raise
    except Exception as error:
        is_lost = client.status != "running"  # Dask then raises errors of no particular kind.
        if not (
            is_lost
            or isinstance(error, KilledWorker | FutureCancelledError | ImportError | OSError)
        ):
            raise
        cause = "its scheduler has gone" if is_lost else " ".join(str(error).split())
        raise RadhicalError(
            f"The cluster failed ({cause}). Run the command again to go on from here."
        ) from error


def store_tiles_on(
    client: Any, job: Job, folder: Path, tiles: list[Box], control: Control
) -> list[TileRecord]:
    with _explained_failures(client):
        return _store_tiles_on(client, job, folder, tiles, control)


def _store_tiles_on(
    client: Any, job: Job, folder: Path, tiles: list[Box], control: Control
) -> list[TileRecord]:
    order, started = _order(job, folder, control), time.perf_counter()
    graph = tile_graph(partial(_store_tile, order), tiles, uuid.uuid4().hex[:8])
    futures = client.get(graph, list(graph), sync=False) if tiles else []
    records: dict[Any, TileRecord] = {}
    waiting, finished = set(futures), queue.SimpleQueue[Any]()
    for future in futures:
        future.add_done_callback(finished.put)
    try:
        while waiting:
            control.check()
            control.on_progress(Progress(len(records), len(tiles), time.perf_counter() - started))
            with suppress(queue.Empty):
                future = finished.get(timeout=_POLL_S)
                records[future] = future.result()
                waiting.remove(future)
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))
    return [records[future] for future in futures]


def _order(job: Job, folder: Path, control: Control) -> Order:
    slide, model, types = job.cascade.slide, job.settings.model, job.settings.type_model
    if slide.path is None:
        raise RadhicalError(f"{slide.source}: a cluster needs a slide that is in a file. Save it.")
    settings = job.settings.for_nuclei().changed(
        model=model if model in bundled_models() else str(Path(model).absolute()),
        type_model=types
        if types is None or types in bundled_type_models()
        else Path(types).absolute(),
        device=control.workers_device,
    )
    return Order(
        version=__version__,
        slide=str(slide.path),
        fingerprint=slide.fingerprint,
        mpp=slide.mpp,
        settings=settings.model_dump_json(),
        model_sha256=job.cascade.model.sha256,
        measuring_models=tuple(job.measuring_models.values()),
        marker=job.marker.key if job.marker else None,
        folder=str(folder.absolute()),
    )


def _store_tile(order: Order, tile: Box) -> TileRecord:
    torch.set_num_threads(1)  # Dask gives each core a task.
    with _opening:
        job = _job(order)
    return job.store_tile(Path(order.folder), tile, lambda: None)


@lru_cache(maxsize=8)
def _job(order: Order) -> Job:
    keep_freed_memory()
    for path in (order.slide, order.folder):
        if not Path(path).exists():
            raise RadhicalError(
                f"{path}: a worker cannot see this path. Keep the slides and the output on "
                "storage that every worker has, under the same name."
            )
    try:
        slide = open_slide(order.slide, order.mpp)
        job = Job.of(
            slide,
            Settings.model_validate_json(order.settings),
            as_marker(order.marker) if order.marker else None,
        )
    except RadhicalError as error:
        raise RadhicalError(f"On a worker: {error}") from error
    own = {
        "version of napari-radhical": (__version__, order.version),
        "file at that path": (slide.fingerprint, order.fingerprint),
        "model of cell types, stain or quality": (
            tuple(job.measuring_models.values()),
            order.measuring_models,
        ),
        "model": (job.cascade.model.sha256, order.model_sha256),
    }
    for name, (here, there) in own.items():
        if here != there:
            raise RadhicalError(f"{order.slide}: a worker has another {name}. Make them the same.")
    return job
