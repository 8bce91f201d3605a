"""The reports in a folder: none is destroyed, and none is left beside a case that has changed."""

import itertools
from datetime import datetime
from pathlib import Path
from typing import Any

from napari_radhical.cases.case import Case
from napari_radhical.errors import RadhicalError
from napari_radhical.files import explained_write_errors, json_fields_in

REPORT_JSON, REPORT_HTML, REPORT_PDF = "report.json", "report.html", "report.pdf"
SUPERSEDED_FOLDER = "superseded"


def reported_content(folder: Path) -> str | None:
    """The `content_sha256` of the case that the folder's report shows, if the report says."""
    return json_fields_in(folder / REPORT_JSON).get("case_sha256")


def supersede_report(folder: Path) -> None:
    """Move the folder's report into a subfolder, under the time at which it was written."""
    # The PDF goes first, as it is the one that a reader may hold open.
    files = [folder / name for name in (REPORT_PDF, REPORT_HTML, REPORT_JSON)]
    if not (files := [file for file in files if file.is_file()]):
        return
    written = f"{datetime.fromtimestamp(files[0].stat().st_mtime):%Y-%m-%d %H-%M-%S}"
    archive = folder / SUPERSEDED_FOLDER
    stems = (written if n == 1 else f"{written} ({n})" for n in itertools.count(1))
    stem = next(stem for stem in stems if not any(archive.glob(f"{stem}.*")))
    for file in files:
        with explained_write_errors(file):
            archive.mkdir(exist_ok=True)
            file.rename(archive / f"{stem}{file.suffix}")


def require_same_patient(case: Case, folder: Path) -> None:
    """A report is taken for this patient's if it has the case's name, or one of its slides."""
    report = json_fields_in(folder / REPORT_JSON)
    if "markers" not in report or case.folder == folder.absolute():
        return
    theirs = _fingerprints_in(report)
    ours = {image.fingerprint for slides in case.stains.values() for image in slides.images}
    has_same_name = report.get("case") == case.name and bool(case.name or not theirs)
    if not (has_same_name or ours & theirs):
        raise RadhicalError(
            f"{folder}: it holds the report of another case, {report.get('case') or 'unnamed'}. "
            "Choose or make another folder."
        )


def _fingerprints_in(report: dict[str, Any]) -> set[str]:
    images = (image for marker in report["markers"].values() for image in marker["images"])
    return {image["fingerprint"] for image in images if image.get("fingerprint")}
