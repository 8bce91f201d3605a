"""PNG, JPEG and BMP, as a microscope's camera saves them."""

import warnings
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from napari_radhical.errors import SlideError
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.slides.images import Rgb, WholeImage
from napari_radhical.slides.pixel_size import UM_PER_INCH, plausible_mpp
from napari_radhical.slides.slide import NOT_RGB, Slide
from napari_radhical.slides.stored import Samples, full_scale_of, to_rgb

_QUARTER_TURNS = (5, 6, 7, 8)
_PNG_DEPTH_AT = 24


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
            view_only_because=NOT_RGB if _is_grey(file) else None,
            has_gaps=file.has_transparency_data,
        ).with_profile(file.info.get("icc_profile"))


def _is_grey(file: Image.Image) -> bool:
    return Image.getmodebase(file.mode) == "L"


def _open(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=("PNG", "JPEG", "BMP"))
    except UnidentifiedImageError as error:
        raise ValueError("it is no PNG, JPEG or BMP inside") from error
    except Image.DecompressionBombError as error:
        raise SlideError(
            "it claims over 178 megapixels, the limit for its format. Save it as a tiled TIFF."
        ) from error


def _has_16_bits(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_PNG_DEPTH_AT + 1)
    return header.startswith(b"\x89PNG") and header[-1] == 16


def _decode(path: Path) -> Rgb:
    try:
        with _open(path) as file:
            if _has_16_bits(path):  # Pillow keeps only the high byte, so 12-bit data is dark.
                deep = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
                upright = Image.fromarray(to_rgb(deep, full_scale_of(deep)))
                upright.getexif().update(file.getexif())
                return np.asarray(ImageOps.exif_transpose(upright))
            ImageOps.exif_transpose(file, in_place=True)
            samples: Samples = np.asarray(
                file.convert("RGBA" if file.has_transparency_data else "RGB")
            )
            return to_rgb(samples, 255)
    except FileNotFoundError as error:
        raise SlideError(f"{path}: it is no longer there. Put it back, or open it anew.") from error
    except (OSError, SyntaxError, ValueError, imagecodecs.PngError) as error:
        raise SlideError(f"{path}: its pixels cannot be read ({error}). Copy it again.") from error
