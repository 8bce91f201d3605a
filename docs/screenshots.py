"""Makes the manual's screenshots. It needs a display of 1600×1000, and RADHICAL_DATA."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_radhical import Case, Region, score
from napari_radhical.geometry import Box
from napari_radhical.plugin.app import open_viewer
from napari_radhical.plugin.reader import PLUGIN
from napari_radhical.plugin.studio import Studio

DATA, IMAGES = Path(os.environ["RADHICAL_DATA"]), Path(__file__).parent / "images"
viewer = open_viewer([DATA / "slides/breast_biopsy_40x.tif"])
viewer.window.resize(1440, 900)
studio = Studio.of(viewer)


def settle():
    quiet_until = time.monotonic() + 0.5
    while studio.busy or time.monotonic() < quiet_until:
        QApplication.processEvents()
        time.sleep(0.01)


def panel(name):
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name)
    dock.raise_()
    return widget


def shoot(name):
    settle()
    rgb = np.ascontiguousarray(viewer.window.screenshot(flash=False)[..., :3])
    Image.fromarray(rgb).save(IMAGES / f"{name}.jpg", quality=85)


IMAGES.mkdir(exist_ok=True)
settle()
studio.workspace.look_at(Box(7100, 9100, 8100, 10100))
shoot("cascade")

viewer.layers.clear()
session = studio.workspace.open(DATA / "slides/OS-2-ndpi.ome.tif")
studio.scorer.set_marker(session, "ki67")
studio.regions.add(
    session, Region.from_outlines([[(60, 120), (2000, 150), (2130, 2050), (160, 1900)]])
)
settle()
panel("IHC").run_button.click()
shoot("ihc")

with tempfile.TemporaryDirectory() as scratch:
    viewer.layers.clear()
    studio.workspace.open(score(DATA / "slides/OS-2-ndpi.ome.tif", "ki67", scratch).folder)
    panel("Correct").tool_buttons["exclude"].click()
    studio.workspace.look_at(Box(800, 800, 1400, 1400))
    studio.corrector.apply(
        lambda e: e.mark(
            e.rows_in([(850, 900), (1000, 900), (1000, 1100), (850, 1100)]), "excluded", "yes"
        )
    )
    shoot("correct")
    studio.corrector.flush()

viewer.layers.clear()
case = Case(name="Example")
for marker in case.stains:
    case.add(marker, DATA / "panel" / marker, mpp=0.4661)
panel("Case").take(case)
shoot("case")
viewer.close()
