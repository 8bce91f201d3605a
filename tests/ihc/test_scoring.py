import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_radhical import (
    Control,
    Cutoffs,
    RadhicalError,
    Region,
    ScoreSettings,
    Slide,
    Stains,
    open_result,
    score,
)
from napari_radhical.clinical.markers import ER, HER2
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import UNMEASURED, grader_for
from napari_radhical.ihc.hotspots import CellDensity
from napari_radhical.ihc.stains import DENSITY, unmix
from napari_radhical.pipeline.analysing import analyse
from napari_radhical.slides.synthetic import Stain, draw_tissue

USUAL = Stains()


def field(size_um=(200, 200), **stain):
    return draw_tissue(size_um, Stain(ihc=True, **stain), mpp=0.5, all_tumour=True)


@pytest.fixture(scope="module")
def third():
    return field(stained_share=0.33, nuclear_od=(0.7, 1.0))


def density_of(haematoxylin, dab):
    return np.array(
        [haematoxylin * np.array(USUAL.haematoxylin) + dab * np.array(USUAL.dab)], np.float32
    )


@given(haematoxylin=st.floats(0, 0.8), dab=st.floats(0, 0.9), white=st.integers(220, 255))
def test_known_mixtures_unmix_in_base_10(haematoxylin, dab, white):
    rgb = np.rint(white * 10 ** -density_of(haematoxylin, dab)).astype(np.uint8)
    assert unmix(DENSITY[rgb], Stains(white=[white] * 3))[0] == pytest.approx(
        [haematoxylin, dab], abs=0.03
    )


def test_dab_so_dense_that_it_is_black_is_still_dab():
    orange = Stains(haematoxylin=(0.62, 0.62, 0.48), dab=(0.23, 0.43, 0.87))
    assert unmix(DENSITY[np.array([[2, 2, 3]])], orange)[0, 1] > 1
    assert unmix(density_of(1.9, 0), USUAL)[0, 1] < 0.1


@pytest.mark.parametrize(
    ("dab", "surround", "grade"),
    [
        (0.199, 0, 0),
        (0.201, 0, 1),
        (0.399, 0, 1),
        (0.401, 0, 2),
        (0.599, 0, 2),
        (0.601, 0, 3),
        (0.3, 0.35, 0),
        (np.nan, 0, UNMEASURED),
    ],
)
def test_nuclear_grades(dab, surround, grade):
    ring = density_of(0.05, surround)
    columns = {
        "nucleus_rgb_od": density_of(0.4, dab),
        "surround_rgb_od": ring,
        "clearest_rgb_od": ring,
    }
    assert grader_for(ER, columns, USUAL).grades(Cutoffs()).item() == grade


@pytest.mark.parametrize(
    ("sectors", "dab", "grade"),
    [
        (3, 0.9, 0),
        (4, 0.2, 1),
        (10, 0.2, 1),
        (11, 0.2, 2),
        (12, 0.49, 2),
        (12, 0.51, 3),
        (10, 0.51, 4),
        (16, np.nan, UNMEASURED),
    ],
)
def test_membrane_grades(sectors, dab, grade):
    columns = {
        "nucleus_rgb_od": density_of(0.4, 0),
        "clearest_rgb_od": density_of(0, 0),
        "membrane_rgb_od": density_of(0, dab),
        "ridges": np.array([[0] * (16 - sectors) + [40] * sectors], np.uint8),
    }
    assert grader_for(HER2, columns, USUAL).grades(Cutoffs()).item() == grade


@pytest.mark.parametrize(
    ("share", "density", "status", "allred"),
    [
        (0, 0, "negative", 0),
        (0.05, 0.33, "low_positive", 3),
        (0.5, 0.53, "positive", 6),
        (1, 0.9, "positive", 8),
    ],
)
def test_er_from_none_to_all(share, density, status, allred):
    drawn = field(stained_share=share, nuclear_od=(density, density))
    summary = score(drawn.as_slide(), "er", all_cells=True).summary
    assert summary["percent_positive"] == pytest.approx(100 * drawn.stained.mean(), abs=1.5)
    assert (summary["status"], summary["allred"], summary["provisional"]) == (status, allred, False)


@pytest.mark.parametrize(
    ("stain", "her2"),
    [
        ({}, "0"),
        ({"membrane_od": 0.2, "membrane_share": 0.35, "stained_share": 0.25}, "1+"),
        ({"membrane_od": 0.3}, "2+"),
        ({"membrane_od": 1.2, "cytoplasm_od": 0.3}, "3+"),
    ],
)
def test_her2_needs_membranes_and_they_are_not_nuclear(stain, her2):
    slide = field(**{"stained_share": 1} | stain).as_slide()
    assert score(slide, "her2").summary["her2_score"] == her2
    as_er = score(slide, "er")
    assert as_er.summary["status"] == (None if her2 in ("2+", "3+") else "negative")
    assert as_er.confirmed_despite("stain_not_nuclear").summary["status"] == "negative"


@pytest.mark.parametrize("density", [0.3, 0.8])
def test_brown_cytoplasm_is_neither_her2_nor_er(density):
    slide = field(stained_share=1, cytoplasm_od=density).as_slide()
    assert score(slide, "her2").summary["her2_score"] == "0"
    as_er = score(slide, "er")
    assert as_er.summary["status"] is None
    assert as_er.confirmed_despite("stain_not_nuclear").summary["status"] == "negative"


def test_weak_stain_in_nearly_every_nucleus_is_not_taken_for_the_counterstain():
    summary = score(field(stained_share=0.9, nuclear_od=(0.3, 0.3)).as_slide(), "er").summary
    assert summary["percent_positive"] > 80


@pytest.mark.parametrize("fault", ["grey", "green", "vignette", "eyepiece"])
def test_a_cast_or_a_black_surround_is_not_stain(fault):
    drawn = field((260, 260))
    radius = np.hypot(*np.indices(drawn.labels.shape) - 260)[..., None] / 260
    light = {
        "grey": 0.7,
        "green": (0.72, 0.85, 0.66),
        "vignette": 1 - 0.22 * radius**2,
        "eyepiece": radius < 0.85,
    }
    rgb = (drawn.rgb * np.asarray(light[fault])).astype(np.uint8)
    summary = score(Slide.from_array(rgb, 0.5), "er", type_model=None).summary
    assert summary["percent_positive"] < 1
    assert summary["counts"]["negative"] > 200


def test_glass_is_not_assessable():
    summary = score(Slide.from_array(np.full((300, 300, 3), 240, np.uint8), 0.5), "ki67").summary
    assert (summary["status"], summary["percent_positive"]) == ("not_assessable", None)


def test_a_slide_with_neither_types_nor_outlines_has_no_status(third):
    rgb = np.full((4100, 4100, 3), 244, np.uint8)
    rgb[:400, :400] = third.rgb
    summary = score(Slide.from_array(rgb, 0.5), "er", type_model=None).summary
    assert summary["status"] is None
    assert summary["counts"]["strong"] > 50


def test_a_wider_region_computes_only_new_tiles_and_equals_a_fresh_run():
    slide = field((150, 1300), stained_share=0.3, nuclear_od=(0.3, 1)).as_slide()
    narrow, wide = (Region.from_box(Box(0, 0, 300, right)) for right in (500, 1500))
    first, tiles = score(slide, "er", region=narrow), []
    control = Control(lambda progress: tiles.append(progress.total))
    second = analyse(slide, replace(first.inputs, region=wide), control, earlier=first)
    assert set(tiles) == {1}
    assert second.summary["counts"] == score(slide, "er", region=wide).summary["counts"]
    third = analyse(slide, first.inputs, control, earlier=second)
    assert third.cells.equals(first.cells)


def test_the_command_line_takes_a_lab_preset_and_regions_and_agrees_with_python(
    radhical, third, save_slide, tmp_path
):
    path = save_slide(tmp_path / "a.png", third.rgb)
    settings = ScoreSettings(cutoffs=Cutoffs(strong=0.8), stains=Stains(white=(244, 244, 244)))
    settings.save(tmp_path / "lab.json")
    assert ScoreSettings.load(tmp_path / "lab.json") == settings
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shapely.box(*box)),
            "properties": {"classification": {"name": name}},
        }
        for name, box in (("Tumor", (0, 0, 400, 400)), ("Stroma", (200, 0, 400, 400)))
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    options = [
        "--mpp",
        0.5,
        "--region",
        tmp_path / "a.geojson",
        "--lab-preset",
        tmp_path / "lab.json",
    ]
    assert radhical("score", path, "--marker", "PgR", "--out", tmp_path / "out", *options)[0] == 0

    stored = open_result(tmp_path / "out/a")
    direct = score(
        path, "pr", mpp=0.5, region=Region.from_box(Box(0, 0, 400, 200)), settings=settings
    )
    for key in ("counts", "percent_positive", "allred", "h_score", "status", "cells", "counted"):
        assert stored.summary[key] == direct.summary[key]
    classes = [
        row["class"]
        for row in csv.DictReader((stored.folder / "cells.csv").read_text().splitlines())
    ]
    assert {name: classes.count(name) for name in direct.summary["counts"]} == direct.summary[
        "counts"
    ]
    assert direct.summary["counts"]["moderate"] > 5
    assert stored.cells.equals(direct.cells)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("not json", "not a lab preset"),
        ('{"format_version": 99}', "later version"),
        ('{"format_version": 1, "cutoffs": {"weak": 0.9}}', "must rise"),
        ('{"format_version": 1, "cutofs": {}}', "cutofs"),
    ],
)
def test_a_bad_preset_is_refused(tmp_path, text, cause):
    (tmp_path / "lab.json").write_text(text)
    with pytest.raises(RadhicalError, match=cause):
        ScoreSettings.load(tmp_path / "lab.json")


def test_hotspots_hold_500_cells_and_a_lone_positive_cell_is_none():
    random = np.random.default_rng(0)
    x, y = np.append(random.uniform(0, 2000, (2, 20_000)), [[3900], [3900]], axis=1)
    positive = random.random(len(x)) < np.where(np.hypot(x - 1500, y - 400) < 200, 0.7, 0.1)
    positive[-1] = True
    density = CellDensity.of(x, y, positive, Box(0, 0, 4000, 4000), 1.0)
    spots = density.hotspots()
    assert spots[0].box.holds(400, 1500)
    for rank, spot in enumerate(spots):
        assert (spot.positive, spot.cells) == (
            positive[spot.box.holds(y, x)].sum(),
            spot.box.holds(y, x).sum(),
        )
        assert spot.cells >= 500
        assert not any(spot.box.clipped(other.box).area for other in spots[:rank])
    heat = density.heat_map()
    assert heat[400 // 32, 1500 // 32] > 55 > 25 > heat[1500 // 32, 400 // 32]
    assert np.isnan(heat[3900 // 32, 3900 // 32])
