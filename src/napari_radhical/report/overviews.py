"""A whole slide in small, with its regions and what a score found on it."""

import math

import cv2
import numpy as np
import shapely
from PIL import ImageColor

from napari_radhical.ihc.palette import EXCLUDED, HOTSPOT, INCLUDED, TUMOUR_MAP
from napari_radhical.results.result import Result
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.regions import Region
from napari_radhical.slides.slide import Slide

_TINT = 0.45
_FOCUS_MARGIN_PX = 3  # so that the smallest is still a box


def overview(slide: Slide, region: Region, side_px: int, result: Result | None = None) -> Rgb:
    longest = max(slide.bounds.shape)
    level = slide.at(2 ** max(0, math.floor(math.log2(longest / side_px))))
    scale = side_px / longest
    size = [max(1, round(length * scale)) for length in (slide.width, slide.height)]
    rgb = np.asarray(cv2.resize(level.read(level.bounds), size, interpolation=cv2.INTER_AREA))
    scoring = None if result is None else result.scoring
    if result is not None and scoring and scoring.basis == "automatic" and result.tumour_map:
        tumour = result.tumour_map
        step = tumour.bin_px * scale
        to_picture = np.array([[step, 0, (step - 1) / 2], [0, step, (step - 1) / 2]])
        nests = cv2.blur(tumour.nests.astype(np.float32), (max(1, round(1 / step)),) * 2)
        share = (
            _TINT
            * cv2.warpAffine(nests, to_picture, size, borderMode=cv2.BORDER_REPLICATE)[..., None]
        )
        rgb = (rgb * (1 - share) + share * ImageColor.getrgb(TUMOUR_MAP)).astype(np.uint8)
    for polygons, colour in ((region.include, INCLUDED), (region.exclude, EXCLUDED)):
        rings = shapely.get_rings(shapely.get_parts(list(polygons))) if polygons else []
        lines = [np.rint(np.array(ring.coords) * scale).astype(np.int32) for ring in rings]
        cv2.polylines(rgb, lines, True, ImageColor.getrgb(colour), 2, cv2.LINE_AA)
    for focus in scoring.foci if scoring else ():
        top, left, bottom, right = focus.box.scaled(scale).grown(_FOCUS_MARGIN_PX)
        cv2.rectangle(rgb, (left, top), (right, bottom), ImageColor.getrgb(HOTSPOT), 2)
    return np.asarray(rgb, np.uint8)
