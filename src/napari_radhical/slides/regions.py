"""The part of a slide that counts: outlines to include, less outlines to exclude."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry import mapping, shape

from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box

_EXCLUDING_CLASSES = ("exclude", "ignore")
_NOT_TUMOUR = (
    *("stroma", "necro", "immune", "lympho", "normal", "benign", "dcis", "lcis", "in situ"),
    *("artefact", "artifact", "fat", "adipose", "other", "non-tum", "non tum", "control"),
)
_CELL_OBJECTS = ("detection", "cell", "PathDetectionObject", "PathCellObject")


@dataclass(frozen=True)
class Region:
    """Polygons in level-0 pixels, (x, y) from the slide's corner. None to include means all."""

    include: tuple[shapely.Geometry, ...] = ()
    exclude: tuple[shapely.Geometry, ...] = ()

    @classmethod
    def from_outlines(
        cls, include: Iterable[ArrayLike] = (), exclude: Iterable[ArrayLike] = ()
    ) -> "Region":
        """From lists of (x, y) corners. An outline may cross itself, as drawn ones do."""
        return cls(*(tuple(_valid(shapely.Polygon(xy)) for xy in of) for of in (include, exclude)))

    @classmethod
    def from_box(cls, box: Box) -> "Region":
        return cls((rectangle(box),))

    @classmethod
    def from_geojson(cls, document: Any, excluding: tuple[str, ...] = ()) -> "Region":
        """Features whose class starts with Exclude, Ignore or one of `excluding` are left out."""
        include: list[shapely.Geometry] = []
        exclude: list[shapely.Geometry] = []
        for name, geometry in _areas(document):
            left_out = name.lower().startswith(_EXCLUDING_CLASSES + excluding)
            (exclude if left_out else include).append(geometry)
        return cls(tuple(include), tuple(exclude))

    def to_geojson(self) -> dict[str, Any]:
        features = [
            {
                "type": "Feature",
                "geometry": mapping(geometry),
                "properties": {"objectType": "annotation", "classification": {"name": name}},
            }
            for name, geometries in (("Include", self.include), ("Exclude", self.exclude))
            for geometry in geometries
        ]
        return {"type": "FeatureCollection", "features": features}

    def on(self, bounds: Box) -> shapely.Geometry:
        """What counts of a slide with these bounds."""
        included, excluded = self._unions
        whole = rectangle(bounds)
        return (included & whole if self.include else whole) - excluded

    def holds(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.bool_]:
        included, excluded = self._unions
        inside = np.ones(len(x), bool)
        if self.include:
            inside &= shapely.intersects_xy(included, x, y)
        if self.exclude:
            inside &= ~shapely.intersects_xy(excluded, x, y)
        return inside

    @cached_property
    def _unions(self) -> tuple[shapely.Geometry, shapely.Geometry]:
        unions = shapely.union_all(self.include), shapely.union_all(self.exclude)
        shapely.prepare(unions)
        return unions


def read_region(path: str | Path, excluding: tuple[str, ...] = ()) -> Region:
    """The annotations of a GeoJSON file, as QuPath exports them."""
    try:
        region = Region.from_geojson(json.loads(Path(path).read_bytes()), excluding)
    except OSError as error:
        raise RadhicalError(f"{path}: cannot be read ({error.strerror}). Check it.") from error
    except (ValueError, KeyError, TypeError, AttributeError, shapely.errors.ShapelyError) as error:
        raise RadhicalError(f"{path}: this is not GeoJSON ({error}). Export it again.") from error
    if not (region.include or region.exclude):
        raise RadhicalError(f"{path}: it outlines no area. Export annotations with closed shapes.")
    return region


def read_tumour_region(path: str | Path) -> Region:
    """Like `read_region`, but what is classed as other than invasive tumour is left out."""
    return read_region(path, _NOT_TUMOUR)


def rectangle(box: Box) -> shapely.Geometry:
    return shapely.box(box.left, box.top, box.right, box.bottom)


def _valid(geometry: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def _areas(node: Any) -> Iterator[tuple[str, shapely.Geometry]]:
    """Each annotation that encloses something, with the name of its class."""
    if isinstance(node, list) or "features" in node:
        for child in node if isinstance(node, list) else node["features"]:
            yield from _areas(child)
        return
    properties = node.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
    if kind in _CELL_OBJECTS or not node.get("geometry", node):
        return
    geometry = shape(node.get("geometry", node))
    if shapely.get_dimensions(geometry) == 2 and (valid := _valid(geometry)).area:
        named = properties.get("classification") or properties.get("name") or ""
        yield named if isinstance(named, str) else named.get("name") or named["names"][0], valid
