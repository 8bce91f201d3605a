"""Running one function over many tiles through dask, with progress and cancelling."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import dask.threaded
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


def map_tiles(
    work: Callable[[Item], Answer], tiles: Sequence[Item], control: Control | None = None
) -> list[Answer]:
    """One thread per tile and core, which beats splitting each convolution over the cores."""
    control = control or Control()
    started, finished = time.perf_counter(), itertools.count(1)

    def task(tile: Item) -> Answer:
        control.check()
        answer = work(tile)
        control.on_progress(Progress(next(finished), len(tiles), time.perf_counter() - started))
        return answer

    control.on_progress(Progress(0, len(tiles), 0.0))
    # Dask starts tasks in the order of their keys. Mixing glass with tissue keeps time left honest.
    keys = [f"tile-{i * i * _SHUFFLING_PRIME % 1009:04}-{i}" for i in range(len(tiles))]
    graph = {key: (partial(task, tile),) for key, tile in zip(keys, tiles, strict=True)}
    workers = max(1, min(worker_count(), len(tiles)))
    callers_threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(
            workers, "radhical", _use_threads, (worker_count() // workers,)
        ) as pool:
            return list(dask.threaded.get(graph, keys, pool=pool))
    finally:
        torch.set_num_threads(callers_threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # Or torch's first call in this thread would reset the count.
    torch.set_num_threads(count)
