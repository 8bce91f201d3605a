"""`radhical view`: napari with the panels open."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QCoreApplication

from napari_radhical.plugin.reader import read
from napari_radhical.plugin.studio import Studio

PLUGIN = "napari-radhical"
PANELS = ("Cascade", "IHC")


def open_viewer(paths: list[Path], mpp: float | None = None) -> Any:
    # Read first, so that a bad path is reported before any window opens.
    layers = [layer_data for path in paths for layer_data in read(path, mpp)]
    viewer = napari.Viewer(title="RADHicaL (research use only)")
    docks = {
        name: viewer.window.add_plugin_dock_widget(PLUGIN, name, tabify=True)[0] for name in PANELS
    }
    workspace = Studio.of(viewer).workspace
    QCoreApplication.processEvents()  # The canvas needs its final size to fit the slide.
    workspace.add(layers)
    if not paths:
        viewer.open_sample(PLUGIN, "synthetic_he")
    docks["IHC" if workspace.session and workspace.session.marker else "Cascade"].raise_()
    return viewer


def run_app(paths: list[Path], mpp: float | None) -> None:
    _viewer = open_viewer(paths, mpp)  # Held, or the window could be collected.
    napari.run()
