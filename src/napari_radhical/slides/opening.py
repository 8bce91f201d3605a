"""From a path to a slide, through the reader for its format."""

import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from napari_radhical.errors import SlideError
from napari_radhical.slides import formats
from napari_radhical.slides.fingerprints import FileState, file_state, fingerprint
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.slide import Slide, check_size

_DAMAGE = (OSError, ValueError, LookupError, TypeError, RuntimeError, SyntaxError, struct.error)


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide or an image without decoding its pixels.

    Parameters
    ----------
    path
        A file, or the folder of a DICOM slide or an OME-Zarr.
    mpp
        The size of a pixel in µm, in place of the file's own.

    Raises
    ------
    RadhicalError
        If the file is missing, damaged, or of a format that is not read.

    Examples
    --------
    >>> open_slide("slide.svs").info()["mpp"]
    0.5
    """
    path = formats.as_named(path)
    if not path.exists():
        raise SlideError(f"{path}: there is no such file. Check the path.")
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise ValueError("the file is empty")
        slide = _reader_for(path)(path.resolve() if path.name in ("", "..") else path.absolute())
        check_size(slide.height, slide.width)
        size_bytes, content = formats.size_in_bytes(path), fingerprint(path)
    except SlideError as error:
        raise SlideError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise SlideError(
            f"{path}: it cannot be opened ({error}). Copy or save it again."
        ) from error
    mpp = slide.mpp if mpp is None else mpp
    return replace(slide, mpp=mpp, size_bytes=size_bytes, fingerprint=content)


def record_of(path: Path) -> SlideRecord:
    """The record of the slide that is in a file now. Asking again costs next to nothing."""
    try:
        return _record(path, file_state(path))
    except OSError as error:
        raise SlideError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error


@lru_cache(maxsize=4096)
def _record(path: Path, state: FileState) -> SlideRecord:
    return open_slide(path).record


def require_unchanged(slide: Slide) -> None:
    """Pixels are read late, so they must still be those of the file that was opened."""
    with suppress(OSError):  # A file that has gone is either still open, or fails when it is read.
        if slide.path and fingerprint(slide.path) != slide.fingerprint:
            raise SlideError(f"{slide.path}: it has changed since it was opened. Open it again.")


def _reader_for(path: Path) -> Callable[[Path], Slide]:
    """Each is imported when it is first needed, as some of their libraries load slowly."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in formats.TIFF_SUFFIXES:
        from napari_radhical.slides.tiff import open_tiff

        return open_tiff
    if suffix in formats.PICTURE_SUFFIXES:
        from napari_radhical.slides.pictures import open_picture

        return open_picture
    if formats.is_zarr(path):
        from napari_radhical.slides.ngff import open_zarr

        return open_zarr
    if formats.dicom_series(path) if path.is_dir() else formats.is_slide(path):
        from napari_radhical.slides.vendors import open_with_openslide

        return open_with_openslide
    raise SlideError(
        f"this is not a slide. These can be read: {', '.join(formats.SLIDE_SUFFIXES)}."
    )


def as_slide(slide: Slide | str | Path, mpp: float | None) -> Slide:
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    return slide if mpp is None else slide.with_mpp(mpp)
