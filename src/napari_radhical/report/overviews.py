"""A whole slide in small, with its regions."""

import math

import cv2
import numpy as np
import shapely
from PIL import ImageColor

from napari_radhical.cell_types.tumour_map import TumourMap
from napari_radhical.ihc.palette import EXCLUDED, INCLUDED, TUMOUR_MAP
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.regions import Region
from napari_radhical.slides.slide import Slide

_TINT = 0.45


def overview(slide: Slide, region: Region, side_px: int, tumour: TumourMap | None = None) -> Rgb:
    longest = max(slide.bounds.shape)
    level = slide.at(2 ** max(0, math.floor(math.log2(longest / side_px))))
    scale = side_px / longest
    size = [max(1, round(length * scale)) for length in (slide.width, slide.height)]
    rgb = np.asarray(cv2.resize(level.read(level.bounds), size, interpolation=cv2.INTER_AREA))
    if tumour:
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
    return np.asarray(rgb, np.uint8)
