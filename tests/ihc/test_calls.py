"""HER2 foci and borderline calls, on made-up cells."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_radhical import Cutoffs
from napari_radhical.clinical.findings import Finding
from napari_radhical.clinical.markers import ER, HER2, PR
from napari_radhical.geometry import Box
from napari_radhical.ihc.scoring import AS_MEASURED, LEFT_OUT, Scoring

SPACING_PX = 24  # 12 µm


@dataclass
class ByDensity:
    """For HER2, a cell is intense and complete or else unstained."""

    density: np.ndarray
    is_membranous: bool

    def grades(self, cutoffs):
        if self.is_membranous:
            return np.uint8(3) * (self.density >= cutoffs.membrane_intense)
        steps = (cutoffs.weak, cutoffs.moderate, cutoffs.strong)
        return sum(self.density >= step for step in steps).astype(np.uint8)


def sheet(marker, density):
    """A cell for each entry of a table of densities."""
    y, x = (np.indices(density.shape).reshape(2, -1) + 0.5) * SPACING_PX
    grader = ByDensity(density.ravel(), marker.is_membranous)
    bounds = Box(0, 0, *density.shape).scaled(SPACING_PX)
    everyone = np.ones(density.size, bool)
    return Scoring(marker, {"x": x, "y": y}, grader, Cutoffs(), everyone, "all_cells", bounds, 0.5)


def with_focus(top, left, height, width):
    density = np.zeros((244, 250))
    density[top : top + height, left : left + width] = 1
    return sheet(HER2, density)


@given(top=st.integers(0, 200), left=st.integers(0, 200), size=st.sampled_from([(25, 40), (7, 7)]))
def test_a_focus_is_never_diluted_into_a_negative(top, left, size):
    scoring = with_focus(top, left, *size)
    assessment, [focus] = scoring.assessment, scoring.foci
    assert (assessment.value, assessment.status) == ("2+", "equivocal")
    assert "focus" in assessment.flags
    drawn = Box(top, left, top + size[0], left + size[1]).scaled(SPACING_PX)
    assert focus.box.clipped(drawn).area > 0.7 * drawn.area
    assert focus.box.clipped(drawn.grown(4 * SPACING_PX)) == focus.box


@pytest.mark.parametrize(("cells", "score"), [(25, "0"), (300, "0"), (1000, "2+")])
def test_scattered_strong_cells_are_no_focus_and_count_only_when_many(cells, score):
    density = np.zeros((244, 250))
    density.flat[np.random.default_rng(0).choice(density.size, cells, replace=False)] = 1
    scoring = sheet(HER2, density)
    assert (scoring.assessment.value, scoring.foci) == (score, ())


def test_cells_that_are_left_out_make_no_focus():
    scoring = with_focus(10, 10, 10, 10)
    verdicts = np.where(scoring.grader.density > 0, LEFT_OUT, AS_MEASURED).astype(np.uint8)
    assert replace(scoring, verdicts=verdicts).assessment.value == "0"


def test_a_strong_field_is_a_focus_among_a_cases_negative_ones():
    fields = (sheet(HER2, np.ones((8, 8))), sheet(HER2, np.zeros((200, 200))))
    finding = Finding(HER2, tuple(field.assessment for field in fields))
    assert (finding.value, "her2_focus" in finding.flags()) == ("2+", True)


def test_an_earlier_releases_score_stands_but_its_focus_is_flagged():
    assessment = replace(with_focus(0, 0, 25, 40), ignores_foci=True).assessment
    assert (assessment.value, "ignores" in assessment.flags["focus"]) == ("0", True)


@pytest.mark.parametrize(
    ("marker", "density", "percent", "flags"),
    [
        (ER, 0.19, 50, ["borderline"]),
        (ER, 0.21, 50, ["borderline", "borderline_weak"]),
        (ER, 0.3, 50, ["borderline_weak"]),
        (PR, 0.3, 50, []),
        (ER, 0.1, 50, []),
        (ER, 0.8, 50, []),
        (ER, 0.8, 10.5, ["borderline"]),
        (HER2, 0.52, 50, ["borderline"]),
        (HER2, 0.8, 50, []),
    ],
)
def test_a_call_that_a_small_change_would_flip_is_borderline(marker, density, percent, flags):
    densities = np.where(np.arange(1000) < 10 * percent, density, 0).reshape(25, 40)
    assessment = sheet(marker, densities).assessment
    assert list(assessment.flags) == flags
    assert list(Finding(marker, (assessment,) * 2).pooled.flags) == flags
