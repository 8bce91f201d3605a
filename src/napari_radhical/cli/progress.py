"""Progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console


def new_bars(transient: bool = True) -> bars.Progress:
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    silent = transient and not console.is_terminal
    return bars.Progress(
        *columns, console=console, transient=transient, disable=silent, speed_estimate_period=3600
    )


@contextmanager
def progress_bar(title: str, transient: bool = True) -> Iterator[Callable[..., None]]:
    """A bar, and the function that updates it."""
    with new_bars(transient) as bar:
        task = bar.add_task(title, total=None)
        yield lambda **state: bar.update(task, **state)
