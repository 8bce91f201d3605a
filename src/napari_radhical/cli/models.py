"""Commands that make, tune and judge models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from napari_radhical.cli import options
from napari_radhical.cli.options import DEFAULTS, declared
from napari_radhical.clinical.markers import ER, as_marker
from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Thresholds
from napari_radhical.text import printable
from napari_radhical.training import recipe as recipes
from napari_radhical.training.recipe import FINE_TUNING, Recipe, Selection, Stain

if TYPE_CHECKING:
    from napari_radhical.training.data.images import AnnotatedImage

Folders = Annotated[
    list[Path],
    typer.Argument(
        help="Folders with images/, labels/ or cells/, and optionally manifest.csv; or results."
    ),
]
NewModel = Annotated[Path, typer.Option(help="The model file to write, ending in .safetensors.")]
FieldMpp = Annotated[float | None, typer.Option(help="Pixel size in µm where no manifest has one.")]
AnyMarker = Annotated[
    str | None, typer.Option(help="er, pr, ki67 or her2.", callback=options.optional_marker)
]
_RECIPE = Recipe()


def _with_defaults(name: str, **extra: Any) -> Any:
    defaults = f"the method's own, or {getattr(FINE_TUNING, name)} with --from"
    return declared(Recipe, name, show_default=defaults, **extra)


def _fold_count(text: str | None) -> str | None:
    if text not in (None, "patients") and not (str(text).isdecimal() and int(str(text)) > 1):
        raise typer.BadParameter("it must be a number from 2, or patients.")
    return text


def train(
    folders: Folders,
    out: NewModel,
    method: Annotated[
        Literal["default", "paper", "laddernet", "unet", "types"],
        typer.Option(
            "--method",
            "--model",
            help=f"{Recipe.model_fields['method'].description} Or types, for cell types.",
        ),
    ] = _RECIPE.method,
    marker: AnyMarker = None,
    stain: Annotated[Stain | None, declared(Recipe, "stain")] = None,
    patches: Annotated[Selection, declared(Recipe, "patches")] = _RECIPE.patches,
    steps: Annotated[int | None, _with_defaults("steps", min=1)] = None,
    mosaic_side: Annotated[int | None, _with_defaults("mosaic_side", min=1)] = None,
    learning_rate: Annotated[float | None, _with_defaults("learning_rate")] = None,
    unaltered_share: Annotated[
        float | None, _with_defaults("unaltered_share", min=0, max=1)
    ] = None,
    start: Annotated[str | None, typer.Option("--from", help="A model to go on from.")] = None,
    folds: Annotated[
        str | None,
        typer.Option(
            help="Validate first: in this many folds by patient, or with patients leaving out one "
            "at a time.",
            callback=_fold_count,
        ),
    ] = None,
    seed: Annotated[int, declared(Recipe, "seed", min=0)] = _RECIPE.seed,
    mpp: FieldMpp = None,
    device: options.Device = DEFAULTS.device,
) -> None:
    """Train a model on the folders' train split. Run it again to continue after a break."""
    from napari_radhical.cli.progress import progress_bar
    from napari_radhical.cli.type_models import is_for_types, train_types
    from napari_radhical.networks.model import load_model
    from napari_radhical.training import loop
    from napari_radhical.training.fine_tuning import fine_tune

    _require_new(out)
    if method == "types" or is_for_types(folders, start):
        if folds:
            raise typer.BadParameter(
                "cell types are judged on a validation split.", param_hint="--folds"
            )
        train_types(folders, out, start, stain or "he", steps, learning_rate, seed, mpp)
        return
    model = load_model(start, device, full_precision=True) if start else None
    known_marker = as_marker(marker) if marker else ER
    usual = recipes.recipe_for(model.card.method if model else method, known_marker)
    classes = model.card.classes if model else recipes.ladder_classes(known_marker)
    fields = _read(folders, "train", mpp, recipes.membrane_class(classes))
    has_results = any(field.known is not None for field in fields)
    is_real = has_results or any(field.classes is not None for field in fields)
    given = {
        "steps": steps,
        "mosaic_side": mosaic_side,
        "learning_rate": learning_rate,
        "unaltered_share": unaltered_share,
    }
    recipe = (FINE_TUNING if model else usual).changed(
        stain=stain or ("he" if is_real else usual.stain),
        patches=patches,
        seed=seed,
        **{name: value for name, value in given.items() if value is not None},
    )
    with progress_bar(f"Preparing {len(fields)} fields", transient=False) as update:

        def show(step: int, loss: float) -> None:
            update(completed=step, total=recipe.steps, description=f"Loss {loss:.3f}")

        if folds:
            from napari_radhical.cli.figures import print_figures
            from napari_radhical.ihc.settings import ScoreSettings
            from napari_radhical.training.evaluation.folds import cross_validate, held_out_by_fold

            figures = cross_validate(
                fields,
                held_out_by_fold(fields, None if folds == "patients" else int(folds)),
                lambda some, path: loop.train(some, path, recipe, device, show, model),
                out.with_name(f"{out.stem}-folds-{loop.run_name(fields, recipe, model, folds)}"),
                ScoreSettings(device=device),
                known_marker if marker or usual.method in ("laddernet", "unet") else None,
                restain=recipe.stain == "ihc" and not is_real,
            )
        if model and has_results:
            outcome = fine_tune(model, fields, out, recipe, device, show).text()
        else:
            loop.train(fields, out, recipe, device, show, model)
            outcome = "Set its thresholds with radhical tune."
    if folds:
        print_figures({"mean of the folds": figures["mean"]}, figures)
    typer.echo(printable(f"Wrote {out}. {outcome}"), err=True)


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
    """Search for the fastest thresholds; write a copy of the model that has them, and a figure."""
    from napari_radhical.cli.progress import progress_bar
    from napari_radhical.networks.model import load_model, save_model
    from napari_radhical.pipeline.control import Control
    from napari_radhical.training.curves import draw_curves
    from napari_radhical.training.evaluation.restained import restained_fields
    from napari_radhical.training.fine_tuning import is_reviewed
    from napari_radhical.training.tuning import Tuner

    _require_new(out)
    loaded = load_model(model, device)
    fields = _read(folders, split, mpp, recipes.membrane_class(loaded.card.classes))
    is_real = any(field.known is not None or field.classes is not None for field in fields)
    if loaded.card.training.get("stain") == "ihc" and not is_real:
        fields = restained_fields(fields, loaded.card.classes)
    given = {"final": final, "confidence": confidence}
    fixed = {name: value for name, value in given.items() if value is not None}
    with progress_bar("Trying thresholds") as update:
        control = Control(lambda now: update(completed=now.done, total=now.total))
        tuner = Tuner(loaded, [f for f in fields if f.known is None or is_reviewed(f)], control)
        card = tuner.tuned_card(loss / 100, fixed)
        draw_curves(tuner.curves(), card.presets["balanced"], figure := out.with_suffix(".png"))
    save_model(card.changed(name=out.stem), load_model(model, "cpu", True).networks, out)
    typer.echo(json.dumps(card.model_dump(include={"presets", "tuning"}), indent=2))
    typer.echo(printable(f"Wrote {out} and {figure}."), err=True)


def evaluate(
    folders: Annotated[
        list[Path], typer.Argument(help="Folders with images/, and labels/, classes/ or cells/.")
    ],
    marker: AnyMarker = None,
    model: Annotated[
        str | None, declared(type(DEFAULTS), "model", show_default="he, or ihc with --marker")
    ] = None,
    preset: options.PresetName = DEFAULTS.preset,
    naive: options.Naive = DEFAULTS.naive,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        typer.Option(help="The fields to judge on.", show_default="validation, test, or else all"),
    ] = None,
    restain: Annotated[
        bool, typer.Option("--restain", help="Redraw the H&E fields as IHC, with known classes.")
    ] = False,
    whole_field: Annotated[bool, typer.Option("--whole-field", help="Ignore roi/.")] = False,
    all_cells: options.AllCells = False,
    type_model: options.TypeModel = None,
    mpp: FieldMpp = None,
    device: options.Device = DEFAULTS.device,
) -> None:
    """Judge a model: a table on standard error, and JSON on standard output."""
    from napari_radhical.cli.figures import print_figures
    from napari_radhical.cli.progress import progress_bar
    from napari_radhical.ihc.settings import ScoreSettings
    from napari_radhical.training.evaluation.judging import evaluate_folder

    chosen = model or ("ihc" if marker or restain else "he")
    settings = ScoreSettings(
        model=chosen,
        type_model=type_model or DEFAULTS.type_model,
        preset=preset,
        naive=naive,
        device=device,
    )
    with progress_bar("Judging") as update:
        figures = {
            str(folder): evaluate_folder(
                folder,
                settings,
                as_marker(marker) if marker else None,
                split=split,
                mpp=mpp,
                restain=restain,
                whole_field=whole_field,
                all_cells=all_cells,
                on_field=lambda: update(advance=1),
            )
            for folder in folders
        }
    print_figures({Path(name).name or name: found for name, found in figures.items()}, figures)


def _require_new(out: Path) -> None:
    if out.exists():
        raise RadhicalError(f"{out}: a model is never overwritten. Choose another name.")


def _read(
    folders: list[Path],
    split: Literal["train", "validation"],
    mpp: float | None,
    membrane: int | None,
) -> "list[AnnotatedImage]":
    from napari_radhical.results.summary import SUMMARY_FILE
    from napari_radhical.training.data.images import read_fields
    from napari_radhical.training.fine_tuning import read_corrected_fields

    results = [folder for folder in folders if (folder / SUMMARY_FILE).is_file()]
    data_sets = [folder for folder in folders if folder not in results]
    fields = read_fields(data_sets, split, mpp, membrane) if data_sets else []
    fields += [field for folder in results for field in read_corrected_fields(folder)]
    if not fields:
        raise RadhicalError(f"{results[0]}: nothing in it is corrected or marked as reviewed yet.")
    return fields
