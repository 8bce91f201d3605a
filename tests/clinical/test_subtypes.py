import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_radhical import subtype
from napari_radhical.clinical.assessment import Assessment
from napari_radhical.clinical.decision import decide
from napari_radhical.clinical.findings import Finding
from napari_radhical.clinical.markers import ER, HER2, KI67, MARKERS, PR
from napari_radhical.clinical.subtypes import RULE_NAMES, SUBTYPE_NAMES

A, B, B_HER2, NON_LUMINAL, TRIPLE = SUBTYPE_NAMES
GALLEN_2013, GALLEN_2011, MAISONNEUVE = RULE_NAMES
GREY_ZONE = "ki67_borderline_range"
percents = st.floats(0, 100) | st.sampled_from([0, 0.99, 1, 10, 13.99, 14, 19.99, 20])
scores = st.sampled_from(["0", "1+", "2+", "3+"])
ishes = st.sampled_from([None, "positive", "negative"])
rule_sets = st.sampled_from(list(RULE_NAMES))


def graded(marker, positive, total):
    if marker.grades_intensity:
        return total - positive, 0, 0, positive
    return (total - positive, positive, 0, 0, 0)[: len(marker.grades)]


def counted(marker, *fields, basis="region", **options):
    """A finding from (positive, total) per field. ER and PR are strong."""
    return Finding(
        marker,
        tuple(Assessment(marker, graded(marker, p, n), basis) for p, n in fields),
        **options,
    )


def decided(*changed, rules=GALLEN_2013):
    """A clear luminal A, but for the findings given."""
    usual = [
        counted(ER, (900, 1000)),
        counted(PR, (800, 1000)),
        counted(KI67, (50, 1000)),
        counted(HER2, (0, 1000)),
    ]
    return decide({finding.marker: finding for finding in (*usual, *changed)}, None, rules)


@pytest.mark.parametrize(
    ("er", "pr", "ki67", "her2", "by_2013", "by_2011", "by_maisonneuve"),
    [
        (90, 20, 13.99, "0", A, A, A),
        (90, 20, 14, "1+", A, B, A),
        (90, 20, 19.99, "0", A, B, A),
        (90, 20, 20, "0", B, B, B),
        (90, 19.99, 13.99, "0", B, A, A),
        (90, 19.99, 14, "0", B, B, B),
        (1, 0, 5, "3+", B_HER2, B_HER2, B_HER2),
        (0.99, 0.99, 5, "3+", NON_LUMINAL, NON_LUMINAL, NON_LUMINAL),
        (0.99, 0.99, 5, "1+", TRIPLE, TRIPLE, TRIPLE),
        (0.99, 1, 5, "0", None, A, None),
    ],
)
def test_the_rules_at_their_boundaries(er, pr, ki67, her2, by_2013, by_2011, by_maisonneuve):
    assert [subtype(er, pr, ki67, her2, rules=r).subtype for r in RULE_NAMES] == [
        by_2013,
        by_2011,
        by_maisonneuve,
    ]


@settings(max_examples=400)
@given(
    values=st.tuples(percents, percents, percents, scores),
    hidden=st.sets(st.integers(0, 3)),
    ish=ishes,
    rules=rule_sets,
)
def test_every_combination_has_an_answer_that_more_knowledge_never_contradicts(
    values, hidden, ish, rules
):
    partial = subtype(*(None if i in hidden else v for i, v in enumerate(values)), ish, rules)
    full = subtype(*values, ish, rules)
    assert partial.candidates
    assert partial.reason.endswith(".")
    assert "depends on ." not in partial.reason
    assert partial.subtype is None or partial.candidates == [partial.subtype]
    assert partial.subtype or partial.flags
    if full.subtype and not ({"her2_discordant"} & set(full.flags)):
        assert full.subtype in partial.candidates
        assert partial.subtype in (None, full.subtype)


@given(
    fields=st.lists(
        st.tuples(st.integers(0, 30), st.integers(0, 600)).map(lambda f: (f[0], sum(f))), max_size=3
    ),
    marker=st.sampled_from(MARKERS),
    basis=st.sampled_from(["region", "all_cells", "field", "slide"]),
    control=st.sampled_from(["present", "absent", "unchecked", "failed"]),
    rules=rule_sets,
)
def test_any_counts_give_an_answer_in_strict_json(fields, marker, basis, control, rules):
    decision = decided(counted(marker, *fields, basis=basis, control=control), rules=rules)
    assert json.loads(json.dumps(decision.to_json(), allow_nan=False))["candidates"]


def test_ish_settles_a_two_plus_and_a_discordant_one_is_flagged():
    waiting = subtype(90, 90, 5, "2+")
    assert (waiting.subtype, waiting.candidates, "ish_needed" in waiting.flags) == (
        None,
        [A, B_HER2],
        True,
    )
    assert [subtype(90, 90, 5, "2+", ish).subtype for ish in ("negative", "positive")] == [
        A,
        B_HER2,
    ]
    assert "her2_discordant" in subtype(90, 90, 5, "3+", "negative").flags
    assert subtype(90, 90, 5, "3+", "negative").subtype is None


def test_a_missing_marker_blocks_only_what_depends_on_it():
    assert subtype(er=0, pr=0, her2="0").subtype == TRIPLE
    assert subtype(er=90, her2="3+").subtype == B_HER2
    assert subtype(er=90, pr=5, her2="0").subtype == B
    assert "Ki67" not in subtype(er=90, pr=5, her2="0").reason
    undecided = subtype(er=90, pr=90, her2="0")
    assert (undecided.candidates, undecided.reason) == (
        [A, B],
        "St Gallen 2013: the subtype depends on Ki67.",
    )


@pytest.mark.parametrize("failed", [ER, PR, HER2])
@pytest.mark.parametrize("rules", list(RULE_NAMES))
def test_a_failed_stain_never_reads_as_triple_negative(failed, rules):
    blank = [
        counted(m, (0, 1000), control="failed" if m == failed else "present")
        for m in (ER, PR, HER2)
    ]
    decision = decided(*blank, rules=rules)
    assert decision.subtype is None
    assert f"{failed.key}_failed_control" in decision.flags


@pytest.mark.parametrize(
    ("finding", "flags"),
    [
        (counted(ER, (900, 1000)), []),
        (counted(ER, (50, 1000)), ["er_low_positive", "er_no_internal_control"]),
        (counted(ER, (100, 1000), control="present"), ["er_low_positive", "er_borderline"]),
        (counted(ER, (0, 1000), control="present"), ["er_negative_pr_positive"]),
        (counted(ER, (400, 499)), ["er_low_cell_count"]),
        (counted(ER, (19, 19)), ["er_not_assessable"]),
        (counted(ER, (900, 1000), unscored=1), ["provisional", "er_incomplete_coverage"]),
        (counted(KI67, (190, 1000)), ["ki67_borderline", "ki67_straddles_cutoff", GREY_ZONE]),
        (counted(KI67, (100, 1000)), [GREY_ZONE]),
        (counted(KI67, (300, 1000)), []),
        (counted(PR, (10_500, 50_000)), ["pr_borderline"]),
        (counted(KI67, (0, 1000), (700, 1000)), ["ki67_vote_tie"]),
        (counted(KI67, (0, 500), (0, 500), (900, 1000)), ["ki67_vote_disagrees"]),
    ],
)
def test_flags(finding, flags):
    assert list(decided(finding).flags) == flags


@pytest.mark.parametrize(
    ("pr", "ki67", "her2", "is_flagged"),
    [
        (90, 5.1, "0", True),
        (90, 29.9, "0", True),
        (90, 5, "0", False),
        (90, 12, "3+", False),
        (5, 12, "0", False),
    ],
)
def test_a_middling_ki67_is_borderline_only_where_it_decides(pr, ki67, her2, is_flagged):
    assert (GREY_ZONE in subtype(90, pr, ki67, her2).flags) == is_flagged


def test_a_subtype_is_provisional_only_if_it_rests_on_a_provisional_status():
    unsure_ki67 = counted(KI67, (50, 1000), basis="field")
    assert decided(unsure_ki67).provisional
    assert not decided(unsure_ki67, Finding(HER2, override="3+")).provisional
    assert decided(counted(KI67, (50, 1000), basis="slide")).subtype is None


def test_the_pathologists_value_is_used_and_cells_are_pooled():
    finding = counted(KI67, (10, 100), (30, 900), override=35.0)
    assert (finding.measured, finding.value, finding.source) == (4, 35, "pathologist")
    assert decided(finding).subtype == B


def test_the_command_needs_no_torch_and_refuses_nonsense(radhical):
    code = (
        "import atexit, sys; from napari_radhical.cli import main;"
        "atexit.register(lambda: print({*sys.modules} & {'torch', 'numpy'}, file=sys.stderr));"
        "main()"
    )
    arguments = [
        "subtype",
        "--er",
        "90%",
        "--pr",
        "5,5",
        "--ki67",
        "12",
        "--her2",
        "2",
        "--ish",
        "Negative",
    ]
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    assert (json.loads(done.stdout)["subtype"], done.stderr.strip()) == (B, "set()")
    for option, value in (("--er", "101"), ("--er", "nan"), ("--ki67", "-1"), ("--her2", "4+")):
        assert radhical("subtype", option, value)[0] == 2
