"""What a user waits for in the window. Needs a display: xvfb-run -a python benchmarks/window.py"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from common import BIOPSY, DATA, report, tiled_slide, timed
from PIL import Image
from qtpy.QtWidgets import QApplication

from napari_radhical import score, segment
from napari_radhical.geometry import Box
from napari_radhical.plugin import background, live
from napari_radhical.plugin.app import open_viewer
from napari_radhical.plugin.reader import PLUGIN
from napari_radhical.plugin.studio import Studio

FRESH_VIEWS = [(6500, 8500), (7000, 12500), (6000, 18500), (7200, 2500), (12000, 29000)]
CLOSE_VIEW = Box(9000, 9000, 11_048, 11_048)
gui_calls_s = []


def time_on_gui_thread(owner, name):
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments: gui_calls_s.append(timed(original, *arguments)))


def wait_until(condition):
    started = time.perf_counter()
    QApplication.processEvents()
    while not condition():
        time.sleep(0.002)
        QApplication.processEvents()
    return time.perf_counter() - started


def spread_text(seconds):
    return f"median {1000 * statistics.median(seconds):.0f} ms, worst {1000 * max(seconds):.0f} ms"


def fresh_view(studio, top, left):
    """Seconds to the first overlay, and to the nuclei."""
    old = studio.live.frame
    moved_s = timed(studio.workspace.look_at, Box(top, left, top + 2048, left + 2048))
    first_s = moved_s + wait_until(lambda: studio.live.frame is not old)
    nuclei_s = first_s + wait_until(lambda: studio.live.frame.ids is not None)
    wait_until(lambda: not studio.busy)
    return first_s, nuclei_s


def drag(studio, slider, values):
    seconds = []
    for value in values:
        seconds.append(timed(setattr, slider.control, "value", value))
        QApplication.processEvents()
    wait_until(lambda: not studio.busy)
    return seconds


def million_cells(viewer, studio, scratch):
    field = np.asarray(Image.open(DATA / "panel/er/er_01.jpg"))
    tiled_slide(scratch / "er.tif", field, 0.5, 22)
    folder = score(scratch / "er.tif", "er", scratch, all_cells=True).folder
    viewer.layers.clear()
    panel = viewer.window.add_plugin_dock_widget(PLUGIN, "IHC")[1]
    shown_s = timed(studio.workspace.open, folder) + timed(QApplication.processEvents)
    report(
        f"Result of {len(studio.workspace.session.score.result):,} cells shown", f"{shown_s:.2f} s"
    )
    views = {
        "whole slide": Box(0, 0, 22_528, 22_528),
        "2048² view": CLOSE_VIEW,
    }
    for name, box in views.items():
        studio.workspace.look_at(box)
        wait_until(lambda: not studio.busy)
        steps = drag(studio, panel.cutoff_box.sliders["weak"], [0.1 + 0.01 * i for i in range(20)])
        report(f"Cut-off step on them, {name}", spread_text(steps))


def edits(viewer, studio):
    """On the result that is open, from the click to its colours and scores."""
    tools, cells = studio.tools, studio.workspace.session.result.columns
    kind = "scored" if studio.workspace.session.marker else "unscored"
    rows = cells.rows_near(Box(9500, 9500, 10_500, 10_500))[::15][:60]
    places = [(cells["x"][row], cells["y"][row]) for row in rows]
    parts = {"delete": places[:20], "add": places[:20], "exclude": places[20:40]}
    parts |= {"tumour": places[40:50], "not_tumour": places[50:]}
    for name, some in parts.items():
        if not tools.allows(name):
            continue
        viewer.window.add_plugin_dock_widget(PLUGIN, "Correct")[1].tool_buttons[name].click()
        ready_s = wait_until(lambda: not studio.busy)
        if name == "tumour":
            report("The classifier's features, once", f"{ready_s:.1f} s")
        seconds = []
        for place in some:
            seconds.append(timed(tools.click, *place))
            QApplication.processEvents()
        report(f"Edit of them, {kind}: {name}", spread_text(seconds))
    tools.choose("brush")
    wait_until(lambda: not studio.busy)
    seconds = []
    for step in range(20):
        tools.brush.layer.paint((300, 200 + 30 * step), len(tools.brush._ids))
        seconds.append(timed(tools.brush._commit))
        QApplication.processEvents()
    report(f"Edit of them, {kind}: brush", spread_text(seconds))
    wait_until(lambda: not studio.busy)


def unscored_million(viewer, studio, scratch):
    viewer.layers.clear()
    studio.workspace.open(segment(scratch / "er.tif", scratch / "unscored", model="ihc").folder)
    studio.workspace.look_at(CLOSE_VIEW)
    wait_until(lambda: not studio.busy)


def main():
    time_on_gui_thread(background.Background, "_deliver")
    time_on_gui_thread(live.Live, "_compute")
    viewer = open_viewer([DATA / "slides/OS-1-detail.ome.tif"])
    viewer.window.resize(1600, 1000)
    studio = Studio.of(viewer)
    panel = viewer.window.add_plugin_dock_widget(PLUGIN, "Cascade")[1]
    viewer.layers.clear()
    wait_until(lambda: not studio.busy)

    shown_s = timed(studio.workspace.open, BIOPSY) + timed(QApplication.processEvents)
    report("Slide shown", f"{shown_s:.2f} s")
    wait_until(lambda: not studio.busy)
    first, nuclei = zip(*(fresh_view(studio, *corner) for corner in FRESH_VIEWS), strict=True)
    report("Fresh 2048² view: first overlay", spread_text(first))
    report("Fresh 2048² view: nuclei", spread_text(nuclei))
    fresh_view(studio, *FRESH_VIEWS[0])
    for key in ((1, "accept"), (3, "final")):
        steps = drag(studio, panel.levels.sliders[key], [0.5 + 0.02 * i for i in range(15)])
        report(f"Slider step, level {key[0] + 1}", spread_text(steps))
    panel.reset_button.click()
    wait_until(lambda: not studio.busy)
    panel.run_buttons["whole slide"].click()
    run_s = wait_until(lambda: not studio.busy)
    report("Whole slide from the panel", f"{run_s:.1f} s; estimated {studio.live.estimate_s:.1f} s")
    report("Our calls on the GUI thread", spread_text(gui_calls_s))
    with tempfile.TemporaryDirectory() as scratch:
        million_cells(viewer, studio, Path(scratch))
        edits(viewer, studio)
        unscored_million(viewer, studio, Path(scratch))
        edits(viewer, studio)
        viewer.close()


if __name__ == "__main__":
    main()
