"""What a user waits for in the window. It needs a display, and the folder that scale.py filled.

xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/window.py FOLDER
"""

import statistics
import sys
import threading
import time
from pathlib import Path

import numpy as np
import tifffile
from common import BIOPSY, DATA, report, timed
from imagecodecs import jpeg8_encode
from qtpy.QtWidgets import QApplication

from napari_radhical import open_slide
from napari_radhical.geometry import Box
from napari_radhical.plugin.app import open_viewer
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.controllers import background, live
from napari_radhical.plugin.kinds import PLUGIN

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


def fresh_view(context, top, left):
    """Seconds to the first overlay, and to the nuclei."""
    old = context.live.frame
    moved_s = timed(context.workspace.look_at, Box(top, left, top + 2048, left + 2048))
    first_s = moved_s + wait_until(lambda: context.live.frame is not old)
    nuclei_s = first_s + wait_until(lambda: context.live.frame.ids is not None)
    wait_until(lambda: not context.busy)
    return first_s, nuclei_s


def drag(context, slider, values):
    seconds = []
    for value in values:
        seconds.append(timed(setattr, slider.control, "value", value))
        QApplication.processEvents()
    wait_until(lambda: not context.busy)
    return seconds


def million_cells(viewer, context, folder):
    viewer.layers.clear()
    panel = viewer.window.add_plugin_dock_widget(PLUGIN, "IHC")[1]
    shown_s = timed(context.workspace.open, folder) + timed(QApplication.processEvents)
    report(f"Result of {len(context.workspace.current.score):,} cells shown", f"{shown_s:.2f} s")
    views = {
        "whole slide": Box(0, 0, 100_352, 100_352),
        "2048² view": CLOSE_VIEW,
    }
    for name, box in views.items():
        context.workspace.look_at(box)
        wait_until(lambda: not context.busy)
        steps = drag(context, panel.cutoff_box.sliders["ki67"], [0.1 + 0.01 * i for i in range(20)])
        report(f"Cut-off step on them, {name}", spread_text(steps))
    report("Pan over them, with drawing", spread_text(pans(viewer, context, 2048)))
    context.workspace.look_at(CLOSE_VIEW)
    wait_until(lambda: not context.busy)


def pans(viewer, context, side_px):
    def pan(step):
        top, left = 3000 + 700 * step, 2000 + 1500 * step
        context.workspace.look_at(Box(top, left, top + side_px, left + side_px))
        viewer.screenshot(flash=False)

    return [timed(pan, step) for step in range(10)]


def one_level(viewer, context, folder):
    """32,768 pixels a side with no pyramid: in tiles, and in strips of 16 rows."""
    field = open_slide(BIOPSY).read(Box(7000, 8500, 9048, 10548))
    for name, shape in (("tiles", (512, 512)), ("strips", (16, 32_768))):
        rows = [
            np.tile(field[top : top + shape[0]], (1, 16, 1)) for top in range(0, 2048, shape[0])
        ]
        pieces = [
            [
                jpeg8_encode(row[:, at : at + shape[1]].copy(), 80, subsampling="420")
                for at in range(0, 32_768, shape[1])
            ]
            for row in rows
        ]
        layout = {"tile": shape} if name == "tiles" else {"rowsperstrip": shape[0]}
        encoded = (piece for row in pieces * 16 for piece in row)
        path = folder / f"{name}.tif"
        tifffile.imwrite(
            path, encoded, shape=(32_768, 32_768, 3), dtype="uint8", compression="jpeg", **layout
        )
        viewer.layers.clear()
        shown_s = timed(context.workspace.open, path) + timed(QApplication.processEvents)
        filled_s = wait_until(
            lambda: not any(t.name.endswith("(_fill)") for t in threading.enumerate())
        )
        text = f"shown in {shown_s:.2f} s, filled in {filled_s:.1f} s"
        report(f"One level, in {name}", f"{text}; pans {spread_text(pans(viewer, context, 2048))}")


def edits(viewer, context):
    """On the result that is open, from the click to its colours and scores."""
    tools, cells = context.tools, context.workspace.current.result.nuclei
    kind = "scored" if context.workspace.current.marker else "unscored"
    rows = cells.rows_near(Box(9500, 9500, 10_500, 10_500))[::4][:60]
    places = [(cells["x"][row], cells["y"][row]) for row in rows]
    parts = {"delete": places[:20], "add": places[:20], "exclude": places[20:40]}
    parts |= {"tumour": places[40:50], "not_tumour": places[50:]}
    for name, some in parts.items():
        if not tools.allows(name):
            continue
        viewer.window.add_plugin_dock_widget(PLUGIN, "Correct")[1].tool_buttons[name].click()
        wait_until(lambda: not context.busy)
        seconds = []
        for place in some:
            seconds.append(timed(tools.click, *place))
            QApplication.processEvents()
        report(f"Edit of them, {kind}: {name}", spread_text(seconds))
    tools.choose("brush")
    wait_until(lambda: not context.busy)
    seconds = []
    for step in range(20):
        tools.brush.layer.paint((300, 200 + 30 * step), len(tools.brush._ids))
        seconds.append(timed(tools.brush._commit))
        QApplication.processEvents()
    report(f"Edit of them, {kind}: brush", spread_text(seconds))
    wait_until(lambda: not context.busy)


def main():
    time_on_gui_thread(background.Background, "_deliver")
    time_on_gui_thread(live.Live, "_compute")
    viewer = open_viewer([DATA / "slides/OS-1-detail.ome.tif"])
    viewer.window.resize(1600, 1000)
    context = PluginContext.of(viewer)
    panel = viewer.window.add_plugin_dock_widget(PLUGIN, "Cascade")[1]
    viewer.layers.clear()
    wait_until(lambda: not context.busy)

    shown_s = timed(context.workspace.open, BIOPSY) + timed(QApplication.processEvents)
    report("Slide shown", f"{shown_s:.2f} s")
    wait_until(lambda: not context.busy)
    first, nuclei = zip(*(fresh_view(context, *corner) for corner in FRESH_VIEWS), strict=True)
    report("Fresh 2048² view: first overlay", spread_text(first))
    report("Fresh 2048² view: nuclei", spread_text(nuclei))
    fresh_view(context, *FRESH_VIEWS[0])
    for key in ((1, "accept"), (3, "final")):
        steps = drag(context, panel.levels.sliders[key], [0.5 + 0.02 * i for i in range(15)])
        report(f"Slider step, level {key[0] + 1}", spread_text(steps))
    panel.reset_button.click()
    wait_until(lambda: not context.busy)
    panel.run_buttons["whole slide"].click()
    run_s = wait_until(lambda: not context.busy)
    report(
        "Whole slide from the panel", f"{run_s:.1f} s; estimated {context.live.estimate_s:.1f} s"
    )
    report("Our calls on the GUI thread", spread_text(gui_calls_s))
    largest = Path(sys.argv[1]) / "side-100352"
    (largest / "corrections.sqlite").unlink(missing_ok=True)
    million_cells(viewer, context, largest)
    edits(viewer, context)
    one_level(viewer, context, Path(sys.argv[1]))
    viewer.close()


if __name__ == "__main__":
    main()
