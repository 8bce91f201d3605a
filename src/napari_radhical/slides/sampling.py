"""A few patches that stand for a whole slide, at a cost that does not grow with it."""

import math

import numpy as np

from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.slide import Slide

_PATCH_PX = 256
_DIMMEST_GLASS = 60


def spread(boxes: list[Box], count: int) -> list[Box]:
    """At most `count` of them. Golden-ratio steps do not line up in columns as even steps do."""
    if len(boxes) <= count:
        return boxes
    places = (np.arange(count) * (math.sqrt(5) - 1) / 2 + 0.5) % 1
    return [boxes[index] for index in np.unique((places * len(boxes)).astype(int))]


def coarse_pixels(slide: Slide, patch_count: int = 24) -> Rgb:
    """(n, 3) colours from all over the file's coarsest level."""
    level = slide.levels[-1]
    boxes = spread(list(level.bounds.tiles(_PATCH_PX, _PATCH_PX)), patch_count)
    patches = [level.read(box.clipped(level.bounds))[::4, ::4].reshape(-1, 3) for box in boxes]
    return np.concatenate(patches)


def require_brightfield(slide: Slide) -> None:
    """In fluorescence or a mask next to nothing is bright in all three colours."""
    if np.percentile(coarse_pixels(slide).min(axis=1), 98) < _DIMMEST_GLASS:
        raise SlideError(
            f"{slide.source}: it is dark, like fluorescence or a mask. "
            "Only brightfield images can be analysed."
        )
