"""Scores of tumour cells: by default, once confirmed, and after marks."""

import csv
import json

import numpy as np
import pytest

from napari_radhical import (
    Case,
    RadhicalError,
    Region,
    Slide,
    TumourClassifier,
    open_case,
    open_result,
    save_case,
    score,
    score_case,
    segment,
)
from napari_radhical.pipeline.jobs import Job
from napari_radhical.report.model import Report
from napari_radhical.slides.synthetic import Stain, draw_tissue


@pytest.fixture(scope="module")
def drawn():
    """Every tumour cell is stained, and no stromal one."""
    return draw_tissue((400, 500), Stain(ihc=True, stained_share=1, nuclear_od=(0.5, 1)), mpp=0.5)


@pytest.fixture
def path(tmp_path, save_slide, drawn):
    return save_slide(tmp_path / "a.tif", drawn.rgb, 0.5)


def truly_tumour(result, drawn):
    return drawn.tumour[result.nuclei["y"].astype(int), result.nuclei["x"].astype(int)]


def ids(chosen, count):
    return (np.flatnonzero(chosen)[:: max(1, chosen.sum() // count)][:count] + 1).tolist()


def test_only_tumour_cells_count_unless_all_are_said_to_be(path, tmp_path, radhical):
    options = ("--marker", "er", "--out", tmp_path, "--export", "geojson")
    assert radhical("score", path, *options)[0] == 0
    summary = open_result(tmp_path / "a").summary
    rows = list(csv.DictReader((tmp_path / "a/cells.csv").read_text().splitlines()))
    assert (summary["basis"], summary["status"], summary["provisional"]) == (
        "automatic",
        "positive",
        True,
    )
    assert all((row["class"] == "other") == (row["type"] != "tumour") for row in rows)
    assert all(1 / 3 <= float(row["type_probability"]) <= 1 for row in rows)
    assert summary["types"] == {
        name: [r["type"] for r in rows].count(name) for name in summary["types"]
    }
    features = json.loads((tmp_path / "a/cells.geojson").read_text())["features"]
    classes = [feature["properties"]["classification"]["name"] for feature in features]
    assert classes.count("Tumor: 3+") == summary["counts"]["strong"] > 100
    assert classes.count("Stroma") == summary["types"]["stroma"] > 10

    every = score(path, "er", all_cells=True).summary
    assert (every["basis"], every["left_out"], every["provisional"]) == ("all_cells", 0, False)
    assert every["percent_positive"] + 2 < summary["percent_positive"]


def test_a_whole_slide_has_a_status_and_an_outline_makes_it_final(drawn):
    rgb = np.full((4100, 4100, 3), 244, np.uint8)
    rgb[:800, :1000] = drawn.rgb
    summary = score(Slide.from_array(rgb, 0.5), "er").summary
    assert (summary["status"], summary["provisional"]) == ("positive", True)
    outlined = score(drawn.as_slide(), "er", region=Region.from_outlines(drawn.tumour_outlines()))
    assert (outlined.summary["basis"], outlined.summary["provisional"]) == ("automatic", False)


def test_a_confirmation_lasts_until_the_tumour_cells_would_be_others(path, tmp_path):
    confirmed = score(path, "er").confirmed().save(tmp_path)
    assert (confirmed.summary["provisional"], confirmed.summary["corrections"]) == (False, 0)
    assert not score(path, "er", tmp_path, cutoffs={"weak": 0.3}).summary["provisional"]
    assert confirmed.marked(other=[200]).summary["provisional"]
    assert score(path, "er", tmp_path, preset="fast").summary["provisional"]


def test_h_and_e_gets_types_and_its_own_figures():
    drawn = draw_tissue((400, 500), mpp=0.5)
    result = segment(drawn.as_slide())
    is_tumour = truly_tumour(result, drawn)
    assert (result.types.is_tumour == is_tumour).mean() > 0.9
    assert result.summary["tumour_cellularity_percent"] == pytest.approx(
        100 * is_tumour.mean(), abs=8
    )
    assert result.summary["tumour_area_mm2"] >= 0.9 * drawn.tumour.sum() * 0.25e-6
    assert result.summary["lymphocytes_per_mm2_in_tumour"] < 200


def test_marks_move_like_cells_and_travel_as_a_classifier(path, drawn, tmp_path, radhical):
    """They say that the spindle cells are tumour, which the model does not think."""
    result = score(path, "er")
    is_spindle = ~truly_tumour(result, drawn)
    marked = result.marked(tumour=ids(is_spindle, 10))
    assert (
        result.types.is_tumour[is_spindle].mean()
        < 0.3
        < 0.7
        < marked.types.is_tumour[is_spindle].mean()
    )
    assert marked.types.is_tumour[~is_spindle].mean() > 0.95
    assert (marked.summary["basis"], marked.summary["provisional"]) == ("automatic", True)

    marked.classifier.save(file := tmp_path / "tumour.json")
    assert (
        radhical("score", path, "--marker", "er", "--classifier", file, "--out", tmp_path)[0] == 0
    )
    assert open_result(tmp_path / "a").types.is_tumour[is_spindle].mean() > 0.7
    other_model = TumourClassifier.load(file).changed(type_model_sha256="0" * 64)
    with pytest.raises(RadhicalError, match="another model of cell types"):
        score(path, "er", classifier=other_model)


def test_a_case_learns_from_any_images_marks_and_is_confirmed_at_once(path, drawn, tmp_path):
    case = Case()
    for marker in ("er", "pr"):
        case.add(marker, path)
    case.stains["ki67"].override, case.stains["her2"].override = 5, 0
    score_case(case)
    case.confirm_despite("duplicate_file")
    er, pr = (case.stains[key] for key in ("er", "pr"))
    before = pr.results()[0][1].summary["left_out"]
    first = er.images[0].result
    er.images[0].result = first.marked(tumour=ids(~truly_tumour(first, drawn), 10))
    score_case(case)
    assert pr.results()[0][1].summary["left_out"] < before / 2
    assert Report.of(case).decision.headline == "Luminal A-like (provisional)"
    case.confirm()
    save_case(case, tmp_path / "case")
    assert Report.of(open_case(tmp_path / "case")).decision.headline == "Luminal A-like"


def test_nuclei_without_types_gain_them_without_being_found_anew(path, tmp_path, monkeypatch):
    fresh, untyped = score(path, "er"), score(path, "er", tmp_path, type_model=None)
    assert (untyped.summary["basis"], untyped.summary["types"]) == ("field", None)
    monkeypatch.setattr(Job, "store_tile", None)
    typed = score(path, "er", tmp_path)
    assert open_result(typed.folder).cells.equals(fresh.cells)
    assert len(list(typed.folder.glob("nuclei-*"))) == 1


def test_points_with_types_train_and_judge_a_model(drawn, tmp_path, save_slide, radhical):
    folder, cells = tmp_path / "fields", score(drawn.as_slide(), "er").nuclei
    (folder / "cells").mkdir(parents=True)
    rows = [
        f"{x},{y},{'Tumor' if drawn.tumour[int(y), int(x)] else 'stroma'}"
        for x, y in zip(cells["x"], cells["y"], strict=True)
    ]
    for name in "ab":
        save_slide(folder / f"images/{name}.tif", drawn.rgb, 0.5)
        (folder / f"cells/{name}.csv").write_text("\n".join(["x,y,type", *rows]))
    (folder / "manifest.csv").write_text("id,split\na,train\nb,validation")
    mine = tmp_path / "mine.safetensors"
    options = ("--from", "types", "--stain", "ihc", "--steps", 2, "--out", mine)
    assert radhical("train", folder, *options)[0] == 0
    status, out, _ = radhical("evaluate", folder, "--model", "ihc", "--type-model", mine)
    assert (status, json.loads(out)[str(folder)]["type_f1"]["tumour"] > 0.9) == (0, True)
    assert segment(drawn.as_slide(), type_model=mine).summary["type_model"]["name"] == "mine"
