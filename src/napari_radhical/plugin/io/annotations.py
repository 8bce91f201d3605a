"""Annotations that napari itself was asked to open."""

from pathlib import Path

import napari

from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.palette import INCLUDED, NUCLEUS
from napari_radhical.plugin.kinds import NO_LAYERS, LayerData
from napari_radhical.plugin.layers.shapes import as_vertices
from napari_radhical.plugin.layers.slides import HANDLE_KEY
from napari_radhical.slides.annotations import read_annotations

_MOST_SHAPES = 5000


def annotation_layers(path: Path) -> list[LayerData]:
    """They go to the slide that is open. With none, they are plain shapes, in pixels."""
    viewer = napari.current_viewer()
    if viewer and any(layer.metadata.get(HANDLE_KEY) for layer in viewer.layers):
        from napari_radhical.plugin.context import PluginContext

        PluginContext.of(viewer).importer.load(path)
        return NO_LAYERS
    shapes = read_annotations(path).shapes
    if not 0 < len(shapes) <= _MOST_SHAPES:
        raise RadhicalError(
            f"{path}: it outlines {len(shapes):,} areas. Without its slide open, "
            f"1 to {_MOST_SHAPES:,} can be shown."
        )
    layers: list[LayerData] = []
    for is_cell, (name, colour) in enumerate((("regions", INCLUDED), ("cells", NUCLEUS))):
        if some := [(shape.geometry, shape.name) for shape in shapes if shape.is_cell == is_cell]:
            vertices, names = as_vertices(some)
            options = {
                "name": f"{path.stem} {name}",
                "shape_type": "polygon",
                "features": {"class": names},
                "edge_color": colour,
                "face_color": f"{colour}40",
            }
            layers.append((vertices, options, "shapes"))
    return layers
