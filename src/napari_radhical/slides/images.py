"""RGB images that are read a chunk at a time, through one cache of bounded size."""

import itertools
import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from napari_radhical.geometry import Box, Indices

Rgb = NDArray[np.uint8]
WHITE = 255
_CACHE_BYTES = max(256, 48 * (os.cpu_count() or 1)) * 2**20
_RESAMPLED_CHUNK_PX = 256
_HALVED_CHUNKS_PX = range(100, 513)

_chunks: LRUCache[tuple[int, Box], Rgb] = LRUCache(_CACHE_BYTES, lambda chunk: chunk.nbytes)
_chunks_lock = threading.Lock()
_tokens = itertools.count()
_this_thread = threading.local()


@contextmanager
def short_lived_chunks() -> Iterator[None]:
    """On leaving the block, evict the resampled chunks that this thread cached inside it.

    Their memory is then reused for the next tile, which is faster than allocating fresh memory.
    """
    _this_thread.loaded = []
    try:
        yield
    finally:
        with _chunks_lock:
            for key in _this_thread.__dict__.pop("loaded"):
                _chunks.pop(key, None)


class LazyImage(ABC):
    """One level of a pyramid. It is safe to read from several threads."""

    channels = 3
    # Whether it is resampled from another image. If not, a chunk read only to be halved is not
    # worth caching.
    is_derived = False

    def __init__(self, height: int, width: int, chunk_shape: tuple[int, int]) -> None:
        self.bounds = Box(0, 0, height, width)
        self.chunk_shape = chunk_shape
        self.unread: dict[Box, str] = {}  # tiles found to be damaged so far, with the cause
        # Images computed from this one. They are kept so that their cached chunks are found again.
        self.derived: dict[object, LazyImage] = {}
        self._token = next(_tokens)

    @property
    def is_tiled(self) -> bool:
        """Whether it is stored in tiles, so that part of a row is cheaper to read than all."""
        return self.chunk_shape[1] < self.bounds.right

    def read(self, box: Box, needed: Box | None = None) -> Rgb:
        """The pixels of `box`, white where it leaves the image.

        If `needed` is given, only that part of the box is read, and the rest is white too.
        """
        return self._assemble(box, self._chunk, within=needed)

    def read_halved(self, box: Box) -> Rgb:
        """The mean of every 2×2 pixels of a box whose sides are even."""
        pixels = self._chunk(box, keep=self.is_derived) if self.is_chunk(box) else self.read(box)
        size = box.shape[1] // 2, box.shape[0] // 2
        return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))

    def is_chunk(self, box: Box) -> bool:
        """Whether `box` is exactly one chunk of the grid, and lies wholly inside the image."""
        (height, width), (top, left, bottom, right) = self.chunk_shape, box
        is_on_grid = top % height == left % width == 0 and box.shape == self.chunk_shape
        return is_on_grid and bottom <= self.bounds.bottom and right <= self.bounds.right

    def patches(self, y: Indices, x: Indices, side_px: int) -> Rgb:
        """Square patches with these top left corners, each flattened to one row.

        Only the chunks under the patches are read.
        """
        box = Box.around(y, x)
        box = Box(box.top, box.left, box.bottom + side_px - 1, box.right + side_px - 1)
        rgb = self._assemble(box, self._chunk, self._chunks_under(y, x, side_px))
        row_bytes = rgb.strides[0]
        # Seen as one opaque item, a patch's row is copied at once rather than byte by byte.
        item = np.dtype((np.void, self.channels * side_px))
        rows = np.ndarray((rgb.size - item.itemsize + 1,), item, rgb, strides=(1,))
        corners = (y - box.top).astype(np.intp) * row_bytes + (x - box.left) * self.channels
        return rows[corners[:, None] + np.arange(side_px) * row_bytes].view(np.uint8)

    def pixels(self, y: Indices, x: Indices) -> Rgb:
        """Single pixels, in the shape of `y` and `x` with the channels last."""
        return self.patches(y.ravel(), x.ravel(), 1).reshape(*y.shape, self.channels)

    def _chunks_under(self, y: Indices, x: Indices, side_px: int) -> Callable[[Box], bool]:
        height, width = self.chunk_shape
        # Patches are smaller than chunks, except down thin strips, where every strip is read.
        if min(height, width) < side_px:
            return lambda cell: True
        columns = self.bounds.right // width + 3
        numbers: set[int] = set()
        for down in {0, side_px - 1}:
            for across in {0, side_px - 1}:
                cells = (y + down) // height * columns + (x + across) // width
                numbers.update(cells[np.append(True, cells[1:] != cells[:-1])].tolist())
        return lambda cell: cell.top // height * columns + cell.left // width in numbers

    def read_once(self, box: Box) -> Rgb:
        """Like `read` but uncached, for a pass over the image that would flush the cache."""
        return self._assemble(box, self._load)

    def _assemble(
        self,
        box: Box,
        chunk_at: Callable[[Box], Rgb],
        is_needed: Callable[[Box], bool] | None = None,
        within: Box | None = None,
    ) -> Rgb:
        inside = (within or box).clipped(self.bounds)
        pixels = np.empty((*box.shape, self.channels), np.uint8)
        if inside != box:
            pixels.fill(WHITE)
        for cell in filter(is_needed, inside.tiles(*self.chunk_shape)):
            top, left, bottom, right = cell.clipped(inside)  # Spelt out: this loop is hot.
            pixels[top - box[0] : bottom - box[0], left - box[1] : right - box[1]] = chunk_at(cell)[
                top - cell[0] : bottom - cell[0], left - cell[1] : right - cell[1]
            ]
        return pixels

    def _chunk(self, cell: Box, keep: bool = True) -> Rgb:
        with _chunks_lock:
            chunk = _chunks.get((self._token, cell))
        if chunk is None:
            chunk = self._load(cell)
            if keep:
                with _chunks_lock:
                    _chunks[self._token, cell] = chunk
                if self.is_derived and hasattr(_this_thread, "loaded"):
                    _this_thread.loaded.append((self._token, cell))
        return chunk

    @abstractmethod
    def _load(self, cell: Box) -> Rgb:
        """Decode or compute one chunk. What lies past the image's edge may be left off."""


class WholeImage(LazyImage):
    """An image that can only be decoded in one piece, which happens at the first read."""

    def __init__(self, height: int, width: int, decode: Callable[[], Rgb]) -> None:
        super().__init__(height, width, (height, width))
        self._decode = decode
        self._pixels: Rgb | None = None
        self._lock = threading.Lock()

    def read_once(self, box: Box) -> Rgb:
        return self.read(box)

    def _chunk(self, cell: Box, keep: bool = True) -> Rgb:
        with self._lock:
            if self._pixels is None:
                self._pixels = self._load(cell)
            return self._pixels

    def _load(self, cell: Box) -> Rgb:
        return self._decode()


class HalvedImage(LazyImage):
    """Another image at half its size: each pixel is the mean of 2×2."""

    is_derived = True

    def __init__(self, source: LazyImage) -> None:
        # Where the source's chunks are of a usual size, each of ours needs just one of them.
        side_px = source.chunk_shape[0] // 2
        if side_px not in _HALVED_CHUNKS_PX:
            side_px = min(max(side_px, _RESAMPLED_CHUNK_PX // 2), _RESAMPLED_CHUNK_PX)
        super().__init__(*source.bounds.scaled(0.5).shape, (side_px, side_px))
        self._source = source

    def _load(self, cell: Box) -> Rgb:
        return self._source.read_halved(cell.clipped(self.bounds).scaled(2))


class StretchedImage(LazyImage):
    """Another image, resampled bilinearly by a factor under 2.

    It is computed in fixed chunks, so a pixel's value does not depend on the box that is read.
    """

    is_derived = True

    def __init__(self, source: LazyImage, step_y: float, step_x: float) -> None:
        height, width = source.bounds.shape
        chunk_shape = (_RESAMPLED_CHUNK_PX,) * 2
        super().__init__(math.ceil(height / step_y), math.ceil(width / step_x), chunk_shape)
        self._source, self._steps = source, (step_y, step_x)

    def _load(self, cell: Box) -> Rgb:
        step_y, step_x = self._steps
        rows, columns = cell.scaled(step_y), cell.scaled(step_x)
        needed = Box(rows.top, columns.left, rows.bottom, columns.right)
        needed = needed.grown(1).clipped(self._source.bounds)
        to_source = [
            [step_x, 0, (cell.left + 0.5) * step_x - 0.5 - needed.left],
            [0, step_y, (cell.top + 0.5) * step_y - 0.5 - needed.top],
        ]
        pixels = cv2.warpAffine(
            self._source.read(needed),
            np.array(to_source),
            cell.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(pixels)


def over_white(colour: Rgb, alpha: Rgb) -> Rgb:
    """Lay the colours over white, so that unscanned areas show as glass and not as black."""
    darkness = (WHITE - colour).astype(np.uint16) * alpha // WHITE
    return (WHITE - darkness).astype(np.uint8)
