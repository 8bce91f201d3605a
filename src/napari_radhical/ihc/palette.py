"""Colours of the grades, after Okabe and Ito. Stained ones also darken as the grade rises."""

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.grading import UNMEASURED
from napari_radhical.ihc.scoring import LEFT_OUT
from napari_radhical.ihc.settings import Cutoffs, cutoffs_of

_BLUE, _YELLOW, _ORANGE, _DARK_RED, _PURPLE = "#3c9be0", "#f0e442", "#e68a00", "#d0101c", "#cc79a7"
_GREY, _PALE_GREY = "#505050", "#a8a8a8"
INCLUDED, EXCLUDED = "#00a86b", "#202020"  # regions
HOTSPOT, UNREAD, NUCLEUS = "#b0003a", "#ff00c8", "#ffe600"
TYPE_COLOURS = {"tumour": "#e6194b", "immune": "#00c8ff", "stroma": "#7fdc3c"}
TUMOUR_MAP = "#00b8a0"  # It stands out from eosin, haematoxylin and DAB alike.
LARGEST_OD = 1.5  # where histograms of the cells end


def grade_colours(marker: Marker) -> dict[int, tuple[str, str]]:
    """By grade: its name and its colour."""
    colours = (
        (_BLUE, _ORANGE)
        if len(marker.grades) == 2
        else (_BLUE, _YELLOW, _ORANGE, _DARK_RED, _PURPLE)
    )
    graded: dict[int, tuple[str, str]] = {
        grade: (name.replace("_", ", "), colours[grade]) for grade, name in enumerate(marker.grades)
    }
    graded[UNMEASURED] = "not measured", _GREY
    graded[LEFT_OUT] = "left out", _PALE_GREY
    return graded


def histogram_bands(marker: Marker, cutoffs: Cutoffs) -> tuple[list[float], list[str]]:
    """The cut-offs on a grader's density, and the colours of the bands between them."""
    if marker.is_membranous:
        return [cutoffs.membrane_intense], [_YELLOW, _DARK_RED]
    colours = [colour for _, colour in grade_colours(marker).values()]
    return [getattr(cutoffs, name) for name in cutoffs_of(marker)], colours
