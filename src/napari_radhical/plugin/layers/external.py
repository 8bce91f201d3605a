"""An RGB layer that napari or another plugin opened, as a slide."""

from contextlib import suppress
from typing import Any

import numpy as np
from napari.layers import Image

from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.plugin.layers.slides import HANDLE_KEY
from napari_radhical.slides.arrays import slide_of_arrays
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.pixel_size import plausible_mpp
from napari_radhical.slides.slide import Slide

_COMPARED_PX = 64


def is_external_image(layer: Any) -> bool:
    return (
        isinstance(layer, Image)
        and layer.rgb
        and layer.ndim == 2
        and HANDLE_KEY not in layer.metadata
    )


def slide_of_layer(layer: Any) -> Slide:
    """Its file, if that shows the same, since a result can then be opened again with its slide."""
    arrays = list(layer.data) if layer.multiscale else [layer.data]
    slide = slide_of_arrays(arrays, _mpp(layer), layer.name)
    with suppress(RadhicalError):
        if layer.source.path:
            own = open_slide(layer.source.path, slide.mpp)
            middle = Box.pixel(slide.height / 2, slide.width / 2).grown(_COMPARED_PX)
            if own.bounds == slide.bounds and np.array_equal(own.read(middle), slide.read(middle)):
                return own
    return slide


def _mpp(layer: Any) -> float | None:
    """A scale with no unit of length is no size."""
    sizes = [float(scale) * unit for scale, unit in zip(layer.scale, layer.units, strict=True)]
    if all(size.is_compatible_with("um") for size in sizes):
        return plausible_mpp(sizes[0].m_as("um"), sizes[1].m_as("um"), is_stated=True)
    return None
