"""What QuPath, ImageScope and ASAP draw on a slide, as shapes with the names of their classes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry import shape

from napari_radhical.errors import RadhicalError

# Where coordinates count from: the scanned area's corner, as in QuPath, or the whole plane's.
Origin = Literal["bounds", "plane"]
OUR_MEMBER = "radhical"  # of a FeatureCollection
HOTSPOT_CLASS = "Hotspot"
_LARGEST_BYTES = 4 * 2**30
_CELL_OBJECTS = ("detection", "cell", "PathDetectionObject", "PathCellObject")
_PASSED_OVER = ("tile", "PathTileObject", "root", "PathRootObject")
_IMAGESCOPE_AREAS, _IMAGESCOPE_ELLIPSE = ("0", "1", "2"), "2"


class Shape(NamedTuple):
    name: str
    geometry: shapely.Geometry
    is_cell: bool = False


class Annotations(NamedTuple):
    shapes: list[Shape]
    origin: Origin


@np.errstate(invalid="ignore")  # A corner that is NaN gets our message, without a warning too.
def read_annotations(path: str | Path, origin: Origin | None = None) -> Annotations:
    """The origin is the one given, or the one that the file states, or its program's usual one."""
    path = Path(path)
    is_xml = path.suffix.lower() == ".xml"
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise RadhicalError(f"{path}: it is over 4 GB, the limit. Export fewer objects.")
        if is_xml:
            found = Annotations(list(_xml_shapes(ElementTree.parse(path).getroot())), "plane")
        else:
            found = from_geojson(json.loads(path.read_bytes(), object_hook=_compacted))
    except OSError as error:
        raise RadhicalError(f"{path}: cannot be read ({error.strerror}). Check it.") from error
    except (
        *(ValueError, LookupError, TypeError, AttributeError, RecursionError),
        *(ElementTree.ParseError, shapely.errors.ShapelyError),
    ) as error:
        kind = "ImageScope or ASAP XML" if is_xml else "GeoJSON"
        raise RadhicalError(f"{path}: this is not {kind} ({error}). Export it again.") from error
    return found._replace(origin=origin or found.origin)


def from_geojson(document: Any) -> Annotations:
    ours = document.get(OUR_MEMBER, {}) if isinstance(document, dict) else {}
    return Annotations(
        list(_shapes(document)), "plane" if ours.get("origin") == "plane" else "bounds"
    )


def valid(geometry: shapely.Geometry) -> shapely.Geometry:
    """As an area that does not cross itself. One that is such already is left exactly as it is."""
    if isinstance(geometry, shapely.Polygon | shapely.MultiPolygon) and geometry.is_valid:
        return geometry
    return shapely.make_valid(_finite(geometry), method="structure", keep_collapsed=False)


def union_of(areas: Any) -> shapely.Geometry:
    """Areas that touch no other are only gathered, which is many times faster than merging them."""
    return shapely.disjoint_subset_union_all(areas)


def _finite(geometry: shapely.Geometry) -> shapely.Geometry:
    """Making it valid would silently drop such a corner, or the whole shape."""
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("a coordinate is not a number")
    return geometry


def _compacted(node: dict[str, Any]) -> Any:
    """Each feature becomes shapes as it is parsed: as lists, a million cells would fill memory."""
    return list(_shapes(node)) if node.get("type") == "Feature" else node


def _shapes(node: Any) -> Iterator[Shape]:
    if isinstance(node, Shape):
        yield node
        return
    if isinstance(node, list) or "features" in node:
        for child in node if isinstance(node, list) else node["features"]:
            yield from _shapes(child)
        return
    properties = node.get("properties") or {}
    yield from _shapes(properties.get("childObjects", []))
    kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
    drawn = node.get("nucleusGeometry") or node.get("geometry", node)
    if kind in _PASSED_OVER or not drawn:
        return
    geometry, is_cell = _finite(shape(drawn)), kind in _CELL_OBJECTS
    if not is_cell and shapely.get_dimensions(geometry) == 2:
        geometry = valid(geometry)
    if geometry.area or (is_cell and shapely.get_dimensions(geometry) == 2):
        named = properties.get("classification") or (not is_cell and properties.get("name")) or ""
        if isinstance(named, dict):
            named = named.get("name") or ": ".join(named.get("names", ()))
        yield Shape(str(named), geometry, is_cell)


def _xml_shapes(root: ElementTree.Element) -> Iterator[Shape]:
    if root.tag not in ("ASAP_Annotations", "Annotations"):
        raise ValueError(f"it starts with <{root.tag}>")
    read = _asap_shapes if root.tag == "ASAP_Annotations" else _imagescope_shapes
    for annotation in root.iter("Annotation"):
        yield from (found for found in read(annotation) if found.geometry.area)


def _points(vertices: Iterator[ElementTree.Element]) -> list[list[float]]:
    """Under some locales both programs write decimal commas."""
    return [[float(vertex.attrib[axis].replace(",", ".")) for axis in "XY"] for vertex in vertices]


def _asap_shapes(annotation: ElementTree.Element) -> Iterator[Shape]:
    points = _points(annotation.iter("Coordinate"))
    if annotation.get("Type", "").lower() in ("polygon", "spline", "rectangle") and len(points) > 2:
        group = annotation.get("PartOfGroup", "None")
        yield Shape("" if group == "None" else group, valid(shapely.Polygon(points)))


def _imagescope_shapes(layer: ElementTree.Element) -> Iterator[Shape]:
    """The negative pen cuts holes in its layer's regions; with none around it, it excludes."""
    drawn: dict[bool, list[Shape]] = {False: [], True: []}
    for region in layer.iter("Region"):
        points, kind = _points(region.iter("Vertex")), region.get("Type", "0")
        if kind not in _IMAGESCOPE_AREAS or len(points) < (3 if kind == "0" else 2):
            continue
        left, top, right, bottom = shapely.MultiPoint(points).bounds
        if kind == _IMAGESCOPE_ELLIPSE:
            circle = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(0.5, quad_segs=32)
            area = affinity.scale(circle, right - left, bottom - top)
        else:
            area = (
                shapely.Polygon(points)
                if len(points) > 2
                else shapely.box(left, top, right, bottom)
            )
        name = layer.get("Name") or region.get("Text", "")
        drawn[region.get("NegativeROA") == "1"].append(Shape(name, valid(area)))
    kept, holes = (shapely.STRtree([shape.geometry for shape in some]) for some in drawn.values())
    for name, area, _ in drawn[False]:
        near = holes.geometries[holes.query(area, "intersects")]
        yield Shape(name, valid(area - union_of(near[~shapely.covers(near, area)])))
    for hole in drawn[True]:
        if not len(kept.query(hole.geometry, "intersects")):
            yield hole._replace(name="Exclude")
