"""White balance, so that a scanner's colour cast does not reach the networks."""

from functools import cached_property

import cv2
import numpy as np

from napari_radhical.geometry import Box, Indices
from napari_radhical.slides.images import WHITE, LazyImage, Rgb
from napari_radhical.slides.sampling import coarse_pixels, white_point
from napari_radhical.slides.slide import Slide

_LARGEST_GAIN = 1.6  # Beyond this the brightest pixels are more likely dense tissue than glass.


class BalancedImage(LazyImage):
    """An image with each colour channel scaled so that the slide's glass is the grey `white`.

    It caches nothing of its own: pixels come from its source's cache, and are scaled when read.
    """

    def __init__(self, source: LazyImage, slide: Slide, white: int) -> None:
        super().__init__(*source.bounds.shape, source.chunk_shape)
        self._source, self._slide, self._white = source, slide, white

    @classmethod
    def of(cls, source: LazyImage, slide: Slide, white: int | None) -> LazyImage:
        return source.derived.setdefault(white, cls(source, slide, white)) if white else source

    @cached_property
    def _table(self) -> Rgb:
        gains = (self._white / np.array(white_point(coarse_pixels(self._slide)))).clip(
            max=_LARGEST_GAIN
        )
        return np.asarray(np.rint(np.arange(256)[:, None, None] * gains).clip(max=WHITE), np.uint8)

    def read(self, box: Box, needed: Box | None = None) -> Rgb:
        return np.asarray(cv2.LUT(self._source.read(box, needed), self._table))

    def patches(self, y: Indices, x: Indices, side_px: int) -> Rgb:
        patches = self._source.patches(y, x, side_px).reshape(len(y), -1, 3)
        return np.asarray(cv2.LUT(patches, self._table), np.uint8).reshape(len(y), -1)

    def _load(self, cell: Box) -> Rgb:
        return self.read(cell)
