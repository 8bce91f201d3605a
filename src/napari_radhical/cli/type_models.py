"""`radhical train` for a model of cell types."""

from contextlib import suppress
from pathlib import Path

import typer

from napari_radhical.cli.progress import progress_bar
from napari_radhical.errors import RadhicalError
from napari_radhical.networks.point_card import read_point_card
from napari_radhical.networks.point_model import load_type_model
from napari_radhical.text import printable
from napari_radhical.training.cell_types.fields import Source, read_typed_fields
from napari_radhical.training.cell_types.training import fit_type_model
from napari_radhical.training.data.images import DataSet
from napari_radhical.training.points.optimising import Schedule
from napari_radhical.training.recipe import Stain

_STEPS, _STEPS_FROM_A_MODEL = 6000, 1000
_LEARNING_RATE, _LEARNING_RATE_FROM_A_MODEL = 3e-3, 5e-4


def is_for_types(folders: list[Path], start: str | None) -> bool:
    """Whether the model to go on from is one of cell types, or the folders mark only points."""
    with suppress(RadhicalError):
        if start:
            return bool(read_point_card(start))
        return all(
            (f / "cells").is_dir() and not (d.masks or d.class_masks)
            for f, d in zip(folders, map(DataSet, folders), strict=True)
        )
    return False


def train_types(
    folders: list[Path],
    out: Path,
    start: str | None,
    stain: Stain,
    steps: int | None,
    learning_rate: float | None,
    seed: int,
    mpp: float | None,
) -> None:
    total = steps or (_STEPS_FROM_A_MODEL if start else _STEPS)
    rate = learning_rate or (_LEARNING_RATE_FROM_A_MODEL if start else _LEARNING_RATE)
    model = load_type_model(start, full_precision=True) if start else None
    with progress_bar("Finding the marked nuclei", transient=False) as update:
        fit_type_model(
            read_typed_fields([Source(folder, stain, mpp=mpp) for folder in folders]),
            out,
            Schedule(total, learning_rate=rate, seed=seed),
            model,
            progress=lambda step, loss: update(
                completed=step, total=total, description=f"Loss {loss:.3f}"
            ),
        )
    typer.echo(printable(f"Wrote {out}. Use it with --type-model."), err=True)
