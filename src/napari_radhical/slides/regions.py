"""The part of a slide that counts: outlines to include, less outlines to exclude."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import affinity
from shapely.geometry import mapping

from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.slides.annotations import (
    HOTSPOT_CLASS,
    OUR_MEMBER,
    Annotations,
    Origin,
    Shape,
    from_geojson,
    read_annotations,
    valid,
)

_EXCLUDING_CLASSES = ("exclude", "ignore")
NOT_TUMOUR = (
    *("stroma", "necro", "immune", "lympho", "normal", "benign", "dcis", "lcis", "in situ"),
    *("artefact", "artifact", "fat", "adipose", "other", "non-tum", "non tum", "control"),
)


@dataclass(frozen=True)
class Region:
    """Polygons in level-0 pixels, (x, y) from the slide's corner. None to include means all."""

    include: tuple[shapely.Geometry, ...] = ()
    exclude: tuple[shapely.Geometry, ...] = ()
    origin: Origin = "bounds"
    names: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def from_outlines(
        cls, include: Iterable[ArrayLike] = (), exclude: Iterable[ArrayLike] = ()
    ) -> "Region":
        """From lists of (x, y) corners. An outline may cross itself, as drawn ones do."""
        kept, left_out = (
            tuple(valid(shapely.Polygon(xy)) for xy in of) for of in (include, exclude)
        )
        return cls(kept, left_out)

    @classmethod
    def from_box(cls, box: Box) -> "Region":
        return cls((rectangle(box),))

    @classmethod
    def from_geojson(cls, document: Any) -> "Region":
        return cls.of(from_geojson(document))

    @classmethod
    def of(cls, annotations: Annotations, excluding: tuple[str, ...] = ()) -> "Region":
        """Shapes whose class starts with Exclude, Ignore or one of `excluding` are left out."""
        by_exclusion: dict[bool, list[Shape]] = {False: [], True: []}
        for shape in annotations.shapes:
            if not shape.is_cell and shape.name != HOTSPOT_CLASS:
                name = shape.name.lower()
                by_exclusion[name.startswith(_EXCLUDING_CLASSES + excluding)].append(shape)
        include, exclude = (tuple(s.geometry for s in some) for some in by_exclusion.values())
        names = (shape.name for some in by_exclusion.values() for shape in some)
        plain = (re.sub("^(Include|Exclude)($|: )", "", name) for name in names)
        return cls(include, exclude, annotations.origin, tuple(plain))

    def named(self) -> list[tuple[shapely.Geometry, str]]:
        """What is included, then what is excluded, each with its class."""
        return list(zip_longest(self.include + self.exclude, self.names, fillvalue=""))

    def placed(self, corner: tuple[int, int]) -> "Region":
        """On a slide whose scanned area starts at this (x, y) of the whole plane."""
        if self.origin == "bounds":
            return self
        include, exclude = (
            tuple(affinity.translate(area, -corner[0], -corner[1]) for area in areas)
            for areas in (self.include, self.exclude)
        )
        return Region(include, exclude, "bounds", self.names)

    def to_geojson(self) -> dict[str, Any]:
        features = []
        for index, (geometry, name) in enumerate(self.named()):
            role = "Include" if index < len(self.include) else "Exclude"
            classification = {"name": f"{role}: {name}" if name else role}
            properties = {"objectType": "annotation", "classification": classification}
            features.append(
                {"type": "Feature", "geometry": mapping(geometry), "properties": properties}
            )
        about = {OUR_MEMBER: {"origin": self.origin}} if self.origin == "plane" else {}
        return {"type": "FeatureCollection", **about, "features": features}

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


def read_region(path: str | Path, origin: Origin | None = None) -> Region:
    """The outlines in QuPath's GeoJSON, or in ImageScope's or ASAP's XML."""
    return _read(path, origin, ())


def read_tumour_region(path: str | Path, origin: Origin | None = None) -> Region:
    """Like `read_region`, but what is classed as other than invasive tumour is left out."""
    return _read(path, origin, NOT_TUMOUR)


def _read(path: str | Path, origin: Origin | None, excluding: tuple[str, ...]) -> Region:
    region = Region.of(read_annotations(path, origin), excluding)
    if not (region.include or region.exclude):
        raise RadhicalError(
            f"{path}: it outlines no area. Export annotations with closed shapes; "
            "cells are imported with --detections."
        )
    return region


def rectangle(box: Box) -> shapely.Geometry:
    return shapely.box(box.left, box.top, box.right, box.bottom)
