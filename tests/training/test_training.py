import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from napari_radhical import RadhicalError, Stains, load_model, segment
from napari_radhical.ihc.stains import unmixing
from napari_radhical.slides.synthetic import draw_tissue
from napari_radhical.training import loop
from napari_radhical.training.augmentation.restaining import random_staining, restain
from napari_radhical.training.data.crops import CropSource, trusted_pixels
from napari_radhical.training.data.images import AnnotatedImage, read_fields
from napari_radhical.training.data.manifest import read_manifest
from napari_radhical.training.evaluation.metrics import agreement
from napari_radhical.training.objectives.targets import level_batches
from napari_radhical.training.recipe import Recipe

HEADER = "id,patient,mpp,split,exhaustive\n"
ROWS = "f0,a,0.25,train,yes\nf1,b,0.25,train,no\nf2,c,0.25,validation,yes\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for seed in range(3):
        drawn = draw_tissue((100, 100), seed=seed, all_tumour=True)
        Image.fromarray(drawn.rgb).save(folder / f"images/f{seed}.png")
        mask = drawn.labels.astype(np.uint16) if seed else drawn.labels > 0
        Image.fromarray(mask).save(folder / f"labels/f{seed}.png")
    (folder / "manifest.csv").write_text(HEADER + ROWS)
    return folder


@pytest.fixture
def crops(tissue):
    torch.manual_seed(0)
    return CropSource(
        [AnnotatedImage("a", "", tissue.rgb, tissue.labels, 0.25)], torch.device("cpu")
    ).whole(0)


def test_the_manifest_is_honoured_and_a_binary_mask_is_split(folder):
    binary, partial = read_fields([folder], "train")
    assert (binary.exhaustive, partial.exhaustive) == (True, False)
    assert binary.labels.max() == draw_tissue((100, 100), all_tumour=True).labels.max()
    assert [field.name for field in read_fields([folder], "validation")] == ["f2"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
        (HEADER + ROWS).replace(",", ";").replace("0.25", "0,25"),
        "My fields,,,,\n\n"
        + HEADER.upper()
        + ROWS.replace(",", " , ").replace("train", "Train")
        + ",,,,\n",
        HEADER + ROWS.replace("f0", "f0.png").replace("yes", "TRUE").replace("validation", "val"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(folder, tmp_path, text):
    (tmp_path / "manifest.csv").write_bytes(text.encode())
    assert read_manifest(tmp_path / "manifest.csv") == read_manifest(folder / "manifest.csv")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("f3,a,0.25,validation,yes", "two splits"),
        ("f3,d,0.25,,yes", "split"),
        ("f3,d,small,train,yes", "mpp"),
        ("f3,d,0,25,train,yes", "more cells"),
        ("f0,a,0.5,train,yes", "twice"),
    ],
)
def test_a_doubtful_manifest_row_is_named(tmp_path, row, cause):
    (tmp_path / "manifest.csv").write_text(HEADER + ROWS + row)
    with pytest.raises(RadhicalError, match=f"line 5.*{cause}"):
        read_manifest(tmp_path / "manifest.csv")


def test_an_unmarked_nucleus_never_becomes_a_negative(tissue):
    labels = np.where(tissue.labels % 2, tissue.labels, 0)
    trusted = trusted_pixels(AnnotatedImage("a", "", tissue.rgb, labels, 0.25, exhaustive=False))
    unmarked = (tissue.labels > 0) & (labels == 0)
    assert trusted[unmarked].mean() < 0.15  # only their blurred rims
    assert trusted[tissue.labels == 0].mean() > 0.95
    assert trusted[labels > 0].all()


def test_targets_are_the_box_filtered_mask_with_votes_for_the_centres(tissue, crops):
    [finest] = level_batches(crops, torch.zeros_like(crops.od), [0.25])
    assert np.array_equal(finest.truth[..., 0], tissue.labels > 0)
    y, x = np.nonzero(tissue.labels == 40)
    voted = np.column_stack([y, x]) + finest.truth[y, x, 2:4].numpy() * 16
    assert np.abs(voted - [y.mean(), x.mean()]).max() < 1.5


def test_restaining_puts_dab_where_it_is_told(tissue, crops):
    usual, nothing = Stains(), torch.zeros(1, crops.id_count)
    is_positive = torch.arange(crops.id_count)[None] % 2
    plain = replace(
        random_staining(crops),
        haematoxylin_vector=torch.tensor(usual.haematoxylin).view(1, 3, 1, 1),
        dab_vector=torch.tensor(usual.dab).view(1, 3, 1, 1),
        background_dab=torch.zeros(1),
        **dict.fromkeys(("nuclear_dab", "cytoplasm_dab", "membrane_dab"), nothing),
    )

    def dab_and_membranes(**changes):
        od, membranes = restain(crops, replace(plain, **changes))
        return od[0].permute(1, 2, 0).numpy() @ unmixing(usual)[:, 1], membranes[0, 0].numpy()

    dab, membranes = dab_and_membranes(nuclear_dab=0.6 * is_positive)
    assert dab[tissue.labels % 2 == 1].mean() == pytest.approx(0.6, rel=0.25)
    assert dab[(tissue.labels > 0) & (tissue.labels % 2 == 0)].mean() < 0.02
    assert not membranes.any()
    dab, membranes = dab_and_membranes(membrane_dab=nothing + 1, cell_radius_um=torch.tensor(6.0))
    assert dab[membranes > 0.5].mean() > 0.5 > 10 * dab[tissue.labels > 0].mean()


def nucleus_f(fields, model, **settings):
    """The mean F-score of ordinary runs, in which the threshold search's own code has no part."""
    found = [segment(field.as_slide(), model=str(model), **settings).labels() for field in fields]
    pairs = zip(fields, found, strict=True)
    return np.mean([agreement(field.labels, labels).nucleus_f for field, labels in pairs])


def test_train_then_tune_gives_a_model_that_finds_nuclei(radhical, folder, tmp_path):
    raw, tuned = tmp_path / "raw.safetensors", tmp_path / "tuned.safetensors"
    assert radhical("train", folder, "--out", raw, "--steps", 220, "--mosaic-side", 1)[0] == 0
    assert load_model(raw).card.training["fields"] == {folder.name: 2}
    status, out, _ = radhical("tune", folder, "--model", raw, "--out", tuned, "--loss", 1)
    assert status == 0
    recorded, fields = json.loads(out)["tuning"], read_fields([folder], "train")
    naive_f, balanced_f = (nucleus_f(fields, tuned, naive=naive) for naive in (True, False))
    assert balanced_f >= 0.99 * naive_f
    assert (naive_f, balanced_f) == pytest.approx(
        (recorded["naive"]["nucleus_f"], recorded["balanced"]["nucleus_f"]), abs=2e-4
    )
    [held_out] = read_fields([folder], "validation")
    result = segment(held_out.as_slide(), model=str(tuned))
    assert agreement(held_out.labels, result.labels()).pq > 0.6
    assert result.summary["levels"][-1]["share_computed"] < 0.5
    assert "never overwritten" in radhical("train", folder, "--out", tuned)[2]


def test_a_broken_off_run_continues_from_its_checkpoint(folder, tmp_path, monkeypatch):
    fields, out = read_fields([folder], "train"), tmp_path / "m.safetensors"
    recipe = Recipe(stain="ihc", steps=5, mosaic_side=1)
    monkeypatch.setattr(loop, "_CHECKPOINT_EVERY_S", -1)
    monkeypatch.setattr(loop, "_REPORT_EVERY_S", -1)

    def break_off(step, loss):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train(fields, out, recipe, on_progress=break_off)
    with pytest.raises(RadhicalError, match="other data or settings"):
        loop.train(fields, out, recipe.changed(seed=1))
    steps = []
    loop.train(fields, out, recipe, on_progress=lambda step, loss: steps.append(step))
    assert steps == [4, 5]
    assert list(tmp_path.iterdir()) == [out]
    assert load_model(out).membrane_network is not None


def test_agreement_on_a_worked_example():
    marked = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0]])
    found = np.array([[7, 7, 7, 0, 0, 0, 0, 0, 9]])
    scores = agreement(marked, found)
    assert (scores.pq, scores.nucleus_f, scores.found) == pytest.approx((2 * 0.75 / 4, 3 / 7, 2))


def test_an_optimiser_steps_without_loading_triton(tmp_path):
    (tmp_path / "triton.py").write_text("import os; os.abort()")
    program = """
import torch
from napari_radhical import load_model
from napari_radhical.training.loop import _optimiser
from napari_radhical.training.recipe import FINE_TUNING
network = torch.nn.Linear(2, 1)
optimiser = _optimiser(network, FINE_TUNING, load_model().card)
network(torch.ones(2)).backward()
optimiser.step()
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
