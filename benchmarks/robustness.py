"""How far a field's count and Ki67 index move when its stain or its imaging changes.

It also runs the parts of `trust.py`. Name some parts as arguments to run only those.
"""

import io
import sys

import cv2
import numpy as np
import trust
from common import DATA, report
from PIL import Image

from napari_radhical import Slide, score, segment
from napari_radhical.training.data.images import DataSet

FEWEST_CELLS = 100  # In a smaller field one cell is a point or more.


def in_density(matrix):
    """Against the field's own white, which stays as it is."""

    def change(rgb, mpp):
        white = np.percentile(rgb, 99.5, axis=(0, 1))
        return white * 10 ** -(np.log10(white / rgb.clip(min=1)) @ matrix)

    return change


def turned(degrees):
    return cv2.Rodrigues(np.radians(degrees) * np.ones(3) / 3**0.5)[0]


def jpeg(rgb, mpp):
    Image.fromarray(rgb).save(file := io.BytesIO(), "jpeg", quality=50)
    return np.asarray(Image.open(file))


CHANGES = {
    "stain 20% weaker": in_density(0.8 * np.eye(3)),
    "stain 25% stronger": in_density(1.25 * np.eye(3)),
    "hue turned by +10°": in_density(turned(10)),
    "hue turned by −10°": in_density(turned(-10)),
    "warm, dim white": lambda rgb, mpp: rgb * (0.95, 0.9, 0.82),
    "cool white": lambda rgb, mpp: rgb * (0.88, 0.94, 1.0),
    "JPEG quality 50": jpeg,
    "blur of 0.25 µm": lambda rgb, mpp: cv2.GaussianBlur(rgb, (0, 0), 0.25 / mpp),
}


def measure(slide, is_ihc):
    result = score(slide, "ki67") if is_ihc else segment(slide)
    return len(result), result.summary.get("percent_positive") or 0


def moves(names, is_ihc):
    slides = [
        data.slide(entry, None)
        for data in (DataSet(DATA / name) for name in names)
        for entry in data.entries
        if is_ihc or entry.split == "validation"
    ]
    plain = [(slide, *measure(slide, is_ihc)) for slide in slides]
    plain = [field for field in plain if field[1] >= FEWEST_CELLS]
    for name, change in CHANGES.items():
        found = []
        for slide, count, index in plain:
            rgb = np.rint(change(slide.read(slide.bounds), slide.mpp)).clip(0, 255).astype(np.uint8)
            new_count, new_index = measure(Slide.from_array(rgb, slide.mpp), is_ihc)
            found.append((100 * abs(new_count / count - 1), abs(new_index - index)))
        (count, index), (worst_count, worst_index) = np.mean(found, 0), np.max(found, 0)
        over = np.count_nonzero((np.array(found) > (5, 2)).any(axis=1))
        text = f"count {count:.1f}% (worst {worst_count:.1f})"
        text += f", index {index:.1f} (worst {worst_index:.1f})" * is_ihc
        report(
            f"{'Ki67' if is_ihc else 'H&E'}, {name}", f"{text}; {over} of {len(found)} fields over"
        )


def imaging():
    moves(("he/monuseg", "he/tnbc"), False)
    moves(("ki67/bcdata", "ki67/dcis", "ki67/tmarker"), True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (imaging, *trust.PARTS)}
    for name in sys.argv[1:] or parts:
        parts[name]()
