"""SVS, NDPI, OME-TIFF and pyramidal or plain TIFF, decoded a tile or a strip at a time."""

import math
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from napari_radhical.geometry import Box
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.slides.images import WHITE, Rgb
from napari_radhical.slides.pixel_size import magnification_conflict, tiff_magnification, tiff_mpp
from napari_radhical.slides.slide import NOT_RGB, SEVERAL_PLANES, SEVERAL_SCANS, Slide, check_size
from napari_radhical.slides.stored import Samples, StoredLevel, as_pyramid, to_rgb
from napari_radhical.slides.strips import cache_friendly

# The label can show the patient's name, so these must never be taken for tissue.
_SIDE_IMAGES = ("label", "macro", "thumbnail", "overview", "map")
# Adobe's marker, without which a decoder takes any three channels for YCbCr.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
_RAW_CHUNK_SHAPE = (64, 4096)


class _Source:
    """Closes a TIFF file once no level uses it. Every level holds a reference to it."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        file.filehandle.set_lock(True)
        weakref.finalize(self, file.close)


class TiffLevel(StoredLevel):
    """A pyramid level that is stored as one TIFF page, or as three with one colour each."""

    def __init__(self, pages: list[tifffile.TiffPage], source: _Source) -> None:
        page = self._key = pages[0].keyframe
        self._pages, self._source = pages, source
        # Uncompressed rows can be read anywhere, even from a file that is one huge strip.
        self._raw = page.is_final and not page.is_tiled
        if page.is_tiled:
            chunk_shape = page.tilelength, page.tilewidth
        else:
            chunk_shape = _RAW_CHUNK_SHAPE if self._raw else (page.rowsperstrip, page.imagewidth)
        super().__init__(page.imagelength, page.imagewidth, chunk_shape)
        self._decode = page.decode
        self.omits_glass = not page.parent.is_svs
        self._is_plain_jpeg = (
            page.compression == COMPRESSION.JPEG
            and (page.shaped[0], page.samplesperpixel, page.bitspersample) == (1, 3, 8)
            and not page.parent.is_ndpi
        )
        is_rgb = page.photometric == PHOTOMETRIC.RGB
        self._jpeg_header = (page.jpegtables or b"")[2:-2] + _STORED_AS_RGB * is_rgb

    def samples(self, cell: Box) -> Samples | None:
        read = self._raw_rows if self._raw else self._segment
        planes = [
            read(page, plane, cell) for page in self._pages for plane in range(self._key.shaped[0])
        ]
        present = [plane for plane in planes if plane is not None]
        if len(present) < len(planes):
            return None
        return present[0] if len(present) == 1 else np.dstack(present)

    def read_halved(self, box: Box) -> Rgb:
        """The box at half size. A JPEG tile decodes straight to that, in two thirds of the time."""
        if self._is_plain_jpeg and self.is_chunk(box):
            with suppress(ValueError, OSError):  # The fallback below marks a bad tile as unread.
                if encoded := self._encoded(self._key, 0, box)[0]:
                    return self._decode_jpeg(encoded, 2)
        return super().read_halved(box)

    def to_rgb(self, samples: Samples) -> Rgb:
        page = self._key
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = page.colormap.T
            colours = np.asarray(palette >> 8 * (palette.max() > WHITE), np.uint8)
            return colours.take(samples[..., 0], axis=0)
        if EXTRASAMPLE.ASSOCALPHA in page.extrasamples and samples.shape[2] == 4:
            colour, alpha = (to_rgb(p, self.full_scale) for p in np.split(samples, [3], axis=2))
            return np.minimum(colour, alpha) + (WHITE - alpha)
        return super().to_rgb(samples if any(page.extrasamples) else samples[..., :3])

    def _raw_rows(self, page: tifffile.TiffPage, plane: int, cell: Box) -> Samples:
        (height, width), cell = self.bounds.shape, cell.clipped(self.bounds)
        dtype = np.dtype(self._key.dtype).newbyteorder(page.parent.byteorder)
        pixel_bytes = self._key.shaped[-1] * dtype.itemsize
        rows = plane * height + np.arange(cell.top, cell.bottom)
        starts = page.dataoffsets[0] + (rows * width + cell.left) * pixel_bytes
        stored = b"".join(self._bytes(at, cell.shape[1] * pixel_bytes) for at in starts.tolist())
        return np.frombuffer(stored, dtype).reshape(*cell.shape, -1)

    def _encoded(self, page: tifffile.TiffPage, plane: int, cell: Box) -> tuple[bytes, int]:
        (height, width), (rows, columns) = self.bounds.shape, self.chunk_shape
        row = plane * math.ceil(height / rows) + cell.top // rows
        index = row * math.ceil(width / columns) + cell.left // columns
        offset = page.dataoffsets[index]
        return self._bytes(offset, page.databytecounts[index]) if offset else b"", index

    def _decode_jpeg(self, encoded: bytes, reduction: int) -> Rgb:
        """Decode a tile, and raise if it is damaged partway. Other decoders make up the rest."""
        height, width = (side // reduction for side in self.chunk_shape)
        whole = encoded[:2] + self._jpeg_header + encoded[2:]
        rgb: Rgb = simplejpeg.decode_jpeg(whole, min_height=height, min_width=width, strict=True)
        if rgb.shape[:2] != (height, width) and reduction > 1:
            raise ValueError("the tile has another size")
        return rgb

    def _segment(self, page: tifffile.TiffPage, plane: int, cell: Box) -> Samples | None:
        encoded, index = self._encoded(page, plane, cell)
        if not encoded:
            return None
        if self._is_plain_jpeg:
            return self._decode_jpeg(encoded, 1)
        decoded = self._decode(
            encoded, index, jpegtables=page.jpegtables, jpegheader=self._key.jpegheader
        )[0]
        return None if decoded is None else decoded[0]

    def _bytes(self, offset: int, count: int) -> bytes:
        handle = self._key.parent.filehandle
        with handle.lock:
            handle.seek(offset)
            return handle.read(count)


def open_tiff(path: Path) -> Slide:
    file = tifffile.TiffFile(path)
    try:
        if not _needs_openslide(file):
            return _slide_in(file, path)
    except BaseException:
        file.close()
        raise
    file.close()
    from napari_radhical.slides.vendors import open_with_openslide

    return open_with_openslide(path)


def _needs_openslide(file: tifffile.TiffFile) -> bool:
    """Whether this TIFF has a vendor's layout that is left to OpenSlide.

    Those have tiles that overlap or are padded (Ventana, Philips), scans placed on a larger canvas
    (Leica), or several focal planes (NDPI).
    """
    if not file.pages:
        raise ValueError("it holds no image")
    check_size(file.pages.first.imagelength, file.pages.first.imagewidth)
    is_stack = file.is_ndpi and len(file.series[0]) > 1
    is_ventana = b"iScan" in bytes(file.pages.first.tags.valueof("XMP", b""))
    return bool(is_ventana or file.is_bif or file.is_scn or file.is_philips or is_stack)


def _slide_in(file: tifffile.TiffFile, path: Path) -> Slide:
    scans = [s for s in file.series if not (s.name or "").lower().startswith(_SIDE_IMAGES)]
    # If any image is tiled, those in strips are unnamed labels, macros or thumbnails.
    scans = [series for series in scans if series.keyframe.is_tiled] or scans
    if not scans:
        raise ValueError("it holds no image")
    scan = max(scans, key=_pixel_count)
    page, source = scan.keyframe, _Source(file)
    check_size(page.imagelength, page.imagewidth)
    stored = [
        TiffLevel(_colour_pages(series), source)
        for series in scan.levels
        if series.keyframe.is_tiled >= page.is_tiled
    ]
    mpp = tiff_mpp(file, page, file.series.index(scan))
    kinds = {"svs": file.is_svs, "ndpi": file.is_ndpi, "ome-tiff": file.is_ome, "tiff": True}
    return Slide(
        name=name_without_suffixes(path),
        levels=tuple(map(cache_friendly, as_pyramid(stored, page.dtype != np.uint8))),
        mpp=mpp,
        format=next(name for name, holds in kinds.items() if holds),
        path=path,
        view_only_because=_why_view_only(scan, scans),
        has_gaps=any(page.extrasamples) or not all(page.databytecounts),
        note=magnification_conflict(mpp, tiff_magnification(page)),
    ).with_profile(page.iccprofile or file.pages.first.iccprofile)


def _pixel_count(series: tifffile.TiffPageSeries) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _colour_pages(series: tifffile.TiffPageSeries) -> list[tifffile.TiffPage]:
    one_colour_each = len(series) == 3 and series.keyframe.samplesperpixel == 1
    pages = [series[index] for index in range(3 if one_colour_each else 1)]
    complete = [page.aspage() for page in pages if page is not None]
    if len(complete) < len(pages) or not all(map(_is_all_there, complete)):
        raise ValueError("it is cut short")
    return complete


def _is_all_there(page: tifffile.TiffPage) -> bool:
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
    return end <= page.parent.filehandle.size and len(page.dataoffsets) >= math.prod(page.chunked)


def _why_view_only(
    scan: tifffile.TiffPageSeries, scans: list[tifffile.TiffPageSeries]
) -> str | None:
    page = scan.keyframe
    colours = len(scan) * page.samplesperpixel
    is_rgb = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7)
    )
    is_three_channels = colours == 3 and (
        len(scan) == 3 or page.photometric == PHOTOMETRIC.MINISBLACK
    )
    if len(scan) > 1 and not (colours == 3 and "C" in scan.axes):
        return SEVERAL_PLANES
    if not (is_rgb or page.photometric == PHOTOMETRIC.PALETTE or is_three_channels):
        return NOT_RGB
    if any(other is not scan and _pixel_count(other) > _pixel_count(scan) / 3 for other in scans):
        return SEVERAL_SCANS
    return None
