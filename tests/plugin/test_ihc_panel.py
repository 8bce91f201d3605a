import numpy as np
import pytest

from napari_radhical import Region, ScoreSettings, open_result, score
from napari_radhical.cascade import inference
from napari_radhical.geometry import Box
from napari_radhical.slides.synthetic import Stain, draw_tissue


@pytest.fixture
def path(tmp_path, save_slide):
    stain = Stain(ihc=True, stained_share=0.4, nuclear_od=(0.25, 1.0))
    drawn = draw_tissue((400, 700), stain, mpp=0.5, all_tumour=True)
    return save_slide(tmp_path / "er.tif", drawn.rgb, 0.5)


def scored(gui, path, marker):
    state = gui.open(path)
    gui.show("ihc")
    gui.pick(gui.ihc.marker, marker)
    gui.ihc.run_button.click()
    gui.settle()
    return state


def counts(state):
    return state.scoring.assessment.to_json()["counts"]


def rectangle(right):
    return [np.array([[0, 0], [800, right]]) - 0.5]


def test_picking_a_marker_previews_grades_and_scoring_agrees_with_python(gui, path):
    state = gui.open(path)
    gui.workspace.look_at(Box(0, 0, 400, 400))
    gui.pick(gui.ihc.marker, "ER")
    assert set(np.unique(state.layers["preview"].data)) == {0, 1, 2, 3, 4}
    assert gui.ihc.cutoff_box.histogram.counts.sum() > 100
    gui.ihc.run_button.click()
    gui.settle()
    assert counts(state) == score(path, "er").summary["counts"]
    assert "provisional" in gui.ihc.card.headline.text()
    gui.ihc.all_cells.setChecked(True)
    gui.settle()
    assert gui.ihc.card.headline.text().endswith("positive")


def test_sliders_and_stains_regrade_without_a_network(gui, path, monkeypatch):
    state = scored(gui, path, "ER")
    before, screen = counts(state), gui.viewer.screenshot(flash=False)
    monkeypatch.setattr(inference, "convolve", lambda *a: pytest.fail("a network ran"))
    gui.ihc.cutoff_box.sliders["weak"].control.value = 0.7
    assert state.settings.cutoffs.strong == 0.7
    assert counts(state)["negative"] > before["negative"] + 200
    assert f"{counts(state)['negative']:,}" in gui.ihc.card.legend[0][1].text()
    assert (gui.viewer.screenshot(flash=False) != screen).any(axis=2).mean() > 0.01
    gui.ihc.reset_button.click()
    gui.ihc.stain_box.boxes["white"][2].setValue(180)
    gui.settle()
    assert counts(state)["strong"] < before["strong"]
    gui.ihc.stain_box.estimate_button.click()
    gui.settle()
    assert counts(state) == before


def test_editing_regions_rescores_and_all_of_it_reopens(gui, path, tmp_path):
    state = gui.open(path)
    gui.pick(gui.ihc.marker, "PR")
    gui.ihc.region_box.draw_buttons["include"].click()
    state.layers["include"].add_rectangles(rectangle(600))
    gui.ihc.run_button.click()
    gui.settle()
    state.layers["include"].data = rectangle(1300)
    assert gui.ihc.card.headline.text() == ""
    gui.settle()
    assert state.score.summary["tiles_reused"] == 1
    own = gui.viewer.add_shapes([np.array([[0, 0], [400, 100]]) - 0.25], units=("um", "um"))
    gui.pick(gui.ihc.region_box.layers["exclude"], own.name)
    gui.ihc.cutoff_box.sliders["strong"].control.value = 0.8
    region = Region(*(Region.from_box(Box(0, 0, 800, right)).include for right in (1300, 200)))
    expected = score(path, "pr", region=region, cutoffs={"strong": 0.8}).summary["counts"]
    assert counts(state) == expected

    gui.answer_dialogs(tmp_path / "out")
    gui.ihc.result_buttons.save_button.click()
    assert open_result(tmp_path / "out/er").summary["counts"] == expected
    gui.viewer.layers.clear()
    state = gui.open(tmp_path / "out/er/summary.json")
    assert (counts(state), gui.ihc.marker.currentText()) == (expected, "PR")
    assert state.score_is_current()
    gui.viewer.layers.remove(state.layers["exclude"])
    gui.settle()
    assert sum(counts(state).values()) > sum(expected.values())


def test_ki67_has_hotspots_a_heat_map_and_measurements_under_the_pointer(gui, path):
    state = scored(gui, path, "Ki67")
    assert len(state.layers["hotspots"].data) == len(state.hotspots) > 0
    assert "Hotspot 1" in gui.ihc.card.details.text()
    hottest = state.hotspots[0]
    gui.ihc.cutoff_box.sliders["ki67"].control.value = 1.2
    gui.settle()
    assert state.hotspots[0].positive < hottest.positive
    assert len(state.layers["hotspots"].data) == len(state.hotspots)
    gui.ihc.heat_map.setChecked(True)
    assert state.layers["heat"].visible
    cell = state.current_score().cells.to_pylist()[100]
    gui.viewer.cursor.position = tuple(state.layers["slide"].data_to_world((cell["y"], cell["x"])))
    assert f"Cell {cell['id']}: {cell['class']}" in gui.ihc.hovered.text()
    assert f"stain {cell['dab_od']:.2f}" in gui.ihc.hovered.text()
    reasons = {"negative": "under the cut-off, 1.2", "positive": "reaches 1.2", "other": "tumour."}
    assert reasons[cell["class"]] in gui.ihc.hovered.text()


def test_her2_shows_membranes_and_follows_its_sliders(gui, tmp_path, save_slide):
    drawn = draw_tissue(
        (200, 200), Stain(ihc=True, stained_share=1, membrane_od=1.2), mpp=0.5, all_tumour=True
    )
    state = scored(gui, save_slide(tmp_path / "her2.tif", drawn.rgb, 0.5), "HER2")
    assert "3+" in gui.ihc.card.headline.text()
    lines = state.layers["membranes"].data[0][:] > 0
    assert drawn.rgb[lines][:, 2].mean() < 0.7 * drawn.rgb[~lines][:, 2].mean()
    gui.ihc.cutoff_box.sliders["membrane_intense"].control.value = 1.5
    assert "2+" in gui.ihc.card.headline.text()
    assert "ISH needed" in gui.ihc.card.flags.text()


def test_cascade_sliders_work_on_the_ihc_model_and_outdate_the_score(gui, path, tmp_path):
    state = scored(gui, path, "ER")
    assert gui.cascade.model.currentText() == "IHC (DAB)"
    gui.cascade.levels.sliders[2, "final"].control.value = 0.6
    assert "Out of date" in gui.ihc.card.flags.text()
    assert not gui.ihc.result_buttons.save_button.isEnabled()
    gui.answer_dialogs(tmp_path / "lab.json")
    gui.ihc.save_preset_button.click()
    assert ScoreSettings.load(tmp_path / "lab.json").thresholds.final == 0.6
    gui.cascade.reset_button.click()
    assert state.score_is_current()
    gui.ihc.load_preset_button.click()
    assert state.thresholds.final == 0.6
