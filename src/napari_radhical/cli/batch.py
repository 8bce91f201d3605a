"""Many inputs or cases in one run, so that one that fails stops none of the others."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import groupby
from typing import Any, NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from napari_radhical.cli.progress import new_bars
from napari_radhical.errors import CancelledError, RadhicalError
from napari_radhical.pipeline.cluster import has_workers
from napari_radhical.pipeline.control import Control, Progress
from napari_radhical.pipeline.execution import worker_count
from napari_radhical.text import printable

_AT_ONCE_ON_A_CLUSTER = 4  # So that workers go on with the next slide while one is being stored.


class Outcome(NamedTuple):
    state: str  # done, skipped, incomplete or failed
    text: str
    errors: Sequence[str] = ()


class Item(NamedTuple):
    name: str
    work: Callable[[Control], Outcome]
    is_small: bool = False  # too small to keep the cores busy by itself
    has_namesake: bool = False  # Such items take turns, so that their folders never swap.


class Batch:
    def __init__(self, items: Sequence[Item], client: Any = None) -> None:
        self._items, self._client = items, client
        self._bars, self._cancelled = new_bars(), threading.Event()
        self._shares, self._started = [0.0] * len(items), time.perf_counter()
        self._overall = self._bars.add_task("All", total=len(items), visible=len(items) > 1)

    def run(self) -> list[Outcome]:
        """Small items that follow each other run side by side, a core to each."""
        outcomes: list[Outcome] = []
        if self._client and not has_workers(self._client):
            self._say("The scheduler has no worker yet. Waiting for one.")
        with self._bars:
            for width, group in groupby(range(len(self._items)), self._width):
                numbers = list(group)
                outcomes += self._run_together(numbers, min(width, len(numbers)))
        if len(outcomes) > 1:
            self._bars.console.print(self._table(outcomes))
        return outcomes

    def _width(self, number: int) -> int:
        item = self._items[number]
        if self._client and not item.has_namesake:
            return _AT_ONCE_ON_A_CLUSTER
        return worker_count() if item.is_small and not item.has_namesake else 1

    def _run_together(self, numbers: list[int], width: int) -> list[Outcome]:
        with ThreadPoolExecutor(width) as pool:
            try:
                return list(pool.map(lambda number: self._attempt(number, width > 1), numbers))
            except BaseException:  # Ctrl+C, above all
                self._cancelled.set()
                raise

    def _attempt(self, number: int, has_company: bool) -> Outcome:
        item = self._items[number]
        bar = self._bars.add_task(printable(item.name), total=None)

        def follow(now: Progress) -> None:
            self._bars.update(bar, completed=now.done, total=now.total)
            self._advance(number, 0.99 * now.done / max(1, now.total))

        control = Control(follow, self._cancelled, self._client, has_company=has_company)
        try:
            control.check()
            outcome = item.work(control)
        except CancelledError:
            raise
        except RadhicalError as error:
            outcome = Outcome("failed", "", [str(error)])
        except Exception as error:  # Even a fault of ours must not end a night's run.
            outcome = Outcome("failed", "", [f"{item.name}: {type(error).__name__}: {error}"])
        self._bars.remove_task(bar)
        self._advance(number, 1)
        for error_text in outcome.errors:
            self._say(f"Error: {error_text}")
        if outcome.text:
            self._say(f"{item.name}: {outcome.text}{self._position()}")
        return outcome

    def _advance(self, number: int, share: float) -> None:
        self._shares[number] = share
        self._bars.update(self._overall, completed=sum(self._shares))

    def _position(self) -> str:
        """For a log, which shows no bars."""
        done, total = self._shares.count(1), len(self._items)
        left_s = Progress(done, total, time.perf_counter() - self._started).left_s or 0
        return f" ({done} of {total}; {timedelta(seconds=round(left_s))} left)" * (done < total)

    def _say(self, text: str) -> None:
        self._bars.console.print(Text(printable(text)), soft_wrap=True)

    def _table(self, outcomes: list[Outcome]) -> Table:
        states = [outcome.state for outcome in outcomes]
        tally = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
        table = Table(box=box.SIMPLE_HEAD, caption=tally, caption_justify="left")
        table.add_column("Outcome", no_wrap=True)
        table.add_column("Input", overflow="fold")
        for item, outcome in sorted(zip(self._items, outcomes, strict=True), key=_failures_last):
            table.add_row(outcome.state, Text(printable(item.name)))
        return table


def _failures_last(row: tuple[Item, Outcome]) -> bool:
    return bool(row[1].errors)
