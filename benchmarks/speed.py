"""Time and memory of whole runs from the command line, each in a new process.

Run it on a quiet machine. Add --naive to compare counts with the naive run, which takes a minute.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import BIOPSY, BIOPSY_TISSUE_MM2, DATA, report, tiled_slide, timed, unit_seconds
from PIL import Image

from napari_radhical import open_slide
from napari_radhical.geometry import Box

COMMAND = [sys.executable, "-m", "napari_radhical"]
IHC_FIELDS = {"ki67": "panel/ki67/ki67_01.jpg", "her2": "her2/cores/images/core_08.jpg"}
# A child's peak memory includes its parent's at the fork, so a small process does the launching.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run(name, area_mm2, *arguments, repeats=3):
    seconds, units = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-c", LAUNCHER, *COMMAND, *map(str, arguments), "--out", out]
            peak = int(subprocess.run(command, capture_output=True, check=True).stdout)
            summary = json.loads(next(Path(out).glob("*/summary.json")).read_text())
        seconds.append(summary["seconds"])
        units.append(summary["seconds"] / unit_seconds() / area_mm2)
    peak_gb = peak / (1e9 if sys.platform == "darwin" else 1e6)
    speed = f"{statistics.median(seconds):.2f} s, {statistics.median(units):.2f} U/mm²"
    report(name, f"{speed}, {peak_gb:.2f} GB, {summary['cells']:,} cells")


def main(scratch):
    report("U", f"{unit_seconds():.3f} s on {os.cpu_count()} cores")
    run("Biopsy", BIOPSY_TISSUE_MM2, "segment", BIOPSY, repeats=5)
    run("Biopsy, full precision", BIOPSY_TISSUE_MM2, "segment", BIOPSY, "--full-precision")
    if "--naive" in sys.argv:
        run("Biopsy, naive", BIOPSY_TISSUE_MM2, "segment", BIOPSY, "--naive", repeats=1)
    for marker, image in IHC_FIELDS.items():
        field = np.asarray(Image.open(DATA / image))
        field = field[len(field) // 2 - 512 :, len(field) // 2 - 512 :][:1024, :1024]
        area = tiled_slide(scratch / "ihc.tif", field, 0.5, 7)
        run(
            f"Crowded {marker}, {area:.0f} mm², segmented",
            area,
            "segment",
            scratch / "ihc.tif",
            "--model",
            "ihc",
        )
        run(
            f"Crowded {marker}, {area:.0f} mm², scored",
            area,
            "score",
            scratch / "ihc.tif",
            "--marker",
            marker,
        )
    tumour = open_slide(BIOPSY).read(Box(7000, 8500, 9048, 10548))
    for copies in (6, 19):
        area = tiled_slide(scratch / "he.tif", tumour, 0.2528, copies)
        run(f"Crowded H&E, {area:.0f} mm²", area, "segment", scratch / "he.tif", repeats=1)
    for name, arguments in {
        "Cold start: help": ["--help"],
        "Cold start: one small field": [
            "segment",
            DATA / "slides/OS-1-detail.ome.tif",
            "--out",
            scratch,
        ],
    }.items():
        command = [*COMMAND, *map(str, arguments)]
        report(
            name,
            f"{timed(lambda c=command: subprocess.run(c, capture_output=True, check=True)):.2f} s",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
