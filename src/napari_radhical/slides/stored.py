"""The base of every reader's levels: it handles bit depth, and absent or damaged tiles."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.geometry import Box
from napari_radhical.slides.images import WHITE, LazyImage, Rgb, over_white

Samples = NDArray[Any]  # (rows, columns, samples)
_SAMPLED_CHUNKS = 32
_HATCH_PX, _HATCH_GREYS = 64, np.array([170, 200], np.uint8)
_TISSUE_GREENS = (25, 200)


class StoredLevel(LazyImage):
    """One pyramid level as a file stores it. A format's subclass implements `samples`.

    A tile that cannot be read is rebuilt from the next finer level. At level 0 there is none, so
    the tile is drawn hatched and listed in `unread`.
    """

    def __init__(self, height: int, width: int, chunk_shape: tuple[int, int]) -> None:
        super().__init__(height, width, chunk_shape)
        self.full_scale = float(WHITE)
        self.finer: StoredLevel | None = None
        self.coarser: StoredLevel | None = None
        # Whether the format may leave blank tiles out. If not, one that a reduced level lacks is
        # taken as damage.
        self.omits_glass = True

    @abstractmethod
    def samples(self, cell: Box) -> Samples | None:
        """One tile's raw samples, or None if it is absent. It may raise any decoder's error."""

    def to_rgb(self, samples: Samples) -> Rgb:
        return to_rgb(samples, self.full_scale)

    def _load(self, cell: Box) -> Rgb:
        inside = cell.clipped(self.bounds)
        try:
            samples = self.samples(cell)
            if samples is None and self._is_lost(inside):
                raise ValueError("the tile is missing")
            if samples is None:
                return np.full((*inside.shape, 3), WHITE, np.uint8)
            if len(samples) < inside.shape[0] or samples.shape[1] < inside.shape[1]:
                raise ValueError("the tile is cut short")
        except MemoryError:
            raise
        except Exception as error:  # Each codec has errors of its own.
            if self.finer:
                source = self.finer.read(_rescaled(inside, self.bounds, self.finer.bounds))
                return np.asarray(
                    cv2.resize(source, inside.shape[::-1], None, 0, 0, cv2.INTER_AREA)
                )
            self.unread[inside] = str(error) or type(error).__name__
            y, x = np.ogrid[inside.top : inside.bottom, inside.left : inside.right]
            return np.repeat(_HATCH_GREYS[(y + x) // _HATCH_PX % 2][..., None], 3, axis=2)
        return self.to_rgb(samples)

    def _is_lost(self, box: Box) -> bool:
        """Whether an absent tile is damage, and not blank glass that the scanner left out.

        It is damage if the next coarser level shows tissue there.
        """
        if self.finer and not self.omits_glass:
            return True
        if (above := self.coarser) is None:
            return False
        there = _rescaled(box, self.bounds, above.bounds)
        cell = next(there.tiles(*above.chunk_shape))
        if (samples := above.samples(cell)) is None:
            return above._is_lost(there) and above.omits_glass
        green = above.to_rgb(samples)[there.clipped(cell).within(cell)][..., 1]
        return bool(np.mean((green > _TISSUE_GREENS[0]) & (green < _TISSUE_GREENS[1])) > 0.1)


def _rescaled(box: Box, own: Box, other: Box) -> Box:
    down, across = box.scaled(other.bottom / own.bottom), box.scaled(other.right / own.right)
    return Box(down.top, across.left, down.bottom, across.right).clipped(other)


def as_pyramid(candidates: Sequence[StoredLevel], is_deep: bool) -> list[StoredLevel]:
    """Pick a pyramid's levels from a file's images, finest first, and link each to the next.

    A level must be smaller than the one before and of the same aspect, which a label or macro image
    is not. `is_deep` says that samples are not bytes, so their range has to be measured.
    """
    levels = list(candidates[:1])
    for level in candidates[1:]:
        (rows, columns), (height, width) = level.bounds.shape, levels[-1].bounds.shape
        if columns < width and abs(rows - columns * height / width) <= 2 * max(1, height / width):
            level.finer, levels[-1].coarser = levels[-1], level
            levels.append(level)
    if is_deep:
        cells = list(levels[-1].bounds.tiles(*levels[-1].chunk_shape))
        chunks = (levels[-1].samples(cell) for cell in cells[:: len(cells) // _SAMPLED_CHUNKS + 1])
        full_scale = max((full_scale_of(chunk) for chunk in chunks if chunk is not None), default=1)
        for level in levels:
            level.full_scale = full_scale
    return levels


def full_scale_of(samples: Samples) -> float:
    """The sample value that stands for white: the least 2ⁿ - 1 that holds the brightest one.

    Cameras keep 10 to 14 bits in 16-bit words, and the glass shows how many are in use.
    """
    brightest = float(np.nan_to_num(samples[..., :3]).max())
    return next((2**n - 1 for n in (1, *range(8, 17)) if brightest < 2**n), brightest)


def to_rgb(samples: Samples, full_scale: float) -> Rgb:
    """Grey, RGB or RGBA samples of any depth as 8-bit RGB. Transparent pixels become white."""
    if samples.dtype != np.uint8:
        scaled = np.nan_to_num(samples * np.float32(WHITE / full_scale))
        samples = np.rint(scaled).clip(0, WHITE).astype(np.uint8)
    if samples.shape[2] < 3:
        return np.repeat(samples[..., :1], 3, axis=2)
    if samples.shape[2] == 4:
        return over_white(samples[..., :3], samples[..., 3:])
    return samples[..., :3]
