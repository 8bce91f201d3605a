"""An evaluation's figures, for people and for programs."""

import json
from collections.abc import Iterator
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from napari_radhical.text import printable


def print_figures(columns: dict[str, dict[str, Any]], document: dict[str, Any]) -> None:
    flat = [dict(_flattened(figures)) for figures in columns.values()]
    table = Table("Measure", box=box.SIMPLE_HEAD)
    for title in columns:
        table.add_column(Text(printable(title)), justify="right", overflow="fold")
    for name in dict.fromkeys(name for figures in flat for name in figures):
        values = (figures.get(name) for figures in flat)
        table.add_row(name, *("" if value is None else str(value) for value in values))
    Console(stderr=True).print(table)
    typer.echo(json.dumps(document, indent=2))


def _flattened(figures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in figures.items():
        if isinstance(value, dict):
            yield from _flattened(value, "" if name == "classes" else f"{name}: ")
        else:
            yield prefix + name, value
