"""A whole slide in small, with its regions and what a score found on it."""

import math

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import ImageColor

from napari_radhical.geometry import Box
from napari_radhical.ihc.palette import EXCLUDED, HOTSPOT, INCLUDED, TUMOUR_MAP
from napari_radhical.quality.lattice import Mask
from napari_radhical.quality.quality_map import QualityMap
from napari_radhical.quality.reasons import REASON_COLOURS, REASONS
from napari_radhical.results.result import Result
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.regions import Region
from napari_radhical.slides.slide import Slide

_TINT, _STRIPE_PX = 0.45, 3
_FOCUS_MARGIN_PX = 3  # so that the smallest is still a box


def overview(slide: Slide, region: Region, side_px: int, result: Result | None = None) -> Rgb:
    longest = max(slide.bounds.shape)
    level = slide.at(2 ** max(0, math.floor(math.log2(longest / side_px))))
    scale = side_px / longest
    size = [max(1, round(length * scale)) for length in (slide.width, slide.height)]
    small = cv2.resize(level.read(level.bounds), size, interpolation=cv2.INTER_AREA)
    rgb = np.asarray(small, np.uint8)
    scoring = None if result is None else result.scoring
    if result is not None and scoring and scoring.basis == "automatic" and result.tumour_map:
        tumour = result.tumour_map
        nests = _share_of(tumour.nests, Box.pixel(0, 0), tumour.bin_px * scale, size)
        rgb = _tinted(rgb, _TINT * nests, TUMOUR_MAP)
    if result is not None:
        rgb = _hatched(rgb, result.quality.map, scale)
    for polygons, colour in ((region.include, INCLUDED), (region.exclude, EXCLUDED)):
        rings = shapely.get_rings(shapely.get_parts(list(polygons))) if polygons else []
        lines = [np.rint(np.array(ring.coords) * scale).astype(np.int32) for ring in rings]
        cv2.polylines(rgb, lines, True, ImageColor.getrgb(colour), 2, cv2.LINE_AA)
    for focus in scoring.foci if scoring else ():
        top, left, bottom, right = focus.box.scaled(scale).grown(_FOCUS_MARGIN_PX)
        cv2.rectangle(rgb, (left, top), (right, bottom), ImageColor.getrgb(HOTSPOT), 2)
    return np.asarray(rgb, np.uint8)


def _hatched(rgb: Rgb, quality: QualityMap, scale: float) -> Rgb:
    lattice, size = quality.lattice, [rgb.shape[1], len(rgb)]
    stripes = np.indices(rgb.shape[:2]).sum(axis=0) % (2 * _STRIPE_PX) < _STRIPE_PX
    for code in np.flatnonzero(quality.areas_mm2):
        share = _share_of(quality.codes == code, lattice.squares, lattice.square_px * scale, size)
        rgb = _tinted(rgb, share * np.where(stripes, 0.85, 0.2), REASON_COLOURS[REASONS[code]])
    return rgb


def _share_of(bins: Mask, place: Box, step: float, size: list[int]) -> NDArray[np.float32]:
    """How much of each pixel they cover. A bin is `step` pixels wide, and `place` is in bins."""
    shift_x, shift_y = (edge * step + (step - 1) / 2 for edge in (place.left, place.top))
    to_picture = np.array([[step, 0, shift_x], [0, step, shift_y]])
    smooth = cv2.blur(bins.astype(np.float32), (max(1, round(1 / step)),) * 2)
    shares = cv2.warpAffine(smooth, to_picture, size, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(shares, np.float32)


def _tinted(rgb: Rgb, share: NDArray[np.floating], colour: str) -> Rgb:
    share = share[..., None]
    return np.asarray(rgb * (1 - share) + share * ImageColor.getrgb(colour)).astype(np.uint8)
