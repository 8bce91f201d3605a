"""MRXS, DICOM, SCN, BIF and Philips TIFF, whose tiles OpenSlide puts together."""

import threading
from pathlib import Path

import numpy as np
import openslide

from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.arrays import chunk_shape_near
from napari_radhical.slides.formats import dicom_series, name_without_suffixes
from napari_radhical.slides.pixel_size import magnification_conflict, plausible_mpp
from napari_radhical.slides.slide import Slide
from napari_radhical.slides.stored import Samples, StoredLevel, as_pyramid

_FORMAT_OF_VENDOR = {"mirax": "mrxs", "leica": "scn", "ventana": "bif", "hamamatsu": "ndpi"}


class _Handle:
    """An OpenSlide file that is reopened after an error, as a bad tile fails all later reads."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self.file = openslide.OpenSlide(path)

    def read(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Samples:
        try:
            return np.asarray(self.file.read_region(corner, level, size))
        except openslide.OpenSlideError:
            # The bad tile may have been another thread's, so retry on a private handle.
            with self._lock:
                self.file = openslide.OpenSlide(self._path)
            with openslide.OpenSlide(self._path) as own:
                return np.asarray(own.read_region(corner, level, size))


class VendorLevel(StoredLevel):
    def __init__(self, handle: _Handle, index: int, scanned: Box) -> None:
        file = handle.file
        (width, height), (full_width, full_height) = file.level_dimensions[index], file.dimensions
        tile = (
            file.properties.get(f"openslide.level[{index}].tile-{s}") for s in ("height", "width")
        )
        super().__init__(
            max(1, round(scanned.shape[0] * height / full_height)),
            max(1, round(scanned.shape[1] * width / full_width)),
            chunk_shape_near([int(side or 0) for side in tile]),
        )
        self._handle, self._index, self._scanned = handle, index, scanned
        self._downsample = file.level_downsamples[index]

    def samples(self, cell: Box) -> Samples | None:
        x = self._scanned.left + round(cell.left * self._downsample)
        y = self._scanned.top + round(cell.top * self._downsample)
        rgba = self._handle.read((x, y), self._index, cell.clipped(self.bounds).shape[::-1])
        if rgba[..., 3].min() == 255:
            return np.ascontiguousarray(rgba[..., :3])
        return rgba if rgba[..., 3].any() else None


def open_with_openslide(path: Path) -> Slide:
    """Open a slide through OpenSlide, cropped to the scanned area as QuPath shows it."""
    files = dicom_series(path) if path.is_dir() else [path]
    if len(files) != 1:
        raise SlideError(f"{path}: it holds {len(files)} DICOM slides. Give one file of one.")
    try:
        handle = _Handle(files[0])
    except openslide.OpenSlideError as error:
        is_mrxs = path.suffix.lower() == ".mrxs"
        raise ValueError(f"{error}" + "; it needs its data folder beside it" * is_mrxs) from error
    properties, (width, height) = handle.file.properties, handle.file.dimensions

    def number(name: str, default: float = 0) -> float:
        return float(properties.get(f"openslide.{name}", default))

    top, left = int(number("bounds-y")), int(number("bounds-x"))
    size = int(number("bounds-height", height)), int(number("bounds-width", width))
    scanned = Box(top, left, top + size[0], left + size[1])
    levels = [VendorLevel(handle, index, scanned) for index in range(handle.file.level_count)]
    vendor = properties["openslide.vendor"]
    mpp = plausible_mpp(number("mpp-x"), number("mpp-y"), is_stated=vendor == "dicom")
    return Slide(
        name=name_without_suffixes(path),
        levels=tuple(as_pyramid(levels, is_deep=False)),
        mpp=mpp,
        format=_FORMAT_OF_VENDOR.get(vendor, vendor),
        path=path,
        has_gaps=True,
        origin=(left, top),
        note=magnification_conflict(mpp, number("objective-power")),
    ).with_profile(_profile_of(handle.file))


def _profile_of(file: openslide.OpenSlide) -> bytes | None:
    """From an empty region, since `color_profile` raises for a profile that is damaged."""
    return file.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")
