"""The quality map and the checks of a slide, on made-up cells."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_radhical import RadhicalError, Region, Result, ScoreSettings, Stains, open_result
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.clinical.markers import ER, HER2, KI67
from napari_radhical.corrections.edits import Corrections
from napari_radhical.geometry import Box
from napari_radhical.quality.evidence import Evidence
from napari_radhical.quality.focus import lost_focus
from napari_radhical.quality.lattice import Lattice, to_runs
from napari_radhical.quality.names import ARTEFACTS, STAIN_PATTERNS
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.record import Inputs, ModelRecord, Provenance
from napari_radhical.results.store import Store, TileRecord, write_index, write_tile
from napari_radhical.slides.records import SlideRecord

SIDE, SQUARE_PX = 60, 16  # squares, at 1 µm per pixel
WHOLE = Box(0, 0, SIDE, SIDE)
TISSUE = Box(20, 20, 40, 40)


def corners(squares):
    top, left, bottom, right = squares.scaled(SQUARE_PX)
    return [
        (left + 1, top + 1),
        (right - 1, top + 1),
        (right - 1, bottom - 1),
        (left + 1, bottom - 1),
    ]


def filled(*boxes):
    mask = np.zeros(WHOLE.shape, bool)
    for box in boxes:
        mask[box.clipped(WHOLE).within(WHOLE)] = True
    return mask


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """An ER result with one strong nucleus in each square of `cells`. Columns are per square."""

    def make(cells, spoilt=None, kind="pen", region=None, **by_square):
        rows, columns = np.nonzero(cells)
        y = (rows[:, None] * SQUARE_PX + np.arange(5, 11)).ravel().astype(np.int32)
        left = np.repeat(columns * SQUARE_PX + 5, 6).astype(np.int32)
        masks = RunLengthMasks(
            np.repeat(np.arange(len(rows), dtype=np.int32), 6), y, left, left + 6
        )
        usual = {"p_nuclear_stain": 1, "p_not_nucleus": 0, "blur_um": 0.4}
        table = masks.measure(1.0) | {
            name: np.broadcast_to(by_square.get(name, value), WHOLE.shape)[cells].astype(np.float16)
            for name, value in usual.items()
        }
        table["area_um2"] = np.broadcast_to(by_square.get("area_um2", 36.0), WHOLE.shape)[cells]
        pattern = STAIN_PATTERNS.index(by_square.get("pattern", "nuclear"))
        table["stain_pattern"] = np.full(len(rows), pattern, np.uint8)
        for part, dab in (("nucleus", 1), ("surround", 0.05), ("clearest", 0.05)):
            table[f"{part}_rgb_od"] = np.tile(np.float32(Stains().dab) * dab, (len(rows), 1))
        is_flat = by_square.get("is_flat", filled())[cells]
        table["surround_rgb_od"][is_flat] = table["nucleus_rgb_od"][is_flat]
        codes = np.uint8(ARTEFACTS.index(kind)) * (filled() if spoilt is None else spoilt)
        record = TileRecord(WHOLE, [], artefacts=to_runs(codes, WHOLE), square_px=SQUARE_PX)
        folder = tmp_path_factory.mktemp("result") / "nuclei-made-up"
        records = [write_tile(folder, record, masks, table)]
        write_index(folder, records, {name: values[:0] for name, values in table.items()})
        slide = SlideRecord("made up", None, None, *[SIDE * SQUARE_PX] * 2, 1.0, "made up")
        inputs = Inputs(slide, ScoreSettings(type_model=None), ER, region or Region(), True)
        model = ModelRecord(name="none", sha256="")
        provenance = Provenance(
            version="", model=model, quality_model=model, arithmetic="", levels=()
        )
        return Result(inputs, provenance, Nuclei(Store(folder), Corrections(), 1.0), Stains())

    return make


@given(seed=st.integers(0, 99), top=st.integers(0, 9), left=st.integers(0, 9))
def test_artefacts_are_stored_without_loss(seed, top, left):
    codes = np.random.default_rng(seed).integers(-2, 3, (5, 7)).clip(0).astype(np.uint8)
    squares = Box(top, left, top + 5, left + 7)
    assert (Lattice(squares, 16, squares, 1).painted(to_runs(codes, squares)) == codes).all()


def test_cells_under_an_artefact_are_left_out_with_their_reason(made_up, tmp_path):
    result = made_up(filled(TISSUE), filled(Box(25, 20, 27, 40)), "hair").save(tmp_path)
    summary = json.loads((result.folder / "summary.json").read_text())
    assert summary["unusable"] == {"hair": {"area_mm2": 0.01024, "cells": 40}}
    assert (summary["status"], summary["counts"]["strong"]) == ("positive", 360)
    assert summary["unusable_tumour_percent"] == pytest.approx(10, abs=2)
    assert "partly_unusable" in summary["flags"]
    cells = open_result(result.folder).cells.to_pandas()
    assert set(zip(cells["unusable"], cells["class"], strict=True)) == {
        ("", "strong"),
        ("hair", "other"),
    }


@pytest.mark.parametrize(("rows", "status"), [(26, "positive"), (34, None)])
@pytest.mark.parametrize(("top", "is_opaque"), [(0, False), (10, False), (10, True)])
def test_over_half_of_the_tumour_unusable_gives_no_status(made_up, rows, status, top, is_opaque):
    pen = filled(Box(top, 0, top + rows, SIDE))
    summary = made_up(~pen if is_opaque else filled(WHOLE), pen).summary
    assert (summary["status"], "mostly_unusable" in summary["flags"]) == (status, status is None)


def test_a_stroke_across_a_core_counts_only_where_it_hides_the_core(made_up):
    core, pen = filled(Box(0, 25, SIDE, 35)), filled(Box(20, 0, 40, SIDE))
    assert 30 <= made_up(core & ~pen, pen).summary["unusable_tumour_percent"] <= 40


@settings(max_examples=12)
@given(gap=st.integers(0, 6), seed=st.integers(0, 99), is_outlined=st.booleans())
def test_pen_on_glass_never_counts(made_up, gap, seed, is_outlined):
    """Even a ring that touches the tissue, is far larger, and is full of false nuclei."""
    pen = filled(TISSUE.grown(gap + 10)) & ~filled(TISSUE.grown(gap))
    specks = pen & (np.random.default_rng(seed).random(pen.shape) < 0.7)
    region = Region.from_outlines([corners(WHOLE)] * is_outlined)
    summary = made_up(filled(TISSUE) | specks, pen, region=region).summary
    assert (summary["status"], summary["unusable_tumour_percent"]) == ("positive", 0)
    assert summary["counts"]["strong"] == TISSUE.area


def test_flat_pen_beside_the_tissue_shows_no_nuclei_however_many_are_found(made_up):
    pen = filled(Box(20, 0, SIDE, SIDE))
    assert made_up(filled(WHOLE), pen, is_flat=pen).summary["unusable_tumour_percent"] == 0


def test_what_reaches_from_the_tissue_to_the_images_edge_hides_none(made_up):
    assert made_up(filled(TISSUE), ~filled(TISSUE)).summary["unusable_tumour_percent"] == 0


def test_nothing_outside_the_outline_has_a_say(made_up):
    inside = Box(20, 20, 26, 26)
    outside, region = ~filled(inside), Region.from_outlines([corners(inside)])
    spoilt = {"blur_um": 5 * outside, "area_um2": 36.0 + 200 * outside}
    result = made_up(filled(WHOLE), filled(Box(0, 0, 20, SIDE)), region=region, **spoilt)
    assert result.summary.assessment == made_up(filled(inside), region=region).summary.assessment


def test_focus_is_lost_where_most_cells_are_blurred(made_up):
    stray = np.random.default_rng(0).random(WHOLE.shape) < 0.15
    blurred = filled(Box(0, 0, 20, SIDE))
    result = made_up(filled(WHOLE), blur_um=np.where(blurred ^ stray, 3, 1.0))
    is_left_out = result.quality.reasons.reshape(WHOLE.shape) > 0
    assert is_left_out[:17].all()
    assert not is_left_out[23:].any()
    assert list(result.summary["unusable"]) == ["lost_focus"]
    assert made_up(filled(WHOLE), blur_um=3).summary["flags"][0] == "mostly_unusable"


@pytest.mark.parametrize(("complete_share", "is_lost"), [(None, False), (0.02, True), (0.4, False)])
def test_less_blur_spoils_her2_unless_complete_membranes_show(complete_share, is_lost):
    index = np.repeat(np.arange(WHOLE.area), 2)
    chance = np.random.default_rng(0).random(len(index))
    is_complete = None if complete_share is None else lambda: chance < complete_share
    lost = lost_focus(Lattice(WHOLE, 1, WHOLE, 16), index, np.full(len(index), 1.2), is_complete)
    assert lost.mean() == pytest.approx(float(is_lost), abs=0.01)


def test_the_map_can_be_overruled_both_ways_and_that_is_kept(made_up, tmp_path):
    result = made_up(filled(TISSUE), filled(Box(20, 20, 35, 40)), "fold")
    assert result.summary["status"] is None
    cleared = result.with_area(corners(Box(20, 20, 35, 40)), usable=True)
    assert (cleared.summary["status"], cleared.summary["unusable"]) == ("positive", {})
    saved = cleared.with_area(corners(Box(22, 22, 26, 27)), usable=False).save(tmp_path)
    again = open_result(saved.folder)
    assert again.summary["unusable"]["marked_unusable"]["cells"] == 20
    assert (again.summary["counts"]["strong"], again.summary["corrections"]) == (380, 2)
    for outline in ([(0, 0), (1, 1)], [(-9, -9), (-5, -9), (-5, -5)], [(0, np.nan)] * 3):
        with pytest.raises(RadhicalError, match="outline"):
            result.with_area(outline, usable=True)


def test_a_contradiction_withholds_the_status_until_that_one_is_confirmed(made_up, tmp_path):
    result = made_up(filled(TISSUE), pattern="membranous", area_um2=100.0)
    assert result.summary["flags"][:2] == ["stain_not_nuclear", "pixel_size_mismatch"]
    assert "about 0.5 µm" in result.summary.assessment.flags["pixel_size_mismatch"]
    half = result.confirmed().confirmed_despite("stain_not_nuclear", "looks_like_he")
    assert (result.summary["status"], half.summary["status"]) == (None, None)
    summary = open_result(
        half.confirmed_despite("pixel_size_mismatch").save(tmp_path).folder
    ).summary
    assert summary["status"] == "positive"
    assert summary["confirmed_despite"] == ["pixel_size_mismatch", "stain_not_nuclear"]
    with pytest.raises(RadhicalError, match="cannot be confirmed"):
        result.confirmed_despite("mostly_unusable")


@pytest.mark.parametrize(
    ("marker", "shown", "flag"),
    [
        (ER, {"he": 800}, "looks_like_he"),
        (HER2, {"he": 800}, "looks_like_he"),
        (ER, {"membranous": 300, "nuclear": 10}, "stain_not_nuclear"),
        (KI67, {"cytoplasmic": 500}, "stain_not_nuclear"),
        (HER2, {"nuclear": 200}, "stain_not_membranous"),
        (ER, {}, None),
        (HER2, {}, None),
        (ER, {"nuclear": 300, "cytoplasmic": 500}, None),
        (ER, {"cytoplasmic": 60}, None),
        (HER2, {"cytoplasmic": 900}, None),
        (HER2, {"membranous": 500, "nuclear": 200}, None),
    ],
)
def test_the_stain_is_checked_against_the_marker(marker, shown, flag):
    patterns = dict.fromkeys(STAIN_PATTERNS, 0) | shown | {"unstained": 1000 - sum(shown.values())}
    assert [found.flag for found in Evidence(patterns, 0.3).against(marker, 0.5)] == [flag] * bool(
        flag
    )
