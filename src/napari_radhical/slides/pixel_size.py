"""The size of a pixel, in µm, from what a file says. Nothing here guesses."""

import math
import re
from contextlib import suppress
from xml.etree import ElementTree

import tifffile

SMALLEST_MPP = 0.04
# Beyond this a resolution tag is a printer's or a screen's dpi, not a microscope's.
_LARGEST_MPP = 10.0
COARSEST_ANALYSABLE_MPP = 1.25
UM_PER_INCH = 25_400.0
_UM_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "micron", "microns", "\\u00b5m"), 1.0),
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    "inch": UM_PER_INCH,
    "centimeter": 1e4,
    "millimeter": 1e3,
    "micrometer": 1.0,
}


def plausible_mpp(x_um: float, y_um: float) -> float | None:
    """Pixels that are not square count as unknown, since one size cannot describe them."""
    if SMALLEST_MPP <= x_um <= _LARGEST_MPP and math.isclose(x_um, y_um, rel_tol=0.03):
        return round((x_um + y_um) / 2, 6)
    return None


def tiff_mpp(file: tifffile.TiffFile, page: tifffile.TiffPage, series_index: int) -> float | None:
    """A format's own metadata outranks the resolution tags, which converters often get wrong."""
    with suppress(ValueError, KeyError, IndexError, ZeroDivisionError, ElementTree.ParseError):
        if file.ome_metadata:
            pixels = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")[series_index]
            if "PhysicalSizeX" in pixels.attrib:
                return plausible_mpp(*(_ome_size_um(pixels.attrib, axis) for axis in "XY"))
        if aperio := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description):
            return plausible_mpp(*[float(aperio[1].replace(",", "."))] * 2)
        unit = (file.imagej_metadata or {}).get("unit", tifffile.RESUNIT(page.resolutionunit).name)
        return plausible_mpp(*(_UM_PER_UNIT[unit.lower()] / count for count in page.resolution))
    return None


def _ome_size_um(pixels: dict[str, str], axis: str) -> float:
    unit = pixels.get(f"PhysicalSize{axis}Unit", "µm")
    return float(pixels[f"PhysicalSize{axis}"]) * _UM_PER_UNIT[unit]
