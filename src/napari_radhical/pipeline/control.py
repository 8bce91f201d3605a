"""Following a run, and stopping it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from napari_radhical.errors import CancelledError
from napari_radhical.settings import Settings

AnySettings = TypeVar("AnySettings", bound=Settings)


class Progress(NamedTuple):
    done: int
    total: int
    elapsed_s: float

    @property
    def left_s(self) -> float | None:
        return self.elapsed_s * (self.total - self.done) / self.done if self.done else None


@dataclass(frozen=True)
class Control:
    """How a caller follows a run, and stops it.

    Parameters
    ----------
    on_progress
        Called from worker threads with the tiles that are `done`, their `total`, and `left_s`.

    Attributes
    ----------
    cancelled : threading.Event
        Setting it stops the run, which then raises a `RadhicalError`. Finished tiles are kept.

    Examples
    --------
    >>> seen = []
    >>> result = segment("slide.svs", control=Control(seen.append))
    >>> seen[-1].done == seen[-1].total
    True
    """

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
        """For one of `total` runs, after `done` of them. It reports the progress of them all."""

        def report(part: Progress) -> None:
            hundredths = 100 * done + 100 * part.done // max(1, part.total)
            self.on_progress(Progress(hundredths, 100 * total, time.perf_counter() - started))

        return replace(self, on_progress=report)


def with_client(control: Control | None, client: Any) -> Control:
    control = control or Control()
    return replace(control, client=client) if client else control


def split_devices(control: Control, settings: AnySettings) -> tuple[Control, AnySettings]:
    """With a cluster the device is the workers'; the machine that sends the work may have none."""
    if not control.client:
        return control, settings
    return replace(control, workers_device=settings.device), settings.changed(device="cpu")
