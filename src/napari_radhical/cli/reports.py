"""Running cases to their reports, one or a cohort of them."""

from pathlib import Path
from typing import Any

import typer

from napari_radhical.analysis.execution import Control
from napari_radhical.cases.case import Case
from napari_radhical.cases.cohort import read_cohort
from napari_radhical.cases.running import score_case
from napari_radhical.cases.storage import CASE_FILE, open_case, save_case
from napari_radhical.cli.progress import progress_bar
from napari_radhical.clinical.markers import MARKER_NAMES
from napari_radhical.errors import RadhicalError
from napari_radhical.files import explained_write_errors
from napari_radhical.report.files import write_report
from napari_radhical.report.model import Report
from napari_radhical.spreadsheets import write_rows

_COHORT_COLUMNS = (
    *("case", "subtype", "provisional", "candidates"),
    *(f"{marker}{part}" for marker in MARKER_NAMES for part in ("", "_status", "_cells")),
    *("ish", "flags", "folder", "error"),
)


def run_case(case: Case, out: Path, exports: list[str]) -> Report:
    if (out / CASE_FILE).exists() and open_case(out).saved_by_hand:
        raise RadhicalError(f"{out}: it holds a case saved from the viewer. Choose another folder.")
    with explained_write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
    with progress_bar(case.name) as update:
        score_case(case, Control(lambda now: update(completed=now.done, total=now.total)))
    save_case(case, out)
    for _, image in case.images():
        if image.result is None:
            typer.echo(f"Error: {image.error}", err=True)
        else:
            image.result.export(*exports)
    report = write_report(case, out)
    typer.echo(f"{report.title}: {report.decision.headline}: {out / 'report.pdf'}", err=True)
    return report


def run_cohort(
    table: Path, template: Case, defaults: dict[str, Any], out: Path, exports: list[str]
) -> bool:
    """Whether every case succeeded."""
    entries, rows = read_cohort(table, template, defaults), []
    while entries:
        entry = entries.pop(0)  # So that a finished case's cells leave memory.
        row: dict[str, object] = {"case": entry.case.name}
        if not entry.problems:
            try:
                report = run_case(entry.case, out / entry.folder_name, exports)
                row |= _cohort_row(report) | {"folder": entry.folder_name}
            except RadhicalError as error:
                entry.problems.append(str(error))
        for problem in entry.problems:
            typer.echo(f"Error: {problem}", err=True)
        errors = [
            *entry.problems,
            *(image.error for _, image in entry.case.images() if image.error),
        ]
        rows.append(row | {"error": " ".join(errors)})
    write_rows(out / "cohort.csv", _COHORT_COLUMNS, rows)
    return not any(row["error"] for row in rows)


def _cohort_row(report: Report) -> dict[str, object]:
    decision = report.decision
    row: dict[str, object] = {
        "subtype": decision.subtype,
        "provisional": decision.provisional,
        "candidates": " ".join(decision.candidates),
        "ish": report.case.ish,
        "flags": " ".join(decision.flags),
    }
    for marker, section in report.sections.items():
        value, pooled = section.finding.value, section.finding.pooled
        row[marker] = value if value is None or isinstance(value, str) else round(float(value), 3)
        if pooled:
            row |= {f"{marker}_status": pooled.status, f"{marker}_cells": pooled.stained.total}
    return row
