"""A case never reports what no longer holds, takes only valid values, and loses no work."""

import csv
import json
import subprocess
import sys

import pypdf
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import mapping

from napari_radhical import (
    Case,
    RadhicalError,
    Region,
    Stains,
    open_case,
    read_region,
    save_case,
    score,
    score_case,
    write_report,
)
from napari_radhical.cli import reports
from napari_radhical.clinical.markers import ER
from napari_radhical.report.model import Report
from napari_radhical.slides.synthetic import Stain, draw_tissue

SQUARE = shapely.box(10, 10, 280, 230)
AWKWARD = {
    "hole": SQUARE - shapely.box(100, 100, 140, 140),
    "two parts": shapely.MultiPolygon([shapely.box(5, 5, 120, 230), shapely.box(150, 5, 290, 230)]),
    "crossing": shapely.Polygon([(0, 0), (299.7, 240.1), (300, 0), (0, 240)]),
}


def write_regions(path, **areas):
    features = [
        {
            "type": "Feature",
            "geometry": mapping(area),
            "properties": {"classification": {"name": name}},
        }
        for name, area in areas.items()
    ]
    path.write_text(json.dumps(features))
    return path


def er_of(case):
    return Report.of(case).sections[ER].finding.value


def scored_case(path, **options):
    case = Case(name=path.stem)
    case.add("er", path, mpp=0.5, all_cells=True, **options)
    score_case(case)
    return case


def test_a_replaced_file_is_never_reported_with_the_old_score(camera_field, tmp_path):
    case = scored_case(camera_field(tmp_path / "a.bmp", 0.9))
    save_case(case, tmp_path / "case")
    assert er_of(case) > 80
    camera_field(tmp_path / "a.bmp", 0)
    for stale in (case, open_case(tmp_path / "case")):
        assert er_of(stale) is None
        with pytest.raises(RadhicalError, match="replaced"):
            write_report(stale, tmp_path / "case")
        score_case(stale)
        assert er_of(stale) == 0


def test_outlines_are_not_carried_over_to_another_image(camera_field, tmp_path):
    case = scored_case(path := camera_field(tmp_path / "a.bmp", 0.9), region=Region((SQUARE,)))
    camera_field(path, 0)
    score_case(case)
    assert (er_of(case), "was outlined" in case.stains["er"].images[0].error) == (None, True)
    camera_field(path, 0.9)
    assert er_of(case) > 80
    case.add("er", camera_field(path, 0), mpp=0.5)
    score_case(case)
    assert (er_of(case), len(case.stains["er"].removed)) == (0, 1)


@pytest.mark.parametrize("shape", AWKWARD)
def test_any_region_reports_reruns_and_reopens(camera_field, tmp_path, radhical, shape):
    region = write_regions(tmp_path / "r.geojson", Tumor=AWKWARD[shape])
    command = ("case", "--er", camera_field(tmp_path / "a.tif", 0.5), "--region", region)
    assert [radhical(*command, "--out", tmp_path / "out")[0] for _ in range(2)] == [0, 0]
    assert not open_case(tmp_path / "out").outdated()
    assert not (tmp_path / "out/superseded").exists()


corners = st.lists(st.tuples(*[st.floats(0, 300, width=32)] * 2), min_size=3, max_size=9)


@given(st.lists(corners, max_size=3), st.lists(corners, max_size=2))
def test_a_region_equals_itself_after_storing_and_in_any_order(include, exclude):
    region = Region.from_outlines(include, exclude)
    assert Region.from_geojson(region.to_geojson()) == region
    assert Region.from_outlines(include[::-1], exclude[::-1]) == region
    assert Region.from_outlines([*include, SQUARE.exterior.coords], exclude) != region


def test_a_region_counts_the_same_however_it_is_given(camera_field, tmp_path):
    file = write_regions(tmp_path / "r.geojson", Tumor=SQUARE, Stroma=shapely.box(150, 0, 300, 240))
    path, tumour = camera_field(tmp_path / "a.tif", 0.5), Region((shapely.box(10, 10, 150, 230),))
    expected = score(path, "er", region=tumour).summary["counts"]
    for region in (file, read_region(file)):
        assert score(path, "er", region=region).summary["counts"] == expected
        assert scored_case(path, region=region).images()[0][1].result.summary["counts"] == expected


def test_a_failed_rerun_leaves_no_old_report_beside_the_new_case(
    camera_field, tmp_path, radhical, monkeypatch
):
    command = (
        "case",
        "--er",
        camera_field(tmp_path / "a.tif", 0.5),
        "--out",
        out := tmp_path / "out",
    )
    radhical(*command)
    earlier = (out / "report.pdf").read_bytes()
    monkeypatch.setattr(reports, "write_report", lambda *_: 1 / 0)
    assert radhical(*command, "--override", "er=0")[0] == 1
    assert not list(out.glob("report.*"))
    assert [file.read_bytes() for file in out.glob("superseded/*.pdf")] == [earlier]


def test_a_report_is_never_written_over_another_patients(camera_field, tmp_path):
    first, second = (scored_case(camera_field(tmp_path / f"{s}.bmp", s)) for s in (0.9, 0))
    write_report(first, tmp_path)
    for name in ("B-2", ""):
        second.name = name
        with pytest.raises(RadhicalError, match="report of another case"):
            write_report(second, tmp_path)
    first.name = "Renamed"
    write_report(first, tmp_path)
    assert json.loads(next(tmp_path.glob("superseded/*.json")).read_text())["case"] == "0.9"


def test_two_windows_never_overwrite_each_other(tmp_path):
    save_case(Case(saved_by_hand=True), tmp_path)
    first, second = open_case(tmp_path), open_case(tmp_path)
    first.comment, second.comment = "first", "second"
    save_case(first, tmp_path)
    with pytest.raises(RadhicalError, match="another window"):
        save_case(second, tmp_path)
    assert open_case(tmp_path).comment == "first"


def test_a_cohorts_row_holds_the_reviewed_values(patient, tmp_path, radhical):
    rows = ["case,marker,path", *(f"B1,{m},{m}" for m in ("er", "pr", "her2"))]
    (table := patient / "cohort.csv").write_text("\n".join(rows))

    def run():
        status = radhical("case", "--cohort", table, "--out", tmp_path / "out")[0]
        [row] = csv.DictReader((tmp_path / "out/cohort.csv").read_text("utf-8-sig").splitlines())
        return status, row

    assert run()[1]["reviewed"] == "False"
    case = open_case(tmp_path / "out/B1")
    case.stains["her2"].override, case.saved_by_hand = "3+", True
    case.remove(case.stains["er"].images[1])
    save_case(case, case.folder)
    status, row = run()
    assert (status, row["reviewed"], row["error"]) == (0, "True", "")
    assert (row["her2"], row["her2_status"], row["subtype"]) == (
        "3+",
        "positive",
        "luminal_b_her2_positive",
    )
    assert float(row["er"]) == pytest.approx(float(er_of(case)), abs=1e-3)
    assert json.loads((case.folder / "report.json").read_text())["subtype"] == row["subtype"]

    table.write_text("\n".join([*rows, "B1,ki67,ki67"]))
    status, row = run()
    assert (status, row["her2"], "lacks the table's Ki67 image" in row["error"]) == (1, "3+", True)


def test_assignments_are_understood_or_refused(tmp_path):
    case = Case()
    case.stains["ER"].override, case.stains["PgR"].override = 0, "0,5 %"
    case.stains["her2"].override, case.ish = 3, " Positive"
    save_case(case, tmp_path)
    assert Report.of(open_case(tmp_path)).decision.subtype == "her2_positive"
    for target, name, value in (
        (case, "ish", "maybe"),
        (case, "rules", "mine"),
        (case, "ihs", "positive"),
        (case.stains["her2"], "override", 50),
        (case.stains["er"], "override", "3+"),
        (case.stains["er"], "override", float("nan")),
        (case.stains["er"], "control", "fine"),
    ):
        with pytest.raises(RadhicalError, match="Invalid value"):
            setattr(target, name, value)
    assert (case.ish, case.stains["her2"].override) == ("positive", "3+")
    for attempt in (lambda: case.add("p53", tmp_path), lambda: Case(ish="maybe")):
        with pytest.raises(RadhicalError):
            attempt()


def test_stains_apply_whenever_they_are_set(camera_field, tmp_path):
    case, stains = Case(), Stains(white=(244, 244, 180))
    case.add("ER", path := camera_field(tmp_path / "a.tif", 0.5))
    case.stains["er"].settings = case.stains["er"].settings.changed(stains=stains)
    score_case(case)
    counts = case.stains["er"].images[0].result.summary["counts"]
    assert counts == score(path, "er", stains=stains).summary["counts"]
    assert counts != score(path, "er").summary["counts"]


def test_her2_low_is_said_once_and_never_of_a_positive_tumour(save_slide, tmp_path):
    stain = Stain(ihc=True, stained_share=0.2, membrane_od=0.2, membrane_share=0.35)
    rgb = draw_tissue((150, 150), stain, mpp=0.5, all_tumour=True).rgb
    case = Case()
    case.add("her2", save_slide(tmp_path / "a.tif", rgb, 0.5), all_cells=True)
    score_case(case)
    for ish, override, is_low in ((None, None, True), ("positive", None, False), (None, 3, False)):
        case.ish, case.stains["her2"].override = ish, override
        write_report(case, tmp_path)
        pdf = "".join(
            page.extract_text() for page in pypdf.PdfReader(tmp_path / "report.pdf").pages
        )
        page, fields = ((tmp_path / f"report.{s}").read_text("utf-8") for s in ("html", "json"))
        assert pdf.count("HER2-low") == page.count("HER2-low") == is_low
        assert (fields.count('"her2_low"'), json.loads(fields)["her2_low"]) == (1, is_low)


@pytest.mark.parametrize("name", ["case.json", "report.pdf", "summary.json", "regions"])
def test_a_field_may_be_named_like_one_of_our_files(camera_field, tmp_path, radhical, name):
    path = camera_field(tmp_path / f"{name}.png", 0.5)
    options = ("--mpp", 0.5, "--region", write_regions(tmp_path / "r.geojson", Tumor=SQUARE))
    assert radhical("case", "--er", path, *options, "--out", tmp_path / "out")[0] == 0
    assert er_of(open_case(tmp_path / "out")) > 30


def test_many_outlines_are_stored_once(camera_field, tmp_path):
    grid = [(x, y) for x in range(5, 295, 10) for y in range(5, 235, 10)]
    region = Region(tuple(shapely.buffer(shapely.points(grid), 4.9)))
    case = scored_case(camera_field(tmp_path / "a.bmp", 0.5), region=region)
    save_case(case, tmp_path / "out")
    write_report(case, tmp_path / "out")
    assert all((tmp_path / f"out/{n}.json").stat().st_size < 10_000 for n in ("case", "report"))
    assert open_case(tmp_path / "out").stains["er"].images[0].region == region


def test_opening_regrading_reporting_and_exporting_need_no_torch(camera_field, tmp_path):
    save_case(scored_case(camera_field(tmp_path / "a.bmp", 0.5)), tmp_path / "case")
    program = """
import sys, napari_radhical as r
case = r.open_case(folder := sys.argv[1])
case.stains["er"].settings = r.ScoreSettings(cutoffs=r.Cutoffs(weak=0.3))
r.save_case(case, folder), r.write_report(case, folder)
r.open_result(f"{folder}/a").export("geojson", "labels", "parquet")
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path / "case"]).split() == [
        b"False"
    ]
