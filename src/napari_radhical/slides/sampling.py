"""Estimates a slide's white and its tissue from a few patches, at a cost that has a bound."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.images import WHITE, Rgb
from napari_radhical.slides.slide import Slide

Item = TypeVar("Item")
_PATCH_PX = 256
_DIMMEST_GLASS, _NEARLY_WHITE, _PURE_WHITE = 60, 244, 250
_TISSUE_CONTRAST, _BLACK = 10, 25
_MOST_CANDIDATES = 600


def spread(boxes: list[Item], count: int) -> list[Item]:
    """At most `count` of the items, spread evenly over the list.

    It steps by the golden ratio, since equal steps through a grid's tiles line up in columns.
    """
    if len(boxes) <= count:
        return boxes
    places = (np.arange(count) * (math.sqrt(5) - 1) / 2 + 0.5) % 1
    return [boxes[index] for index in np.unique((places * len(boxes)).astype(int))]


def coarse_pixels(slide: Slide, patch_count: int = 24) -> Rgb:
    """(n, 3) colours from all over the file's coarsest level."""
    level = slide.levels[-1]
    boxes = spread(list(level.bounds.tiles(_PATCH_PX, _PATCH_PX)), patch_count)
    patches = [level.read(box.clipped(level.bounds))[::4, ::4].reshape(-1, 3) for box in boxes]
    return _scanned(slide, np.concatenate(patches))


def _scanned(slide: Slide, pixels: Rgb) -> Rgb:
    """The pixels without the pure white of unscanned gaps, which would pass for the white point."""
    if not slide.has_gaps or not (is_scanned := pixels.min(axis=1) < WHITE).any():
        return pixels
    return np.asarray(pixels[is_scanned])


def tissue_share(slide: Slide, boxes: list[Box]) -> NDArray[np.float64]:
    """For each level-0 box, roughly how much of it is darker than glass."""
    step = max(slide.downsamples[-1], 2 ** math.floor(math.log2(8 / slide.analysable_mpp())))
    overview = slide.at(step)
    glass = np.percentile(coarse_pixels(slide)[:, 1], 95)
    shares = []
    for box in boxes:
        green = overview.read(box.scaled(1 / step).clipped(overview.bounds))[..., 1]
        shares.append(np.mean((green < glass - _TISSUE_CONTRAST) & (green > _BLACK)))
    return np.array(shares)


def is_pure_white(rgb: Rgb) -> NDArray[np.bool_]:
    """Allowing for what compression does to it."""
    return np.asarray(np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]) >= _PURE_WHITE)


def white_point(pixels: Rgb) -> tuple[float, float, float]:
    """The RGB of blank glass, as the median of the brightest 2% of the pixels.

    Where there is no glass, those are the clearest gaps in the tissue. Pure white is glass only if
    other pixels come close to it; a burnt-in label's box stands apart from all the rest.
    """
    if (is_pure := is_pure_white(pixels)).any() and not is_pure.all():
        below = _brightest(pixels[~is_pure])
        if _DIMMEST_GLASS < np.mean(below) < _NEARLY_WHITE:
            return below
    return _brightest(pixels)


def _brightest(pixels: Rgb) -> tuple[float, float, float]:
    brightness = pixels.sum(axis=1, dtype=np.int32)
    red, green, blue = np.median(pixels[brightness >= np.percentile(brightness, 98)], axis=0)
    return max(float(red), 20), max(float(green), 20), max(float(blue), 20)


def require_brightfield(slide: Slide) -> None:
    """Refuse fluorescence and masks, where next to nothing is bright in all three colours."""
    if np.percentile(coarse_pixels(slide).min(axis=1), 98) < _DIMMEST_GLASS:
        raise SlideError(
            f"{slide.source}: it is dark, like fluorescence or a mask. "
            "Only brightfield images can be analysed."
        )
