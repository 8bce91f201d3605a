"""What a user waits for in the window. Needs a display: xvfb-run -a python benchmarks/window.py"""

import statistics
import time

from common import BIOPSY, report, timed
from qtpy.QtWidgets import QApplication

from napari_radhical.geometry import Box
from napari_radhical.plugin import background, live
from napari_radhical.plugin.app import PLUGIN, open_viewer
from napari_radhical.plugin.studio import Studio

FRESH_VIEWS = [(6500, 8500), (7000, 12500), (6000, 18500), (7200, 2500), (12000, 29000)]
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


def main():
    time_on_gui_thread(background.Background, "_deliver")
    time_on_gui_thread(live.Live, "_compute")
    viewer = open_viewer([])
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
    viewer.close()


if __name__ == "__main__":
    main()
