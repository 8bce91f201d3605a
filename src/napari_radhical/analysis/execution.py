"""Running one function over many tiles through dask, with progress and cancelling."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask.local
import torch
from dask.system import CPU_COUNT

from napari_radhical.analysis.memory import keep_freed_memory
from napari_radhical.errors import CancelledError
from napari_radhical.settings import Settings

Item = TypeVar("Item")
Answer = TypeVar("Answer")
AnySettings = TypeVar("AnySettings", bound=Settings)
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
    client: Any = None  # of dask.distributed; without one, tiles run in this process's threads
    workers_device: str = "auto"
    has_company: bool = False  # Other runs share the cores, so a tile takes only one.
    unfinished_in: Path | None = None  # keeps the tiles of a run that has no folder of its own
    tag: str = ""  # Results of one slide with different tags get different folders.

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError("The run was cancelled.")

    def for_part(self, done: int, total: int, started: float) -> "Control":
        """One that reports a part's progress as the whole's, in hundredths of a part."""

        def report(part: Progress) -> None:
            hundredths = 100 * done + 100 * part.done // max(1, part.total)
            self.on_progress(Progress(hundredths, 100 * total, time.perf_counter() - started))

        return replace(self, on_progress=report)


def controlled(
    control: Control | None, client: Any, settings: AnySettings
) -> tuple[Control, AnySettings]:
    """With a cluster the device is the workers'; the machine that sends the work may have none."""
    control = control or Control()
    if not (client := client or control.client):
        return control, settings
    remote = replace(control, client=client, workers_device=settings.device)
    return remote, settings.changed(device="cpu")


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
