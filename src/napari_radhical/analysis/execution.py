"""Running one function over many tiles through dask, with progress and cancelling."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

import dask.local
import torch
from dask.system import CPU_COUNT

from napari_radhical.errors import CancelledError

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_SHUFFLING_PRIME = 7919


class Progress(NamedTuple):
    done: int
    total: int
    elapsed_s: float

    @property
    def left_s(self) -> float | None:
        return self.elapsed_s * (self.total - self.done) / self.done if self.done else None


@dataclass(frozen=True)
class Control:
    """How a caller follows a run, and stops it. `on_progress` is called from worker threads."""

    on_progress: Callable[[Progress], None] = lambda progress: None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def check(self, *_: object) -> None:
        if self.cancelled.is_set():
            raise CancelledError("The run was cancelled.")


def worker_count() -> int:
    return int(CPU_COUNT)


@cache
def _pool() -> ThreadPoolExecutor:
    """Kept between runs, because each new thread has to prepare its convolutions again."""
    return ThreadPoolExecutor(worker_count(), "radhical")


def map_tiles(
    work: Callable[[Item], Answer], tiles: Sequence[Item], control: Control | None = None
) -> list[Answer]:
    """One thread per tile and core, which beats splitting each convolution over the cores."""
    control = control or Control()
    started, finished = time.perf_counter(), itertools.count(1)
    workers = max(1, min(worker_count(), len(tiles)))
    futures: list[Future[Any]] = []

    def task(tile: Item) -> Answer:
        control.check()
        if torch.get_num_threads() != worker_count() // workers:
            torch.set_num_threads(worker_count() // workers)
        answer = work(tile)
        control.on_progress(Progress(next(finished), len(tiles), time.perf_counter() - started))
        return answer

    def submit(*call: Any) -> Future[Any]:
        futures.append(_pool().submit(*call))
        return futures[-1]

    control.on_progress(Progress(0, len(tiles), 0.0))
    # Dask starts tasks in the order of their keys. Mixing glass with tissue keeps time left honest.
    keys = [f"tile-{i * i * _SHUFFLING_PRIME % 1009:04}-{i}" for i in range(len(tiles))]
    graph = {key: (partial(task, tile),) for key, tile in zip(keys, tiles, strict=True)}
    callers_threads = torch.get_num_threads()
    try:
        return list(dask.local.get_async(submit, workers, graph, keys, callbacks=[]))
    finally:
        wait(futures)  # After a failure, nothing may still be writing while the caller cleans up.
        torch.set_num_threads(callers_threads)
