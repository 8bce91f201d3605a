import threading

import numpy as np
import pytest
from napari.layers import Labels
from qtpy.QtGui import QOpenGLContext
from qtpy.QtWidgets import QOpenGLWidget

from napari_radhical import open_result, segment
from napari_radhical.cascade import inference
from napari_radhical.geometry import Box
from napari_radhical.pipeline import jobs
from napari_radhical.plugin.kinds import PLUGIN
from napari_radhical.preview import overlays

CLOSE_UP = Box(400, 800, 800, 1200)


@pytest.fixture
def path(tmp_path, save_slide, section):
    return save_slide(tmp_path / "Müller 病理.tif", section.rgb, 0.5)


@pytest.fixture
def held_run(monkeypatch):
    """Keeps whole runs waiting until it is set."""
    release, write = threading.Event(), jobs.write_tile
    monkeypatch.setattr(jobs, "write_tile", lambda *a: release.wait(30) and write(*a))
    yield release
    release.set()


def count_colour(rgba, colour):
    return int((rgba[..., :3] == colour).all(axis=2).sum())


def test_a_slide_opens_in_micrometres_with_red_green_and_blue_on_screen(gui, path):
    gui.viewer.open(path, plugin=PLUGIN)
    layer = gui.viewer.layers[0]
    assert (layer.multiscale, list(layer.scale), str(layer.units[0])) == (
        True,
        [0.5, 0.5],
        "micrometer",
    )
    assert gui.viewer.canvas.overlays.scale_bar.visible
    gui.workspace.look_at(CLOSE_UP)
    gui.settle()
    red, green, blue = gui.viewer.screenshot(flash=False)[..., :3].astype(int).transpose(2, 0, 1)
    for first, *others in ((red, green, blue), (green, red, blue), (blue, red, green)):
        assert (first > np.maximum(*others) + 30).mean() > 0.005
    assert "computes" in gui.cascade.levels.titles[2].text()
    assert "about" in gui.cascade.estimate.text()


def test_levels_arrive_coarse_first_and_far_out_only_the_coarsest(gui, path):
    gui.cascade.live.setChecked(False)
    state = gui.open(path)
    depths = []
    gui.context.live.updated.connect(
        lambda: gui.context.live.frame and depths.append(len(gui.context.live.frame.maps))
    )
    gui.viewer.scene.camera.zoom = 0.1
    gui.cascade.live.setChecked(True)
    gui.settle()
    assert set(depths) == {1}
    assert gui.cascade.zoom_hint.isVisibleTo(gui.cascade)
    gui.workspace.look_at(CLOSE_UP)
    gui.settle()
    assert list(dict.fromkeys(depths)) == [1, 2, 3]
    assert state.layers["preview"].data.any()


def test_live_nuclei_are_the_whole_runs_and_lie_on_the_slide(gui, path):
    state = gui.open(path)
    gui.workspace.look_at(CLOSE_UP)
    gui.settle()
    frame = gui.context.live.frame
    assert (
        (frame.ids > 0) != (segment(path).labels(frame.box, frame.downsample) > 0)
    ).mean() < 1e-3
    corner = state.to_pixels(state.layers["overlay"].data_to_world((-0.5, -0.5)))
    assert corner == pytest.approx(frame.box.scaled(frame.downsample)[:2])


def test_a_slider_recolours_at_once_and_finer_levels_catch_up_from_cache(gui, path, monkeypatch):
    state = gui.open(path)
    gui.workspace.look_at(CLOSE_UP)
    gui.pick(gui.cascade.level, "1 µm")
    preset_share = gui.context.live.frame.shares[2]
    gui.cascade.levels.sliders[1, "accept"].control.value = 0.7
    gui.settle()
    green = count_colour(state.layers["overlay"].data, overlays.UNDECIDED)
    share = gui.context.live.frame.shares[2]
    monkeypatch.setattr(inference, "convolve", lambda *a: pytest.fail("a dense level ran again"))
    gui.cascade.levels.sliders[1, "accept"].control.value = 1.0
    assert count_colour(state.layers["overlay"].data, overlays.UNDECIDED) > 1.5 * green
    gui.settle()
    assert gui.context.live.frame.shares[2] > 1.5 * share
    assert gui.cascade.preset.currentText() == "Your own"
    gui.cascade.reset_button.click()
    gui.settle()
    assert gui.context.live.frame.shares[2] == preset_share
    monkeypatch.undo()
    gui.pick(gui.cascade.preset, "Fast")
    assert state.thresholds == state.model.card.presets["fast"]
    gui.pick(gui.cascade.display, "Probabilities")
    assert len(np.unique(state.layers["overlay"].data[..., 2])) > 50


def test_layers_are_freed_in_the_canvas_own_gl_context(gui, path):
    gui.open(path)
    canvas, contexts = gui.context.window.findChild(QOpenGLWidget), []
    canvas.doneCurrent()
    gui.viewer.layers.events.removed.connect(
        lambda _: contexts.append(QOpenGLContext.currentContext())
    )
    gui.viewer.layers.clear()
    assert contexts[0] is canvas.context()


def test_runs_on_the_view_regions_and_slide_save_and_reopen(gui, path, tmp_path):
    state, panel = gui.open(path), gui.cascade
    panel.run_buttons["regions"].click()
    assert "No region" in panel.message.text()
    panel.region_box.draw_buttons["include"].click()
    state.layers["include"].add_ellipses([[[600, 1000], [200, 300]]])
    gui.workspace.look_at(CLOSE_UP)
    counts = {}
    for scope, run_button in panel.run_buttons.items():
        run_button.click()
        gui.settle()
        counts[scope] = len(state.segmentation)
    everything = segment(path)
    x, y = (everything.store.columns[axis] - 0.5 for axis in "xy")
    assert counts["regions"] == pytest.approx(
        (np.hypot((x - 1000) / 300, (y - 600) / 200) < 1).sum(), abs=2
    )
    assert 0 < counts["view"] < counts["whole slide"] == len(everything)
    assert isinstance(state.layers["nuclei"], Labels)
    panel.levels.sliders[2, "final"].control.value = 0.7
    assert "Out of date" in panel.outcome.text()

    gui.answer_dialogs(tmp_path / "out")
    panel.result_buttons.save_button.click()
    [folder] = (tmp_path / "out").iterdir()
    gui.viewer.layers.clear()
    gui.viewer.open(folder, plugin=PLUGIN)
    gui.settle()
    assert np.array_equal(
        gui.workspace.current.layers["nuclei"].data[0][:], open_result(folder).labels()
    )
    assert f"{len(everything):,} nuclei" in panel.outcome.text()


def test_an_unknown_pixel_size_is_asked_for(gui, tmp_path, save_slide, tissue):
    state, box = gui.open(save_slide(tmp_path / "a.png", tissue.rgb)), gui.cascade.slide_box
    assert "no pixel size" in box.obstacle.text()
    assert not gui.cascade.run_buttons["view"].isEnabled()
    assert not gui.viewer.canvas.overlays.scale_bar.visible
    box.scanners["20×"].click()
    assert state.slide.mpp == 0.5
    box.measure_button.click()
    state.layers["ruler"].add_lines([[[100, 100], [340, 420]]])
    box.length.setValue(100)
    box.use_line_button.click()
    gui.cascade.run_buttons["whole slide"].click()
    gui.settle()
    assert (state.segmentation.mpp, list(state.layers["slide"].scale)) == (0.25, [0.25, 0.25])
    assert len(state.segmentation) == pytest.approx(tissue.labels.max(), rel=0.03)


def test_a_result_lands_on_its_own_slide(gui, path, held_run):
    first = gui.open(path)
    gui.cascade.live.setChecked(False)
    gui.cascade.run_buttons["whole slide"].click()
    second = gui.workspace.open(path)
    held_run.set()
    gui.settle()
    assert second.segmentation is None
    assert not first.layers["nuclei"].visible
    gui.workspace.switch_to(first)
    assert first.layers["nuclei"].visible
    assert not second.layers["slide"].visible


@pytest.mark.parametrize("how", ["cancel", "close the slide", "close everything"])
def test_stopping_mid_run_breaks_nothing(gui, path, held_run, how):
    state = gui.open(path)
    gui.cascade.run_buttons["whole slide"].click()
    assert gui.cascade.progress.isVisibleTo(gui.cascade)
    {
        "cancel": gui.cascade.progress.cancel_button.click,
        "close the slide": lambda: gui.viewer.layers.remove(state.layers["slide"]),
        "close everything": gui.viewer.layers.clear,
    }[how]()
    held_run.set()
    gui.settle()
    assert state.segmentation is None
    assert how == "cancel" or not gui.viewer.layers
    state = gui.open(path)
    gui.cascade.run_buttons["whole slide"].click()
    gui.settle()
    assert len(state.segmentation) > 1000


def test_layers_can_be_renamed_and_deleted(gui, path):
    state = gui.open(path)
    for layer in gui.viewer.layers:
        layer.name = "renamed"
    gui.viewer.layers.remove(state.layers["overlay"])
    gui.settle()
    assert not gui.cascade.live.isChecked()
    gui.cascade.live.setChecked(True)
    gui.settle()
    assert state.layers["overlay"].data.any()


def test_a_bad_file_gives_a_message_and_the_sample_is_named_synthetic(gui, tmp_path):
    (tmp_path / "a.svs").write_bytes(b"")
    assert gui.open(tmp_path / "a.svs") is None
    assert "empty" in gui.cascade.message.text()
    gui.viewer.open_sample(PLUGIN, "synthetic_he")
    assert "Synthetic" in gui.cascade.slide_box.slides.currentText()
