"""Running cases to their reports, one or a cohort of them."""

import threading
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari_radhical.cases.case import Case
from napari_radhical.cases.cohort import CohortCase, read_cohort
from napari_radhical.cases.running import score_case
from napari_radhical.cases.storage import CASE_FILE, open_case, save_case
from napari_radhical.cli.batch import Batch, Item, Outcome
from napari_radhical.cli.inputs import export
from napari_radhical.clinical.assessment import unread_text
from napari_radhical.clinical.markers import MARKER_NAMES
from napari_radhical.errors import RadhicalError
from napari_radhical.files import explained_write_errors
from napari_radhical.pipeline.cluster import connected
from napari_radhical.pipeline.control import Control
from napari_radhical.report.files import write_report
from napari_radhical.report.model import Report
from napari_radhical.slides.annotations import Origin
from napari_radhical.spreadsheets import write_rows

_drawing = threading.Lock()  # matplotlib's fonts are shared between threads.
_COHORT_COLUMNS = (
    *("case", "subtype", "provisional", "candidates"),
    *(f"{marker}{part}" for marker in MARKER_NAMES for part in ("", "_status", "_cells")),
    *("ish", "flags", "folder", "error"),
)


class Delivery(NamedTuple):
    out: Path
    exports: list[str]
    origin: Origin | None
    scheduler: str | None


def run_case(case: Case, delivery: Delivery) -> bool:
    """Whether it succeeded."""
    return not _run([Item(case.name, partial(_report, case, delivery, {}))], delivery)[0].errors


def run_cohort(table: Path, template: Case, defaults: dict[str, Any], delivery: Delivery) -> bool:
    """Whether every case succeeded."""

    def work(entry: CohortCase, row: dict[str, object], control: Control) -> Outcome:
        if entry.problems:
            return Outcome("failed", "", entry.problems)
        own = delivery._replace(out=delivery.out / entry.folder_name)
        # A copy, so that a finished case's cells leave memory.
        outcome = _report(entry.case.snapshot(), own, row, control)
        row["folder"] = entry.folder_name
        return outcome

    entries = read_cohort(table, template, defaults, delivery.origin)
    rows: list[dict[str, object]] = [{"case": entry.case.name} for entry in entries]
    items = [Item(e.case.name, partial(work, e, row)) for e, row in zip(entries, rows, strict=True)]
    for row, outcome in zip(rows, _run(items, delivery), strict=True):
        row["error"] = " ".join(outcome.errors)
    write_rows(delivery.out / "cohort.csv", _COHORT_COLUMNS, rows)
    return not any(row["error"] for row in rows)


def _run(items: list[Item], delivery: Delivery) -> list[Outcome]:
    with connected(delivery.scheduler) as client:
        return Batch(items, client).run()


def _report(case: Case, delivery: Delivery, row: dict[str, object], control: Control) -> Outcome:
    """It also fills in the case's `row` of a cohort's table."""
    out = delivery.out
    if (out / CASE_FILE).exists() and open_case(out).saved_by_hand:
        raise RadhicalError(f"{out}: it holds a case saved from the viewer. Choose another folder.")
    with explained_write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
    score_case(case, control, out)
    results = [(image, image.result) for _, image in case.images() if image.result is not None]
    errors = [image.error for _, image in case.images() if image.error]
    state = "failed" if errors else "done"
    if not errors and all(result.was_finished for _, result in results):
        state = "skipped"
    save_case(case, out)
    for image, result in results:
        export(result, delivery.exports, delivery.origin)
        if result.unread:
            errors.append(f"{image.path}: {unread_text(result.unread_mm2)}")
            state = "failed" if state == "failed" else "incomplete"
    with _drawing:
        report = write_report(case, out)
    row |= _cohort_row(report)
    return Outcome(state, f"{report.decision.headline}: {out / 'report.pdf'}", errors)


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
