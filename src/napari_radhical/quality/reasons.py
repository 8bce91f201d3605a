"""Why a square of a slide, and each cell in it, is left out. A code of 0 means that it is not."""

from napari_radhical.quality.names import ARTEFACTS

REASONS = (*ARTEFACTS, "lost_focus", "marked_unusable")  # as in cells.csv and summary.json
REASON_TEXTS = tuple(reason.replace("_", " ") for reason in REASONS)
LOST_FOCUS, MARKED_UNUSABLE = REASONS.index("lost_focus"), REASONS.index("marked_unusable")
REASON_COLOURS = {
    "pen": "#ff00c8",
    "ink": "#9b30ff",
    "fold": "#ff7a00",
    "hair": "#00d000",
    "debris": "#c8d400",
    "graphics": "#00d5ff",
    "lost_focus": "#ffc400",
    "marked_unusable": "#ff3030",
}
