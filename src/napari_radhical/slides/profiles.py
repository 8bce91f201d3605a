"""A file's embedded ICC profile, applied as its pixels are decoded, so that all else sees sRGB."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageCms

from napari_radhical.geometry import Box
from napari_radhical.slides.images import LazyImage, Rgb, WholeImage

Conversion = Callable[[Rgb], Rgb]
_CHUNK_SHAPE = (512, 512)
_SAME_COLOUR = 2  # Makers' sRGB profiles differ by this much in their rounding.


def conversion_to_srgb(profile: bytes) -> Conversion | None:
    """None if it would change nothing. It raises ValueError for a profile that cannot be used."""
    try:
        own, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        convert = partial(_converted, ImageCms.buildTransform(own, srgb, "RGB", "RGB"))
    except (OSError, ImageCms.PyCMSError) as error:
        raise ValueError(str(error)) from error
    samples = (np.indices((16, 16, 16)).T.reshape(64, 64, 3) * 17).astype(np.uint8)
    return convert if np.abs(convert(samples) - samples.astype(int)).max() > _SAME_COLOUR else None


def _converted(transform: ImageCms.ImageCmsTransform, rgb: Rgb) -> Rgb:
    return np.asarray(transform.apply_in_place(Image.fromarray(rgb)))


class ProfiledImage(LazyImage):
    """Another image in sRGB. Only the converted chunks are cached."""

    def __init__(self, stored: LazyImage, convert: Conversion) -> None:
        self._is_whole = isinstance(stored, WholeImage)
        super().__init__(
            *stored.bounds.shape, _CHUNK_SHAPE if self._is_whole else stored.chunk_shape
        )
        self.stored, self._convert, self.unread = stored, convert, stored.unread

    @property
    def is_tiled(self) -> bool:
        return self.stored.is_tiled

    def read_once(self, box: Box) -> Rgb:
        return self._convert(self.stored.read_once(box))

    def read_halved(self, box: Box) -> Rgb:
        """Halved first, which leaves a quarter of the pixels to convert."""
        return self._convert(self.stored.read_halved(box))

    def _load(self, cell: Box) -> Rgb:
        if self._is_whole:
            return self.read_once(cell.clipped(self.bounds))
        return self._convert(self.stored._chunk(cell, keep=False))
