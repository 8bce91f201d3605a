"""Makes the manual's screenshots. It needs a display of at least 1366×768, and RADHICAL_DATA."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication, QScrollArea

from napari_radhical import Case, Region, segment
from napari_radhical.clinical.markers import KI67
from napari_radhical.geometry import Box
from napari_radhical.plugin.app import open_viewer
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.kinds import PLUGIN

DATA, IMAGES = Path(os.environ["RADHICAL_DATA"]), Path(__file__).parent / "images"
BIOPSY = DATA / "slides/breast_biopsy_40x.tif"
viewer = open_viewer([BIOPSY])
viewer.window.resize(1366, 768)
context = PluginContext.of(viewer)


def settle():
    quiet_turns = 0
    while quiet_turns < 40:
        QApplication.processEvents()
        time.sleep(0.01)
        quiet_turns = 0 if context.busy else quiet_turns + 1


def panel(name):
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name)
    dock.raise_()
    settle()
    return widget


def shoot(name):
    settle()
    rgb = np.ascontiguousarray(viewer.window.screenshot(flash=False)[..., :3])
    Image.fromarray(rgb).save(IMAGES / f"{name}.jpg", quality=85)


def cascade():
    context.workspace.look_at(Box(7100, 9100, 8100, 10100))
    shoot("cascade")


def correct_and_tune(scratch):
    viewer.layers.clear()
    context.workspace.open(segment(BIOPSY, scratch).folder)
    correct = panel("Correct")
    context.workspace.look_at(Box(7300, 9300, 7900, 9900))
    correct.tool_buttons["add"].click()
    correct.review_button.click()
    context.workspace.look_at(Box(7250, 9250, 7950, 9950))
    shoot("correct")

    tuning = panel("Cascade")
    tuning.expert.expand(animate=False)
    tuning.auto_tune.start_button.click()
    tuning.live.click()
    settle()
    tuning.findChild(QScrollArea).ensureWidgetVisible(tuning.auto_tune)
    shoot("tune")
    context.slide_saver.flush()


def tumour(scratch):
    viewer.layers.clear()
    context.workspace.open(segment(BIOPSY, Path(scratch) / "types").folder)
    panel("Cascade")
    context.workspace.look_at(Box(3500, 5000, 12_500, 15_000))
    shoot("tumour")


def ihc():
    viewer.layers.clear()
    state = context.workspace.open(DATA / "slides/OS-2-ndpi.ome.tif")
    context.scorer.set_marker(state, KI67)
    outline = [(60, 120), (2000, 150), (2130, 2050), (160, 1900)]
    context.regions.add(state, Region.from_outlines([outline]))
    panel("IHC").run_button.click()
    shoot("ihc")


def case():
    viewer.layers.clear()
    viewer.theme = "light"
    example = Case(name="Example")
    for marker in example.stains:
        example.add(marker, DATA / "panel" / marker, mpp=0.4661)
    panel("Case").take(example)
    shoot("case")


settle()
cascade()
with tempfile.TemporaryDirectory() as folder:
    correct_and_tune(folder)
    tumour(folder)
    ihc()
case()
viewer.close()
