"""Stain colours come from the counted cells, and the stain model says what is nuclear."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_radhical import Control, Cutoffs, Region, Slide, Stains, score
from napari_radhical.clinical.markers import ER, HER2, KI67
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import UNMEASURED, grader_for, stained_sectors
from napari_radhical.ihc.nuclear_stain import as_drawn
from napari_radhical.ihc.stain_estimate import estimate_stains
from napari_radhical.pipeline.analysing import analyse
from napari_radhical.slides.sampling import white_point
from napari_radhical.slides.synthetic import Stain, draw_tissue

USUAL = Stains()
AEC, FAST_RED, REDDER_HAEMATOXYLIN = (0.27, 0.68, 0.68), (0.21, 0.85, 0.48), (0.46, 0.73, 0.5)


def cells(dab, haematoxylin=0.4, stains=USUAL, gap_dab=0.0):
    """The columns of nuclei with these amounts, which the stain model has judged rightly."""
    dab = np.asarray(dab, float)
    white = np.log10(255 / np.array(stains.white))

    def colour(blue, brown):
        amounts = np.column_stack(np.broadcast_arrays(blue, brown, dab)[:2])
        return (white + amounts @ [stains.haematoxylin, stains.dab]).astype(np.float32)

    return {
        "nucleus_rgb_od": colour(haematoxylin, dab),
        "membrane_rgb_od": colour(0.05, dab),
        "ridges": np.repeat((dab * 150).clip(max=255).astype(np.uint8)[:, None], 16, axis=1),
        **dict.fromkeys(("surround_rgb_od", "clearest_rgb_od"), colour(0.05, gap_dab)),
        "brightest_rgb_od": colour(0, gap_dab),
        "p_nuclear_stain": (dab > 0).astype(np.float16),
        "p_not_nucleus": np.zeros(len(dab), np.float16),
    }


def estimate(columns, marker=ER):
    return estimate_stains(columns, np.ones(len(columns["ridges"]), bool), marker)


@pytest.mark.parametrize("marker", [ER, HER2], ids=lambda marker: marker.key)
@pytest.mark.parametrize("chromogen", [USUAL.dab, AEC, FAST_RED])
@pytest.mark.parametrize("haematoxylin", [(0.9, 0.4, 0.14), REDDER_HAEMATOXYLIN])
def test_a_labs_colours_are_found_and_grade_as_the_usual_ones_do(marker, chromogen, haematoxylin):
    dab = np.repeat([0, 0.3, 0.45, 1.2], 20)
    lab = Stains(white=(205, 195, 170), haematoxylin=haematoxylin, dab=chromogen)
    columns = cells(dab, stains=lab)
    found = estimate(columns, marker)
    assert found.white == pytest.approx(lab.white, abs=0.5)
    assert found.haematoxylin == pytest.approx(lab.haematoxylin, abs=0.01)
    assert found.dab == pytest.approx(lab.dab, abs=0.07)
    usual = grader_for(marker, cells(dab), USUAL).grades(Cutoffs())
    assert grader_for(marker, columns, found).grades(Cutoffs()).tolist() == usual.tolist()


def test_stained_gaps_are_not_taken_for_a_warm_lamp():
    sheet = cells([1.0] * 100, gap_dab=np.linspace(0.1, 0.9, 100))
    assert min(estimate(sheet, HER2).white) > 210


def test_ki67s_gain_follows_the_stained_nuclei_and_not_one_speck():
    darkest = [estimate(cells([0] * 200 + [0.6] * n), KI67).darkest_dab for n in range(15)]
    assert (darkest[:2], darkest[-1]) == ([2, 2], 0.75)
    assert np.abs(np.diff(darkest)).max() < 0.15


@given(seed=st.integers(0, 999), marker=st.sampled_from([ER, KI67, HER2]))
def test_what_is_not_counted_or_is_no_nucleus_cannot_move_the_colours(seed, marker):
    random = np.random.default_rng(seed)
    tissue = cells(random.uniform(0, 1.5, 60) * (random.random(60) < 0.4), random.uniform(0.2, 0.6))
    junk = {n: random.uniform(0, 1, (300, *v.shape[1:])).astype(v.dtype) for n, v in tissue.items()}
    both = {name: np.concatenate([junk[name], tissue[name]]) for name in tissue}
    counted = np.append(junk["p_not_nucleus"] >= 0.5, np.ones(60, bool))
    assert estimate_stains(both, counted, marker) == estimate(tissue, marker)


@pytest.mark.parametrize(
    ("dab", "haematoxylin", "p_stain", "p_other", "grade", "reason"),
    [
        (0.5, 0.4, 0.9, 0, 2, "is nuclear"),
        (0.5, 0.4, 0.1, 0, 0, "is not nuclear"),
        (0.1, 0.4, 0.9, 0, 0, "under the cut-off"),
        (0.5, 1.6, 0.9, 0, 2, "is nuclear"),
        (0.9, 0.4, 0.15, 0.8, UNMEASURED, "no nucleus"),
    ],
)
def test_the_model_says_what_is_nuclear_and_density_only_grades(
    dab, haematoxylin, p_stain, p_other, grade, reason
):
    said = {"p_nuclear_stain": np.float16([p_stain]), "p_not_nucleus": np.float16([p_other])}
    columns = cells([dab], haematoxylin, gap_dab=0.7) | said
    grader = grader_for(ER, columns, USUAL)
    assert grader.grades(Cutoffs()).item() == grade
    assert reason in grader.reason(Cutoffs(), 0)
    if grade == UNMEASURED:
        assert grader_for(HER2, columns, USUAL).grades(Cutoffs()).item() == UNMEASURED
        assert grader_for(ER, as_drawn(columns), USUAL).grades(Cutoffs()).item() == 3


@pytest.mark.parametrize(
    ("p_stain", "p_other", "grade"), [(0.9, 0.05, 3), (0.05, 0.05, 0), (0.05, 0.9, UNMEASURED)]
)
def test_a_doubtful_object_goes_with_the_others_and_a_plain_one_does_not(p_stain, p_other, grade):
    columns = cells([0.8] * 102, gap_dab=0.7)
    columns["p_nuclear_stain"][:] = 0.34, 0.995, *[p_stain] * 100
    columns["p_not_nucleus"][:] = 0.33, 0.002, *[p_other] * 100
    assert grader_for(ER, columns, USUAL).grades(Cutoffs())[:2].tolist() == [grade, 3]


@pytest.mark.parametrize(
    ("ridge", "crest", "cytoplasm", "blur_um", "grade", "old_grade"),
    [
        (0.05, 0.1, 0.0, 0.4, 2, 2),
        (0.05, 0.4, 0.25, 0.4, 0, 2),
        (0.2, 0.65, 0.25, 0.4, 2, 3),
        (0.2, 1.2, 0.9, 0.4, 3, 3),
        (0.15, 0.45, 0.15, 1.3, 3, 2),
        (0.02, 0.1, 0.0, 1.3, 2, 0),
    ],
)
def test_a_membrane_is_judged_in_focus_and_without_its_cytoplasm(
    ridge, crest, cytoplasm, blur_um, grade, old_grade
):
    old = cells([0], gap_dab=cytoplasm) | {"membrane_rgb_od": cells([crest])["membrane_rgb_od"]}
    old["ridges"][0, 3:] = round(200 * ridge)
    grader = grader_for(HER2, old | {"blur_um": np.float16([blur_um])}, USUAL)
    assert grader.grades(Cutoffs()).item() == grade
    shown = stained_sectors(grader, old["ridges"], Cutoffs(), np.array([0]))
    assert shown[0].tolist() == [False] * 3 + [grade > 0] * 13
    assert grader_for(HER2, old, USUAL).grades(Cutoffs()).item() == old_grade


def test_drawn_3_plus_stays_so_under_blur_and_at_the_images_edge():
    stain = Stain(ihc=True, stained_share=1, membrane_od=1.2, cytoplasm_od=0.3)
    rgb = draw_tissue((100, 100), stain, mpp=0.5, all_tumour=True).rgb[8:-8, 8:-8]
    sharp, blurred = (
        score(Slide.from_array(image, 0.5), "her2", all_cells=True).summary
        for image in (rgb.copy(), cv2.GaussianBlur(rgb, (0, 0), 2))
    )
    assert (blurred["her2_score"], blurred["status"]) == ("3+", "positive")
    assert sharp["counts"]["intense_complete"] > 0.85 * sharp["cells"]


def test_stain_that_is_nowhere_around_a_nucleus_is_in_it():
    columns = cells([0.5, 0.5], gap_dab=np.array([0.05, 0.45]))
    columns["p_nuclear_stain"][:] = 0.1
    assert grader_for(ER, columns, USUAL).grades(Cutoffs()).tolist() == [2, 0]


@pytest.mark.parametrize(("glass", "white"), [((204, 194, 170),) * 2, ((255, 255, 255),) * 2])
def test_a_white_box_is_not_the_glass_but_overexposed_glass_is(glass, white):
    pixels = (np.linspace(0.3, 1.3, 5000).clip(max=1)[:, None] * glass).astype(np.uint8)
    assert white_point(np.concatenate([pixels, np.full((900, 3), 254, np.uint8)])) == white


@pytest.fixture(scope="module")
def two_labs():
    """A field in the usual colours on the left, and under a warm lamp on the right."""
    stain = Stain(ihc=True, stained_share=0.3, nuclear_od=(0.15, 0.8))
    rgb = draw_tissue((100, 420), stain, mpp=0.5, all_tumour=True).rgb.copy()
    rgb[:, 600:] = rgb[:, 600:] * (0.9, 0.85, 0.7)
    left = Region.from_box(Box(0, 0, 200, 200))
    return rgb, score(Slide.from_array(rgb, 0.5), "ki67", region=left, type_model=None)


def test_another_region_has_its_own_colours_with_no_network_run(two_labs):
    slide, tiles = Slide.from_array(two_labs[0], 0.5), []
    left = score(slide, "ki67", region=two_labs[1].region, type_model=None)
    wanted = replace(left.inputs, region=Region.from_box(Box(0, 650, 200, 840)))
    right = analyse(slide, wanted, Control(tiles.append), earlier=left)
    assert (tiles, right.store) == ([], left.store)
    assert right.stains.white == pytest.approx(
        np.multiply(left.stains.white, (0.9, 0.85, 0.7)), abs=4
    )


@settings(max_examples=5)
@given(
    colour=st.tuples(*[st.integers(0, 220)] * 3) | st.just((255, 255, 255)), seed=st.integers(0, 99)
)
def test_no_ink_or_white_label_outside_the_outline_can_move_a_score(two_labs, colour, seed):
    rgb, clean = two_labs[0].copy(), two_labs[1]
    is_inked = np.random.default_rng(seed).random((20, 32)).repeat(10, 0).repeat(10, 1) < 0.7
    rgb[:, 520:][is_inked] = colour
    inked = score(Slide.from_array(rgb, 0.5), "ki67", region=clean.region, type_model=None)
    assert (inked.stains, inked.summary["counts"]) == (clean.stains, clean.summary["counts"])
