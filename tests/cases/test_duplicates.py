"""One file that is given for two markers, or for two patients."""

import csv
import json
import shutil

from napari_radhical import Case, Region, open_case, save_case, score_case
from napari_radhical.cases.duplicates import Use, clashes
from napari_radhical.geometry import Box
from napari_radhical.report.model import Report


def test_a_copy_under_another_marker_gives_no_subtype_until_confirmed(camera_field, tmp_path):
    case = Case()
    case.add("pr", camera_field(tmp_path / "a.tif", 0.8), all_cells=True)
    case.add("ki67", shutil.copy(tmp_path / "a.tif", tmp_path / "b.tif"), all_cells=True)
    case.stains["er"].override, case.stains["her2"].override = 90, 3  # These alone would decide.
    score_case(case)
    case.confirm()
    report = Report.of(case).to_json()
    assert {"pr_duplicate_file", "ki67_duplicate_file"} <= set(report["flags"])
    pr = report["markers"]["pr"]
    assert {
        report["subtype"],
        pr["value"],
        pr["measured"]["status"],
        pr["images"][0]["status"],
    } == {None}

    case.confirm_despite("duplicate_file")
    save_case(case, tmp_path / "case")
    report = Report.of(open_case(tmp_path / "case")).to_json()
    assert report["subtype"] == "luminal_b_her2_positive"
    assert report["markers"]["pr"]["measured"]["confirmed_despite"] == ["duplicate_file"]


def test_a_cohort_catches_one_file_for_two_patients(radhical, camera_field, tmp_path):
    shutil.copy(camera_field(tmp_path / "a.tif", 0.8), tmp_path / "b.tif")
    rows = ["case,marker,path,confirm_despite", "A,ER,a.tif,", "B,ER,b.tif,duplicate_file"]
    (tmp_path / "cohort.csv").write_text("\n".join(rows))
    out = tmp_path / "out"
    status, _, err = radhical("case", "--cohort", tmp_path / "cohort.csv", "--out", out)
    first, second = csv.DictReader((out / "cohort.csv").read_text("utf-8-sig").splitlines())
    assert (status, first["er_status"], second["er_status"]) == (0, "", "positive")
    assert ("er_duplicate_file" in first["flags"], "duplicate file" in err) == (True, True)
    flags = json.loads((out / "A/report.json").read_text())["flags"]
    assert list(Report.of(open_case(out / "A")).decision.flags) == flags


def test_cores_of_one_slide_may_belong_to_different_patients():
    left, right = (Region.from_box(Box(0, x, 100, x + 100)) for x in (0, 95))
    uses = [Use("A", "slide", left), Use("B", "slide", right), Use("B", "other", left)]
    assert not clashes(uses)
    assert {use.owner for use in clashes([*uses, Use("C", "slide", left)])} == {"A", "C"}
