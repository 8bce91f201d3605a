"""Other programs' layers and files, the published models, and the panels as a whole."""

import json

import dask.array
import numpy as np
import pytest
import tifffile
from qtpy.QtWidgets import QAbstractButton, QMessageBox

from napari_radhical import score, segment
from napari_radhical.geometry import Box
from napari_radhical.plugin.io.reader import get_reader
from napari_radhical.plugin.kinds import PLUGIN
from napari_radhical.plugin.widgets import model_choice
from napari_radhical.slides.synthetic import Stain, draw_tissue


@pytest.fixture(scope="module")
def drawn():
    stain = Stain(ihc=True, stained_share=0.3, nuclear_od=(0.7, 1.2))
    return draw_tissue((200, 260), stain, mpp=0.5, all_tumour=True)


@pytest.fixture
def path(tmp_path, save_slide, drawn):
    return save_slide(tmp_path / "a.tif", drawn.rgb, 0.5)


def test_another_plugins_layer_is_analysed_and_saved_by_the_writers(gui, drawn, tmp_path):
    gui.viewer.add_labels(np.ones((4, 4), np.uint8), name="theirs")
    gui.viewer.layers.save(str(tmp_path / "theirs.tif"), selected=True)
    assert tifffile.imread(tmp_path / "theirs.tif").sum() == 16
    gui.viewer.layers[0].units = ("nm", "nm")
    lazy = dask.array.from_array(drawn.rgb * np.uint16(16), (128, 128, 3))
    gui.viewer.add_image(lazy, rgb=True, name="lazy", scale=(500, 500), units=("nm", "nm"))
    gui.pick(gui.cascade.slide_box.slides, "Layer: lazy")
    state = gui.workspace.current
    assert state.slide.mpp == 0.5
    gui.pick(gui.ihc.marker, "Ki67")
    gui.ihc.run_button.click()
    gui.settle()
    assert len(state.result) == pytest.approx(drawn.labels.max(), rel=0.02)

    gui.ihc.cutoff_box.sliders["ki67"].control.value = 1.5
    gui.viewer.layers.selection.active = state.layers["grades"]
    for name in ("c.geojson", "c.csv", "c.parquet", "c.ome.tif"):
        assert gui.viewer.layers.save(str(tmp_path / name), selected=True, plugin=PLUGIN)
    positive = state.scoring.assessment.stained.positive
    assert positive < drawn.stained.sum() * 0.8
    assert (tmp_path / "c.csv").read_text().count(",positive,") == positive
    assert (tmp_path / "c.geojson").read_text().count('"name":"Tumor: Positive"') == positive
    assert np.array_equal(tifffile.imread(tmp_path / "c.ome.tif"), state.result.labels())


def test_a_file_that_napari_opened_itself_is_taken_up(gui, path):
    gui.viewer.open(path, plugin="napari")
    gui.settle()
    assert (gui.workspace.current.slide.path, gui.workspace.current.slide.mpp) == (path, 0.5)


def test_dropped_detections_are_scored_corrected_and_exported(gui, path, tmp_path):
    theirs = segment(path, tmp_path / "theirs", model="ihc")
    theirs.export("geojson")
    document = json.loads((file := theirs.folder / "cells.geojson").read_text())
    document["features"] = document["features"][::2]
    file.write_text(json.dumps(document))
    assert len(get_reader(str(file))(str(file))[0][0]) == len(document["features"])

    state = gui.open(path)
    gui.viewer.open(file, plugin=PLUGIN)
    gui.settle()
    assert f"Imported {len(document['features'])} nuclei" in gui.cascade.message.text()
    gui.pick(gui.ihc.marker, "Ki67")
    gui.ihc.run_button.click()
    gui.settle()
    assert len(state.result) == len(document["features"])
    assert gui.correct.fine_tune.start_button.isEnabled()
    gui.context.corrector.apply(lambda editor: editor.delete([0, 1]))
    gui.answer_dialogs(tmp_path / "back.geojson")
    gui.correct.result_buttons.export_button.click()
    gui.settle()
    assert (tmp_path / "back.geojson").read_text().count('"detection"') == len(
        document["features"]
    ) - 2


def test_dropped_xml_gives_regions_with_their_classes(gui, path, tmp_path):
    def square(group, side):
        corners = ((0, 0), (side, 0), (side, side), (0, side))
        points = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in corners)
        return f'<Annotation Type="Polygon" PartOfGroup="{group}">{points}</Annotation>'

    (xml := tmp_path / "r.xml").write_text(
        f"<ASAP_Annotations>{square('tumor', 300)}{square('Stroma', 100)}</ASAP_Annotations>"
    )
    state = gui.open(path)
    gui.viewer.open(xml, plugin=PLUGIN)
    gui.settle()
    assert state.region.on(state.slide.bounds).area == 300**2 - 100**2
    assert gui.ihc.message.text() == "Included: tumor. Excluded: Stroma."
    assert list(state.layers["exclude"].features["class"]) == ["Stroma"]


def test_a_corrupt_tile_is_outlined_and_said(gui, path):
    with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
        raw.seek(file.pages[0].dataoffsets[1])
        raw.write(bytes(500))
    state = gui.open(path)
    gui.cascade.run_buttons["whole slide"].click()
    gui.settle()
    assert state.layers["unread"].data[0][[0, 2]].tolist() == [[-0.5, 255.5], [255.5, 511.5]]
    assert "Incomplete" in gui.cascade.outcome.text()


def test_the_published_model_asks_before_a_long_run(gui, path, monkeypatch):
    asked = []
    monkeypatch.setattr(model_choice, "LONG_RUN_S", 0.1)
    monkeypatch.setattr(QMessageBox, "question", lambda _, title, text: asked.append(text))
    state = gui.open(path)
    gui.cascade.live.click()
    gui.pick(gui.cascade.model, "RADHicaL as published (slow)")
    gui.cascade.run_buttons["whole slide"].click()
    gui.settle()
    assert "will take about" in asked[0]
    assert state.segmentation is None


def test_laddernet_shows_its_classes(gui, path):
    state = gui.open(path)
    gui.pick(gui.ihc.marker, "ER")
    gui.ihc.preview.click()
    gui.pick(gui.ihc.model, "LadderNet (IHC)")
    gui.ihc.run_button.click()
    gui.settle()
    assert set(np.unique(state.layers["classes"].data[0])) >= {0, 1, 3}
    assert not gui.ihc.cutoff_box.sliders["weak"].isEnabled()


def test_auto_tune_moves_the_sliders_and_draws_the_curves(gui, path, tmp_path):
    state = gui.open(score(path, "ki67", tmp_path).folder / "summary.json")
    assert "reviewed" in gui.cascade.auto_tune.start_button.toolTip()
    gui.context.corrector.apply(lambda editor: editor.review(Box(40, 40, 360, 480)))
    before = state.thresholds
    gui.cascade.auto_tune.loss.setValue(5)
    gui.cascade.auto_tune.start_button.click()
    gui.settle()
    assert state.thresholds.gates[1].accept < before.gates[1].accept
    for plot in gui.cascade.levels.plots:
        _, rate, share = plot.curves
        assert rate[0] == share[0] == 1
        assert rate[128] > max(0.85, share[128])
        assert not plot.grab().isNull()


def test_whatever_is_disabled_says_why(gui, path):
    def reason(widget):
        return (
            widget.toolTip()
            if widget.toolTip().startswith("<qt>")
            else widget.parentWidget() and reason(widget.parentWidget())
        )

    for step in (lambda: None, lambda: gui.open(path), lambda: gui.pick(gui.ihc.marker, "ER")):
        step()
        for panel in (gui.cascade, gui.ihc, gui.correct, gui.case):
            buttons = [b for b in panel.findChildren(QAbstractButton) if b.isVisibleTo(panel)]
            assert [b.text() for b in buttons if not (b.isEnabled() or reason(b))] == []
