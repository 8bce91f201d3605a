import json
import shutil

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent

from napari_radhical.plugin.kinds import PLUGIN
from napari_radhical.plugin.state.autosave import drafts


def drop(panel, path):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path))])
    panel.dropEvent(
        QDropEvent(
            QPointF(),
            Qt.DropAction.CopyAction,
            data,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
    )


@pytest.fixture
def panel(gui, patient):
    gui.show("case")
    drop(gui.case, patient)
    assert gui.case.sorter.choices[patient / "ki67/a.tif"].currentText() == "Ki67"
    assert not gui.context.cases.case.images()
    gui.case.sorter.confirm_button.click()
    gui.settle()
    assert "5 to score" in gui.case.stale.text()
    gui.case.run_button.click()
    gui.settle()
    return gui.case


def test_the_subtype_follows_sliders_regions_and_the_pathologist(gui, panel):
    assert panel.subtype.text() == "Luminal B-like, HER2-negative (provisional)"
    panel.all_cells.setChecked(True)
    gui.settle()
    panel.cards["ki67"].thumbnail.click()
    gui.settle()
    assert (gui.ihc.marker.currentText(), len(gui.workspace.states)) == ("Ki67", 1)
    gui.ihc.stain_box.darkest.control.value = 2.0
    gui.ihc.cutoff_box.sliders["ki67"].control.value = 1.4
    gui.settle()
    assert panel.subtype.text() == "Luminal A-like"

    gui.ihc.region_box.draw_buttons["include"].click()
    gui.workspace.current.layers["include"].add_rectangles([np.array([[0, 0], [50, 50]])])
    gui.settle()
    assert (panel.cards["ki67"].headline.text(), panel.subtype.text()) == (
        "Ki67 not assessable",
        "Undecided",
    )
    for marker, value in (("ki67", "5"), ("her2", "2+")):
        panel.cards[marker].override.setText(value)
        panel.cards[marker].override.editingFinished.emit()
    gui.settle()
    assert panel.subtype.text() == "Undecided: ISH needed"
    gui.pick(panel.ish, "positive")
    assert panel.subtype.text() == "Luminal B-like, HER2-positive"
    gui.pick(panel.cards["er"].control, "failed")
    assert panel.subtype.text() == "Undecided"


def test_other_thresholds_outdate_the_case_until_it_is_run(gui, panel):
    gui.pick(gui.cascade.preset, "Fast")
    assert ("2 to score" in panel.stale.text(), panel.subtype.text()) == (True, "")
    assert not panel.export_button.isEnabled()
    panel.run_button.click()
    gui.settle()
    assert panel.stale.text() == ""
    assert gui.workspace.current.score_is_current()


def test_a_case_is_saved_reopened_relocated_and_reported(gui, panel, patient, tmp_path, qtbot):
    qtbot.keyClicks(panel.name, "<b>A")
    gui.ihc.region_box.draw_buttons["include"].click()
    gui.workspace.current.layers["include"].add_rectangles([np.array([[0, 0], [300, 200]])])
    gui.ihc.cutoff_box.sliders["weak"].control.value = 0.5
    gui.settle()
    details = panel.cards["er"].details.text()
    gui.answer_dialogs(tmp_path / "case")
    panel.save_button.click()
    panel.new_button.click()
    gui.settle()
    assert not gui.viewer.layers

    shutil.move(patient, tmp_path / "moved")
    gui.viewer.open(tmp_path / "case", plugin=PLUGIN)
    gui.settle()
    assert (panel.name.text(), panel.cards["er"].details.text()) == ("<b>A", details)
    assert "missing" in panel.cards["pr"].problem.text()
    gui.answer_dialogs(tmp_path / "moved/er/a.tif")
    panel.cards["er"].relocate_button.click()
    gui.settle()
    assert panel.cards["pr"].problem.text() == ""
    assert len(gui.workspace.current.layers["include"].data) == 1
    assert gui.workspace.current.score_is_current()
    gui.answer_dialogs(tmp_path / "report")
    panel.export_button.click()
    gui.settle()
    assert json.loads((tmp_path / "report/report.json").read_text())["case"] == "<b>A"


def test_camera_fields_get_one_pixel_size(gui, patient, save_slide, tmp_path):
    fields = {name: tifffile.imread(patient / name / "a.tif") for name in ("er", "pr")}
    gui.answer_dialogs(*(save_slide(tmp_path / f"{n}.png", rgb) for n, rgb in fields.items()))
    gui.case.add_button.click()
    gui.case.sorter.confirm_button.click()
    gui.settle()
    assert not gui.case.run_button.isEnabled()
    assert "pixel size" in gui.case.run_button.toolTip()
    assert gui.workspace.current.slide.mpp is None
    gui.case.estimate_button.click()
    gui.settle()
    assert 0.35 < gui.workspace.current.slide.mpp < 0.7
    gui.case.run_button.click()
    gui.settle()
    assert "positive" in gui.case.cards["pr"].headline.text()


def test_the_sample_case_fills_in_its_report(gui):
    gui.viewer.open_sample(PLUGIN, "synthetic_case")
    gui.settle()
    assert gui.case.subtype.text() == "Luminal B-like, HER2-negative"
    assert "Synthetic" in gui.case.name.text()
    assert "grades" in gui.workspace.current.layers
    assert not drafts()
