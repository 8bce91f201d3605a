"""Options that several commands share. Those for settings take their help from the declaration."""

import gc
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel

from napari_radhical.clinical.markers import marker_named
from napari_radhical.clinical.withholding import CHECKS, as_check
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.settings import Preset, Settings


def declared(settings: type[BaseModel], name: str, *flags: str, **extra: Any) -> Any:
    return typer.Option(*flags, help=settings.model_fields[name].description, **extra)


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("it must be a number above 0.")
    return value


def _checks(flags: list[str] | None) -> list[str]:
    try:
        return [as_check(flag) for flag in flags or ()]
    except RadhicalError as error:
        raise typer.BadParameter(str(error)) from error


DEFAULTS = Settings()
Inputs = Annotated[list[Path], typer.Argument(help="Slides, images or folders of them.")]
Out = Annotated[Path, typer.Option(help="The folder that gets a result folder for each input.")]
Mpp = Annotated[
    float | None,
    typer.Option(help="Pixel size in µm, in place of the file's own.", callback=_positive),
]
RegionFile = Annotated[
    Path | None,
    typer.Option(help="Outlines of what to analyse: GeoJSON, or ImageScope or ASAP XML."),
]
DetectionsFile = Annotated[
    Path | None, typer.Option(help="QuPath's GeoJSON of cells, to use in place of the model's.")
]
OriginName = Annotated[
    Literal["bounds", "plane"] | None,
    typer.Option(
        help="Where regions, detections and exported GeoJSON count from: the scanned area, or the "
        "scanner's whole plane.",
        show_default="bounds, as in QuPath; plane for XML",
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler, whose workers do the work.")
]
Export = Annotated[str, typer.Option(help="More files to write: labels, geojson, parquet.")]
Model = Annotated[str, declared(Settings, "model")]
TypeModel = Annotated[str | None, declared(Settings, "type_model", show_default="types")]
PresetName = Annotated[Preset, declared(Settings, "preset")]
Naive = Annotated[bool, declared(Settings, "naive", "--naive")]
FullPrecision = Annotated[bool, declared(Settings, "full_precision", "--full-precision")]
Device = Annotated[str, declared(Settings, "device")]
AllCells = Annotated[
    bool,
    typer.Option(
        "--all-cells", help="Count every cell, on your word that all are tumour: a final status."
    ),
]
ConfirmDespite = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FLAG",
        help="Your word that the slides are what they are said to be, despite this flag: "
        f"{', '.join(CHECKS)}. Repeatable.",
        callback=_checks,
    ),
]
LabPreset = Annotated[Path | None, typer.Option(help="Settings saved from the IHC panel.")]
Classifier = Annotated[
    Path | None, typer.Option(help="A tumour classifier from the Correct panel.")
]
ScoreModel = Annotated[str | None, declared(Settings, "model", show_default="ihc")]
ScorePreset = Annotated[Preset | None, declared(Settings, "preset", show_default="balanced")]


def marker(name: str) -> str:
    if (known := marker_named(name)) is None:
        raise typer.BadParameter("it must be er, pr, ki67 or her2.")
    return known.key


def optional_marker(name: str | None) -> str | None:
    return name and marker(name)


def export_kinds(option: str) -> list[str]:
    from napari_radhical.results.exports import check_kinds

    kinds = [kind.strip().lower() for kind in option.split(",") if kind.strip()]
    try:
        check_kinds(kinds)
    except RadhicalError as error:
        raise typer.BadParameter(str(error), param_hint="--export") from error
    return kinds


def check_model(settings: Settings, scheduler: str | None) -> None:
    """Once, rather than for each input. On a cluster the device is the workers' concern."""
    from napari_radhical.pipeline.api import load_models

    load_models(settings.changed(device="cpu") if scheduler else settings)
    gc.freeze()  # Or each full collection would spend 0.1 s on the libraries' objects.


def score_settings(
    lab_preset: Path | None,
    classifier: Path | None,
    model: str | None,
    type_model: str | None,
    preset: Preset | None,
    device: str,
    full: bool,
) -> ScoreSettings:
    """What is given on the command line outranks the lab preset."""
    settings = ScoreSettings.load(lab_preset) if lab_preset else ScoreSettings()
    if model not in (None, settings.model) or preset:
        settings = settings.changed(thresholds=None)
    return settings.changed(
        model=model or settings.model,
        type_model=type_model or settings.type_model,
        preset=preset or settings.preset,
        classifier=TumourClassifier.load(classifier) if classifier else settings.classifier,
        device=device,
        full_precision=full or settings.full_precision,
    )
