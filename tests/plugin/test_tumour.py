"""The tumour map, and what a person says of it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from napari_radhical import open_case
from napari_radhical.clinical.markers import ER, PR
from napari_radhical.geometry import Box
from napari_radhical.slides.synthetic import Stain, draw_tissue


@pytest.fixture
def path(tmp_path, save_slide):
    """A section, and far from it a small nest of unstained cells, like a normal duct."""
    section = draw_tissue(
        (300, 400), Stain(ihc=True, stained_share=1, nuclear_od=(0.5, 1)), mpp=0.5
    )
    rgb = np.pad(section.rgb, ((0, 0), (0, 700), (0, 0)), constant_values=244)
    rgb[200:400, 1280:1480] = draw_tissue((100, 100), Stain(ihc=True), 0.5, all_tumour=True).rgb
    return save_slide(tmp_path / "a.tif", rgb, 0.5)


def test_the_map_excludes_a_duct_becomes_outlines_and_is_confirmed(gui, path):
    state, box = gui.open(path), gui.ihc.tumour_box
    gui.pick(gui.ihc.marker, "ER")
    gui.ihc.run_button.click()
    gui.settle()
    gui.viewer.scene.camera.zoom = 0.2
    assert (state.layers["map"].opacity > 0, state.layers["map"].data.any()) == (True, True)
    gui.workspace.look_at(Box(0, 0, 300, 300))
    assert state.layers["map"].opacity == 0
    box.types.click()
    assert {1, 3} <= set(np.unique(state.layers["types"].data[0][:]))

    negative = [state.scoring.assessment.counts[0]]
    box.duct_button.click()
    for _ in range(2):
        gui.context.tools.click(1380, 300)
        gui.settle()
        negative.append(state.scoring.assessment.counts[0])
    assert negative[1] + 30 < negative[0] == negative[2]

    box.confirm_button.click()
    assert "provisional" not in gui.ihc.card.headline.text()
    gui.context.corrector.undo()
    assert "provisional" in gui.ihc.card.headline.text()
    counted = state.scoring.assessment.stained.total
    box.outline_button.click()
    gui.settle()
    assert state.layers["include"].nshapes == 2
    assert state.scoring.assessment.stained.total == pytest.approx(counted, rel=0.02)


def test_marks_show_teach_the_other_images_and_one_click_confirms_the_case(gui, path):
    cases = gui.context.cases
    cases.add({path: ER, Path(shutil.copy(path, path.with_name("b.tif"))): PR})
    cases.run()
    gui.settle()
    state, other = gui.workspace.current, cases.case.stains["pr"]
    left_out = other.results()[0][1].summary["left_out"]
    gui.correct.tool_buttons["tumour"].click()
    for row in np.flatnonzero(~state.score.types.is_tumour)[:10]:
        gui.context.tools.click(state.score.nuclei["x"][row], state.score.nuclei["y"][row])
    gui.settle()
    assert len(state.layers["marks"].data) == 10
    assert other.results()[0][1].summary["left_out"] < left_out - 5
    gui.case.confirm_button.click()
    gui.settle()
    assert not any("provisional" in gui.case.cards[key].headline.text() for key in ("er", "pr"))
    reopened = open_case(cases.case.folder)
    assert (reopened.unconfirmed(), reopened.outdated()) == ([], [])


def test_a_stored_result_without_types_gains_them_at_a_click(gui, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "stored/0.2.0", tmp_path / "stored")
    state = gui.open(stored / "results/field/summary.json")
    count = len(state.score)
    assert (state.score_is_current(), state.score.types) == (True, None)
    gui.ihc.tumour_box.add_button.click()
    gui.settle()
    assert (len(state.score), sum(state.score.type_counts)) == (count, count)
    assert (state.scoring.basis, state.score.corrections.count) == ("automatic", 3)
