"""Commands that end in a subtype."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from napari_radhical.cases import typed
from napari_radhical.cli import options
from napari_radhical.cli.options import DEFAULTS
from napari_radhical.clinical.findings import ControlState, parse_value
from napari_radhical.clinical.her2 import Ish
from napari_radhical.clinical.markers import ER, HER2, KI67, MARKERS, PR, Marker, marker_named
from napari_radhical.clinical.subtypes import Rules
from napari_radhical.errors import RadhicalError

Percent = Annotated[str | None, typer.Option(help="Percent of cells stained.")]
Slides = Annotated[
    list[Path] | None, typer.Option(help="A slide or a folder of fields. Repeatable.")
]
IshResult = Annotated[Ish | None, typer.Option(help="HER2's ISH result.", case_sensitive=False)]
RuleSet = Annotated[Rules, typer.Option(help="Whose definitions to use.", case_sensitive=False)]


def subtype(
    er: Percent = None,
    pr: Percent = None,
    ki67: Percent = None,
    her2: Annotated[str | None, typer.Option(help="0, 1+, 2+ or 3+.")] = None,
    ish: IshResult = None,
    rules: RuleSet = "st-gallen-2013",
) -> None:
    """Print the subtype for typed values, as JSON. Leave out what is not known."""
    try:
        decision = typed.subtype(er, pr, ki67, her2, ish, rules)
    except RadhicalError as error:
        raise typer.BadParameter(str(error)) from error
    typer.echo(json.dumps(decision.to_json(), indent=2))


def case(
    out: Annotated[Path, typer.Option(help="The folder for the report and the results.")],
    er: Slides = None,
    pr: Slides = None,
    ki67: Slides = None,
    her2: Slides = None,
    cohort: Annotated[
        Path | None,
        typer.Option(
            help="A CSV of case, marker and path; optionally mpp, region, ish and confirm_despite."
        ),
    ] = None,
    name: Annotated[str, typer.Option(help="The case's name on its report.")] = "",
    ish: IshResult = None,
    rules: RuleSet = "st-gallen-2013",
    control: Annotated[
        list[str] | None, typer.Option(help="MARKER=present, absent or failed. Repeatable.")
    ] = None,
    override: Annotated[
        list[str] | None, typer.Option(help="MARKER=VALUE: the pathologist's own. Repeatable.")
    ] = None,
    comment: Annotated[str, typer.Option(help="Printed on the report.")] = "",
    all_cells: options.AllCells = False,
    confirm_despite: options.ConfirmDespite = None,
    mpp: options.Mpp = None,
    region: Annotated[
        list[str] | None, typer.Option(help="Outlines of the tumour: FILE for all, or MARKER=FILE.")
    ] = None,
    lab_preset: options.LabPreset = None,
    classifier: options.Classifier = None,
    model: options.ScoreModel = None,
    type_model: options.TypeModel = None,
    preset: options.ScorePreset = None,
    device: options.Device = DEFAULTS.device,
    full_precision: options.FullPrecision = DEFAULTS.full_precision,
    origin: options.OriginName = None,
    scheduler: options.Scheduler = None,
    export: options.Export = "",
) -> None:
    """Score a patient's markers and report the subtype; or do so for every case of a cohort."""
    paths: dict[Marker, list[Path]] = {
        ER: er or [],
        PR: pr or [],
        KI67: ki67 or [],
        HER2: her2 or [],
    }
    if cohort and (any(paths.values()) or name or ish or control or override or region):
        raise typer.BadParameter("a cohort's slides, names, regions and ISH come from its table.")
    if not (cohort or any(paths.values())):
        raise typer.BadParameter("give --er, --pr, --ki67 and --her2, or --cohort.")
    controls, overrides = _by_marker(control, _control), _by_marker(override, parse_value)

    from napari_radhical.cases.case import Case
    from napari_radhical.cli.reports import Delivery, run_case, run_cohort
    from napari_radhical.slides.regions import read_region

    delivery = Delivery(out, options.export_kinds(export), origin, scheduler, confirm_despite or [])
    settings = options.score_settings(
        lab_preset, classifier, model, type_model, preset, device, full_precision
    )
    options.check_model(settings, scheduler)
    made = Case(name=name or out.resolve().name, ish=ish, rules=rules, comment=comment)
    for slides in made.stains.values():
        slides.settings, slides.override = settings, overrides.get(slides.marker)
        slides.control = controls.get(slides.marker, slides.control)
    defaults = {"mpp": mpp, "all_cells": all_cells}
    if cohort:
        raise typer.Exit(int(not run_cohort(cohort, made, defaults, delivery)))
    regions = _region_files(region or [])
    for marker, given in paths.items():
        outlines = read_region(regions[marker], origin) if marker in regions else None
        for path in given:
            made.add(marker, path, region=outlines, **defaults)
    raise typer.Exit(int(not run_case(made, delivery)))


def _control(marker: Marker, text: str) -> str:
    if text.lower() not in get_args(ControlState):
        raise ValueError(f"{text!r} is not a state of controls. Use present, absent or failed.")
    return text.lower()


def _by_marker(pairs: list[str] | None, parse: Callable[[Marker, str], Any]) -> dict[Marker, Any]:
    values = {}
    for pair in pairs or []:
        name, _, text = pair.partition("=")
        if (marker := marker_named(name)) is None:
            raise typer.BadParameter(f"{pair!r} must start with a marker, as in er=…")
        try:
            values[marker] = parse(marker, text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error
    return values


def _region_files(given: list[str]) -> dict[Marker, str]:
    named = [text for text in given if "=" in text and marker_named(text.partition("=")[0])]
    shared = [text for text in given if text not in named]
    if len(shared) > 1:
        raise typer.BadParameter("say whose each region is, as in --region er=FILE.")
    everyone = dict.fromkeys(MARKERS, shared[0]) if shared else {}
    return everyone | _by_marker(named, lambda marker, text: text)
