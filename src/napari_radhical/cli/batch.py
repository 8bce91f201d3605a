"""Running an analysis over many inputs, so that one bad file stops none of the others."""

from collections.abc import Callable
from pathlib import Path

import typer

from napari_radhical.analysis.execution import Control
from napari_radhical.cli.progress import progress_bar
from napari_radhical.errors import RadhicalError
from napari_radhical.results.exports import check_kinds
from napari_radhical.results.result import Result
from napari_radhical.slides.formats import images_in


def export_kinds(option: str) -> list[str]:
    kinds = [kind.strip().lower() for kind in option.split(",") if kind.strip()]
    try:
        check_kinds(kinds)
    except RadhicalError as error:
        raise typer.BadParameter(str(error), param_hint="--export") from error
    return kinds


def run_batch(
    inputs: list[Path],
    analyse: Callable[[Path, Control], Result],
    describe: Callable[[Result], str],
    exports: list[str],
) -> None:
    failed = False
    for given in dict.fromkeys(inputs):
        paths = images_in(given) if given.is_dir() else [given]
        if not paths:
            typer.echo(f"Error: {given}: this folder holds no slide or image.", err=True)
            failed = True
        for path in paths:
            try:
                with progress_bar(path.name) as update:
                    control = Control(lambda now: update(completed=now.done, total=now.total))
                    result = analyse(path, control)
                    result.export(*exports)
            except RadhicalError as error:
                typer.echo(f"Error: {error}", err=True)
                failed = True
            else:
                seconds = result.summary["seconds"]
                typer.echo(
                    f"{path}: {describe(result)}, {seconds:.1f} s: {result.folder}", err=True
                )
    if failed:
        raise typer.Exit(1)
