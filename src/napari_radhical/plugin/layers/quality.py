"""The quality map as a napari layer."""

from napari_radhical.plugin.kinds import LayerData
from napari_radhical.plugin.layers.palette import label_colours
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.quality.quality_map import QualityMap
from napari_radhical.quality.reasons import REASON_COLOURS, REASONS


def quality_layer(quality: QualityMap) -> LayerData:
    """Its labels are places in `REASONS`."""
    lattice = quality.lattice
    colours = label_colours({REASONS.index(name): hue for name, hue in REASON_COLOURS.items()})
    place = placement(lattice.mpp, lattice.square_px, lattice.squares)
    options = {"name": "Quality map", "colormap": colours, "opacity": 0.4, **place}
    return quality.codes.copy(), options, "labels"
