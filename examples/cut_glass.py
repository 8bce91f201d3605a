"""Cut glass, dust and scratches from a slide into a training folder with empty masks.

python examples/cut_glass.py SLIDE OUT_FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from napari_radhical import open_slide
from napari_radhical.geometry import Box

SIDE_PX, DOWNSAMPLE, DIRTIEST, ORDINARY = 384, 16, 48, 8


def pinkness(rgb):
    """Dirt is grey or brown. Anything pink or purple might hold a nucleus."""
    return rgb[..., [0, 2]].min(axis=2).astype(int) - rgb[..., 1]


slide = open_slide(sys.argv[1])
out = Path(sys.argv[2])
overview = slide.at(DOWNSAMPLE)
rgb = overview.read(overview.bounds)
stained = cv2.dilate((pinkness(rgb) > 12).astype(np.uint8), np.ones((49, 49)))
side = SIDE_PX // DOWNSAMPLE
darkest: dict[Box, int] = {}
for box in overview.bounds.tiles(side, side):
    place = box.within(overview.bounds)
    if box.clipped(overview.bounds) == box and not stained[place].any():
        darkest[box] = rgb[place].min()
ranked = [
    box
    for box in sorted(darkest, key=darkest.get)
    if (pinkness(slide.read(box.scaled(DOWNSAMPLE))) > 12).sum() < 30
]
chosen = ranked[:DIRTIEST] + ranked[DIRTIEST :: len(ranked) // ORDINARY + 1]

for folder in ("images", "labels"):
    (out / folder).mkdir(parents=True, exist_ok=True)
for number, box in enumerate(chosen):
    pixels = slide.read(box.scaled(DOWNSAMPLE))
    Image.fromarray(pixels).save(out / "images" / f"glass_{number}.jpg", quality=95)
    Image.new("L", (SIDE_PX, SIDE_PX)).save(out / "labels" / f"glass_{number}.png")
rows = "".join(f"glass_{number},{slide.mpp}\n" for number in range(len(chosen)))
(out / "manifest.csv").write_text("id,mpp\n" + rows)
print(f"{len(chosen)} fields in {out}")
