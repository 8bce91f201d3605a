"""What the benchmarks share: the data, the speed unit, and printing."""

import csv
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from napari_radhical.geometry import Box

if "RADHICAL_DATA" not in os.environ:
    sys.exit("Set RADHICAL_DATA to the folder of real data; docs/benchmarks.md describes it.")
DATA = Path(os.environ["RADHICAL_DATA"])
BIOPSY = DATA / "slides" / "breast_biopsy_40x.tif"
BIOPSY_TISSUE_MM2 = 8.14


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


def tiled_slide(path, field, mpp, copies):
    """A JPEG pyramid of `copies` × `copies` of a field, never whole in memory. Gives its mm²."""
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for step in (1, 4, 16):
            small = np.asarray(Image.fromarray(field).reduce(step))
            side = len(small) * copies
            tiles = (
                small.take(range(box.top, box.bottom), 0, mode="wrap").take(
                    range(box.left, box.right), 1, mode="wrap"
                )
                for box in Box(0, 0, side, side).tiles(512, 512)
            )
            file.write(
                tiles,
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(512, 512),
                compression="jpeg",
                compressionargs={"level": 80},
                resolution=(1e4 / mpp / step,) * 2,
                resolutionunit="centimeter",
                subfiletype=int(step > 1),
                metadata=None,
            )
    return (len(field) * copies * mpp / 1000) ** 2
