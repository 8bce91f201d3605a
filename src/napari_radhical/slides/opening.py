"""From a path to a slide, through the reader for its format."""

import struct
from collections.abc import Callable
from pathlib import Path

from napari_radhical.errors import SlideError
from napari_radhical.slides import formats
from napari_radhical.slides.slide import Slide, check_size

_DAMAGE = (OSError, ValueError, LookupError, TypeError, RuntimeError, SyntaxError, struct.error)


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels. `mpp`, in µm per pixel, overrides the file's."""
    path = formats.as_named(path)
    if not path.exists():
        raise SlideError(f"{path}: there is no such file. Check the path.")
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise ValueError("the file is empty")
        slide = _reader_for(path)(path.resolve() if path.name in ("", "..") else path.absolute())
        check_size(slide.height, slide.width)
    except SlideError as error:
        raise SlideError(f"{path}: {error}") from error
    except _DAMAGE as error:
        raise SlideError(
            f"{path}: it cannot be opened ({error}). Copy or save it again."
        ) from error
    return slide if mpp is None else slide.with_mpp(mpp)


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
