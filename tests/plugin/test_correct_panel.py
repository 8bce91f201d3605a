"""With real mouse and key events on the canvas."""

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication

from napari_radhical import open_result
from napari_radhical.geometry import Box
from napari_radhical.slides.synthetic import Stain, draw_tissue

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
GLASS = (25, 25)


class Annotator:
    def __init__(self, gui, qtbot):
        self.gui, self.qtbot, self.panel = gui, qtbot, gui.correct
        self.canvas = gui.viewer.window._qt_viewer.canvas.native

    @property
    def result(self):
        return self.gui.workspace.current.result

    def score(self, path, marker, all_cells=True):
        self.gui.open(path)
        self.gui.pick(self.gui.ihc.marker, marker)
        self.gui.ihc.all_cells.setChecked(all_cells)
        self.gui.ihc.run_button.click()
        self.gui.settle()
        self.gui.show("correct")

    def centre(self, row):
        return float(self.result.nuclei["x"][row]), float(self.result.nuclei["y"][row])

    def look(self, x, y):
        self.gui.workspace.look_at(Box(int(y), int(x), int(y), int(x)).grown(70))
        self.gui.settle()

    def key(self, letter, modifier=Qt.KeyboardModifier.ShiftModifier):
        self.qtbot.keyClick(self.canvas, getattr(Qt.Key, f"Key_{letter}"), modifier)
        self.gui.settle()

    def drag(self, *points):
        camera, mpp = self.gui.viewer.scene.camera, self.result.mpp
        path = np.vstack(
            [np.linspace(a, b, 8) for a, b in zip(points, points[1:] or points, strict=False)]
        )
        screen = ((path - 0.5) * mpp - camera.center[:0:-1]) * camera.zoom + np.array(
            self.gui.viewer.canvas.size[::-1]
        ) / 2
        steps = [(QEvent.Type.MouseButtonPress, screen[0], LEFT, LEFT)]
        steps += [(QEvent.Type.MouseMove, at, NONE, LEFT) for at in screen if len(points) > 1]
        for kind, at, button, held in (
            *steps,
            (QEvent.Type.MouseButtonRelease, screen[-1], LEFT, NONE),
        ):
            QApplication.sendEvent(
                self.canvas,
                QMouseEvent(
                    kind, QPointF(*at), QPointF(*at), button, held, Qt.KeyboardModifier.NoModifier
                ),
            )
            self.qtbot.wait(12)
        self.gui.settle()


@pytest.fixture
def path(tmp_path, save_slide):
    drawn = draw_tissue(
        (400, 500), Stain(ihc=True, stained_share=0.4, nuclear_od=(0.7, 1)), mpp=0.5
    )
    return save_slide(tmp_path / "a.tif", drawn.rgb, 0.5)


@pytest.fixture
def hand(gui, qtbot):
    return Annotator(gui, qtbot)


def test_clicks_strokes_and_undo_change_the_count(hand, path):
    hand.score(path, "ER")
    count, (x, y) = len(hand.result), hand.centre(400)
    hand.look(x, y)
    hand.key("S")
    hand.drag((x, y - 11), (x, y + 11))
    assert len(hand.result) == count + 1
    hand.key("M")
    hand.drag((x - 3, y))
    hand.drag((x + 3, y))
    assert len(hand.result) == count
    hand.key("D")
    hand.drag((x, y), (x + 20, y))
    assert len(hand.result) == count  # That was a pan.
    hand.drag((x, y))
    assert len(hand.result) == count - 1
    assert hand.gui.workspace.current.layers["grades"].data[0][int(y), int(x)] == 0
    hand.key("A")
    hand.drag((x, y))
    assert (len(hand.result), hand.result.corrections.count) == (count, 4)
    hand.key("D")
    hand.key("L")
    enclosed = len(hand.result.nuclei.rows_near(Box(int(y), int(x), int(y), int(x)).grown(25)))
    hand.drag((x - 40, y - 40), (x + 40, y - 40), (x + 40, y + 40), (x - 40, y + 40))
    fewer = len(hand.result)
    assert 0 < enclosed <= count - fewer <= enclosed + 12
    hand.key("Z", Qt.KeyboardModifier.ControlModifier)
    assert len(hand.result) == count
    hand.panel.redo_button.click()
    assert f"of {fewer:,} cells" in hand.gui.ihc.card.details.text()


def test_an_exclusion_and_a_grade_outlive_sliders_reruns_and_reopening(hand, gui, path):
    hand.score(path, "ER")
    first, second = (
        hand.centre(row) for row in np.flatnonzero(hand.result.scoring.grades == 0)[[100, 200]]
    )
    for tool, place in (("exclude", first), ("grade", second)):
        hand.look(*place)
        hand.panel.tool_buttons[tool].click()
        gui.pick(hand.panel.grade, "weak")
        hand.drag(place)
    gui.ihc.cutoff_box.sliders["strong"].control.value = 0.65
    gui.pick(gui.cascade.preset, "Fast")
    gui.ihc.run_button.click()
    gui.settle()

    def verdicts():
        assessment = gui.workspace.current.scoring.assessment
        return assessment.left_out, assessment.counts[1], assessment.corrections

    assert verdicts() == (1, 1, 2)
    gui.context.slide_saver.timer.timeout.emit()
    gui.settle()
    assert open_result(path.parent / "radhical/a").summary["left_out"] == 1
    gui.viewer.layers.clear()
    hand.score(path, "ER")
    assert verdicts() == (1, 1, 2)


def test_the_brush_follows_the_view_and_its_undo_is_the_slides(hand, gui, path):
    gui.open(path)
    gui.pick(gui.cascade.model, "IHC (DAB)")
    gui.cascade.run_buttons["whole slide"].click()
    gui.settle()
    count, (x, y) = len(hand.result), hand.centre(400)
    hand.look(*GLASS)
    hand.key("B")
    hand.drag(GLASS, (40, 25))
    assert (len(hand.result), bool(hand.result.labels()[25, 35])) == (count + 1, True)
    hand.look(x, y)
    hand.drag((x, y), (x + 9, y + 9))
    labels = hand.result.labels()
    assert labels[int(y), int(x)] == labels[int(y) + 9, int(x) + 9] > count
    layer = gui.workspace.current.layers["brush"]
    layer.mode, before = "erase", layer.data.copy()
    hand.drag((x + 9, y + 9))
    assert hand.result.labels()[int(y) + 9, int(x) + 9] == 0
    assert 0 < np.count_nonzero(layer.data != before) < 600  # Other nuclei keep their colours.
    for _ in range(3):
        hand.key("Z", Qt.KeyboardModifier.ControlModifier)
    assert (len(hand.result), hand.result.corrections.count) == (count, 0)
    gui.viewer.layers.remove(layer)
    gui.settle()
    assert hand.panel.tool_buttons["look"].isChecked()


def test_erasing_and_painting_a_membrane_regrades_its_cell(hand, gui, tmp_path, save_slide):
    drawn = draw_tissue(
        (150, 150), Stain(ihc=True, stained_share=0.1, membrane_od=1.2), mpp=0.5, all_tumour=True
    )
    hand.score(save_slide(tmp_path / "her2.tif", drawn.rgb, 0.5), "HER2")
    x, y = hand.centre(np.flatnonzero(hand.result.scoring.grades == 3)[5])
    ring = [(x + 12 * np.cos(a), y + 12 * np.sin(a)) for a in np.linspace(0, 2 * np.pi, 13)]
    hand.look(x, y)
    hand.key("E")
    layer, grades = gui.workspace.current.layers["brush"], []
    for mode, size in (("erase", 12), ("paint", 4)):
        layer.mode, layer.brush_size = mode, size
        hand.drag(*ring)
        grades.append(hand.result.scoring.grades[hand.result.labels()[int(y), int(x)] - 1])
    assert grades == [0, 3]


def test_every_tool_works_after_its_layers_are_deleted(hand, gui, path):
    hand.score(path, "HER2")
    state, count = gui.workspace.current, len(hand.result)
    buttons = [*hand.panel.tool_buttons.values(), hand.panel.undo_button, hand.panel.redo_button]
    for button in buttons:
        for layer in [layer for role, layer in state.layers.items() if role != "slide"]:
            gui.viewer.layers.remove(layer)
        gui.settle()
        button.click()
        gui.settle()
    x, y = hand.centre(400)
    hand.look(x, y)
    hand.key("D")
    hand.drag((x, y))
    assert len(hand.result) == count - 1
    assert "grades" in state.layers
    gui.viewer.layers.clear()
    gui.settle()
    assert not any(button.isEnabled() for button in buttons[1:])


def test_a_read_only_slide_folder_is_explained_and_the_work_is_kept(hand, gui, path, tmp_path):
    (path.parent / "radhical").write_text("in the way, which stops even an administrator")
    hand.score(path, "Ki67")
    hand.look(*GLASS)
    hand.key("A")
    hand.drag(GLASS)
    assert "cannot be written" in hand.panel.message.text()
    assert (tmp_path / "user data/corrections/a/corrections.sqlite").exists()


def test_marks_make_a_classifier_and_reviews_a_model(hand, gui, path, tmp_path):
    hand.score(path, "Ki67", all_cells=False)
    cells = hand.result.nuclei
    is_spindle = cells["length_um"] > 2 * cells["width_um"]
    for tool, rows in (("tumour", ~is_spindle), ("not_tumour", is_spindle)):
        hand.panel.tool_buttons[tool].click()
        for row in np.flatnonzero(rows)[10:50:10]:
            gui.context.tools.click(*hand.centre(row))
    gui.settle()
    assert "4 marked tumour, 4 not" in hand.panel.classifier_text.text()
    assert gui.workspace.current.scoring.assessment.left_out > 0.8 * is_spindle.sum()
    gui.answer_dialogs(tmp_path / "tumour.json")
    hand.panel.save_classifier_button.click()
    assert (tmp_path / "tumour.json").exists()

    before = gui.workspace.view().box
    hand.key("J")
    assert gui.workspace.view().box.area < before.area / 4
    hand.key("R")
    assert gui.workspace.current.layers["reviewed"].nshapes == 1
    box = hand.panel.fine_tune
    box.start_button.click()
    box.progress.cancel_button.click()
    box.recipe = box.recipe.changed(steps=4)
    box.start_button.click()
    gui.settle()
    assert "held-back" in box.outcome.text()
    assert box.plot.points
    assert len(list((path.parent / "radhical/a").glob("fine-tuned*"))) == 1
    box.use_button.click()
    gui.ihc.run_button.click()
    gui.settle()
    assert hand.result.summary["model"]["name"].startswith("fine-tuned")
    assert hand.result.corrections.count == 8


def test_a_wrong_marker_is_confirmed_and_the_quality_map_is_overruled(gui, hand, path):
    hand.score(path, "HER2")
    box, state = gui.ihc.quality_box, gui.workspace.current
    assert "no status: stain not membranous" in gui.ihc.card.headline.text()
    box.confirm_button.click()
    assert (box.confirm_button.isHidden(), hand.result.summary["status"]) == (True, "negative")

    counted, (x, y) = state.scoring.assessment.stained.total, hand.centre(400)
    hand.look(x, y)
    hand.key("K")
    square = np.array([(-50, -50), (50, -50), (50, 50), (-50, 50), (-50, -50)])
    hand.drag(*np.add(square, (x, y)))
    assert state.scoring.assessment.stained.total < counted
    assert state.layers["quality"].get_value(np.multiply((y, x), 0.5), world=True)
    assert "Marked unusable" in box.legend["marked_unusable"].text()
    box.undo_button.click()
    assert state.scoring.assessment.stained.total == counted
