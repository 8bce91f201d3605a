"""The model of cell types: what its answers may depend on, its training, and its correction."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.special import softmax

from napari_radhical import RadhicalError, ScoreSettings, Slide
from napari_radhical.cell_types.adaptation import TypeCorrection, fit_correction
from napari_radhical.cell_types.names import FEATURE_COLUMNS, PROBABILITY_COLUMNS
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.measuring.cell_types import TypeMeasurer
from napari_radhical.networks.point_card import point_model_path, read_point_card
from napari_radhical.networks.point_model import load_type_model
from napari_radhical.networks.point_network import SHAPE_COLUMNS, Points
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.cell_types.fields import Source, read_typed_fields
from napari_radhical.training.cell_types.labelling import taught
from napari_radhical.training.cell_types.teacher import Teacher
from napari_radhical.training.cell_types.training import fit_type_model
from napari_radhical.training.evaluation.judging import evaluate_folder
from napari_radhical.training.points import optimising
from napari_radhical.training.points.optimising import Schedule


def typed(drawn, model, wanted=None, mpp=0.5):
    masks = RunLengthMasks.from_labels(drawn.labels)
    masks = masks if wanted is None else masks.only(wanted)
    shapes = masks.measure(mpp)
    return shapes | TypeMeasurer.of(Slide.from_array(drawn.rgb, mpp), model)(masks, shapes)


def table(columns, names=PROBABILITY_COLUMNS + FEATURE_COLUMNS):
    return np.column_stack([columns[name] for name in names])


@pytest.mark.parametrize("full_precision", [False, True])
def test_a_type_does_not_depend_on_which_other_nuclei_are_asked_about(section, full_precision):
    model = load_type_model(full_precision=full_precision)
    together = typed(section, model)
    order = np.arange(len(together["x"]))
    assert table(together, PROBABILITY_COLUMNS).sum(axis=1) == pytest.approx(1, abs=1e-5)
    for wanted in (order == 0, order == order[-1], order % 97 == 5, together["x"] > 777):
        alone = typed(section, model, wanted)
        np.testing.assert_allclose(table(alone), table(together)[wanted], atol=1e-4)
    assert table(typed(section, model, order < 0)).shape == (0, 19)


def test_slides_get_the_answers_that_training_saw(section):
    model = load_type_model(full_precision=True)
    found, measurer = (
        typed(section, model),
        TypeMeasurer.of(Slide.from_array(section.rgb, 0.5), model),
    )
    rgb = torch.from_numpy(measurer.image.read(measurer.image.bounds)).permute(2, 0, 1)[None]
    y_um, x_um = (torch.from_numpy(found[axis] * 0.5) for axis in "yx")
    shapes = torch.from_numpy(table(found, SHAPE_COLUMNS)).float()
    nuclei = Points(torch.zeros(len(shapes), dtype=torch.long), y_um, x_um, shapes)
    padded = model.network.head.to_logits(model.network(rgb.float(), nuclei)).softmax(1).numpy()
    is_inner = ((y_um > 64) & (y_um < 550) & (x_um > 64) & (x_um < 1030)).numpy()
    in_floats = table(found, PROBABILITY_COLUMNS)
    assert np.abs(padded - in_floats)[is_inner].mean() < 0.004
    in_bytes = table(typed(section, load_type_model()), PROBABILITY_COLUMNS)
    assert np.abs(in_bytes - in_floats).mean() < 0.03


def test_stain_does_not_make_a_cell_tumour():
    shares = []
    for stained_share in (0, 1):
        stain = Stain(ihc=True, stained_share=stained_share, nuclear_od=(0.3, 1.2))
        drawn = draw_tissue((400, 500), stain, mpp=0.5, seed=2)
        cells = typed(drawn, load_type_model())
        is_called = table(cells, PROBABILITY_COLUMNS).argmax(axis=1) == 0
        in_nest = drawn.tumour[cells["y"].astype(int), cells["x"].astype(int)]
        shares.append([is_called[in_nest].mean(), is_called[~in_nest].mean()])
    (unstained, others), (stained, _) = shares
    assert unstained > others + 0.4
    assert abs(stained - unstained) < 0.1


def test_a_damaged_or_foreign_model_is_refused(tmp_path):
    content = bytearray(point_model_path("types").read_bytes())
    content[-5] ^= 1
    (tmp_path / "flipped.safetensors").write_bytes(content)
    for path in (
        tmp_path / "flipped.safetensors",
        point_model_path("types").parents[1] / "he.safetensors",
    ):
        with pytest.raises(RadhicalError, match="not a model of cell types"):
            load_type_model(path)
    with pytest.raises(RadhicalError, match="one of: types"):
        load_type_model("nothing")


def test_the_card_and_corrections_need_no_torch():
    code = (
        "import sys, napari_radhical.cell_types.adaptation;"
        "import napari_radhical.networks.point_card as c;"
        "print(c.read_point_card('types')[1], 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.split() == [load_type_model().sha256, "False"]


@pytest.fixture(scope="module")
def marked_folder(tmp_path_factory):
    """Its tumour cells are marked as immune, which no model would answer untaught."""
    folder = tmp_path_factory.mktemp("marked")
    for part in ("images", "cells"):
        (folder / part).mkdir()
    for seed in (2, 3):
        drawn = draw_tissue((200, 200), mpp=0.5, seed=seed, all_tumour=True)
        Image.fromarray(drawn.rgb).save(folder / "images" / f"{seed}.png")
        shapes = RunLengthMasks.from_labels(drawn.labels).measure(0.5)
        rows = [f"{x},{y},immune" for x, y in zip(shapes["x"], shapes["y"], strict=True)]
        (folder / "cells" / f"{seed}.csv").write_text("\n".join(["x,y,type", *rows]))
    (folder / "manifest.csv").write_text("id,mpp,split\n2,0.5,train\n3,0.5,validation\n")
    return folder


def test_training_on_marked_points_changes_the_types(marked_folder, tmp_path):
    start, out = load_type_model(), tmp_path / "mine.safetensors"
    fields = read_typed_fields([Source(marked_folder)])
    fit_type_model(fields, out, Schedule(12, 8, learning_rate=0.01), start)
    before, after = (
        evaluate_folder(marked_folder, ScoreSettings(model="he", type_model=name))["type_f1"]
        for name in ("types", str(out))
    )
    assert before["immune"] < 0.3
    assert after["immune"] > 0.8
    card, _ = read_point_card(out)
    assert (card.name, card.training["from"]["sha256"]) == ("mine", start.sha256)


def test_a_stopped_run_with_a_teacher_continues(marked_folder, tmp_path, monkeypatch):
    def stop_at_two(step, loss):
        if step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(optimising, "CHECKPOINT_STEPS", 1)
    out, steps = tmp_path / "new.safetensors", []
    fields = [taught(Teacher().eval(), *read_typed_fields([Source(marked_folder)]))]
    assert fields[0].targets.sum(axis=1) == pytest.approx(1, abs=1e-5)
    with pytest.raises(KeyboardInterrupt):
        fit_type_model(fields, out, Schedule(3, crops_per_step=2), progress=stop_at_two)
    with pytest.raises(RadhicalError, match="other data or settings"):
        fit_type_model(fields, out, Schedule(4, crops_per_step=2))
    fit_type_model(fields, out, Schedule(3, crops_per_step=2), None, lambda s, _: steps.append(s))
    assert steps == [2, 3]
    assert load_type_model(out).name == "new"


def test_a_source_free_of_tumour_labels_its_unmarked_nuclei(tmp_path, save_slide):
    drawn = draw_tissue((256, 800), mpp=0.5, all_tumour=True)
    drawn.rgb[:, -80:] = 250
    source = Source(save_slide(tmp_path / "node.tif", drawn.rgb, 0.5))
    with pytest.raises(RadhicalError, match="No nucleus has a type"):
        fit_type_model(read_typed_fields([source]), tmp_path / "none.safetensors", Schedule(1))
    fields = read_typed_fields([replace(source, is_tumour_free=True)])
    assert [typed.field.name for typed in fields] == ["node-0-0", "node-512-0"]
    assert all((typed.targets == [0, 1, 1]).all() for typed in fields)


def three_clusters(seed):
    """Cells of which the first third is tumour; the model takes the second third for it too."""
    random, cluster = np.random.default_rng(seed), np.arange(900) // 300
    centres = np.random.default_rng(0).choice([-0.7, 0.7], (3, len(FEATURE_COLUMNS)))
    features = centres[cluster] + random.normal(0, 0.2, (900, len(FEATURE_COLUMNS)))
    logits = np.array([[2.0, 0, 0], [2, 0, 0.5], [-2, 1, 0]])[cluster]
    values = np.hstack([softmax(logits + random.normal(0, 0.3, (900, 3)), axis=1), features])
    return dict(
        zip(PROBABILITY_COLUMNS + FEATURE_COLUMNS, values.T.astype(np.float32), strict=True)
    )


def test_marks_of_one_kind_correct_the_cells_like_them_in_another_image():
    fitted = fit_correction(three_clusters(1), np.arange(300, 320), [False] * 20)
    other = three_clusters(2)
    corrected = TypeCorrection.model_validate_json(fitted.model_dump_json()).apply(other)
    is_called = table(corrected, PROBABILITY_COLUMNS).argmax(axis=1) == 0
    assert is_called.reshape(3, -1).mean(axis=1) == pytest.approx([1, 0, 0], abs=0.15)
    odds = [cells["p_immune"] / cells["p_stroma"] for cells in (corrected, other)]
    np.testing.assert_allclose(*odds, rtol=1e-4)


def test_no_marks_change_nothing():
    cells = three_clusters(1)
    same = fit_correction(cells, [], []).apply(cells)
    np.testing.assert_allclose(*(table(c, PROBABILITY_COLUMNS) for c in (same, cells)), atol=1e-6)
