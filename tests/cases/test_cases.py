import base64
import csv
import io
import json
import re
import shutil

import numpy as np
import pypdf
import pytest
import tifffile
from PIL import Image

from napari_radhical import Case, RadhicalError, open_case, save_case, score_case, write_report
from napari_radhical.cases.storage import relocate
from napari_radhical.cases.suggesting import suggest_markers
from napari_radhical.clinical.markers import ER, KI67
from napari_radhical.report.model import Report

NAME = "<b>Müller 病理"


def options_for(patient):
    return [
        part
        for marker in ("er", "pr", "ki67", "her2")
        for part in (f"--{marker}", patient / marker)
    ]


def test_a_case_from_the_command_line_has_a_report_in_three_forms(radhical, patient, tmp_path):
    extras = [
        "--name",
        NAME,
        "--comment",
        "<script>=1+1",
        "--override",
        "ki67=5",
        "--control",
        "er=present",
        "--all-cells",
    ]
    assert radhical("case", *options_for(patient), "--out", tmp_path / "out", *extras)[0] == 0
    report = json.loads((tmp_path / "out/report.json").read_text())
    ki67, er = report["markers"]["ki67"], report["markers"]["er"]
    assert (report["subtype"], report["provisional"], report["case"]) == ("luminal_a", False, NAME)
    assert (ki67["source"], ki67["value"], ki67["measured"]["status"]) == ("pathologist", 5, "high")
    assert er["measured"]["counts"]["strong"] == sum(
        image["counts"]["strong"] for image in er["images"]
    )
    assert (er["majority"], er["control"], len(er["images"])) == ("positive", "present", 2)

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Müller 病理" in page
    assert not re.search(r'<b>|<script|(src|href)="(?!data:)', page)
    pdf = pypdf.PdfReader(tmp_path / "out/report.pdf")
    text = " ".join(sheet.extract_text() for sheet in pdf.pages)
    assert len(pdf.pages) == 2
    for expected in (
        "<b>Müller",
        "病理",
        "<script>=1+1",
        "Luminal A-like",
        "not used",
        "research use",
        er["images"][0]["model"]["sha256"],
    ):
        assert expected in text


def test_no_label_image_reaches_the_report(patient, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        rgb = tifffile.imread(patient / "er/a.tif")
        file.write(rgb, tile=(64, 64), description="Aperio Image Library|MPP = 0.5", metadata=None)
        for name in ("thumbnail", "label", "macro"):
            green = np.full((150, 150, 3), (0, 255, 0), np.uint8)
            file.write(
                green,
                description=f"Aperio Image Library\n{name} 150x150",
                subfiletype=int(name != "thumbnail"),
                metadata=None,
            )
    case = Case()
    case.add("er", tmp_path / "a.svs")
    score_case(case)
    write_report(case, tmp_path)
    pictures = re.findall(r'base64,([^"]+)', (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert len(pictures) == 3
    for picture in pictures:
        red, green, _ = np.asarray(
            Image.open(io.BytesIO(base64.b64decode(picture))).convert("RGB")
        ).T.astype(int)
        assert (green - red > 200).sum() == 0


def test_a_failed_image_is_flagged_and_the_report_is_still_written(radhical, patient, tmp_path):
    (patient / "er/broken.tif").write_bytes(b"II*\0")
    status, _, err = radhical(
        "case", *options_for(patient), "--out", tmp_path / "out", "--all-cells"
    )
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (status, "broken.tif" in err, report["provisional"]) == (1, True, True)
    assert "er_incomplete_coverage" in report["flags"]


def test_a_case_reopens_whole_after_moving_and_lost_slides_are_relocated(
    radhical, patient, tmp_path
):
    case = Case(
        name=NAME,
        ish="negative",
        comment="two\nlines",
        rules="maisonneuve-2014",
        saved_by_hand=True,
    )
    for marker in case.stains:
        case.add(marker, patient / marker, all_cells=True)
    score_case(case)
    pr = case.stains["pr"]
    pr.settings = pr.settings.changed(cutoffs={"weak": 0.35})
    pr.control = "absent"
    pr.override = 12.5
    case.stains["her2"].override = "0"
    save_case(case, patient / "case")

    def content(some_case):
        return {**Report.of(some_case).to_json(), "made": None}

    before = json.loads(json.dumps(content(case)))
    moved = shutil.move(patient, tmp_path / "moved")
    reopened = open_case(moved / "case")
    assert json.loads(json.dumps(content(reopened))) == before
    assert not reopened.outdated()
    assert all(image.path.is_file() for _, image in reopened.images())
    assert (
        "saved from the viewer"
        in radhical("case", "--er", moved / "er", "--out", moved / "case")[2]
    )

    alone = open_case(shutil.move(moved / "case", tmp_path / "elsewhere"))
    assert write_report(alone, tmp_path).decision.subtype == before["subtype"]
    first = alone.stains["er"].images[0]
    with pytest.raises(RadhicalError, match="not the file"):
        relocate(alone, first, moved / "pr/a.tif")
    relocate(alone, first, moved / "er/a.tif")
    assert all(image.path.is_file() for _, image in alone.images())


def test_an_outdated_score_is_never_reported(patient, tmp_path):
    case = Case()
    case.add("er", patient / "er/a.tif")
    score_case(case)
    case.stains["er"].settings = case.stains["er"].settings.changed(preset="fast")
    with pytest.raises(RadhicalError, match="out of date"):
        write_report(case, tmp_path)


def test_a_cohort_as_a_spreadsheet_saves_it(radhical, patient, tmp_path, camera_field):
    camera_field(patient / "other.tif", 0.5)
    rows = [
        "Case;Marker;Path;MPP;ISH",
        *(
            "=1+1;ER;er\\a.tif;0,5;",
            "=1+1;PgR;pr;;",
            ";;;;",
            "=1+1;Ki-67;ki67;;",
            "=1+1;HER-2;her2;;Pos",
        ),
        *("bad;p53;er;;", "../up;er;er/b.tif;;", "../UP;pr;other.tif;;"),
    ]
    (patient / "cohort.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    status, _, err = radhical("case", "--cohort", patient / "cohort.csv", "--out", tmp_path / "out")
    assert status == 1
    assert "line 7: 'p53' is not a marker" in err
    table = list(csv.DictReader((tmp_path / "out/cohort.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["case"], row["subtype"], bool(row["error"])) for row in table] == [
        ("'=1+1", "luminal_b_her2_positive", False),
        ("bad", "", True),
        ("../up", "", False),
        ("../UP", "", False),
    ]
    reports = sorted(path.parent.name for path in tmp_path.rglob("report.pdf"))
    assert reports == ["=1+1", "_UP-2", "_up"]


def test_markers_are_suggested_by_name_then_by_folder(patient):
    shutil.copy(patient / "er/a.tif", patient / "er/B7 Ki-67.tif")
    shutil.copy(patient / "er/a.tif", patient / "H&E.tif")
    suggested = {
        p.relative_to(patient).as_posix(): m for p, m in suggest_markers([patient]).items()
    }
    assert [suggested[name] for name in ("er/a.tif", "er/B7 Ki-67.tif", "H&E.tif")] == [
        ER,
        KI67,
        None,
    ]
