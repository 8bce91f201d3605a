"""Running cases to their reports, one or a cohort of them."""

import threading
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from napari_radhical.cases.case import Case
from napari_radhical.cases.cohort import CohortCase, read_cohort
from napari_radhical.cases.running import score_case
from napari_radhical.cases.storage import holds_reviewed_case, open_case, save_case
from napari_radhical.cli.batch import Batch, Item, Outcome
from napari_radhical.cli.inputs import export
from napari_radhical.clinical.assessment import unread_text
from napari_radhical.clinical.markers import MARKERS
from napari_radhical.files import locked
from napari_radhical.pipeline.cluster import connected
from napari_radhical.pipeline.control import Control
from napari_radhical.report.files import write_report
from napari_radhical.report.model import Report
from napari_radhical.slides.annotations import Origin
from napari_radhical.spreadsheets import write_rows

_drawing = threading.Lock()  # matplotlib's fonts are shared between threads.
_COHORT_COLUMNS = (
    *("case", "subtype", "provisional", "candidates"),
    *(f"{marker.key}{part}" for marker in MARKERS for part in ("", "_status", "_cells")),
    *("ish", "flags", "folder", "error", "reviewed"),
)


class Delivery(NamedTuple):
    out: Path
    exports: list[str]
    origin: Origin | None
    scheduler: str | None
    confirm_despite: list[str]


def run_case(case: Case, delivery: Delivery) -> bool:
    """Whether it succeeded."""
    return not _run([Item(case.name, partial(_report, case, delivery, {}))], delivery)[0].errors


def run_cohort(table: Path, template: Case, defaults: dict[str, Any], delivery: Delivery) -> bool:
    """Whether every case succeeded."""

    def work(entry: CohortCase, row: dict[str, object], control: Control) -> Outcome:
        despite = [*delivery.confirm_despite, *entry.confirm_despite]
        own = delivery._replace(out=delivery.out / entry.folder_name, confirm_despite=despite)
        if entry.problems and not holds_reviewed_case(own.out):
            return Outcome("failed", "", entry.problems)
        row["folder"] = entry.folder_name
        with locked(own.out):
            if not holds_reviewed_case(own.out):
                return _report(entry.case(), own, row, control)
            reviewed = open_case(own.out)
            entry.mark_shared_images(reviewed)
            outcome = _report(reviewed, own, row, control)
        ignored = _not_in(reviewed, entry.case())
        problems = [
            f"{own.out}: the reviewed case lacks the table's {what}. Add it in the viewer."
            for what in ignored
        ]
        return outcome._replace(
            text=f"reviewed, {outcome.text}", errors=[*outcome.errors, *entry.problems, *problems]
        )

    entries = read_cohort(table, template, defaults, delivery.origin)
    rows: list[dict[str, object]] = [{"case": entry.template.name} for entry in entries]
    items = [
        Item(e.template.name, partial(work, e, row)) for e, row in zip(entries, rows, strict=True)
    ]
    for row, outcome in zip(rows, _run(items, delivery), strict=True):
        row["error"] = " ".join(outcome.errors)
    write_rows(delivery.out / "cohort.csv", _COHORT_COLUMNS, rows)
    return not any(row["error"] for row in rows)


def _not_in(reviewed: Case, listed: Case) -> list[str]:
    """What the table has gained since a case was reviewed. The review is never changed for it."""
    lacking = ["ISH result"] if listed.ish and not reviewed.ish else []
    for key, slides in listed.stains.items():
        known = (*reviewed.stains[key].images, *reviewed.stains[key].removed)
        fingerprints, paths = {i.fingerprint for i in known}, {i.path.resolve() for i in known}
        lacking += [
            f"{slides.marker.name} image {image.name}"
            for image in slides.images
            if image.fingerprint not in fingerprints and image.path.resolve() not in paths
        ]
    return lacking


def _run(items: list[Item], delivery: Delivery) -> list[Outcome]:
    with connected(delivery.scheduler) as client:
        return Batch(items, client).run()


def _report(case: Case, delivery: Delivery, row: dict[str, object], control: Control) -> Outcome:
    """It also fills in the case's `row` of a cohort's table."""
    out = delivery.out
    with locked(out):
        outdated = [image for _, image in case.outdated()]
        score_case(case, control, out)
        case.confirm_despite(*delivery.confirm_despite)
        errors = [image.error for image in outdated if image.error]
        is_unchanged = all(i.result is not None and i.result.was_finished for i in outdated)
        state = "failed" if errors else "skipped" if is_unchanged else "done"
        save_case(case, out)
        with _drawing:
            report = write_report(case, out)
        for result in (result for section in report.sections.values() for result in section.scored):
            export(result, delivery.exports, delivery.origin)
            if result.unread:
                errors.append(f"{result.inputs.slide.source}: {unread_text(result.unread_mm2)}")
                state = "failed" if state == "failed" else "incomplete"
    row |= _cohort_row(report)
    withheld = [
        section.headline
        for section in report.sections.values()
        if section.finding.source is None and (p := section.finding.pooled) and p.withholding_flags
    ]
    text = f"{report.decision.headline}: {out / 'report.pdf'}"
    return Outcome(state, text + "".join(f" ({line})" for line in withheld), errors)


def _cohort_row(report: Report) -> dict[str, object]:
    decision = report.decision
    row: dict[str, object] = {
        "subtype": decision.subtype,
        "provisional": decision.provisional,
        "candidates": " ".join(decision.candidates),
        "ish": report.case.ish,
        "reviewed": report.case.saved_by_hand,
        "flags": " ".join(decision.flags),
    }
    for marker, section in report.sections.items():
        value, pooled = section.finding.value, section.finding.pooled
        row[marker.key] = (
            value if value is None or isinstance(value, str) else round(float(value), 3)
        )
        row[f"{marker.key}_status"] = section.finding.status
        row[f"{marker.key}_cells"] = pooled.stained.total if pooled else None
    return row
