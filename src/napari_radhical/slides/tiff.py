"""SVS, OME-TIFF and pyramidal or plain TIFF, decoded a tile or a strip at a time."""

import math
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.slides.images import WHITE, LazyImage, Rgb, WholeImage, over_white
from napari_radhical.slides.pixel_size import tiff_mpp
from napari_radhical.slides.slide import LARGEST_SIDE_PX, Slide

# The label can show the patient's name, so these must never be taken for tissue.
_SIDE_IMAGES = ("label", "macro", "thumbnail", "overview", "map")
_LARGEST_CACHED_PX = 16_000_000
_LARGEST_SEGMENT_PX = 500_000_000
_RAW_ROWS = 32


class _Source:
    """Held by every level, so that the file closes when the last of them goes."""

    def __init__(self, file: tifffile.TiffFile, path: Path) -> None:
        self.path = path
        file.filehandle.set_lock(True)
        weakref.finalize(self, file.close)


class TiffLevel(LazyImage):
    """One page, or three that each hold a colour."""

    def __init__(self, pages: list[tifffile.TiffPage], source: _Source) -> None:
        page = self._key = pages[0].keyframe
        self._pages, self._source = pages, source
        # Uncompressed rows can be read anywhere, even from a file that is one huge strip.
        self._raw = page.is_final and not page.is_tiled
        if page.is_tiled:
            chunk_shape = page.tilelength, page.tilewidth
        else:
            chunk_shape = _RAW_ROWS if self._raw else page.rowsperstrip, page.imagewidth
        super().__init__(page.imagelength, page.imagewidth, chunk_shape)
        self._decode = page.decode
        self.full_scale = float(2**page.bitspersample - 1)

    def samples(self, cell: Box) -> NDArray[Any] | None:
        """The cell as stored, (rows, columns, samples); None if it was never scanned."""
        try:
            planes = [
                self._segment(page, plane, cell)
                for page in self._pages
                for plane in range(self._key.shaped[0])
            ]
        except (ValueError, RuntimeError, OSError, IndexError) as error:
            raise SlideError(
                f"{self._source.path}: the pixels near x {cell.left}, y {cell.top} of the "
                f"{self.bounds.right}×{self.bounds.bottom} level cannot be read ({error}). "
                "Copy or scan the slide again."
            ) from error
        present = [plane for plane in planes if plane is not None]
        if len(present) < len(planes):
            return None
        return present[0] if len(present) == 1 else np.dstack(present)

    def _segment(self, page: tifffile.TiffPage, plane: int, cell: Box) -> NDArray[Any] | None:
        (height, width), (rows, columns) = self.bounds.shape, self.chunk_shape
        if self._raw:
            shape = (cell.clipped(self.bounds).shape[0], width, self._key.shaped[-1])
            dtype = np.dtype(self._key.dtype).newbyteorder(page.parent.byteorder)
            row_bytes = width * shape[2] * dtype.itemsize
            start = page.dataoffsets[0] + (plane * height + cell.top) * row_bytes
            return np.frombuffer(self._bytes(start, shape[0] * row_bytes), dtype).reshape(shape)
        row = plane * math.ceil(height / rows) + cell.top // rows
        index = row * math.ceil(width / columns) + cell.left // columns
        if not (page.dataoffsets[index] and page.databytecounts[index]):
            return None
        encoded = self._bytes(page.dataoffsets[index], page.databytecounts[index])
        decoded = self._decode(
            encoded, index, jpegtables=page.jpegtables, jpegheader=self._key.jpegheader
        )[0]
        return None if decoded is None else decoded[0]

    def _bytes(self, offset: int, count: int) -> bytes:
        handle = self._key.parent.filehandle
        with handle.lock:
            handle.seek(offset)
            return handle.read(count)

    def _load(self, cell: Box) -> Rgb:
        samples = self.samples(cell)
        if samples is None:
            return np.full((*cell.shape, 3), WHITE, np.uint8)
        if self._key.photometric == PHOTOMETRIC.PALETTE and self._key.colormap is not None:
            palette = self._key.colormap.T
            colours = np.asarray(palette >> 8 * (palette.max() > WHITE), np.uint8)
            return colours.take(samples[..., 0], axis=0)
        if samples.dtype != np.uint8:
            samples = np.rint(samples * (WHITE / self.full_scale)).clip(0, WHITE).astype(np.uint8)
        if samples.shape[2] < 3:
            return np.repeat(samples[..., :1], 3, axis=2)
        if samples.shape[2] == 4 and any(self._key.extrasamples):
            return over_white(samples[..., :3], samples[..., 3:])
        return samples[..., :3]


def open_tiff(path: Path) -> Slide:
    file = tifffile.TiffFile(path)
    try:
        return _slide_in(file, path)
    except BaseException:
        file.close()
        raise


def _slide_in(file: tifffile.TiffFile, path: Path) -> Slide:
    scans = [s for s in file.series if not (s.name or "").lower().startswith(_SIDE_IMAGES)]
    if not scans:
        raise ValueError("it holds no image")
    scan = max(scans, key=_pixel_count)
    page = scan.keyframe
    if max(page.imagelength, page.imagewidth) > LARGEST_SIDE_PX:
        raise SlideError(f"{path}: it claims a side of over {LARGEST_SIDE_PX:,} pixels, the limit.")
    source = _Source(file, path)
    levels: list[TiffLevel] = []
    for series in scan.levels:
        level = TiffLevel(_colour_pages(series, file.filehandle.size), source)
        if not levels or _is_reduction(level.bounds, levels[-1].bounds):
            levels.append(level)
    if page.dtype != np.uint8:
        full_scale = _full_scale(levels[-1])
        for level in levels:
            level.full_scale = full_scale
    return Slide(
        name=name_without_suffixes(path),
        levels=tuple(_whole_if_unchunked(level) for level in levels),
        mpp=tiff_mpp(file, page, file.series.index(scan)),
        format="svs" if file.is_svs else "ome-tiff" if file.is_ome else "tiff",
        path=path,
        view_only_because=_why_view_only(scan, scans),
    )


def _pixel_count(series: tifffile.TiffPageSeries) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _colour_pages(series: tifffile.TiffPageSeries, file_bytes: int) -> list[tifffile.TiffPage]:
    one_colour_each = len(series) == 3 and series.keyframe.samplesperpixel == 1
    pages = [series[index] for index in range(3 if one_colour_each else 1)]
    complete = [page.aspage() for page in pages if page is not None]
    ends = (max(map(sum, zip(p.dataoffsets, p.databytecounts, strict=True))) for p in complete)
    if len(complete) < len(pages) or max(ends) > file_bytes:
        raise ValueError("it is cut short")
    return complete


def _is_reduction(level: Box, finer: Box) -> bool:
    (rows, columns), (height, width) = level.shape, finer.shape
    return columns < width and abs(rows - columns * height / width) <= 2 * max(1, height / width)


def _full_scale(level: TiffLevel) -> float:
    """Cameras keep 10 to 14 bits in 16-bit words, and glass shows how many are in use."""
    cells = list(level.bounds.tiles(*level.chunk_shape))
    samples = (level.samples(cell) for cell in cells[:: len(cells) // 32 + 1])
    brightest = max((float(s[..., :3].max()) for s in samples if s is not None), default=0.0)
    return next((2**n - 1 for n in (1, 8, 10, 12, 14, 16) if brightest < 2**n), brightest)


def _whole_if_unchunked(level: TiffLevel) -> LazyImage:
    """Segments too large for the shared cache would be decoded again for every read."""
    if math.prod(level.chunk_shape) <= _LARGEST_CACHED_PX:
        return level
    if level.bounds.area > _LARGEST_SEGMENT_PX:
        raise ValueError("it is over 500 megapixels and not stored in tiles")
    return WholeImage(*level.bounds.shape, level.read_uncached)


def _why_view_only(scan: tifffile.TiffPageSeries, scans: list[Any]) -> str | None:
    page = scan.keyframe
    colours = len(scan) * page.samplesperpixel
    is_rgb = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7)
    )
    if len(scan) > 1 and not (colours == 3 and "C" in scan.axes):
        return "it holds several planes or channels; export one as RGB"
    if not (is_rgb or page.photometric == PHOTOMETRIC.PALETTE or len(scan) == colours == 3):
        return "it is not an RGB image"
    if any(other is not scan and _pixel_count(other) > _pixel_count(scan) / 3 for other in scans):
        return "it holds several scans; export each to a file of its own"
    return None
