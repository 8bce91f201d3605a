"""A report as report.json, report.html and report.pdf."""

import base64
import json
from contextlib import ExitStack
from pathlib import Path

import jinja2

from napari_radhical.cases.case import Case
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing
from napari_radhical.report.model import REGION_LEGEND, Report
from napari_radhical.report.pdf import render_pdf
from napari_radhical.report.pictures import Pictures, pictures_of


def write_report(case: Case, folder: str | Path) -> Report:
    """Images with no score are flagged; a score that is out of date is refused."""
    if stale := [image.name for _, image in case.outdated() if image.result is not None]:
        raise RadhicalError(f"The score of {stale[0]} is out of date. Run the case again first.")
    report = Report.of(case)
    pictures = {marker: pictures_of(section) for marker, section in report.sections.items()}
    contents = {
        "report.json": json.dumps(report.to_json(), indent=2, allow_nan=False).encode() + b"\n",
        "report.html": render_html(report, pictures).encode(errors="replace"),
        "report.pdf": render_pdf(report, pictures),
    }
    with ExitStack() as files:  # None is replaced until all three are written.
        for name, content in contents.items():
            files.enter_context(replacing(Path(folder) / name)).write_bytes(content)
    return report


def render_html(report: Report, pictures: dict[Marker, Pictures]) -> str:
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template = environment.get_template("report.html")
    return template.render(report=report, pictures=pictures, region_legend=REGION_LEGEND)
