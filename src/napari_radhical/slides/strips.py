"""Handles levels whose strips are too wide or too large for the shared cache of chunks."""

import math
import tempfile
import threading
import weakref

import imagecodecs
import numpy as np

from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.images import LazyImage, Rgb, WholeImage

_LARGEST_CACHED_PX = 16_000_000
LARGEST_SEGMENT_PX = 500_000_000
_WIDEST_CACHED_PX = 12_000
_TILE_PX = 512


class RetiledImage(LazyImage):
    """An image in very wide strips, re-cut into tiles that are kept in a temporary file.

    Each band of strips is decoded once, at the first read that touches it.
    """

    def __init__(self, source: LazyImage) -> None:
        rows = source.chunk_shape[0]
        super().__init__(*source.bounds.shape, (math.ceil(_TILE_PX / 2 / rows) * rows, _TILE_PX))
        self._source, self.unread = source, source.unread
        self._places: dict[Box, tuple[int, int]] = {}
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile(prefix="radhical-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def _load(self, cell: Box) -> Rgb:
        with self._lock:
            try:
                if cell not in self._places:
                    self._store_band(Box(cell.top, 0, cell.bottom, self.bounds.right))
                offset, length = self._places[cell]
                self._file.seek(offset)
                packed = self._file.read(length)
            except OSError as error:
                raise SlideError(
                    f"{tempfile.gettempdir()}: an image in wide strips needs room here "
                    f"({error.strerror}). Free some space, or save it as a tiled TIFF."
                ) from error
        pixels = np.frombuffer(imagecodecs.lz4f_decode(packed), np.uint8)
        return pixels.reshape(*cell.clipped(self.bounds).shape, 3)

    @property
    def is_tiled(self) -> bool:
        return False

    def read_once(self, box: Box) -> Rgb:
        return self._source.read_once(box)

    def _store_band(self, band: Box) -> None:
        pixels = self._source.read_once(band.clipped(self.bounds))
        self._file.seek(0, 2)
        for cell in band.tiles(*self.chunk_shape):
            offset = self._file.tell()
            packed = imagecodecs.lz4f_encode(pixels[cell.within(band)].tobytes())
            self._places[cell] = offset, self._file.write(packed)


def cache_friendly(level: LazyImage) -> LazyImage:
    """The level, held whole or re-cut into tiles if its own chunks would swamp the cache."""
    chunk_px = math.prod(level.chunk_shape)
    if chunk_px > LARGEST_SEGMENT_PX:
        raise SlideError("it claims over 500 megapixels in one piece, the limit. Save it in tiles.")
    if chunk_px > _LARGEST_CACHED_PX and level.bounds.area <= LARGEST_SEGMENT_PX:
        whole = WholeImage(*level.bounds.shape, lambda: level.read_once(level.bounds))
        whole.unread = level.unread
        return whole
    return RetiledImage(level) if level.chunk_shape[1] > _WIDEST_CACHED_PX else level
