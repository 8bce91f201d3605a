"""The two papers' own methods, and the evaluation of any model."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from napari_radhical import RadhicalError, load_model, score, segment
from napari_radhical.networks.catalogue import bundled_models
from napari_radhical.pipeline import jobs
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training import tuning
from napari_radhical.training.data.images import middles, read_fields
from napari_radhical.training.data.points import read_points
from napari_radhical.training.evaluation.folds import held_out_by_fold
from napari_radhical.training.evaluation.metrics import agreement, tally_points
from napari_radhical.training.objectives.patches import PatchSource, sure_negatives
from napari_radhical.training.objectives.semantic import ladder_loss
from napari_radhical.training.recipe import PAPER_LEVELS, recipe_for


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@pytest.fixture(scope="module")
def stained():
    stain = Stain(ihc=True, stained_share=0.4, nuclear_od=(0.7, 1.2))
    return draw_tissue((140, 180), stain, mpp=0.5, all_tumour=True)


@pytest.fixture
def authors(tmp_path):
    """Their layout, with only every other nucleus marked. Gives the whole truth too."""
    truths = {}
    for seed, name in enumerate(("101_500_f1", "101_500_f2", "202_500_f1")):
        truths[name] = drawn = draw_tissue((64, 64), seed=seed, all_tumour=True)
        save(tmp_path / f"authors/{name}_original.tif", drawn.rgb)
        save(tmp_path / f"authors/{name}_mask.png", drawn.labels % 2 == 1)
    return tmp_path / "authors", truths


@pytest.fixture
def classed(tmp_path, stained):
    classes = np.append(0, 1 + stained.stained).astype(np.uint8)[stained.labels]
    for name, part in (("a", np.s_[:, :180]), ("b", np.s_[:, 180:])):
        save(tmp_path / f"set/images/{name}.png", stained.rgb[part])
        save(tmp_path / f"set/classes/{name}.png", classes[part])
    (tmp_path / "set/manifest.csv").write_text("id,mpp,patient\na,0.5,one\nb,0.5,two\n")
    return tmp_path / "set"


def test_the_bundled_weights_stay_within_25_mb():
    assert sum(path.stat().st_size for path in bundled_models().values()) <= 25e6


def test_the_papers_cascade_finds_nuclei_and_computes_few_fine_pixels():
    drawn = draw_tissue((64, 80), all_tumour=True)
    result = segment(drawn.as_slide(), model="paper")
    levels = result.summary["levels"]
    assert [level["mpp"] for level in levels] == [2.5, 1, 0.5, 0.25]
    assert levels[0]["share_computed"] == 1
    assert levels[-1]["share_computed"] < 0.25
    assert agreement(drawn.labels, result.labels()).pq > 0.6


def test_an_unmarked_nucleus_is_never_a_negative(authors):
    folder, truths = authors
    for field in read_fields([folder], "train", 0.25):
        assert (field.exhaustive, field.patient) == (False, field.name[:3])
        ring, stroma = sure_negatives(field)
        assert min(ring.sum(), stroma.sum()) > 1000
        assert not truths[field.name].labels[ring | stroma].any()


@pytest.mark.parametrize("selection", ["edge-aware", "plain"])
def test_patches_are_centred_on_their_class_however_they_are_turned(authors, selection):
    [field, *_] = read_fields([authors[0]], "train", 0.25)
    ring, stroma = negatives = sure_negatives(field)
    field.image[...] = np.dstack([field.labels > 0, ring, stroma & ~ring])
    recipe = recipe_for("paper").changed(patches=selection)
    patches, classes = PatchSource([field], [negatives], PAPER_LEVELS[-1], recipe).random()
    assert torch.equal(patches[:, 16, 16, 0].long(), classes)
    assert (patches[:, 16, 16, 1].float().mean() > 0.3) == (selection == "edge-aware")


def test_the_papers_method_trains_and_its_folds_are_by_patient(radhical, authors, tmp_path):
    raw = tmp_path / "raw.safetensors"
    folds = held_out_by_fold(read_fields([authors[0]], "train", 0.25), None)
    assert [[field.patient for field in fold] for fold in folds] == [["101", "101"], ["202"]]
    assert (
        radhical(
            "train", authors[0], "--mpp", 0.25, "--method", "paper", "--steps", 2, "--out", raw
        )[0]
        == 0
    )
    assert load_model(raw).card.method == "paper"


def test_the_papers_model_tunes_with_a_figure(radhical, authors, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_PAPER_FIELDS", 1)  # Its naive run is slow.
    monkeypatch.setattr(tuning, "_PAPER_SIDE_PX", 64)
    tuned = tmp_path / "t.safetensors"
    status, out, _ = radhical(
        "tune", authors[0], "--mpp", 0.25, "--model", "paper", "--loss", 3, "--out", tuned
    )
    assert (status, load_model(tuned).card.method) == (0, "paper")
    recorded = json.loads(out)["tuning"]
    assert (recorded["fields"], recorded["balanced"]["pq"]) == (1, None)

    [field] = middles(read_fields([authors[0]], "train", 0.25), 1, 64)
    naive, balanced = (segment(field.as_slide(), model=str(tuned), naive=n) for n in (True, False))
    naive_f, balanced_f = (agreement(field.labels, r.labels()).nucleus_f for r in (naive, balanced))
    assert balanced_f == pytest.approx(recorded["balanced"]["nucleus_f"], abs=1e-3)
    assert balanced_f >= 0.97 * naive_f > 0.5
    assert balanced.summary["levels"][-1]["share_computed"] < 0.5
    assert Image.open(tmp_path / "t.png").width > 1000


def test_a_model_goes_on_with_its_own_methods_weight_decay(radhical, classed, tmp_path):
    out = tmp_path / "further.safetensors"
    assert radhical("train", classed, "--from", "laddernet", "--steps", 1, "--out", out)[0] == 0
    assert load_model(out).card.training["weight_decay"] == recipe_for("laddernet").weight_decay


def test_the_ladder_loss_on_a_worked_example():
    truth = torch.tensor([[1.0, 0], [0, 1], [0, 1], [0, 0]])
    hits, false, missed = np.array([0.5, 1]), np.array([1, 0.5]), np.array([0.5, 1])
    terms = (
        np.mean((1 - (hits + 1) / (hits + 1 + a * false + b * missed)) ** 0.75)
        for a, b in ((0.7, 0.3), (0.3, 0.7))
    )
    assert ladder_loss(torch.zeros(4, 2), truth).item() == pytest.approx(np.log(2) + sum(terms))


def test_laddernet_decides_what_is_positive_and_density_grades_it(stained):
    result = score(stained.as_slide(), "er", model="laddernet")
    assert result.summary["percent_positive"] == pytest.approx(100 * stained.stained.mean(), abs=3)
    assert agreement(stained.labels, result.labels()).pq > 0.7
    cutoffs = result.scoring.cutoffs.changed(weak=2, moderate=2, strong=2)
    counts = result.scoring.with_cutoffs(cutoffs).assessment.counts
    assert counts == (
        result.summary["counts"]["negative"],
        result.scoring.assessment.stained.positive,
        0,
        0,
    )
    assert set(result.cells["network_class"].to_pylist()) >= {"negative", "strong"}


def test_laddernet_cuts_no_nucleus_at_a_seam(stained, monkeypatch):
    whole = segment(stained.as_slide(), model="laddernet").labels()
    monkeypatch.setattr(jobs, "SMALL_TILE_UM", 64)
    tiled = segment(stained.as_slide(), model="laddernet")
    assert len(tiled.store.records) >= 9
    assert agreement(whole, tiled.labels()).pq > 0.999


@pytest.mark.parametrize(("membrane_od", "expected"), [(0, "0"), (0.3, "2+"), (1.2, "3+")])
def test_laddernet_scores_her2_with_its_own_model(membrane_od, expected):
    stain = Stain(ihc=True, stained_share=1, membrane_od=membrane_od)
    slide = draw_tissue((120, 120), stain, mpp=0.5, all_tumour=True).as_slide()
    summary = score(slide, "her2", model="laddernet").summary
    assert (summary["model"]["name"], summary["her2_score"]) == ("laddernet-her2", expected)
    with pytest.raises(RadhicalError, match="for HER2, not ER"):
        score(slide, "er", model="laddernet-her2")


def test_a_laddernet_trains_from_class_masks_leaving_each_patient_out(radhical, classed, tmp_path):
    out = ("--out", tmp_path / "m.safetensors", "--method", "laddernet", "--steps", 2)
    assert "2 patients make no 9 folds" in radhical("train", classed, *out, "--folds", 9)[2]
    status, printed, _ = radhical("train", classed, *out, "--marker", "ki67", "--folds", "patients")
    assert status == 0
    assert [fold["patients"] for fold in json.loads(printed)["folds"]] == [["one"], ["two"]]
    assert load_model(tmp_path / "m.safetensors").card.classes == (
        "background",
        "negative",
        "positive",
    )


def test_evaluate_reports_classes_points_and_status(radhical, classed, stained):
    (classed / "cells").mkdir()
    for name, left in (("a", 0), ("b", 180)):
        rows = ["X;Y;Class"]
        for number, is_stained in enumerate(stained.stained, 1):
            y, x = np.argwhere(stained.labels == number).mean(axis=0)
            rows += [f"{x - left:.1f};{y:.1f};{'Positive' if is_stained else 'Negative'}"] * bool(
                0 <= x - left < 180
            )
        (classed / f"cells/{name}.csv").write_text("\n".join(rows))
    status, printed, table = radhical("evaluate", classed, "--marker", "ki67")
    [figures] = json.loads(printed).values()
    assert (status, figures["fields"], figures["status_accuracy"]) == (0, 2, 1)
    assert figures["index_error"] < 4
    assert min(figures["positive_f1"], *figures["classes"]["positive"].values()) > 0.75
    assert "positive: object_dice" in table


def test_every_measure_on_a_worked_example():
    marked = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0, 3]])
    found = np.array([[0, 5, 5, 5, 5, 0, 6, 6, 6, 0]])
    assert agreement(marked, found)._asdict() == pytest.approx(
        {
            "detection": 2 / 3,
            "nucleus_f": (3 / 4 + 2 / 5) / 3,
            "nucleus_tpr": (3 / 4 + 1 / 2) / 3,
            "nucleus_ppv": (3 / 4 + 1 / 3) / 3,
            "f1": 2 / 5,
            "pq": 2 * 0.6 / 5,
            "aji": 4 / 10,
            "dice": 8 / 14,
            "found": 2,
        }
    )


def test_points_are_matched_one_to_one_as_many_as_can_be():
    assert tally_points(
        np.array([[0.0, 0], [5, 0]]), np.array([[4.0, 0], [9, 0], [0, 50]]), 4.5
    ) == (2, 2, 3)
    assert tally_points(np.zeros((2, 2)), np.zeros((1, 2)), 1) == (1, 2, 1)


def test_points_may_have_decimal_commas_unless_they_could_mark_thousands(tmp_path):
    (path := tmp_path / "cells.csv").write_text("x;y;class\n12,5;1200,25;pos\n")
    assert read_points(path).xy.tolist() == [[12.5, 1200.25]]
    path.write_text("x;y;class\n12,5;1,200;pos\n")
    with pytest.raises(RadhicalError, match="line 2"):
        read_points(path)


def test_a_point_among_decimal_commas_is_not_guessed_at(tmp_path):
    (path := tmp_path / "a.csv").write_text("x;y\n10,5;20\n1.200;7")
    with pytest.raises(RadhicalError, match="line 3"):
        read_points(path)
