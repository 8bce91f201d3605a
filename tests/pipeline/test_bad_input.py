"""One message with the cause, and never a wrong number."""

import json
import struct

import numpy as np
import pytest
import slide_files
import tifffile

from napari_radhical import (
    Case,
    RadhicalError,
    Region,
    open_result,
    open_slide,
    score,
    score_case,
    segment,
)
from napari_radhical.clinical.markers import KI67
from napari_radhical.geometry import Box
from napari_radhical.networks.catalogue import bundled_models
from napari_radhical.pipeline.jobs import Job
from napari_radhical.report.model import Report
from napari_radhical.slides.synthetic import Stain, draw_tissue

BAD_TILE = Box(256, 256, 512, 512)


@pytest.fixture(scope="module")
def rgb():
    stain = Stain(ihc=True, stained_share=0.3, nuclear_od=(0.5, 1.2))
    return draw_tissue((384, 512), stain, mpp=0.5, all_tumour=True).rgb


@pytest.fixture
def path(tmp_path, save_slide, rgb):
    return save_slide(tmp_path / "in/a.tif", rgb, 0.5)


def zero_tile(path, page=0, index=5):
    with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
        raw.seek(file.pages[page].dataoffsets[index])
        raw.write(bytes(file.pages[page].databytecounts[index]))


def in_bad_tile(result):
    return BAD_TILE.holds(result.nuclei["y"], result.nuclei["x"])


def test_a_corrupt_tile_is_marked_unread_and_the_rest_is_analysed(path, tmp_path, radhical):
    clean = score(path, "ki67", all_cells=True)
    zero_tile(path)
    arguments = ("--marker", "ki67", "--all-cells", "--out", tmp_path, "--export", "geojson")
    status, _, errors = radhical("score", path, *arguments)
    result = open_result(tmp_path / "a")
    assert (status, result.summary["complete"], result.unread) == (1, False, [BAD_TILE])
    assert "0.016 mm² could not be read" in errors
    assert "(incomplete)" in result.scoring.assessment.headline()
    assert {"incomplete"} <= set(result.summary["flags"])
    assert not in_bad_tile(result).any()
    assert len(result) == pytest.approx(len(clean) - in_bad_tile(clean).sum(), rel=0.03)
    exported = json.loads((result.folder / "cells.geojson").read_text(encoding="utf-8"))
    assert exported["radhical"]["complete"] is False
    assert exported["features"][0]["properties"]["name"] == "Unread"
    assert 0 < open_slide(path).read(BAD_TILE).std() < 20  # Hatched, not white.


def test_a_region_clear_of_the_damage_is_complete(path):
    zero_tile(path)
    assert segment(path, region=Region.from_box(Box(0, 600, 700, 1000))).summary["complete"]


def test_a_case_with_an_unread_area_is_provisional(path):
    zero_tile(path)
    case = Case()
    case.add("ki67", path, all_cells=True)
    score_case(case)
    report = Report.of(case)
    assert "ki67_unread_area" in report.decision.flags
    assert report.sections[KI67].finding.provisional


def test_a_corrupt_tile_of_a_reduced_level_costs_nothing(path):
    count = len(segment(path))
    zero_tile(path, page=1, index=0)
    result = segment(path)
    assert (len(result), result.summary["complete"]) == (count, True)


def test_a_tile_that_is_missing_under_tissue_is_not_glass(tmp_path, rgb):
    path = slide_files.write_zarr(tmp_path, rgb, 0.5)
    for channel in range(3):
        (path / f"0/{channel}.2.3").unlink()
    assert segment(path).unread == [Box(256, 384, 384, 512)]


def test_openslide_goes_on_after_a_bad_tile(tmp_path, rgb):
    zero_tile(path := slide_files.write_scn(tmp_path, rgb, 0.5), index=9)
    result = segment(path)
    assert result.unread == [Box(0, 0, 512, 512)]  # OpenSlide tells no tile size for SCN.
    assert len(result) > 500


def test_a_slide_with_no_readable_tile_fails(path, tmp_path):
    for index in range(12):
        zero_tile(path, index=index)
    with pytest.raises(RadhicalError, match="pixels cannot be read"):
        segment(path, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_tile_that_raises_shows_its_true_cause(path, tmp_path, radhical, monkeypatch):
    monkeypatch.setattr(Job, "columns", lambda *_: 1 / 0)
    status, _, errors = radhical("segment", path, "--out", tmp_path / "out")
    assert (status, "division by zero" in errors) == (1, True)
    assert not list(tmp_path.rglob("summary.json"))


@pytest.mark.parametrize(
    "suffix", [".svs", ".ndpi", ".scn", ".bif", ".mrxs", ".dcm", ".bmp", ".zarr"]
)
@pytest.mark.parametrize("content", [b"", b"II*\0\x08\0\0\0", b"not an image" * 40])
def test_an_empty_or_foreign_file_gets_one_message(tmp_path, radhical, suffix, content):
    (path := tmp_path / f"a{suffix}").write_bytes(content)
    status, _, errors = radhical("segment", path, "--out", tmp_path / "out", "--mpp", 0.5)
    assert (status, errors.count("\n")) == (1, 1)
    assert errors.count(path.name) == 1


def test_a_truncated_dicom_slide_is_never_complete(tmp_path, rgb, radhical):
    file = slide_files.write_dicom(tmp_path, rgb, 0.5) / "0.dcm"
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert radhical("segment", file.parent, "--out", tmp_path / "out")[0] == 1
    assert not any(json.loads(s.read_text())["complete"] for s in tmp_path.rglob("summary.json"))


@pytest.mark.parametrize(("side", "cause"), [(2_000_000, "the limit"), (900_000, "cut short")])
def test_a_header_that_claims_too_much_is_refused(tmp_path, rgb, side, cause):
    tifffile.imwrite(path := tmp_path / "a.tif", rgb, tile=(256, 256), metadata=None)
    with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
        for name in ("ImageWidth", "ImageLength"):
            raw.seek(file.pages[0].tags[name].valueoffset)
            raw.write(struct.pack("<I", side))
    with pytest.raises(RadhicalError, match=cause):
        open_slide(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("test3-TRITC.ndpi", "fluorescence"),
        ("hs2p-test-mask.tif", "not an RGB image"),
        ("camelyon_jpeg_dicom", "28.9685 µm per pixel"),
        ("CropBreastSlide.tiff", "no usable pixel size"),
        ("TCGA-CR-7395-01A-01-TS1.svs", "no usable pixel size"),
    ],
)
def test_real_slides_that_cannot_be_scored_can_be_viewed(data, name, cause):
    slide = open_slide(data / "slides" / name)
    assert np.asarray(slide.pyramid()[-1]).any()
    with pytest.raises(RadhicalError, match=cause):
        score(slide, "ki67")


def test_a_model_with_a_damaged_weight_is_refused(tmp_path, path):
    stored = bytearray(bundled_models()["he"].read_bytes())
    stored[-4000:] = b"\xff" * 4000
    (tmp_path / "m.safetensors").write_bytes(stored)
    with pytest.raises(RadhicalError, match="damaged"):
        segment(path, model=str(tmp_path / "m.safetensors"))
