"""Between napari's Shapes layers and outlines on a slide."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

Outline = NDArray[np.float64]
_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]


def in_slide_pixels(vertices: Any, shapes: Any, slide_layer: Any) -> Outline:
    """A shape's vertices as level-0 (x, y) from the slide's corner, whatever its layer's scale."""
    # Both transforms are affine, so three points pin down the whole map.
    origin, down, across = (
        np.asarray(slide_layer.world_to_data(shapes.data_to_world(point)))[-2:]
        for point in ((0, 0), (1, 0), (0, 1))
    )
    yx = np.asarray(vertices, np.float64)[:, -2:] @ np.array([down - origin, across - origin])
    outline: Outline = (yx + origin + 0.5)[:, ::-1]
    return outline


def outlines_of(shapes: Any, slide_layer: Any) -> list[Outline]:
    """Every shape that encloses an area. A freehand path is taken as closed."""
    outlines = []
    for vertices, kind in zip(shapes.data, shapes.shape_type, strict=True):
        points = in_slide_pixels(vertices, shapes, slide_layer)
        if kind == "ellipse":  # napari keeps the corners of its box.
            first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
            points = (
                points.mean(0) + first * np.cos(_ELLIPSE_ANGLES) + second * np.sin(_ELLIPSE_ANGLES)
            )
        if len(points) >= 3 and shapely.MultiPoint(points).convex_hull.area > 0:
            outlines.append(points)
    return outlines


def as_vertices(named: Iterable[tuple[shapely.Geometry, str]]) -> tuple[list[Outline], list[str]]:
    """Polygons for a Shapes layer at the slide's scale, cut apart at holes; and each one's name."""
    pending = [(part, name) for geometry, name in named for part in shapely.get_parts(geometry)]
    vertices, names = [], []
    while pending:
        polygon, name = pending.pop(0)
        if polygon.geom_type != "Polygon" or polygon.is_empty:
            continue
        if polygon.interiors:
            left, top, right, bottom = polygon.bounds
            cut_x = shapely.Polygon(polygon.interiors[0]).representative_point().x
            for half in (
                shapely.box(left, top, cut_x, bottom),
                shapely.box(cut_x, top, right, bottom),
            ):
                pending += [(part, name) for part in shapely.get_parts(polygon & half)]
        else:
            vertices.append(np.array(polygon.exterior.coords)[:-1, ::-1] - 0.5)
            names.append(name)
    return vertices, names
