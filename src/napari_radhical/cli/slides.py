"""Commands that show, describe and analyse slides."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_radhical.cli import options
from napari_radhical.cli.options import DEFAULTS
from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Settings


def view(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Slides, results or a case. Without any, a sample.")
    ] = None,
    mpp: options.Mpp = None,
) -> None:
    """Open napari with the plugin's panels."""
    if find_spec("napari") is None:
        raise RadhicalError('napari is not installed. Run: pip install "napari[pyqt6]"')
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        raise RadhicalError("There is no display for a window. Use radhical segment, or xvfb-run.")
    from napari_radhical.plugin.app import run_app

    run_app(paths or [], mpp)


def info(slide: Annotated[Path, typer.Argument(help="A slide or an image.")]) -> None:
    """Print a slide's size, pixel size, levels and format as JSON."""
    from napari_radhical.slides.opening import open_slide

    typer.echo(json.dumps(open_slide(slide).info(), indent=2))


def segment(
    inputs: options.Inputs,
    out: options.Out,
    mpp: options.Mpp = None,
    region: options.RegionFile = None,
    model: options.Model = DEFAULTS.model,
    type_model: options.TypeModel = None,
    preset: options.PresetName = DEFAULTS.preset,
    naive: options.Naive = DEFAULTS.naive,
    device: options.Device = DEFAULTS.device,
    full_precision: options.FullPrecision = DEFAULTS.full_precision,
    detections: options.DetectionsFile = None,
    origin: options.OriginName = None,
    scheduler: options.Scheduler = None,
    export: options.Export = "",
) -> None:
    """Find the nuclei of each input, and their types."""
    from napari_radhical.pipeline import api
    from napari_radhical.slides.regions import read_region

    settings = Settings(
        model=model,
        type_model=type_model or DEFAULTS.type_model,
        preset=preset,
        naive=naive,
        device=device,
        full_precision=full_precision,
    )
    outlines = read_region(region, origin) if region else None
    analyse = partial(api.segment, out=out, mpp=mpp, region=outlines, settings=settings)
    _run(inputs, analyse, settings, mpp, detections, origin, scheduler, export)


def score(
    inputs: options.Inputs,
    marker: Annotated[str, typer.Option(help="er, pr, ki67 or her2.", callback=options.marker)],
    out: options.Out,
    all_cells: options.AllCells = False,
    confirm_despite: options.ConfirmDespite = None,
    mpp: options.Mpp = None,
    region: options.RegionFile = None,
    lab_preset: options.LabPreset = None,
    classifier: options.Classifier = None,
    model: options.ScoreModel = None,
    type_model: options.TypeModel = None,
    preset: options.ScorePreset = None,
    device: options.Device = DEFAULTS.device,
    full_precision: options.FullPrecision = DEFAULTS.full_precision,
    detections: options.DetectionsFile = None,
    origin: options.OriginName = None,
    scheduler: options.Scheduler = None,
    export: options.Export = "",
) -> None:
    """Grade the cells of each input, and give the marker's clinical score."""
    from napari_radhical.pipeline import api
    from napari_radhical.slides.regions import read_region

    settings = options.score_settings(
        lab_preset, classifier, model, type_model, preset, device, full_precision
    )
    outlines = read_region(region, origin) if region else None
    choices = {"mpp": mpp, "region": outlines, "all_cells": all_cells, "settings": settings}
    analyse = partial(api.score, marker=marker, out=out, **choices)  # type: ignore[arg-type]
    _run(inputs, analyse, settings, mpp, detections, origin, scheduler, export, confirm_despite)


def _run(
    inputs: list[Path],
    analyse: Callable[..., Any],
    settings: Settings,
    mpp: float | None,
    detections: Path | None,
    origin: options.OriginName,
    scheduler: str | None,
    export: str,
    confirm_despite: list[str] | None = None,
) -> None:
    from napari_radhical.cli.inputs import analyse_inputs, confirmed
    from napari_radhical.pipeline.detections import Detections
    from napari_radhical.slides.formats import slides_at
    from napari_radhical.slides.opening import open_slide

    exports = options.export_kinds(export)
    options.check_model(settings, scheduler)
    if detections:
        if len(slides := [path for given in inputs for path in slides_at(given)]) != 1:
            raise typer.BadParameter("they belong to one slide.", param_hint="--detections")
        imported = Detections.given(detections, open_slide(slides[0], mpp), origin)
        analyse = partial(analyse, detections=imported)
    analyse_inputs(
        inputs,
        lambda p, control: confirmed(analyse(p, control=control), confirm_despite or []),
        exports,
        origin,
        scheduler,
    )
