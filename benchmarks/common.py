"""What the benchmarks share: the data, the speed unit, and printing."""

import csv
import os
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from napari_radhical import Slide, open_slide
from napari_radhical.geometry import Box
from napari_radhical.slides.sampling import spread, tissue_share

if "RADHICAL_DATA" not in os.environ:
    sys.exit("Set RADHICAL_DATA to the folder of real data; docs/benchmarks.md describes it.")
DATA = Path(os.environ["RADHICAL_DATA"])
BIOPSY = DATA / "slides" / "breast_biopsy_40x.tif"
BIOPSY_TISSUE_MM2 = 8.14
# A child's peak memory includes its parent's at the fork, so a small process does the launching.
_LAUNCHER = (
    "import resource, subprocess, sys, time; started = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True); print(time.perf_counter() - started);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def unit_seconds():
    """U: the time for 10^11 multiply-adds of 32-channel 3×3 convolution, on every core."""
    import torch

    weights = torch.randn(32, 32, 3, 3).contiguous(memory_format=torch.channels_last)
    image = torch.randn(1, 32, 256, 256).contiguous(memory_format=torch.channels_last)
    seconds = [timed(torch.conv2d, image, weights, weights[:, 0, 0, 0], 1, 1) for _ in range(150)]
    return statistics.median(seconds) * 1e11 / (weights.numel() * 256**2)


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def fields_of(name):
    """Each manifest row of a data set, with its image."""
    folder = DATA / name
    rows = rows_of(folder / "manifest.csv")
    return [(row, next((folder / "images").glob(f"{row['id']}.*"))) for row in rows]


def report(name, text):
    print(f"{name:<52}{text}", flush=True)


def tiled_slide(path, field, mpp, copies, tissue_share=1.0):
    """A JPEG pyramid of `copies` × `copies` of a square field, on glass. Gives its tissue's mm²."""
    rows_of_tissue, glass = round(copies * tissue_share), np.full((512, 512, 3), 243, np.uint8)

    @cache
    def reduced(step):
        return np.asarray(Image.fromarray(field).reduce(step))

    @cache
    def encoded(step, top, left, tissue_rows):
        rows, columns = (np.arange(at, at + 512) % len(reduced(step)) for at in (top, left))
        pixels = glass.copy()
        pixels[:tissue_rows] = reduced(step)[rows[:tissue_rows]][:, columns]
        return imagecodecs.jpeg8_encode(pixels, 80, subsampling="420")

    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for step in (1, 4, 16, 64)[: 3 + (copies * len(field) > 40_000)]:
            period = len(reduced(step))
            side, end = period * copies, period * rows_of_tissue
            file.write(
                (
                    encoded(step, top % period, left % period, min(max(end - top, 0), 512))
                    for top, left, _, _ in Box(0, 0, side, side).tiles(512, 512)
                ),
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(512, 512),
                compression="jpeg",
                resolution=(1e4 / mpp / step,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(step > 1),
                metadata=None,
            )
    return (len(field) * mpp / 1000) ** 2 * copies * rows_of_tissue


def tissue_crops(count, side_px):
    """Squares spread evenly over those of the biopsy that are at least nine tenths tissue."""
    slide = open_slide(BIOPSY)
    boxes = [
        box for box in slide.bounds.tiles(side_px, side_px) if box.clipped(slide.bounds) == box
    ]
    inside = [box for box, s in zip(boxes, tissue_share(slide, boxes), strict=True) if s >= 0.9]
    return [Slide.from_array(slide.read(box), slide.mpp) for box in spread(inside, count)]


def in_new_process(*arguments):
    """Python with these arguments: its last line of output, its seconds, and its peak GB."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    *lines, seconds, peak = ["", *run.stdout.splitlines()]
    return lines[-1], float(seconds), int(peak) / (1e9 if sys.platform == "darwin" else 1e6)
