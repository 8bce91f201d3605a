"""The checks with the bundled models, on drawn fields."""

import re

import cv2
import numpy as np
import pytest

from napari_radhical import Region, Slide, estimate_mpp, open_result, score
from napari_radhical.geometry import Box
from napari_radhical.slides.synthetic import Stain, draw_tissue


@pytest.fixture(scope="module")
def rgb():
    stain = Stain(ihc=True, stained_share=0.5, nuclear_od=(0.5, 1.2))
    return draw_tissue((200, 600), stain, mpp=0.5, all_tumour=True).rgb


@pytest.mark.parametrize(
    ("marker", "mpp", "blur_px", "flag"),
    [
        ("her2", 0.5, 0, "stain_not_membranous"),
        ("er", 0.25, 0, "pixel_size_mismatch"),
        ("er", 1.0, 0, "pixel_size_mismatch"),
        ("er", 0.5, 6, "mostly_unusable"),
    ],
)
def test_a_wrong_or_spoilt_slide_has_no_status(rgb, marker, mpp, blur_px, flag):
    field = np.ascontiguousarray(rgb[:, :400])
    field = cv2.GaussianBlur(field, (0, 0), blur_px) if blur_px else field
    summary = score(Slide.from_array(field, mpp), marker, all_cells=True).summary
    assert (summary["status"], flag in summary["flags"]) == (None, True)


def test_pen_is_left_out_alike_when_the_tiles_come_from_two_runs(rgb, save_slide, tmp_path):
    marked = rgb.copy()
    marked[150:270] = marked[150:270] * (0.2, 0.3, 0.7)
    path = save_slide(tmp_path / "a.tif", marked, 0.5)
    score(path, "er", tmp_path / "out", region=Region.from_box(Box(0, 0, 400, 400)), all_cells=True)
    grown = open_result(score(path, "er", tmp_path / "out", all_cells=True).folder)
    assert grown.summary["tiles_reused"]
    assert grown.summary.assessment == score(path, "er", all_cells=True).summary.assessment
    cells = grown.cells.to_pandas()
    assert (cells["unusable"][cells["y"].between(170, 250)] != "").mean() > 0.9
    assert (cells["unusable"][~cells["y"].between(110, 310)] == "").all()
    assert (grown.summary["status"], "partly_unusable" in grown.summary["flags"]) == (
        "positive",
        True,
    )


def test_an_estimate_is_offered_and_a_confirmation_is_kept(radhical, rgb, save_slide, tmp_path):
    path = save_slide(tmp_path / "a.png", rgb[:, :400])
    command = "score", path, "--marker", "her2", "--out", tmp_path
    status, _, err = radhical(*command)
    offer = float(re.search(r"give --mpp (\d+\.\d+)", err)[1])
    assert (status, offer, 0.35 < offer < 0.7) == (1, estimate_mpp(path), True)
    assert "--confirm-despite stain_not_membranous" in radhical(*command, "--mpp", 0.5)[2]
    assert radhical(*command, "--mpp", 0.5, "--confirm-despite", "anything")[0] == 2
    radhical(*command, "--mpp", 0.5, "--confirm-despite", "stain_not_membranous")
    assert score(path, "her2", tmp_path, mpp=0.5).summary["status"] is not None
    assert score(path, "her2", tmp_path, mpp=0.45).summary["status"] is None
