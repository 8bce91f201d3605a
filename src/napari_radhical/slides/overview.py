"""Coarse views of a huge image that has no reduced levels, filled in while it is on screen."""

import math
import threading
import weakref

import cv2
import numpy as np

from napari_radhical.geometry import Box
from napari_radhical.slides.images import LazyImage, Rgb
from napari_radhical.slides.slide import Slide

_SLOW_FROM_PX = 100_000_000
_LARGEST_PX, _PIECE_PX = 48_000_000, 4_000_000
_LEAST_REDUCTION = 8
_NOT_YET = 128


class GrowingOverview:
    """A reduced copy of a slide, which a background thread fills in.

    It is for display only: what has not been read yet is grey.
    """

    def __init__(self, slide: Slide) -> None:
        base = 2 ** round(math.log2(slide.downsamples[-1]))
        source = slide.at(base)
        least = max(_LEAST_REDUCTION, math.sqrt(source.bounds.area / _LARGEST_PX))
        self._reduction: int = 2 ** math.ceil(math.log2(least))
        self.downsample: int = base * self._reduction
        self._bounds = source.bounds.scaled(1 / self._reduction)
        self._pixels = np.full((*self._bounds.shape, 3), _NOT_YET, np.uint8)
        self.thread = threading.Thread(target=_fill, args=(weakref.ref(self), source))
        self.thread.start()

    @staticmethod
    def is_needed(slide: Slide) -> bool:
        return slide.levels[-1].bounds.area > _SLOW_FROM_PX

    def read(self, box: Box, downsample: int) -> Rgb:
        part = box.scaled(downsample // self.downsample).clipped(self._bounds)
        return _shrunk(self._pixels[part.within(self._bounds)], box)

    def add(self, rgb: Rgb, piece: Box) -> None:
        place = piece.scaled(1 / self._reduction)
        self._pixels[place.within(self._bounds)] = _shrunk(rgb, place)


def _shrunk(rgb: Rgb, box: Box) -> Rgb:
    if not box.area:
        return np.empty((*box.shape, 3), np.uint8)
    return np.asarray(cv2.resize(rgb, box.shape[::-1], interpolation=cv2.INTER_AREA))


def _fill(owner: weakref.ref[GrowingOverview], source: LazyImage) -> None:
    """Read the source into the overview, until done or the overview or the program is gone.

    The thread stops itself and is no daemon, as one killed inside OpenCV would abort the process.
    """
    height = math.ceil(source.chunk_shape[0] / 256) * 256
    width = math.ceil(_PIECE_PX / height / 1024) * 1024 if source.is_tiled else source.bounds.right
    for cell in source.bounds.tiles(height, width):
        if (overview := owner()) is None or not threading.main_thread().is_alive():
            return
        piece = cell.clipped(source.bounds)
        overview.add(source.read_once(piece), piece)
        del overview
