"""napari colormaps for labels."""

from typing import Any

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.palette import grade_colours


def label_colours(colours: dict[int, str]) -> Any:
    """A napari colormap in which every other label is clear."""
    from napari.utils.colormaps import DirectLabelColormap

    clear: dict[Any, str] = dict.fromkeys((None, 0), "transparent")
    return DirectLabelColormap(color_dict=clear | colours)


def grade_colormap(marker: Marker) -> Any:
    """Labels are one more than the grade, so that 0 stays the background."""
    return label_colours({g + 1: colour for g, (_, colour) in grade_colours(marker).items()})
