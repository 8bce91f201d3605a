"""Progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console


@contextmanager
def progress_bar(title: str, transient: bool = True) -> Iterator[Callable[..., None]]:
    """A bar, and the function that updates it."""
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    silent = transient and not console.is_terminal
    with bars.Progress(*columns, console=console, transient=transient, disable=silent) as bar:
        task = bar.add_task(title, total=None)
        yield lambda **state: bar.update(task, **state)
