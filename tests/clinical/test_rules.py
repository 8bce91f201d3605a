"""Both sides of every boundary."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_radhical.clinical.assessment import Assessment, basis_of
from napari_radhical.clinical.her2 import MembraneCounts, her2_call, her2_status, is_her2_low
from napari_radhical.clinical.markers import (
    ER,
    HER2,
    KI67,
    MARKERS,
    PR,
    as_marker,
    marker_in,
    marker_named,
)
from napari_radhical.clinical.proportions import Proportion, percent_text
from napari_radhical.clinical.receptors import NuclearCounts, allred, h_score


def assess(marker, positive, total, basis="region"):
    marker = as_marker(marker)
    counts = (total - positive, positive, 0, 0, 0)[: len(marker.grades)]
    return Assessment(marker, counts, basis)


@pytest.mark.parametrize(
    ("positive", "score"),
    [
        (0, 0),
        (1, 1),
        (29, 1),
        (30, 2),
        (300, 2),
        (301, 3),
        (1000, 3),
        (1001, 4),
        (2000, 4),
        (2001, 5),
        (3000, 5),
    ],
)
def test_allred_proportion(positive, score):
    assert allred(NuclearCounts(3000 - positive, positive, 0, 0)).proportion == score


@pytest.mark.parametrize(
    ("weak", "moderate", "strong", "score"),
    [
        (0, 0, 0, 0),
        (9, 0, 0, 1),
        (100, 200, 0, 1),
        (99, 201, 0, 2),
        (0, 200, 100, 2),
        (0, 199, 101, 3),
    ],
)
def test_allred_intensity(weak, moderate, strong, score):
    assert allred(NuclearCounts(50, weak, moderate, strong)).intensity == score


@given(st.tuples(*[st.integers(0, 5000)] * 4).filter(any))
def test_scores_stay_in_their_ranges(numbers):
    counts = NuclearCounts(*numbers)
    low, high = counts.stained.interval
    assert allred(counts).total in (0, 2, 3, 4, 5, 6, 7, 8)
    assert float(counts.stained.percent) - 1e-9 <= h_score(counts) <= 300
    assert 0 <= low <= float(counts.stained.percent) + 1e-9
    assert float(counts.stained.percent) - 1e-9 <= high <= 100


def test_worked_examples():
    assert h_score(NuclearCounts(40, 30, 20, 10)) == 100
    assert Proportion(10, 100).interval == pytest.approx((5.52, 17.44), abs=0.01)


@pytest.mark.parametrize(
    ("marker", "positive", "status"),
    [
        *[("er", 99, "negative"), ("er", 100, "low_positive"), ("er", 1000, "low_positive")],
        *[("er", 1001, "positive"), ("pr", 99, "negative"), ("pr", 100, "positive")],
        *[("ki67", 1399, "low"), ("ki67", 1400, "intermediate"), ("ki67", 1999, "intermediate")],
        ("ki67", 2000, "high"),
    ],
)
def test_status(marker, positive, status):
    assert assess(marker, positive, 10_000).status == status


def test_status_follows_the_percentage_when_allred_disagrees():
    assessment = Assessment(ER, (995, 0, 0, 5), "region")
    assert (assessment.status, assessment.scores()["allred"]) == ("negative", 4)


@pytest.mark.parametrize(
    ("stained", "score", "ultralow"),
    [
        ({}, "0", False),
        ({"faint_incomplete": 9}, "0", False),
        ({"faint_incomplete": 10}, "0", True),
        ({"faint_incomplete": 100}, "0", True),
        ({"faint_incomplete": 101}, "1+", False),
        ({"moderate_complete": 100}, "0", True),
        ({"moderate_complete": 100, "faint_incomplete": 1}, "1+", False),
        ({"moderate_complete": 101}, "2+", False),
        ({"intense_incomplete": 100}, "0", True),
        ({"intense_incomplete": 101}, "2+", False),
        ({"intense_complete": 19}, "0", True),
        ({"intense_complete": 20}, "2+", False),
        ({"intense_complete": 100}, "2+", False),
        ({"intense_complete": 101}, "3+", False),
    ],
)
def test_her2(stained, score, ultralow):
    counts = dict.fromkeys(MembraneCounts._fields, 0) | stained
    call = her2_call(MembraneCounts(**counts | {"unstained": 1000 - sum(stained.values())}))
    assert (call.score, call.ultralow) == (score, ultralow)


@pytest.mark.parametrize(
    ("score", "ish", "status", "low"),
    [
        ("0", None, "negative", False),
        ("1+", None, "negative", True),
        ("2+", None, "equivocal", None),
        ("2+", "negative", "negative", True),
        ("2+", "positive", "positive", False),
        ("3+", None, "positive", False),
        ("1+", "positive", "negative", False),
    ],
)
def test_her2_status_and_her2_low(score, ish, status, low):
    assert (her2_status(score, ish), is_her2_low(score, ish)) == (status, low)


@pytest.mark.parametrize("marker", MARKERS)
def test_few_cells_are_not_assessable_and_never_zero(marker):
    for total in (0, 19):
        few = assess(marker, 0, total)
        assert few.status == "not_assessable"
        assert not any(few.scores().values())
        assert few.scores().get("percent_positive") is None
    flagged = ["low_cell_count" in assess(marker, 0, total).flags for total in (20, 499, 500)]
    assert flagged == [True, True, False]


@pytest.mark.parametrize(
    ("has_region", "all_cells", "area_mm2", "status", "provisional"),
    [
        (True, False, 100, "positive", False),
        (False, True, 100, "positive", False),
        (False, False, 4, "positive", True),
        (False, False, 4.01, None, False),
    ],
)
def test_a_final_status_needs_a_tumour(has_region, all_cells, area_mm2, status, provisional):
    assessment = assess("er", 500, 1000, basis_of(has_region, all_cells, area_mm2))
    assert (assessment.status, assessment.provisional) == (status, provisional)


@pytest.mark.parametrize(
    ("percent", "text"),
    [
        (Fraction(996, 1000), "0.996%"),
        (1, "1.0%"),
        (Fraction(1002, 100), "10.02%"),
        (55.04, "55.0%"),
    ],
)
def test_rounding_never_crosses_a_cut_off(percent, text):
    assert percent_text(percent) == text


def test_markers_as_people_spell_them():
    assert [marker_named(t) for t in (" Ki-67", "PgR", "HER2/neu", "ER", "p53")] == [
        KI67,
        PR,
        HER2,
        ER,
        None,
    ]
    names = ("B12_HER2_40x", "cancer 3 ER", "prostate", "mib-1", "ER PR", "pr2")
    assert [marker_in(name) for name in names] == [HER2, ER, None, KI67, None, PR]
