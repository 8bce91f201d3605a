"""The viewer saves as the user goes, never asks, and never shows what is out of date."""

import json
import random
import shutil

import numpy as np
import pytest
import shapely
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QMessageBox

from napari_radhical import Case, Region, open_case, open_result, save_case, score, score_case
from napari_radhical.clinical.markers import ER, HER2, PR
from napari_radhical.corrections.edits import Corrections
from napari_radhical.networks.catalogue import bundled_models
from napari_radhical.plugin.kinds import PLUGIN
from napari_radhical.plugin.state.autosave import drafts
from napari_radhical.report.model import Report

LEFT_PART = Region((shapely.box(0, 0, 200, 240),))


@pytest.fixture(autouse=True)
def no_questions(monkeypatch):
    monkeypatch.setattr(QMessageBox, "question", lambda *a: pytest.fail(f"it asked: {a[2]}"))


@pytest.fixture
def files(camera_field, tmp_path):
    shares = {ER: 0.9, PR: 0.6, HER2: 0}
    return {camera_field(tmp_path / f"in/{m.key}.tif", share): m for m, share in shares.items()}


@pytest.fixture
def cases(gui, files):
    """With three images that are scored, the first of which is shown."""
    gui.show("case")
    gui.context.cases.add(files)
    gui.settle()
    gui.case.run_button.click()
    gui.settle()
    return gui.context.cases


def outline(gui, right):
    gui.ihc.region_box.draw_buttons["include"].click()
    layer = gui.workspace.current.layers["include"]
    layer.data = []
    layer.add_rectangles([np.array([[0, 0], [240, right]]) - 0.5])


def delete(gui, pick):
    rows = np.flatnonzero(gui.workspace.current.result.in_region)
    gui.context.corrector.apply(lambda editor: editor.delete([int(rows[pick % len(rows)])]))


def content(case):
    return {**Report.of(case).to_json(), "made": None}


def test_an_unsaved_case_outlives_a_kill_and_a_quit(gui, cases, qtbot):
    outline(gui, 200)
    gui.settle()
    delete(gui, 0)
    qtbot.keyClicks(gui.case.name, "B-7")
    gui.settle()
    [draft] = drafts()  # A kill would leave what is on disk now.
    assert content(open_case(draft.folder)) == content(cases.case)
    assert open_case(draft.folder).stains["er"].images[0].region == LEFT_PART

    gui.case.new_button.click()
    gui.settle()
    gui.pick(gui.case.draft_box.drafts, draft.title)
    assert (gui.case.name.text(), gui.workspace.current.result.corrections.count) == ("B-7", 1)
    gui.case.ish.setCurrentIndex(1)
    gui.context.close()
    assert open_case(draft.folder).ish == "positive"


def test_scores_made_after_saving_are_saved_too(gui, files, tmp_path):
    gui.context.cases.add(files)
    gui.settle()
    gui.answer_dialogs(tmp_path / "case")
    gui.case.save_button.click()
    gui.case.run_button.click()
    gui.settle()
    delete(gui, 0)
    gui.context.close()
    saved = open_case(tmp_path / "case")
    assert (saved.outdated(), drafts()) == ([], [])
    assert json.loads((tmp_path / "case/er/summary.json").read_text())["corrections"] == 1


def test_saving_a_draft_takes_its_corrections_along(gui, cases, tmp_path):
    delete(gui, 0)
    gui.settle()
    gui.answer_dialogs(tmp_path / "case")
    gui.case.save_button.click()
    delete(gui, 5)
    gui.context.corrector.undo()
    gui.settle()
    assert not list((tmp_path / "user data/drafts").iterdir())
    assert open_result(tmp_path / "case/er").summary == gui.workspace.current.score.summary | {
        "slide": open_result(tmp_path / "case/er").summary["slide"]
    }
    assert gui.workspace.current.score.corrections.count == 1


def test_a_case_that_is_only_looked_at_is_not_touched(gui, files, tmp_path, radhical):
    radhical("case", "--er", tmp_path / "in/er.tif", "--out", tmp_path / "case")
    before = {f: f.read_bytes() for f in (tmp_path / "case").rglob("*.json")}
    gui.viewer.open(tmp_path / "case", plugin=PLUGIN)
    gui.settle()
    assert gui.workspace.current.score_is_current()
    assert {f: f.read_bytes() for f in (tmp_path / "case").rglob("*.json")} == before
    gui.pick(gui.case.ish, "positive")
    assert open_case(tmp_path / "case").saved_by_hand
    assert not (tmp_path / "case/report.pdf").exists()


def test_changes_to_a_case_that_another_window_changed_go_into_a_draft(gui, cases, tmp_path):
    cases.save_as(tmp_path / "case")
    other = open_case(tmp_path / "case")
    other.comment = "theirs"
    save_case(other, other.folder)
    gui.pick(gui.case.ish, "positive")
    assert "another window" in gui.case.draft_box.problem.text()
    assert (open_case(other.folder).comment, open_case(drafts()[0].folder).ish) == (
        "theirs",
        "positive",
    )


def test_a_removed_image_comes_back_with_its_outlines_even_after_reopening(gui, cases):
    outline(gui, 200)
    gui.settle()
    details = gui.case.cards["er"].details.text()
    gui.case.cards["er"].remove_button.click()
    gui.settle()
    assert gui.case.cards["er"].headline.text() == "ER missing"
    cases.open(open_case(cases.case.folder))
    gui.settle()
    gui.case.cards["er"].put_back_button.click()
    gui.settle()
    assert (gui.workspace.current.region, gui.case.cards["er"].details.text()) == (
        LEFT_PART,
        details,
    )


def test_closing_all_layers_keeps_the_outlines(gui, cases):
    outline(gui, 200)
    gui.settle()
    gui.viewer.layers.clear()
    gui.settle()
    assert cases.case.stains["er"].images[0].region == LEFT_PART


def test_the_report_that_opens_is_of_the_case_as_it_stands(gui, cases, tmp_path, monkeypatch):
    opened = []
    report = tmp_path / "report/report.json"
    monkeypatch.setattr(
        QDesktopServices, "openUrl", lambda _: opened.append(json.loads(report.read_text()))
    )
    gui.answer_dialogs(report.parent)
    gui.case.export_button.click()
    gui.settle()
    gui.case.print_button.click()
    gui.pick(gui.case.ish, "positive")
    gui.case.print_button.click()
    gui.settle()
    assert [fields["subtype"] for fields in opened] == [None, "luminal_b_her2_positive"]

    gui.case.new_button.click()
    cases.edit(cases.case.stains["er"], override=0)
    gui.settle()
    assert not gui.case.print_button.isVisible()
    gui.case.export_button.click()
    gui.settle()
    assert "another case" in gui.case.message.text()
    assert json.loads(report.read_text()) == opened[1]


def test_a_replaced_file_withholds_the_cases_score(gui, cases, camera_field, tmp_path):
    camera_field(tmp_path / "in/er.tif", 0, seed=9)
    gui.pick(gui.case.ish, "negative")
    card = gui.case.cards["er"]
    assert (card.headline.text(), "replaced" in card.problem.text()) == ("ER not scored", True)
    gui.case.run_button.click()
    gui.settle()
    assert (card.headline.text().startswith("ER 0.0%"), card.problem.text()) == (True, "")


def test_every_file_that_is_dropped_arrives(gui, files, tmp_path):
    state, paths = gui.open(next(iter(files))), [tmp_path / f"{n}.geojson" for n in "abc"]
    for path, left in zip(paths[::2], (0, 150), strict=True):
        path.write_text(Region((shapely.box(left, 0, left + 100, 100),)).geojson)
    paths[1].write_text("not JSON")
    gui.viewer.open(paths, plugin=PLUGIN)
    gui.settle()
    assert (state.region.on(state.slide.bounds).area, len(state.layers["include"].data)) == (
        20_000,
        2,
    )
    assert "b.geojson" in gui.cascade.message.text()


def test_a_bad_file_is_still_named_when_the_next_one_arrives_after_it(gui, files, tmp_path):
    gui.open(next(iter(files)))
    (tmp_path / "bad.geojson").write_text("not JSON")
    (tmp_path / "good.geojson").write_text(Region((shapely.box(0, 0, 100, 100),)).geojson)
    for name in ("bad", "good"):
        gui.viewer.open(tmp_path / f"{name}.geojson", plugin=PLUGIN)
        gui.settle()
    assert "bad.geojson" in gui.cascade.message.text()


def test_a_lone_slide_keeps_its_latest_run_and_its_outlines_wherever_it_goes(gui, files, tmp_path):
    def score_as_er(path):
        state = gui.open(path)
        gui.pick(gui.ihc.marker, "ER")
        gui.ihc.run_button.click()
        gui.settle()
        return state

    state = score_as_er(path := next(iter(files)))
    delete(gui, 0)
    gui.context.slide_saver.flush()
    gui.pick(gui.cascade.preset, "Fast")
    gui.ihc.run_button.click()
    outline(gui, 200)
    gui.settle()
    gui.context.slide_saver.flush()
    kept, shown = open_result(tmp_path / "in/radhical/er"), state.scoring.assessment
    assert (kept.inputs.settings.preset, kept.summary.assessment) == ("fast", shown)

    gui.viewer.layers.clear()
    state = score_as_er(shutil.move(path, tmp_path / "renamed.tif"))
    assert (state.region, state.score.corrections.count) == (LEFT_PART, 1)


def test_a_missing_model_is_never_swapped_for_another(gui, files, tmp_path):
    model = shutil.copy(bundled_models()["ihc"], tmp_path / "mine.safetensors")
    case = Case()
    case.add("er", next(iter(files)))
    case.stains["er"].settings = case.stains["er"].settings.changed(model=model)
    score_case(case)
    save_case(case, tmp_path / "case")
    model.unlink()
    gui.viewer.open(tmp_path / "case", plugin=PLUGIN)
    gui.settle()
    assert ("is missing" in gui.ihc.message.text(), gui.ihc.model.currentText()) == (
        True,
        "Missing: mine",
    )
    delete(gui, 0)
    gui.ihc.all_cells.setChecked(True)
    gui.settle()
    reopened = open_case(tmp_path / "case")
    assert (reopened.stains["er"].settings.model, reopened.outdated()) == (str(model), [])
    assert gui.ihc.card.headline.text().endswith("positive")


@pytest.mark.parametrize("seed", range(2))
def test_after_any_steps_the_shown_score_is_one_from_scratch(gui, cases, tmp_path, seed):
    chance, path = random.Random(seed), tmp_path / "in/er.tif"
    asked, deleted = {"region": None, "all_cells": False, "preset": "balanced"}, []

    def change_outline():
        outline(gui, right := chance.choice([150, 200, 300]))
        asked["region"] = Region((shapely.box(0, 0, right, 240),))

    def move_slider():
        gui.ihc.cutoff_box.sliders["strong"].control.value = strong = chance.choice([0.7, 0.9, 1.1])
        asked["cutoffs"] = {"strong": strong}

    def change_preset():
        asked["preset"] = chance.choice(["fast", "balanced"])
        gui.pick(gui.cascade.preset, asked["preset"].capitalize())
        gui.case.run_button.click()

    def tick():
        asked["all_cells"] = not asked["all_cells"]
        gui.ihc.all_cells.setChecked(asked["all_cells"])

    def edit():
        delete(gui, chance.randrange(50))
        deleted.append(gui.workspace.current.result.corrections.active[-1])

    def look_elsewhere():
        for key in ("pr", "er"):
            gui.case.cards[key].thumbnail.click()

    def save_as():
        cases.save_as(tmp_path / f"case {chance.random()}")

    def reopen():
        cases.saver.flush()
        cases.open(open_case(cases.case.folder))

    steps = [
        change_outline,
        move_slider,
        change_preset,
        tick,
        edit,
        look_elsewhere,
        save_as,
        reopen,
    ]
    for step in chance.sample(steps * 2, 12):
        step()
        gui.settle()
        fresh = score(path, "er", **asked).corrected(Corrections(tuple(deleted))).scoring.assessment
        assert gui.workspace.current.scoring.assessment == fresh, step.__name__
        assert (
            gui.ihc.card.headline.text() == gui.case.cards["er"].headline.text() == fresh.headline()
        )
        assert gui.case.cards["er"].details.text() == "\n".join(fresh.details())
