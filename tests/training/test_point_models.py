"""What the models of stain and of quality learn from, and what their answers may depend on."""

import numpy as np
import pytest
import torch
from PIL import Image

from napari_radhical import RadhicalError, Slide
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.geometry import Box
from napari_radhical.measuring.quality import QualityMeasurer
from napari_radhical.networks.point_card import point_model_path
from napari_radhical.networks.point_model import load_point_model
from napari_radhical.quality.names import ARTEFACTS
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.augmentation.artefacts import PAINTERS
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.points import optimising
from napari_radhical.training.points.optimising import Schedule
from napari_radhical.training.quality import fit_quality_model
from napari_radhical.training.real_ihc import read_nuclear_ihc
from napari_radhical.training.stain import StainLessons, fit_stain_model

HALF_STAINED = Stain(ihc=True, stained_share=0.5, nuclear_od=(0.6, 1.2))


@pytest.fixture(scope="module")
def drawn():
    return draw_tissue((100, 100), HALF_STAINED, mpp=0.5, all_tumour=True)


@pytest.fixture(scope="module")
def marked(drawn, tmp_path_factory):
    """Only the left half's nuclei have a point, and one point lies on no nucleus."""
    folder = tmp_path_factory.mktemp("points")
    for part in ("images", "cells"):
        (folder / part).mkdir()
    rgb = drawn.rgb.copy()
    rgb[170:, 170:] = 240
    Image.fromarray(rgb).save(folder / "images" / "a.png")
    shapes = RunLengthMasks.from_labels(drawn.labels).measure(0.5)
    points = [(x, y) for x, y in zip(shapes["x"], shapes["y"], strict=True) if x < 100]
    points.append((188, 188))
    rows = [f"{x},{y},unknown" for x, y in points]
    (folder / "cells" / "a.csv").write_text("\n".join(["x,y,type", *rows]))
    (folder / "manifest.csv").write_text("id,mpp\na,0.5\n")
    return np.array(points), read_nuclear_ihc(folder)[0]


def test_each_point_gets_an_outline_and_unmarked_brown_is_background(marked):
    points, real = marked
    field = real.nuclei()
    under = field.labels[points[:, 1].astype(int), points[:, 0].astype(int)]
    assert np.mean(under > 0) > 0.95
    assert under[-1] > 0
    assert field.labels.max() == len(points)
    is_brown = (field.image[..., 2] < 70) & (np.arange(200) > 120)
    assert is_brown.any()
    assert not field.labels[is_brown].any()
    assert field.known[is_brown].mean() > 0.9
    assert 0.3 < np.nanmean(real.is_stained[: len(points)]) < 0.7


def test_every_point_has_a_right_answer_and_stained_ones_are_darker(drawn, marked):
    torch.manual_seed(0)
    plain = draw_tissue((100, 100), mpp=0.5, all_tumour=True)
    he = AnnotatedImage("he", "drawn", plain.rgb, plain.labels, 0.5)
    rgb, points, targets = StainLessons([he], [marked[1]], torch.device("cpu")).random(8)
    assert targets[:, :3].any(1).all()
    assert targets[:, 3:8].any(1).all()
    blue = rgb[points.image, 2, (points.y_um * 2).long(), (points.x_um * 2).long()]
    unstained, stained = (targets[:, :3] == torch.eye(3)[kind] for kind in (0, 1))
    assert blue[stained.all(1)].median() < 0.7 * blue[unstained.all(1)].median()


@pytest.mark.parametrize("paint", PAINTERS)
def test_an_artefact_changes_what_it_covers_and_little_else(paint):
    torch.manual_seed(0)
    rgb = torch.rand(6, 3, 128, 128) * 80 + 70
    rgb[..., 0, 0] = 240
    spoilt, cover = paint(rgb)
    change = (spoilt - rgb).abs().amax(1, keepdim=True)
    assert change[cover > 0.9].median() > 30
    assert change[cover < 0.01].max() < 8


def test_trained_models_load_as_their_own_kind_only(marked, tmp_path, monkeypatch):
    monkeypatch.setattr(optimising, "_RANGING_BATCHES", 1)
    real, schedule = marked[1], Schedule(2, crops_per_step=2)
    fit_stain_model([], [real], tmp_path / "stain.safetensors", schedule)
    start = load_point_model("quality", full_precision=True)
    fit_quality_model([real.nuclei()], tmp_path / "quality.safetensors", schedule, start)
    assert load_point_model("stain", tmp_path / "stain.safetensors").card.training["steps"] == 2
    tuned = load_point_model("quality", tmp_path / "quality.safetensors")
    assert tuned.card.training["from"]["sha256"] == start.sha256 != tuned.sha256
    with pytest.raises(RadhicalError, match="not a model of cell types"):
        load_point_model("types", point_model_path("stain", "stain"))


def test_a_square_does_not_depend_on_which_others_are_asked_about():
    rgb = draw_tissue((301, 403), HALF_STAINED, mpp=1, all_tumour=True).rgb
    rgb[100:220] = rgb[100:220] * np.array([0.1, 0.25, 0.75])
    slide = Slide.from_array(rgb, 1.0)
    measurer = QualityMeasurer.of(slide, load_point_model("quality"))
    squares = slide.bounds.scaled(1 / measurer.square_px)
    whole = measurer.artefacts(squares)
    assert (whole[8:12] == ARTEFACTS.index("pen")).mean() > 0.9
    assert not whole[:5].any()
    assert not whole[15:].any()
    for part in (Box(0, 0, 7, 9), Box(6, 20, 19, 26), Box(13, 3, 14, 4)):
        np.testing.assert_array_equal(measurer.artefacts(part), whole[part.within(squares)])
    assert not measurer.artefacts(Box(40, 40, 44, 44)).any()
