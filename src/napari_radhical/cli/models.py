"""Commands that make and tune models."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_radhical.cli import options
from napari_radhical.cli.options import DEFAULTS, declared
from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Thresholds
from napari_radhical.training.recipe import GOING_ON_RATE, Recipe, Stain

Folders = Annotated[
    list[Path], typer.Argument(help="Folders with images/, labels/ and optionally manifest.csv.")
]
NewModel = Annotated[Path, typer.Option(help="The model file to write, ending in .safetensors.")]
FieldMpp = Annotated[float | None, typer.Option(help="Pixel size in µm where no manifest has one.")]
_RECIPE = Recipe()


def train(
    folders: Folders,
    out: NewModel,
    stain: Annotated[Stain, declared(Recipe, "stain")] = _RECIPE.stain,
    steps: Annotated[int, declared(Recipe, "steps", min=1)] = _RECIPE.steps,
    mosaic_side: Annotated[int, declared(Recipe, "mosaic_side", min=1)] = _RECIPE.mosaic_side,
    learning_rate: Annotated[float | None, declared(Recipe, "learning_rate")] = None,
    start: Annotated[str | None, typer.Option("--from", help="A model to go on from.")] = None,
    seed: Annotated[int, declared(Recipe, "seed", min=0)] = _RECIPE.seed,
    mpp: FieldMpp = None,
    device: options.Device = DEFAULTS.device,
) -> None:
    """Train a cascade on the folders' train split. Run it again to continue after a break."""
    from napari_radhical.cli.progress import progress_bar
    from napari_radhical.networks.model import load_model
    from napari_radhical.training import loop
    from napari_radhical.training.fields import read_fields

    recipe = _RECIPE.changed(
        stain=stain,
        steps=steps,
        mosaic_side=mosaic_side,
        learning_rate=learning_rate or (GOING_ON_RATE if start else _RECIPE.learning_rate),
        seed=seed,
    )
    model = load_model(start, "cpu", full_precision=True) if start else None
    fields = read_fields(folders, "train", mpp)
    with progress_bar(f"Preparing {len(fields)} fields", transient=False) as update:

        def show(step: int, loss: float) -> None:
            update(completed=step, total=steps, description=f"Loss {loss:.3f}")

        loop.train(fields, out, recipe, device, show, model)
    typer.echo(f"Wrote {out}. Set its thresholds with radhical tune.", err=True)


def tune(
    folders: Folders,
    out: NewModel,
    model: options.Model = DEFAULTS.model,
    loss: Annotated[
        float, typer.Option(help="Percent of the naive F-score that may go.", min=0, max=20)
    ] = 1.0,
    final: Annotated[float | None, declared(Thresholds, "final", min=0, max=1)] = None,
    confidence: Annotated[float | None, declared(Thresholds, "confidence", min=0, max=1)] = None,
    split: Annotated[
        Literal["train", "validation"], typer.Option(help="The fields to tune on.")
    ] = "train",
    mpp: FieldMpp = None,
    device: options.Device = DEFAULTS.device,
) -> None:
    """Search for the fastest thresholds, and write a copy of the model that has them."""
    from napari_radhical.cli.progress import progress_bar
    from napari_radhical.networks.model import load_model, save_model
    from napari_radhical.training import tuning
    from napari_radhical.training.fields import read_fields

    if out.exists():
        raise RadhicalError(f"{out}: a model is never overwritten. Choose another name.")
    loaded = load_model(model, device, full_precision=True)
    fields = read_fields(folders, split, mpp)
    given = {"final": final, "confidence": confidence}
    fixed = {name: value for name, value in given.items() if value is not None}
    with progress_bar("Trying thresholds") as update:
        card = tuning.tune(loaded, fields, loss / 100, lambda: update(advance=1), fixed)
    save_model(card.changed(name=out.stem), loaded.networks, out)
    typer.echo(json.dumps(card.model_dump(include={"presets", "tuning"}), indent=2))
