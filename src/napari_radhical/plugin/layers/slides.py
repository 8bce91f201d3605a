"""A slide as a napari layer, and where other layers go to lie on it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from napari_radhical.geometry import Box
from napari_radhical.plugin.kinds import LayerData
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.overview import GrowingOverview
from napari_radhical.slides.pyramids import rgb_pyramid
from napari_radhical.slides.slide import Slide

if TYPE_CHECKING:
    from napari_radhical.results.result import Result

HANDLE_KEY = "napari-radhical"
_REDRAW_MS = 1000


@dataclass(frozen=True, eq=False)
class Handle:
    """Rides in a layer's metadata, so that the workspace knows the layer whatever its name."""

    slide: Slide
    role: str = "slide"
    result: "Result | None" = None

    def __deepcopy__(self, memo: object) -> Self:
        """Duplicating a layer copies its metadata, and open files cannot be copied."""
        return self


def placement(mpp: float | None, downsample: float = 1, box: Box | None = None) -> dict[str, Any]:
    """For an image of `box` on a coarser grid. napari's coordinates are pixel centres."""
    size = mpp or 1.0
    corner = box[:2] if box else (0, 0)
    return {
        "scale": (size * downsample,) * 2,
        "translate": tuple(size * ((at + 0.5) * downsample - 0.5) for at in corner),
        "units": ("um" if mpp else "pixel",) * 2,
    }


def slide_layer(slide: Slide, result: "Result | None" = None) -> LayerData:
    """`result` is a stored one that the slide is being opened for."""
    overview = GrowingOverview(slide) if GrowingOverview.is_needed(slide) else None

    def reader_at(step: int) -> Callable[[Box], Rgb]:
        if overview and step >= overview.downsample:
            return partial(overview.read, downsample=step)
        return slide.at(step).read

    levels, handle = rgb_pyramid(slide.bounds, reader_at), Handle(slide, "slide", result)
    if overview:
        _redraw_while(overview.thread, handle)
    options = {
        "name": slide.name,
        "rgb": True,
        "multiscale": len(levels) > 1,
        "contrast_limits": (0, 255),
        "interpolation2d": "linear",
        "cache": False,  # Slides keep their own decoded tiles.
        "metadata": {HANDLE_KEY: handle},
        **placement(slide.mpp),
    }
    return levels if len(levels) > 1 else levels[0], options, "image"


def _redraw_while(filling: threading.Thread, handle: Handle) -> None:
    import napari
    from qtpy.QtCore import QTimer

    def redraw() -> None:
        is_filling = filling.is_alive()
        for layer in (x for x in viewer.layers if x.metadata.get(HANDLE_KEY) is handle):
            layer.data = list(layer.data)  # napari keeps its own copy of the coarsest level.
            if is_filling:
                QTimer.singleShot(_REDRAW_MS, redraw)

    if viewer := napari.current_viewer():
        QTimer.singleShot(_REDRAW_MS, redraw)
