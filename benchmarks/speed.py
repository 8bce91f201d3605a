"""Time and memory of every feature through every interface, each run in a new process.

Run it on a quiet machine. The panels need a display: xvfb-run -a python benchmarks/speed.py
"""

import cProfile
import json
import os
import pstats
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import (
    BIOPSY,
    BIOPSY_TISSUE_MM2,
    DATA,
    in_new_process,
    report,
    tiled_slide,
    timed,
    tissue_crops,
    unit_seconds,
)
from PIL import Image

import napari_radhical as radhical
from napari_radhical.clinical.markers import as_marker
from napari_radhical.geometry import Box

MARKERS = ("er", "pr", "ki67", "her2")
STAGES = {
    "decoding and resampling": ("images.py", "_chunk"),
    "dense networks": ("dense.py", "answers"),
    "per-pixel networks": ("refiner.py", "answers"),
    "votes to nuclei": ("voting.py", "nuclei_centred_in"),
    "writing": ("store.py", "write_tile"),
}


def through_python(feature, path, out):
    analyse = radhical.segment if feature == "segment" else radhical.score
    radhical.load_model("he" if feature == "segment" else "ihc")
    return timed(analyse, path, *[feature] * (feature != "segment"), out)


def through_panel(feature, path, out):
    import platformdirs
    from window import wait_until

    from napari_radhical.plugin.app import open_viewer
    from napari_radhical.plugin.context import PluginContext
    from napari_radhical.plugin.kinds import PLUGIN

    platformdirs.user_cache_path = lambda name: Path(out)
    viewer = open_viewer([Path(path)])
    context = PluginContext.of(viewer)
    context.live.show(show_overlay=False)
    if feature == "segment":
        button = viewer.window.add_plugin_dock_widget(PLUGIN, "Cascade")[1].run_buttons[
            "whole slide"
        ]
    else:
        context.scorer.set_marker(context.workspace.current, as_marker(feature))
        button = viewer.window.add_plugin_dock_widget(PLUGIN, "IHC")[1].run_button
    wait_until(lambda: not context.busy)
    seconds = timed(button.click) + wait_until(lambda: context.workspace.current.result is not None)
    viewer.close()
    return seconds


def measure(interface, feature, path, *options):
    """Seconds and peak GB. Start-up, imports and loading the model are left out."""
    with tempfile.TemporaryDirectory() as out:
        if interface != "command":
            seconds, _, peak = in_new_process(__file__, interface, feature, path, out)
            return float(seconds), peak
        command = ["segment"] if feature == "segment" else ["score", "--marker", feature]
        peak = in_new_process("-m", "napari_radhical", *command, path, "--out", out, *options)[2]
        return json.loads(next(Path(out).glob("*/summary.json")).read_text())["seconds"], peak


def row(name, feature, path, area_mm2, interfaces, *options, repeats=1):
    texts = []
    for interface in interfaces:
        runs = [measure(interface, feature, path, *options) for _ in range(repeats)]
        seconds = statistics.median(seconds for seconds, _ in runs)
        speed = f"{seconds:.2f} s, {seconds / unit_seconds() / area_mm2:.2f} U/mm²"
        texts.append(f"{interface} {speed}, {runs[-1][1]:.2f} GB")
        repeats = 1
    report(f"{name}, {area_mm2:.2f} mm²: {feature} {' '.join(options)}", " | ".join(texts))


def stages(name, path):
    """On one thread, so that the shares add up."""
    import torch

    from napari_radhical.pipeline.jobs import Job

    threads, job = torch.get_num_threads(), Job.of(radhical.open_slide(path), radhical.Settings())
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as out, cProfile.Profile() as profile:
        for tile in job.plan(radhical.Region()):
            job.store_tile(Path(out), tile, lambda: None)
    torch.set_num_threads(threads)
    stats = pstats.Stats(profile)
    spent = {
        (Path(file).name, call): times[3]
        for (file, _, call), times in stats.stats.items()
        if times[3] > 0.001
    }
    shares = {stage: spent[key] / stats.total_tt for stage, key in STAGES.items()}
    shares["routing and the rest"] = 1 - sum(shares.values())
    report(
        f"{name}, by stage", ", ".join(f"{stage} {share:.0%}" for stage, share in shares.items())
    )


def against_naive():
    crops = tissue_crops(12, 1024)
    radhical.segment(crops[0])
    cascade, naive = (
        sum(radhical.segment(crop, naive=is_naive).summary["seconds"] for crop in crops)
        for is_naive in (False, True)
    )
    report("Crops of the biopsy's tissue", f"{cascade / naive:.2f} of the naive run's time")


def cold_starts(scratch):
    field, panel = DATA / "slides/OS-1-detail.ome.tif", DATA / "panel"
    case = [part for marker in MARKERS for part in (f"--{marker}", panel / marker)]
    commands = {
        "--help": ["--help"],
        "one small field": ["segment", field, "--out", scratch / "one"],
        "50 small fields": [
            "segment",
            DATA / "he/tnbc/images",
            "--mpp",
            0.25,
            "--out",
            scratch / "many",
        ],
        "a case of 20 fields, to its report": [
            "case",
            *case,
            "--mpp",
            0.4661,
            "--out",
            scratch / "case",
        ],
        "the biopsy with both exports": [
            "segment",
            BIOPSY,
            "--export",
            "labels,geojson",
            "--out",
            scratch,
        ],
    }
    for name, arguments in commands.items():
        _, seconds, peak = in_new_process("-m", "napari_radhical", *arguments)
        report(f"Cold start: {name}", f"{seconds:.2f} s, {peak:.2f} GB")
    program = (
        "import napari, npe2, time; started = time.perf_counter();"
        "npe2.PluginManifest.from_distribution('napari-radhical');"
        "import napari_radhical.plugin.io.reader; print(time.perf_counter() - started)"
    )
    report(
        "The plugin's manifest and reader, in napari",
        f"{float(in_new_process('-c', program)[0]):.3f} s",
    )


def main(scratch):
    from napari_radhical.training.data.images import read_fields

    report("U", f"{unit_seconds():.3f} s on {os.cpu_count()} cores")
    has_display = sys.platform != "linux" or "DISPLAY" in os.environ
    every = ("command", "python", "panel")[: 2 + has_display]
    row("Biopsy", "segment", BIOPSY, BIOPSY_TISSUE_MM2, every, repeats=7)
    for option in ("--full-precision", "--naive"):
        row("Biopsy", "segment", BIOPSY, BIOPSY_TISSUE_MM2, every[:1], option)
    against_naive()
    stages("Biopsy", BIOPSY)

    crowded = scratch / "crowded.tif"
    tumour = radhical.open_slide(BIOPSY).read(Box(7000, 8500, 9048, 10548))
    row("The biopsy's tumour", "segment", crowded, tiled_slide(crowded, tumour, 0.2528, 6), every)
    fields = [field.image for field in read_fields([DATA / "he/monuseg"], "validation")]
    mosaic = np.vstack([np.hstack([fields[(3 * r + c) % 6] for c in range(4)]) for r in range(4)])
    row(
        "MoNuSeg, wall to wall",
        "segment",
        crowded,
        tiled_slide(crowded, mosaic, 0.25, 4),
        every[:1],
        repeats=3,
    )
    stages("MoNuSeg", crowded)
    for marker, image in {
        "ki67": "panel/ki67/ki67_01.jpg",
        "her2": "her2/cores/images/core_08.jpg",
    }.items():
        field = np.asarray(Image.open(DATA / image))
        field = field[len(field) // 2 - 512 :, len(field) // 2 - 512 :][:1024, :1024]
        row("Crowded IHC", marker, crowded, tiled_slide(crowded, field, 0.5, 7), every, repeats=3)

    scan = radhical.open_slide(DATA / "slides/OS-2-ndpi.ome.tif")
    area_mm2 = tiled_slide(crowded, scan.read(Box(0, 0, 2048, 2048)), scan.mpp, 11)
    row("Crowded IHC at 40×", "ki67", crowded, area_mm2, every[:1], repeats=3)

    # Per mm² of image, glass included. No speed was tuned on these.
    for name, feature, interfaces in (
        ("OS-1-detail.ome.tif", "segment", every),
        ("OS-2-ndpi.ome.tif", "ki67", every),
        ("OS-2-vsi.ome.tif", "her2", every),
        ("CMU-1-Small-Region.svs", "segment", every[:1]),
        ("CMU-1-Small-Region-dicom", "segment", every[:1]),
        ("luna-1065626.svs", "er", every),
    ):
        slide = radhical.open_slide(path := DATA / "slides" / name)
        row(name, feature, path, slide.bounds.area * (slide.mpp / 1000) ** 2, interfaces)
    cold_starts(scratch)


if __name__ == "__main__" and sys.argv[1:]:
    print({"python": through_python, "panel": through_panel}[sys.argv[1]](*sys.argv[2:]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
