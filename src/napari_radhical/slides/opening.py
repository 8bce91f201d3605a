"""From a path to a slide, through the reader for its format."""

import struct
from collections.abc import Callable
from pathlib import Path

from napari_radhical.errors import SlideError
from napari_radhical.slides.formats import PICTURE_SUFFIXES, TIFF_SUFFIXES
from napari_radhical.slides.pictures import open_picture
from napari_radhical.slides.slide import Slide
from napari_radhical.slides.tiff import open_tiff

_READERS: dict[str, Callable[[Path], Slide]] = {
    **dict.fromkeys(TIFF_SUFFIXES, open_tiff),
    **dict.fromkeys(PICTURE_SUFFIXES, open_picture),
}


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open a slide without reading its pixels. `mpp`, in µm per pixel, overrides the file's."""
    path = Path(path)
    if not path.exists():
        raise SlideError(f"{path}: there is no such file. Check the path.")
    reader = _READERS.get(path.suffix.lower())
    if reader is None or path.is_dir():
        raise SlideError(f"{path}: this is not a slide. These can be read: {', '.join(_READERS)}.")
    try:
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        slide = reader(path.absolute())
    except (OSError, ValueError, IndexError, KeyError, SyntaxError, struct.error) as error:
        raise SlideError(
            f"{path}: it cannot be opened ({error}). Copy or save it again."
        ) from error
    return slide if mpp is None else slide.with_mpp(mpp)


def as_slide(slide: Slide | str | Path, mpp: float | None) -> Slide:
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    return slide if mpp is None else slide.with_mpp(mpp)
