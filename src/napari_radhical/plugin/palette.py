"""Colours of the grades, from Okabe and Ito's set. They also darken as the grade rises."""

from typing import Any

from napari_radhical.clinical.assessment import CLASSES
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.grading import UNMEASURED

_BLUE, _YELLOW, _ORANGE, _DARK_RED, _PURPLE = "#3c9be0", "#f0e442", "#e68a00", "#a50f15", "#cc79a7"
_GREY = "#808080"
OUTLINE = "#ffe600"


def grade_colours(marker: Marker) -> dict[int, tuple[str, str]]:
    """By grade: its name and its colour."""
    stained = (_ORANGE,) if marker == "ki67" else (_YELLOW, _ORANGE, _DARK_RED, _PURPLE)
    names: list[str] = [name.replace("_", ", ") for name in CLASSES[marker]]
    colours = (_BLUE, *stained)
    graded = {grade: (name, colours[grade]) for grade, name in enumerate(names)}
    graded[UNMEASURED] = "not measured", _GREY
    return graded


def label_colours(colours: dict[int, str]) -> Any:
    """A napari colormap in which every other label is clear."""
    from napari.utils.colormaps import DirectLabelColormap

    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **colours})


def grade_colormap(marker: Marker) -> Any:
    """Labels are one more than the grade, so that 0 stays the background."""
    return label_colours({g + 1: colour for g, (_, colour) in grade_colours(marker).items()})
