"""What each release stored opens whole."""

import json
from pathlib import Path
from shutil import copytree

import pytest

import napari_radhical as radhical
from napari_radhical.networks import card
from napari_radhical.results import summary as results

RELEASES = sorted(path for path in (Path(__file__).parent / "stored").glob("*.*") if path.is_dir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def folder(request, tmp_path):
    return copytree(request.param, tmp_path / "stored")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_every_version_has_an_example():
    summaries = (json.loads((f / "results/field/summary.json").read_text()) for f in RELEASES)
    cards = (radhical.load_model(f / "model.safetensors").card for f in RELEASES)
    assert {s["format_version"] for s in summaries} == set(range(1, results.FORMAT_VERSION + 1))
    assert {c.format_version for c in cards} == set(range(1, card.FORMAT_VERSION + 1))


def test_a_result_with_its_corrections(folder, expected):
    result = radhical.open_result(folder / "results/field")
    assert (len(result), result.labels().sum()) == (expected["cells"], expected["label_sum"])
    assert result.summary["percent_positive"] == expected["percent_positive"]
    stored = json.loads((result.folder / "summary.json").read_text())
    corrections = 3 if stored["format_version"] < 4 else 4
    assert (result.corrections.count, len(result.corrections.reviewed)) == (corrections, 1)
    assert result.summary["unusable"] == stored.get("unusable", {})
    for name in ("basis", "provisional", "types"):
        assert result.summary[name] == stored.get(name)
    assert result.slide_path() == folder / "field.jpg"
    table = (result.folder / "cells.csv").read_text().splitlines()
    saved = result.save(folder / "again")
    assert (saved.folder / "cells.csv").read_text().splitlines() == table
    saved.export("geojson", "labels")
    assert (saved.folder / "cells.geojson").read_text(encoding="utf-8").count('"detection"') == len(
        result
    )


def test_a_case_is_still_current_and_gives_its_report(folder, expected):
    case = radhical.open_case(folder / "case")
    assert (case.outdated(), case.unconfirmed()) == ([], [])
    stored = json.loads((folder / "case/report.json").read_text(encoding="utf-8"))
    decision = radhical.write_report(case, folder / "again").decision
    assert (decision.headline, decision.subtype) == (expected["headline"], stored["subtype"])


def test_a_preset_and_a_classifier(folder):
    preset = radhical.ScoreSettings.load(folder / "preset.json")
    assert preset.cutoffs.weak == 0.15
    assert preset.classifier == radhical.TumourClassifier.load(folder / "classifier.json")


def test_a_model(folder, expected):
    found = radhical.segment(folder / "field.jpg", mpp=0.5, model=str(folder / "model.safetensors"))
    assert len(found) == pytest.approx(expected["model_cells"], abs=2)
    assert len(found) > 30


@pytest.mark.parametrize(
    "release", [f for f in RELEASES if (f / "types.safetensors").exists()], ids=lambda f: f.name
)
def test_a_type_model(release):
    options = {"type_model": release / "types.safetensors", "full_precision": True}
    typed = radhical.segment(release / "field.jpg", mpp=0.5, **options)
    expected = json.loads((release / "expected.json").read_text())["type_probability"]
    assert typed.types.probability.mean() == pytest.approx(expected, abs=0.002)


def test_marks_and_their_classifier_give_the_scores_that_they_gave(tmp_path):
    """Of the last release that learnt from the shapes of the cells."""
    folder = copytree(Path(__file__).parent / "stored/0.2.0/marked", tmp_path / "marked")
    stored = json.loads((folder / "field/summary.json").read_text())
    result = radhical.open_result(folder / "field")
    names = ("counts", "left_out", "basis", "status", "provisional")
    assert [result.summary[name] for name in names] == [stored[name] for name in names]
    learnt = radhical.TumourClassifier.load(folder / "learnt.json")
    assert result.classifier.weights == pytest.approx(learnt.weights, abs=1e-4)
    slide = Path(__file__).parent / "stored/0.2.0/field.jpg"
    result.export("geojson")  # Later models find slightly other nuclei, so these are given.
    cells = result.folder / "cells.geojson"
    again = radhical.score(slide, "ki67", mpp=0.5, classifier=learnt, detections=cells).summary
    assert (again["basis"], again["left_out"]) == (
        "classifier",
        pytest.approx(stored["left_out"], abs=2),
    )
