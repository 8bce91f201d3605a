"""Between napari's Shapes layers and outlines on a slide."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_radhical.slides.regions import Named

Outline = NDArray[np.float64]
_ELLIPSE_ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)[:, None]


def in_slide_pixels(vertices: Any, shapes: Any, slide_layer: Any) -> Outline:
    """A shape's vertices as level-0 (x, y) from the slide's corner, whatever its layer's scale."""
    return _to_slide(shapes, slide_layer)(vertices)


def _to_slide(shapes: Any, slide_layer: Any) -> Callable[[Any], Outline]:
    # Both transforms are affine, so three points pin down the whole map.
    origin, down, across = (
        np.asarray(slide_layer.world_to_data(shapes.data_to_world(point)))[-2:]
        for point in ((0, 0), (1, 0), (0, 1))
    )
    axes = np.array([down - origin, across - origin])
    return lambda yx: (np.asarray(yx, np.float64)[:, -2:] @ axes + origin + 0.5)[:, ::-1]


def areas_of(shapes: Any, slide_layer: Any) -> list[Named]:
    """Every shape that encloses an area, with its class. A freehand path is taken as closed."""
    areas, to_slide = [], _to_slide(shapes, slide_layer)
    names = shapes.features.get("class", [""] * shapes.nshapes)
    for vertices, kind, name in zip(shapes.data, shapes.shape_type, names, strict=False):
        points = to_slide(vertices)
        if kind == "ellipse":  # napari keeps the corners of its box.
            first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
            points = (
                points.mean(0) + first * np.cos(_ELLIPSE_ANGLES) + second * np.sin(_ELLIPSE_ANGLES)
            )
        if len(points) >= 3 and (area := shapely.Polygon(points)).convex_hull.area > 0:
            areas.append((area, name if isinstance(name, str) else ""))
    return areas


def as_vertices(named: Iterable[Named]) -> tuple[list[Outline], list[str]]:
    """Polygons for a Shapes layer at the slide's scale, and each one's name."""
    pieces = [(piece, name) for area, name in named for piece in _without_holes(area)]
    vertices = [shapely.get_coordinates(piece)[:-1, ::-1] - 0.5 for piece, _ in pieces]
    return vertices, [name for _, name in pieces]


def _without_holes(area: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """napari's polygons have no holes. Each cut, through the middle hole, halves their number."""
    for polygon in shapely.get_parts(area):
        if polygon.geom_type != "Polygon" or polygon.is_empty:
            continue
        if not len(holes := shapely.get_rings(polygon)[1:]):
            yield polygon
            continue
        left, top, right, bottom = polygon.bounds
        middle = holes[np.argsort(shapely.bounds(holes)[:, 0])[len(holes) // 2]]
        cut_x = shapely.Polygon(middle).representative_point().x
        for half in (shapely.box(left, top, cut_x, bottom), shapely.box(cut_x, top, right, bottom)):
            yield from _without_holes(polygon & half)
