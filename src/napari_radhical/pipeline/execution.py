"""Running one function over many tiles through dask, with progress and cancelling."""

import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, TypeVar

import dask.local
import torch
from dask.system import CPU_COUNT

from napari_radhical.pipeline.control import Control, Progress
from napari_radhical.pipeline.memory import keep_freed_memory

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_SHUFFLING_PRIME = 7919


def tile_graph(
    work: Callable[[Item], Any], tiles: Sequence[Item], name: str = ""
) -> dict[str, Any]:
    # Dask starts tasks in the order of their keys. Mixing glass with tissue keeps time left honest.
    keys = [f"tile-{name}{i * i * _SHUFFLING_PRIME % 1009:04}-{i}" for i in range(len(tiles))]
    return {key: (partial(work, tile),) for key, tile in zip(keys, tiles, strict=True)}


def worker_count() -> int:
    return int(CPU_COUNT)


@cache
def _pool() -> ThreadPoolExecutor:
    """Kept between runs, because each new thread has to prepare its convolutions again."""
    keep_freed_memory()
    return ThreadPoolExecutor(worker_count(), "radhical")


def map_tiles(
    work: Callable[[Item], Answer], tiles: Sequence[Item], control: Control | None = None
) -> list[Answer]:
    """One thread per tile and core, which beats splitting each convolution over the cores."""
    control = control or Control()
    started, finished = time.perf_counter(), itertools.count(1)
    workers = max(1, min(worker_count(), len(tiles)))
    threads = 1 if control.has_company else worker_count() // workers
    futures: list[Future[Any]] = []

    def task(tile: Item) -> Answer:
        control.check()
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        answer = work(tile)
        control.on_progress(Progress(next(finished), len(tiles), time.perf_counter() - started))
        return answer

    def submit(*call: Any) -> Future[Any]:
        futures.append(_pool().submit(*call))
        return futures[-1]

    control.on_progress(Progress(0, len(tiles), 0.0))
    graph = tile_graph(task, tiles)
    callers_threads = torch.get_num_threads()
    try:
        return list(dask.local.get_async(submit, workers, graph, list(graph), callbacks=[]))
    finally:
        wait(futures)  # After a failure, nothing may still be writing while the caller cleans up.
        torch.set_num_threads(callers_threads)
