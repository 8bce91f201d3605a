"""`radhical view`: napari with the panels open."""

import gc
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QCoreApplication

from napari_radhical.cases.storage import open_case
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.kinds import PLUGIN, is_annotations, is_case, is_result
from napari_radhical.results.result import open_result
from napari_radhical.slides.opening import open_slide

PANELS = ("Cascade", "IHC", "Correct", "Case")


def open_viewer(paths: list[Path], mpp: float | None = None) -> Any:
    # Read first, so that a bad path is reported before any window opens.
    cases = [open_case(path) for path in paths if is_case(path)]
    if len(cases) > 1:
        raise RadhicalError("One window shows one case. Give only one.")
    annotations = [
        path for path in paths if is_annotations(path) and not (is_result(path) or is_case(path))
    ]
    shown = [path for path in paths if not is_case(path) and path not in annotations]
    for path in shown:
        open_result(path) if is_result(path) else open_slide(path)
    viewer = napari.Viewer(title="RADHicaL (research use only)")
    docked = {n: viewer.window.add_plugin_dock_widget(PLUGIN, n, tabify=True) for n in PANELS}
    for name, (dock, _) in docked.items():
        dock.setWindowTitle(name)  # With the plugin's name added, four tabs would not fit.
    workspace = PluginContext.of(viewer).workspace
    gc.freeze()  # Or each full collection would spend 0.2 s on the libraries' objects.
    QCoreApplication.processEvents()  # The canvas needs its final size to fit the slide.
    for path in shown:
        workspace.open(path, mpp)
    if annotations:
        workspace.reported(PluginContext.of(viewer).importer.load)(*annotations)
    docked["IHC" if workspace.current and workspace.current.marker else "Cascade"][0].raise_()
    if cases:
        docked["Case"][1].take(cases[0])
    elif not paths:
        viewer.open_sample(PLUGIN, "synthetic_case")
    return viewer


def run_app(paths: list[Path], mpp: float | None) -> None:
    _viewer = open_viewer(paths, mpp)  # Held, or the window could be collected.
    napari.run()
