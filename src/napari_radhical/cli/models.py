"""Commands that make and tune models."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from napari_radhical.cli import options
from napari_radhical.cli.options import DEFAULTS, declared
from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Thresholds
from napari_radhical.training.recipe import FINE_TUNING, Recipe, Stain

Folders = Annotated[
    list[Path],
    typer.Argument(help="Folders with images/, labels/ and optionally manifest.csv; or results."),
]
NewModel = Annotated[Path, typer.Option(help="The model file to write, ending in .safetensors.")]
FieldMpp = Annotated[float | None, typer.Option(help="Pixel size in µm where no manifest has one.")]
_RECIPE = Recipe()


def _with_defaults(name: str, **extra: Any) -> Any:
    defaults = f"{getattr(_RECIPE, name)}, or {getattr(FINE_TUNING, name)} with --from"
    return declared(Recipe, name, show_default=defaults, **extra)


def train(
    folders: Folders,
    out: NewModel,
    stain: Annotated[Stain, declared(Recipe, "stain")] = _RECIPE.stain,
    steps: Annotated[int | None, _with_defaults("steps", min=1)] = None,
    mosaic_side: Annotated[int | None, _with_defaults("mosaic_side", min=1)] = None,
    learning_rate: Annotated[float | None, _with_defaults("learning_rate")] = None,
    start: Annotated[str | None, typer.Option("--from", help="A model to go on from.")] = None,
    seed: Annotated[int, declared(Recipe, "seed", min=0)] = _RECIPE.seed,
    mpp: FieldMpp = None,
    device: options.Device = DEFAULTS.device,
) -> None:
    """Train a cascade on the folders' train split. Run it again to continue after a break."""
    from napari_radhical.cli.progress import progress_bar
    from napari_radhical.networks.model import load_model
    from napari_radhical.results.result import SUMMARY_FILE
    from napari_radhical.training import loop
    from napari_radhical.training.fields import read_fields
    from napari_radhical.training.fine_tuning import fine_tune, read_corrected_fields

    given = {"steps": steps, "mosaic_side": mosaic_side, "learning_rate": learning_rate}
    changes = {name: value for name, value in given.items() if value is not None}
    recipe = (FINE_TUNING if start else _RECIPE).changed(stain=stain, seed=seed, **changes)
    model = load_model(start, device, full_precision=True) if start else None
    results = [folder for folder in folders if (folder / SUMMARY_FILE).is_file()]
    data_sets = [folder for folder in folders if folder not in results]
    fields = read_fields(data_sets, "train", mpp) if data_sets else []
    fields += [field for folder in results for field in read_corrected_fields(folder)]
    with progress_bar(f"Preparing {len(fields)} fields", transient=False) as update:

        def show(step: int, loss: float) -> None:
            update(completed=step, total=recipe.steps, description=f"Loss {loss:.3f}")

        if model and results:
            outcome = fine_tune(model, fields, out, recipe, device, show).text()
        else:
            loop.train(fields, out, recipe, device, show, model)
            outcome = "Set its thresholds with radhical tune."
    typer.echo(f"Wrote {out}. {outcome}", err=True)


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
