"""The size of a pixel, in µm, from what a file says. Nothing here guesses."""

import math
import re
from contextlib import suppress
from typing import TYPE_CHECKING
from xml.etree import ElementTree

if TYPE_CHECKING:
    import tifffile

SMALLEST_MPP = 0.04
# Beyond this a resolution tag is a printer's or a screen's dpi, not a microscope's.
_LARGEST_MPP = 10.0
_LARGEST_STATED_MPP = 60.0  # below 85 µm, or 300 dpi, which converters write as a default
_MPP_AT_1X = 10.0
COARSEST_ANALYSABLE_MPP = 1.25
UM_PER_INCH = 25_400.0
_TIFF_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
UM_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "micron", "microns", "\\u00b5m"), 1.0),
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    "inch": UM_PER_INCH,
    "centimeter": 1e4,
    "millimeter": 1e3,
    "micrometer": 1.0,
    "nanometer": 1e-3,
    "meter": 1e6,
}


def plausible_mpp(x_um: float, y_um: float, *, is_stated: bool = False) -> float | None:
    """The µm per pixel from a pixel's width and height, or None if they are not believable.

    Pixels that are not square count as unknown, since one size cannot describe them. `is_stated`
    marks a size from a field meant for microscopy, which is believed up to a larger limit.
    """
    largest = _LARGEST_STATED_MPP if is_stated else _LARGEST_MPP
    if SMALLEST_MPP <= x_um <= largest and math.isclose(x_um, y_um, rel_tol=0.03):
        return round((x_um + y_um) / 2, 6)
    return None


def magnification_conflict(mpp: float | None, power: float) -> str | None:
    """A note for the user if the objective's power does not fit the pixel size, or else None."""
    if mpp and power and not 0.6 < mpp * power / _MPP_AT_1X < 1.6:
        return f"It claims {power:g}× but {mpp:g} µm per pixel. The pixel size is what is used."
    return None


def tiff_magnification(page: "tifffile.TiffPage") -> float:
    aperio = re.search(r"\|\s*AppMag\s*=\s*(\d+(\.\d+)?)", page.description)
    return float(aperio[1] if aperio else (page.ndpi_tags or {}).get("Magnification", 0))


def tiff_mpp(
    file: "tifffile.TiffFile", page: "tifffile.TiffPage", series_index: int
) -> float | None:
    """A TIFF's µm per pixel, or None if it gives no believable one.

    OME and Aperio metadata outrank the resolution tags, which converters often get wrong.
    """
    with suppress(ValueError, KeyError, IndexError, ZeroDivisionError, ElementTree.ParseError):
        if file.ome_metadata:
            pixels = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")[series_index]
            if "PhysicalSizeX" in pixels.attrib:
                return plausible_mpp(*(_ome_size_um(pixels.attrib, axis) for axis in "XY"))
        if aperio := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description):
            return plausible_mpp(*[float(aperio[1].replace(",", "."))] * 2)
        unit = (file.imagej_metadata or {}).get("unit") or _TIFF_UNITS[page.resolutionunit]
        return plausible_mpp(*(UM_PER_UNIT[unit.lower()] / count for count in page.resolution))
    return None


def _ome_size_um(pixels: dict[str, str], axis: str) -> float:
    unit = pixels.get(f"PhysicalSize{axis}Unit", "µm")
    return float(pixels[f"PhysicalSize{axis}"]) * UM_PER_UNIT[unit]
