"""A report as report.json, report.html and report.pdf."""

import base64
import json
from contextlib import ExitStack
from pathlib import Path

import jinja2

from napari_radhical.cases.case import Case
from napari_radhical.cases.report_files import (
    REPORT_HTML,
    REPORT_JSON,
    REPORT_PDF,
    reported_content,
    require_same_patient,
    supersede_report,
)
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing
from napari_radhical.report.model import REGION_LEGEND, Report
from napari_radhical.report.pdf import render_pdf
from napari_radhical.report.pictures import Pictures, pictures_of


def write_report(case: Case, folder: str | Path) -> Report:
    """Write a case's report.json, report.html and report.pdf.

    An image that has no score is flagged. A different report that is in the folder already is
    moved into `superseded`.

    Returns
    -------
    Report
        With the subtype in its `decision`.

    Raises
    ------
    RadhicalError
        If a score is out of date, or the folder holds another patient's report.

    Examples
    --------
    >>> case = Case(name="B-103")
    >>> case.add("er", "er.svs", all_cells=True)
    >>> score_case(case)
    >>> write_report(case, "B-103").decision.headline
    'Undecided'
    """
    folder = Path(folder)
    for _, image in case.outdated():
        if image.result is not None and not image.error:
            why = ", as its file has been replaced" * image.is_replaced
            raise RadhicalError(
                f"The score of {image.name} is out of date{why}. Score the case again."
            )
    require_same_patient(case, folder)
    report = Report.of(case)
    pictures = {marker: pictures_of(section) for marker, section in report.sections.items()}
    document = report.to_json()
    contents = {
        REPORT_JSON: json.dumps(document, indent=2, allow_nan=False).encode() + b"\n",
        REPORT_HTML: render_html(report, pictures).encode(errors="replace"),
        REPORT_PDF: render_pdf(report, pictures),
    }
    with ExitStack() as files:  # None is replaced until all three are written.
        for name, content in contents.items():
            files.enter_context(replacing(folder / name)).write_bytes(content)
        if reported_content(folder) != document["case_sha256"]:
            supersede_report(folder)
    return report


def render_html(report: Report, pictures: dict[Marker, Pictures]) -> str:
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template = environment.get_template("report.html")
    return template.render(report=report, pictures=pictures, region_legend=REGION_LEGEND)
