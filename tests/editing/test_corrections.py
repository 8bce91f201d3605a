import json
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_radhical import (
    RadhicalError,
    ScoreSettings,
    Slide,
    open_result,
    open_slide,
    score,
    segment,
)
from napari_radhical.clinical.markers import ER, KI67
from napari_radhical.corrections.edits import Corrections, Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.editing.editor import Editor
from napari_radhical.editing.uncertainty import next_doubtful
from napari_radhical.geometry import Box
from napari_radhical.pipeline.jobs import Job
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.fine_tuning import corrected_fields


@pytest.fixture(scope="module")
def drawn():
    return draw_tissue((450, 600), Stain(ihc=True, stained_share=0.4, nuclear_od=(0.5, 1)), mpp=0.5)


@pytest.fixture(scope="module")
def fresh(drawn):
    slide = drawn.as_slide()
    return Editor(score(slide, "ki67"), lambda: Job.of(slide, ScoreSettings(), KI67))


@pytest.fixture
def path(tmp_path, save_slide, drawn):
    return save_slide(tmp_path / "a.tif", drawn.rgb, 0.5)


def after(editor, *edits):
    corrections = Corrections((*editor.result.corrections.edits, *edits))
    return Editor(editor.result.corrected(corrections), editor.make_job)


def centre(editor, row):
    return float(editor.result.nuclei["x"][row]), float(editor.result.nuclei["y"][row])


def test_a_deleted_nucleus_is_outlined_again_by_the_model_and_glass_gets_a_disc(fresh):
    row = int(np.flatnonzero(fresh.result.scoring.grades == 1)[50])
    deleted = after(fresh, fresh.delete([row]))
    assert (len(deleted.result), deleted.row_at(*centre(fresh, row))) == (
        len(fresh.result) - 1,
        None,
    )
    added = after(deleted, deleted.add(*centre(fresh, row)))
    old, new = fresh.result.labels() == row + 1, added.result.labels() == len(fresh.result) + 1
    assert (old & new).sum() / (old | new).sum() > 0.8
    assert added.result.scoring.assessment.counts == fresh.result.scoring.assessment.counts
    disc = after(fresh, fresh.add(20, 20)).result.cells.to_pylist()[-1]
    assert disc["area_um2"] == pytest.approx(np.pi * 3.5**2, rel=0.1)
    with pytest.raises(RadhicalError, match="already"):
        fresh.add(*centre(fresh, row))


def test_split_then_merge_keeps_the_pixels(fresh):
    x, y = centre(fresh, 300)
    split = after(fresh, fresh.split([(x, y - 11), (x, y + 11)]))
    assert len(split.result) == len(fresh.result) + 1
    assert np.array_equal(split.result.labels() > 0, fresh.result.labels() > 0)
    merged = after(split, split.merge(split.row_at(x - 3, y), split.row_at(x + 3, y)))
    assert len(merged.result) == len(fresh.result)
    assert merged.result.cells["area_um2"][-1].as_py() == pytest.approx(
        fresh.result.nuclei["area_um2"][300], rel=0.1
    )
    with pytest.raises(RadhicalError, match="too far"):
        fresh.merge(0, 700)


def test_paint_past_a_nucleus_box_and_at_the_windows_edge_keeps_all_of_it(fresh):
    x, y = map(int, centre(fresh, 0))
    window = Box(y - 40, x, y + 40, x + 60)
    painted = fresh.result.labels(window)
    painted[5:40, :3] = 1
    painted[2:8, 40:50] = 10**6
    result = after(fresh, fresh.paint(window, painted)).result
    assert np.array_equal(result.labels(window) > 0, painted > 0)
    assert result.labels()[y - 30, x] == result.labels()[y, x - 3] > 0
    assert len(result) == len(fresh.result) + 1


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.sampled_from(["delete", "add", "exclude", "grade"]), st.integers(0, 700)),
        max_size=8,
    )
)
def test_table_image_and_score_agree_after_any_edits_and_undoing_all_restores(fresh, steps):
    editor = fresh
    for action, row in steps:
        place = centre(fresh, row)
        if (here := editor.row_at(*place)) is None:
            edit = editor.add(*place)
        else:
            marks = {"exclude": ("excluded", "yes"), "grade": ("grade", "positive")}
            edit = editor.mark([here], *marks[action]) if action in marks else editor.delete([here])
        editor = after(editor, edit)
    result, assessment = editor.result, editor.result.scoring.assessment
    assert set(np.unique(result.labels())) - {0} == set(result.cells["id"].to_pylist())
    assert sum(assessment.counts) + assessment.left_out + assessment.unmeasured == len(result)
    undone = Corrections(tuple(edit.changed(active=False) for edit in result.corrections.edits))
    assert result.corrected(undone).cells.equals(fresh.result.cells)


@pytest.mark.parametrize("rerun", [["--preset", "fast"], ["--model", "he"]])
def test_corrections_survive_a_rerun_into_the_same_folder_and_reach_the_exports(
    radhical, path, tmp_path, rerun
):
    result = score(path, "ki67", tmp_path / "out", all_cells=True)
    editor = Editor(result, lambda: Job.of(open_slide(path), ScoreSettings(), KI67))
    deleted, excluded, graded, redrawn = np.flatnonzero(result.scoring.grades == 0)[
        100:500:100
    ].tolist()
    without = after(editor, editor.delete([deleted, redrawn]))
    edits = [
        *without.result.corrections.edits,
        without.add(*centre(editor, redrawn)),
        editor.add(20, 20),
    ]
    edits += [
        editor.mark([excluded], "excluded", "yes"),
        editor.mark([graded], "grade", "positive"),
    ]
    Journal(result.folder, result.inputs.slide).write(edits)
    assert open_result(result.folder).summary["corrections"] == 5

    assert (
        radhical(
            "score",
            path,
            "--marker",
            "ki67",
            "--out",
            tmp_path / "out",
            "--export",
            "labels",
            "--all-cells",
            *rerun,
        )[0]
        == 0
    )
    rerun_result = open_result(result.folder)
    labels = tifffile.imread(result.folder / "labels.ome.tif")
    classes = {cell["id"]: cell["class"] for cell in rerun_result.cells.to_pylist()}
    found = [
        classes.get(labels[int(y), int(x)])
        for x, y in (centre(editor, r) for r in (deleted, excluded, graded, redrawn))
    ]
    assert found == [None, "other", "positive", "negative"]
    assert labels[20, 20] > 0
    assert set(np.unique(labels)) - {0} == set(classes)
    summary = json.loads((result.folder / "summary.json").read_text())
    assert (summary["corrections"], summary["left_out"]) == (5, 1)
    assert len((result.folder / "cells.csv").read_text().splitlines()) == summary["cells"] + 1


SLIDE = SlideRecord("a", None, 1, 1, 1, 0.5, None)
WRITER = f"""
import itertools, pathlib, sys
from napari_radhical.corrections.edits import Drawn, Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.slides.records import SlideRecord
journal = Journal(pathlib.Path(sys.argv[1]), {SLIDE})
for number in itertools.count():
    journal.write([Edit(title=str(number), drawn=[Drawn(runs=[(1, 2, 3)] * 3000)])])
    print(number, flush=True)
"""


@pytest.mark.parametrize("confirmed", [1, 7, 20])
def test_killing_the_process_loses_no_edit_that_it_confirmed(tmp_path, confirmed):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE
    ) as child:
        for _ in range(confirmed):
            child.stdout.readline()
        child.kill()
    titles = [edit.title for edit in Journal(tmp_path, SLIDE).read().edits]
    assert len(titles) >= confirmed
    assert titles == [str(number) for number in range(len(titles))]


def test_two_windows_keep_each_others_edits(tmp_path):
    first, second = Journal(tmp_path, SLIDE), Journal(tmp_path, SLIDE)
    first.write([undone := Edit(title="a")])
    second.write([Edit(title="b")])
    first.write([Edit(title="c"), undone.changed(active=False)])
    assert [edit.title for edit in second.read().active] == ["b", "c"]


def test_a_full_disk_keeps_the_work_until_there_is_room(tmp_path, monkeypatch):
    journal, connect = Journal(tmp_path, SLIDE), sqlite3.connect
    journal.write([Edit(title="first")])

    def full(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", full)
        with pytest.raises(RadhicalError, match="full"):
            journal.write([Edit(title="x" * 20_000)])
    assert len(journal.read().edits) == 2
    journal.write([Edit(title="third")])
    assert len(Journal(tmp_path, SLIDE).read().edits) == 3


def test_next_doubtful_skips_what_is_reviewed(fresh):
    first = next_doubtful(fresh.result, set())
    reviewed = after(fresh, Edit(title="Review", reviewed=first)).result
    assert next_doubtful(reviewed, set()) == next_doubtful(fresh.result, {first}) != first


def test_unreviewed_pixels_are_never_truth(fresh, drawn):
    area = Box(300, 300, 450, 500)
    edited = after(fresh, fresh.review(area), fresh.delete([700]), fresh.add(20, 20))
    fields = corrected_fields(edited.result, drawn.as_slide())
    extra_px = (fresh.result.nuclei["area_um2"][700] + np.pi * 3.5**2) / 0.25
    assert sum(field.known.sum() for field in fields) == pytest.approx(area.area + extra_px, abs=80)
    assert not any(field.labels[~field.known].any() for field in fields)
    assert (
        sum((field.labels > 0).sum() for field in fields)
        > (fresh.result.labels(area) > 0).sum()
        > 0
    )

    rerun = segment(drawn.as_slide(), model="he").corrected(edited.result.corrections)
    for old, new in zip(fields, corrected_fields(rerun, drawn.as_slide()), strict=True):
        assert np.array_equal(old.labels, new.labels)


def test_fine_tuning_from_a_result_on_the_command_line(radhical, fresh, path, tmp_path):
    result = segment(path, tmp_path / "out", model="ihc")
    arguments = [
        "train",
        result.folder,
        "--from",
        "ihc",
        "--steps",
        3,
        "--out",
        tmp_path / "mine.safetensors",
    ]
    assert "reviewed" in radhical(*arguments)[2]
    Journal(result.folder, result.inputs.slide).write([fresh.review(Box(200, 200, 500, 500))])
    status, _, err = radhical(*arguments)
    assert (status, "held-back" in err) == (0, True)
    assert (
        score(
            Slide.from_array(tifffile.imread(path), 0.5),
            "her2",
            model=str(tmp_path / "mine.safetensors"),
        ).summary["cells"]
        > 700
    )


def test_a_nucleus_drawn_far_from_all_others_is_exported(drawn, tmp_path):
    slide = Slide.from_array(
        np.pad(drawn.rgb[:400, :400], ((0, 1200), (0, 0), (0, 0)), constant_values=244), 0.5
    )
    editor = Editor(segment(slide, tmp_path), lambda: Job.of(slide, ScoreSettings(), ER))
    after(editor, editor.add(200, 1500)).result.export("labels")
    assert tifffile.imread(tmp_path / "image/labels.ome.tif")[1500, 200] == len(editor.result) + 1
