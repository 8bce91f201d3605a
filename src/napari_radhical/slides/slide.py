"""A slide: a lazy pyramid of RGB images, and the size of its pixels."""

import math
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_radhical.errors import PixelSizeError, SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.images import HalvedImage, LazyImage, Rgb, StretchedImage, WholeImage
from napari_radhical.slides.pixel_size import COARSEST_ANALYSABLE_MPP, SMALLEST_MPP
from napari_radhical.slides.profiles import ProfiledImage, conversion_to_srgb
from napari_radhical.slides.pyramids import rgb_pyramid
from napari_radhical.slides.records import SlideRecord

if TYPE_CHECKING:
    from dask.array import Array

LARGEST_SIDE_PX = 1_000_000
NOT_RGB = "it is not an RGB image"
SEVERAL_PLANES = "it holds several planes or channels; export one as RGB"
SEVERAL_SCANS = "it holds several scans; export each to a file of its own"
_UNUSABLE_PROFILE = "Its ICC profile cannot be used, so its colours are as the file stores them."
_SAME_SCALE = 1e-6


def check_size(height: int, width: int) -> None:
    if max(height, width) > LARGEST_SIDE_PX:
        raise SlideError(f"it claims a side of over {LARGEST_SIDE_PX:,} pixels, the limit.")
    if not height * width:
        raise ValueError("it has no pixels")


@dataclass(frozen=True, eq=False)
class Slide:
    """A slide or image whose pixels are read only when they are needed. See `open_slide`.

    Coordinates are pixels of level 0, the finest, from the top left corner.

    Attributes
    ----------
    width, height : int
        The size of level 0.
    mpp : float or None
        The size of a level-0 pixel in µm, if it is known.

    Examples
    --------
    >>> import numpy as np
    >>> slide = Slide.from_array(np.full((300, 400, 3), 240, np.uint8), mpp=0.5)
    >>> slide.width, slide.mpp
    (400, 0.5)
    """

    name: str
    levels: tuple[LazyImage, ...]
    mpp: float | None
    format: str
    path: Path | None = None
    view_only_because: str | None = None
    has_gaps: bool = False  # whether pure white may stand for what was never scanned
    origin: tuple[int, int] = (0, 0)  # (x, y) of the scanned area on the scanner's whole plane
    note: str | None = None  # what is odd about the file, though it can be analysed
    size_bytes: int | None = None
    # Of its file when it was opened. An image in memory is like no other.
    fingerprint: str = field(default_factory=lambda: uuid.uuid4().hex)
    _resampled: dict[float, LazyImage] = field(default_factory=dict, repr=False)

    @classmethod
    def from_array(cls, rgb: Rgb, mpp: float | None, name: str = "image") -> "Slide":
        """An 8-bit (rows, columns, 3) array as a slide."""
        if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
            raise SlideError(f"{name}: expected 8-bit RGB, but got {rgb.dtype} {rgb.shape}.")
        return cls(name, (WholeImage(len(rgb), rgb.shape[1], lambda: rgb),), mpp, "array")

    @property
    def bounds(self) -> Box:
        return self.levels[0].bounds

    @property
    def width(self) -> int:
        return self.bounds.right

    @property
    def height(self) -> int:
        return self.bounds.bottom

    @property
    def downsamples(self) -> list[float]:
        return [sum(self._steps(level)) / 2 for level in self.levels]

    @property
    def source(self) -> str:
        """What to call the slide in a message."""
        return str(self.path or self.name)

    @cached_property
    def record(self) -> SlideRecord:
        path = str(self.path.resolve()) if self.path else None
        size = self.size_bytes, self.width, self.height
        return SlideRecord(self.name, path, *size, self.mpp, self.fingerprint, self.origin)

    def info(self) -> dict[str, Any]:
        names = ("width", "height", "mpp", "downsamples", "format")
        remarks = {
            "origin": any(self.origin) and self.origin,
            "view_only_because": self.view_only_because,
            "icc_profile_applied": self.is_profiled,
            "note": self.note,
        }
        return {n: getattr(self, n) for n in names} | {n: v for n, v in remarks.items() if v}

    def unread_in(self, box: Box) -> dict[Box, str]:
        """The damaged level-0 tiles that reading has met there, each with the cause."""
        unread = self.levels[0].unread.copy()
        return {tile: cause for tile, cause in sorted(unread.items()) if tile.clipped(box).area}

    def with_profile(self, profile: bytes | None) -> "Slide":
        """With its file's ICC profile applied. One that cannot be used is noted."""
        if not profile or self.view_only_because == NOT_RGB:
            return self
        try:
            convert = conversion_to_srgb(profile)
        except ValueError:
            return replace(self, note=" ".join(filter(None, (self.note, _UNUSABLE_PROFILE))))
        if convert is None:
            return self
        return self._with_levels(ProfiledImage(level, convert) for level in self.levels)

    @property
    def is_profiled(self) -> bool:
        """Whether an ICC profile changes its colours."""
        return isinstance(self.levels[0], ProfiledImage)

    @cached_property
    def unprofiled(self) -> "Slide":
        """In the colours that its file stores, which is how releases before 0.4 saw it."""
        stored = [level.stored for level in self.levels if isinstance(level, ProfiledImage)]
        return self._with_levels(stored) if stored else self

    def with_mpp(self, mpp: float) -> "Slide":
        return replace(self, mpp=mpp)

    def analysable_mpp(self) -> float:
        """The pixel size, or the reason why nuclei cannot be looked for."""
        if self.view_only_because:
            raise SlideError(f"{self.source}: it can only be viewed: {self.view_only_because}.")
        if self.mpp is None:
            raise PixelSizeError(
                f"{self.source}: the file gives no usable pixel size. State it in µm with --mpp "
                "(mpp= in Python): about 0.25 for a 40× scan, 0.5 for 20×."
            )
        if not SMALLEST_MPP <= self.mpp <= COARSEST_ANALYSABLE_MPP:
            raise PixelSizeError(
                f"{self.source}: nuclei cannot be found at {self.mpp:g} µm per pixel, only from "
                f"{SMALLEST_MPP} to {COARSEST_ANALYSABLE_MPP}. Check the pixel size."
            )
        return self.mpp

    def read(self, box: Box) -> Rgb:
        return self.levels[0].read(box)

    def at(self, downsample: float) -> LazyImage:
        """The slide at any scale, made from the nearest finer level of the file."""
        if downsample not in self._resampled:
            self._resampled.setdefault(downsample, self._resample(downsample))
        return self._resampled[downsample]

    @cached_property
    def unreduced(self) -> "Slide":
        """The slide without the file's coarser levels, which lost colour to compression."""
        return self if len(self.levels) == 1 else self._with_levels(self.levels[:1])

    def pyramid(self) -> "list[Array]":
        """Lazy dask arrays that halve in size, down to about a screenful."""
        return rgb_pyramid(self.bounds, lambda step: self.at(step).read)

    def _with_levels(self, levels: Iterable[LazyImage]) -> "Slide":
        return replace(self, levels=tuple(levels), _resampled={})

    def _resample(self, downsample: float) -> LazyImage:
        finer = [level for level in self.levels if max(self._steps(level)) <= downsample * 1.02]
        image = finer[-1] if finer else self.levels[0]
        step_y, step_x = (downsample / step for step in self._steps(image))
        if max(abs(step_y - 1), abs(step_x - 1)) < _SAME_SCALE:
            return image
        halvings = math.log2(step_y)
        if halvings > 0 and abs(halvings - round(halvings)) < _SAME_SCALE:
            return HalvedImage(self.at(downsample / 2))
        while min(step_y, step_x) >= 2:
            image, step_y, step_x = HalvedImage(image), step_y / 2, step_x / 2
        return StretchedImage(image, step_y, step_x)

    def _steps(self, level: LazyImage) -> tuple[float, float]:
        """Level-0 pixels per pixel of `level`, down and across, from the real shapes."""
        (rows, columns), (height, width) = level.bounds.shape, self.bounds.shape
        whole = round(max(height, width) / max(rows, columns))
        # A level made by a whole factor only lost or gained a part of a pixel at its far edge.
        if abs(height / whole - rows) < 1 and abs(width / whole - columns) < 1:
            return whole, whole
        return height / rows, width / columns
