"""After any edits, settings, saves and reopenings, a case's score is one computed from scratch."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import shapely
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from napari_radhical import (
    Case,
    Cutoffs,
    Region,
    ScoreSettings,
    Stains,
    open_case,
    open_result,
    open_slide,
    save_case,
    score,
    score_case,
)
from napari_radhical.clinical.markers import ER
from napari_radhical.corrections.edits import Corrections
from napari_radhical.editing.editor import Editor
from napari_radhical.pipeline.jobs import Job
from napari_radhical.report.model import Report

REGIONS = (
    Region(),
    Region((shapely.box(0, 0, 200, 240),)),
    Region((shapely.box(20, 20, 290, 230) - shapely.box(100, 100, 160, 160),)),
    Region((), (shapely.Polygon([(0, 0), (150, 150), (150, 0), (0, 150)]),)),
)
CHANGES = (
    *({"cutoffs": Cutoffs(weak=od, moderate=0.8, strong=0.9)} for od in (0.2, 0.7)),
    *({"preset": name} for name in ("fast", "balanced")),
    *({"stains": stains} for stains in (None, Stains(white=(244, 244, 190)))),
)


class CaseAtWork(RuleBasedStateMachine):
    """It keeps its own note of what was asked for, and never reads that back from the case."""

    def __init__(self, write_field, root):
        super().__init__()
        self.write_field, self.folder = write_field, Path(tempfile.mkdtemp(dir=root))
        self.path, self.seed, self.edits = write_field(self.folder / "slides/a.bmp", 0.5), 0, []
        self.asked = {"mpp": 0.5, "region": Region(), "all_cells": False}
        self.settings, self.case = ScoreSettings(), Case()
        self.case.add("er", self.path, **self.asked)
        self.score(False)

    @property
    def image(self):
        return self.case.stains["er"].images[0]

    def shown(self):
        return Report.of(self.case).sections[ER].finding.pooled

    def check(self):
        """A score may be withheld, but one that is shown is right."""
        if shown := self.shown():
            fresh = score(self.path, "er", settings=self.settings, **self.asked)
            assert shown == fresh.corrected(Corrections(tuple(self.edits))).scoring.assessment

    @rule(in_folder=st.booleans())
    def score(self, in_folder):
        score_case(self.case, out=self.folder / "case" if in_folder else None)
        assert self.shown()
        self.check()

    @rule(change=st.sampled_from(CHANGES))
    def change_settings(self, change):
        self.settings = self.case.stains["er"].settings = self.settings.changed(**change)
        self.check()

    @rule(
        change=st.tuples(st.just("region"), st.sampled_from(REGIONS))
        | st.tuples(st.just("mpp"), st.sampled_from([0.5, 0.42]))
        | st.tuples(st.just("all_cells"), st.booleans())
    )
    def change_image(self, change):
        self.asked[change[0]] = change[1]
        setattr(self.image, *change)
        self.check()

    @precondition(lambda self: self.shown())
    @rule(action=st.sampled_from(["delete", "exclude", "grade", "split"]), pick=st.integers(0, 30))
    def edit(self, action, pick):
        result, slide = self.image.result, open_slide(self.path, self.asked["mpp"])
        editor = Editor(result, lambda: Job.of(slide, self.settings, ER))
        rows = np.flatnonzero(result.in_region)
        row = int(rows[pick % len(rows)])
        if action == "split":
            mask = result.nuclei.ids(box := editor.box_of([row])) == row + 1
            upper = mask & (np.arange(len(mask)) < len(mask) // 2)[:, None]
            edit = editor.replace("Split", [row], [upper, mask & ~upper], box)
        else:
            marks = {"exclude": ("excluded", "yes"), "grade": ("grade", "strong")}
            edit = editor.mark([row], *marks[action]) if action in marks else editor.delete([row])
        self.correct([*self.edits, edit])

    @precondition(lambda self: self.shown() and self.edits)
    @rule()
    def undo_or_redo(self):
        *earlier, last = self.edits
        self.correct([*earlier, last.changed(active=not last.active)])

    def correct(self, edits):
        self.edits, self.image.result = (
            edits,
            self.image.result.corrected(Corrections(tuple(edits))),
        )
        self.check()

    @rule(is_moved=st.booleans())
    def save_and_reopen(self, is_moved):
        before = self.shown()
        save_case(self.case, self.folder / "case")
        if is_moved:
            self.folder = shutil.move(self.folder, self.folder.with_name(self.folder.name + "x"))
            self.path = self.folder / "slides/a.bmp"
        self.case = open_case(self.folder / "case")
        assert self.shown() == before
        if before:
            assert open_result(self.image.result.folder).summary.assessment == before

    @precondition(lambda self: not self.asked["region"].has_outlines)
    @rule()
    def overwrite_the_file(self):
        self.seed, self.edits = self.seed + 1, []
        self.write_field(self.path, 0.3, self.seed)
        assert self.shown() is None


def test_the_shown_score_is_always_one_computed_from_scratch(camera_field, tmp_path):
    run_state_machine_as_test(
        lambda: CaseAtWork(camera_field, tmp_path),
        settings=settings(max_examples=10, stateful_step_count=16),
    )
