"""The bundled models on real slides. These are floors; `benchmarks/` gives the figures."""

import csv

import numpy as np
import pytest

from napari_radhical import (
    Case,
    RadhicalError,
    Region,
    Slide,
    open_slide,
    score,
    score_case,
    segment,
)
from napari_radhical.geometry import Box
from napari_radhical.report.model import Report
from napari_radhical.training.data.images import read_fields
from napari_radhical.training.evaluation.metrics import agreement


@pytest.mark.parametrize(
    ("name", "size", "mpp"),
    [
        ("breast_biopsy_40x.tif", (33792, 20480), 0.2528),
        ("CMU-1-Small-Region.svs", (2220, 2967), 0.499),
        ("luna-1065626.svs", (11952, 10249), 0.5026),
        ("TCGA-CR-7395-01A-01-TS1.svs", (4443, 3567), None),
        ("OS-2-vsi.ome.tif", (1445, 1445), 0.3461),
        ("CropBreastSlide.tiff", (2033, 1525), None),
        ("rand_uint16.ome.tiff", (128, 512), 0.29),
    ],
)
def test_real_slides_open(data, name, size, mpp):
    slide = open_slide(data / "slides" / name)
    assert (slide.width, slide.height) == size
    assert slide.mpp == pytest.approx(mpp, abs=1e-4)
    assert slide.pyramid()[-1].compute().std() > 1


@pytest.mark.parametrize(("name", "floor"), [("monuseg", 0.52), ("tnbc", 0.64)])
def test_validation_pq(data, name, floor):
    fields = read_fields([data / "he" / name], "validation")
    assert (
        np.mean([agreement(f.labels, segment(f.as_slide()).labels()).pq for f in fields]) >= floor
    )


def test_the_biopsy_has_its_nuclei_in_the_tissue_and_none_on_scratched_glass(data):
    result = segment(data / "slides/breast_biopsy_40x.tif")
    x, y = (result.store.columns[axis] for axis in "xy")
    assert 6000 < len(result) < 13_000
    scratched, strewn_with_debris = Box(0, 12000, 4200, 18000), Box(14000, 0, 20480, 24000)
    assert not scratched.holds(y, x).any()
    assert strewn_with_debris.holds(y, x).sum() <= 6  # in 10 mm²


def test_a_mask_is_not_analysed_nor_h_and_e_scored(data):
    with pytest.raises(RadhicalError, match="viewed"):
        segment(data / "slides/hs2p-test-mask.tif", mpp=0.5)
    for name in ("CMU-1-Small-Region.svs", "OS-1-detail.ome.tif"):
        summary = score(data / "slides" / name, "ki67", all_cells=True).summary
        assert (summary["status"], "looks_like_he" in summary["flags"]) == (None, True)


def test_two_scanners_agree_on_ki67(data):
    first, second = (
        score(p, "ki67").summary["percent_positive"] for p in data.glob("slides/OS-2-*")
    )
    assert abs(first - second) <= 1.5


@pytest.mark.parametrize(
    ("folder", "status"), [("er", "positive"), ("pr", "positive"), ("her2", "negative")]
)
def test_only_nuclear_stain_is_positive(data, folder, status):
    fields = (data / "panel" / folder).iterdir()
    options = {"mpp": 0.4661, "all_cells": True}  # One of the HER2 fields shows only stroma.
    assert {score(path, "er", **options).summary["status"] for path in fields} == {status}


def test_a_hair_and_a_field_out_of_focus_are_left_out(data):
    hairy = score(data / "panel/er/er_05.jpg", "er", mpp=0.4661).summary
    assert (hairy["status"], "hair" in hairy["unusable"]) == ("positive", True)
    blurred = score(data / "panel/her2/her2_01.jpg", "her2", mpp=0.4661).summary
    assert (blurred["status"], "lost_focus" in blurred["unusable"]) == (None, True)


@pytest.mark.parametrize("all_cells", [True, False])
def test_her2_never_errs_across_a_treatment_line(data, all_cells):
    for row in csv.DictReader((data / "her2/fields/manifest.csv").read_text().splitlines()):
        [image] = (data / "her2/fields/images").glob(f"{row['id']}.*")
        summary = score(image, "her2", mpp=float(row["mpp"]), all_cells=all_cells).summary
        call = summary["her2_score"]
        if sum(summary["counts"].values()) < 30:  # Three cells would decide. The manual says so.
            assert {"not_assessable", "low_cell_count"} & set(summary["flags"]), row["id"]
            continue
        assert (call == "3+") == (row["score"] == "3+"), row["id"]
        assert row["score"] != "2+" or call == "2+", row["id"]


def test_the_panel_is_luminal(data):
    case = Case()
    for marker in case.stains:
        case.add(marker, data / "panel" / marker, mpp=0.4661)
    score_case(case)
    assert Report.of(case).decision.subtype.startswith("luminal")


def test_a_pyramids_compression_does_not_change_the_nuclei(data):
    slide = open_slide(data / "slides/breast_biopsy_40x.tif")
    collagen = Box(12288, 28672, 14336, 30720)
    cut_out = segment(Slide.from_array(slide.read(collagen), slide.mpp))
    assert len(segment(slide, region=Region.from_box(collagen))) == pytest.approx(
        len(cut_out), rel=0.1
    )
