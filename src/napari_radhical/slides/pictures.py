"""PNG and JPEG, as a microscope's camera saves them."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from napari_radhical.errors import SlideError
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.slides.images import Rgb, WholeImage, over_white
from napari_radhical.slides.pixel_size import UM_PER_INCH, plausible_mpp
from napari_radhical.slides.slide import Slide

_QUARTER_TURNS = (5, 6, 7, 8)


def open_picture(path: Path) -> Slide:
    with _open(path) as file:
        width, height = file.size
        if file.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
            width, height = height, width
        dpi = file.info.get("dpi", (0, 0))
        return Slide(
            name=name_without_suffixes(path),
            levels=(WholeImage(height, width, partial(_decode, path)),),
            mpp=plausible_mpp(*(UM_PER_INCH / float(dots) for dots in dpi)) if all(dpi) else None,
            format=str(file.format).lower(),
            path=path,
            view_only_because="it is not an RGB image" if _is_grey(file) else None,
        )


def _is_grey(file: Image.Image) -> bool:
    return Image.getmodebase(file.mode) == "L"


def _open(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=("PNG", "JPEG"))
    except Image.DecompressionBombError as error:
        raise SlideError(
            f"{path}: a PNG or JPEG may have 178 megapixels at most. Save it as a tiled TIFF."
        ) from error


def _decode(path: Path) -> Rgb:
    try:
        with _open(path) as file:
            ImageOps.exif_transpose(file, in_place=True)
            if file.has_transparency_data:
                rgba = np.asarray(file.convert("RGBA"))
                return over_white(rgba[..., :3], rgba[..., 3:])
            return np.asarray(file.convert("RGB"))
    except (OSError, SyntaxError) as error:
        raise SlideError(f"{path}: its pixels cannot be read ({error}). Copy it again.") from error
