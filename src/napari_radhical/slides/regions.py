"""The part of a slide that counts: outlines to include, less outlines to exclude."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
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
    from_geojson,
    read_annotations,
    union_of,
    valid,
)

_EXCLUDING_CLASSES = ("exclude", "ignore")
Named = tuple[shapely.Geometry, str]  # an area and its class
_NOT_TUMOUR = (
    *("stroma", "necro", "immune", "lympho", "normal", "benign", "dcis", "lcis", "in situ"),
    *("artefact", "artifact", "fat", "adipose", "other", "non-tum", "non tum", "control"),
)


@dataclass(frozen=True, eq=False)
class Region:
    """The part of a slide that counts: areas to include, less areas to exclude.

    Coordinates are level-0 pixels, (x, y) from the slide's corner. With nothing included, the
    whole slide is. Two regions are equal when their areas and classes are, in whatever order
    those and their corners are listed.

    Examples
    --------
    >>> square = [(0, 0), (100, 0), (100, 100), (0, 100)]
    >>> Region.from_outlines(include=[square]).include[0].area
    10000.0
    """

    include: tuple[shapely.Geometry, ...] = ()
    exclude: tuple[shapely.Geometry, ...] = ()
    origin: Origin = "bounds"
    names: tuple[str, ...] = ()  # the classes of what is included, then of what is excluded

    def __post_init__(self) -> None:
        for role in ("include", "exclude"):  # A valid area is stored, and read back, unchanged.
            object.__setattr__(self, role, tuple(map(valid, getattr(self, role))))

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Region) and self.sha256 == other.sha256)

    def __hash__(self) -> int:
        return hash(self.sha256)

    @cached_property
    def sha256(self) -> str:
        entries = []
        for role, named in zip(("include", "exclude"), self.by_role(), strict=True):
            parts, owners = shapely.get_parts([area for area, _ in named], return_index=True)
            corners = shapely.to_wkb(shapely.normalize(parts), hex=True, byte_order=1)
            is_area = shapely.area(parts) > 0
            pairs = zip(owners[is_area], corners[is_area], strict=True)
            entries += [(role, named[owner][1], wkb) for owner, wkb in pairs]
        return hashlib.sha256(json.dumps([self.origin, sorted(entries)]).encode()).hexdigest()

    @property
    def has_outlines(self) -> bool:
        return bool(self.include or self.exclude)

    @classmethod
    def from_outlines(
        cls, include: Iterable[ArrayLike] = (), exclude: Iterable[ArrayLike] = ()
    ) -> "Region":
        """From lists of (x, y) corners. An outline may cross itself, as drawn ones do."""
        return cls(tuple(map(shapely.Polygon, include)), tuple(map(shapely.Polygon, exclude)))

    @classmethod
    def from_box(cls, box: Box) -> "Region":
        return cls((rectangle(box),))

    @classmethod
    def from_geojson(cls, document: Any) -> "Region":
        return cls.of(from_geojson(document))

    @classmethod
    def of(cls, annotations: Annotations) -> "Region":
        """Shapes whose class starts with Exclude or Ignore are left out."""
        by_exclusion: dict[bool, list[Named]] = {False: [], True: []}
        for shape in annotations.shapes:
            if not shape.is_cell and shape.name != HOTSPOT_CLASS:
                plain = re.sub("^(Include|Exclude)($|: )", "", shape.name)
                is_excluded = shape.name.lower().startswith(_EXCLUDING_CLASSES)
                by_exclusion[is_excluded].append((shape.geometry, plain))
        return cls.from_named(by_exclusion[False], by_exclusion[True], annotations.origin)

    @classmethod
    def from_named(
        cls, include: list[Named], exclude: list[Named], origin: Origin = "bounds"
    ) -> "Region":
        kept, left_out = (tuple(area for area, _ in named) for named in (include, exclude))
        return cls(kept, left_out, origin, tuple(name for _, name in include + exclude))

    def named(self) -> list[Named]:
        """What is included, then what is excluded, each with its class."""
        return list(zip_longest(self.include + self.exclude, self.names, fillvalue=""))

    def by_role(self) -> tuple[list[Named], list[Named]]:
        """Like `named`, with the included and the excluded apart."""
        named = self.named()
        return named[: len(self.include)], named[len(self.include) :]

    @cached_property
    def for_scoring(self) -> "Region":
        """With every area that is classed as other than invasive tumour excluded."""
        include, exclude = self.by_role()
        tumour: list[Named] = []
        other: list[Named] = []
        for area, name in include:
            (other if name.lower().startswith(_NOT_TUMOUR) else tumour).append((area, name))
        return self.from_named(tumour, other + exclude, self.origin) if other else self

    def joined(self, other: "Region") -> "Region":
        """With another's outlines too. One that both have is kept once."""
        include, exclude = (
            list({(shapely.normalize(a).wkb, name): (a, name) for a, name in own + added}.values())
            for own, added in zip(self.by_role(), other.by_role(), strict=True)
        )
        return self.from_named(include, exclude, self.origin)

    def placed(self, corner: tuple[int, int]) -> "Region":
        """On a slide whose scanned area starts at this (x, y) of the whole plane."""
        if self.origin == "bounds":
            return self
        include, exclude = (
            tuple(affinity.translate(area, -corner[0], -corner[1]) for area in areas)
            for areas in (self.include, self.exclude)
        )
        return Region(include, exclude, "bounds", self.names)

    @cached_property
    def geojson(self) -> str:
        """A FeatureCollection on one line. It is kept, as many outlines are slow to write."""
        features = []
        for index, (geometry, name) in enumerate(self.named()):
            role = "Include" if index < len(self.include) else "Exclude"
            classification = {"name": f"{role}: {name}" if name else role}
            properties = {"objectType": "annotation", "classification": classification}
            features.append(
                {"type": "Feature", "geometry": mapping(geometry), "properties": properties}
            )
        about = {OUR_MEMBER: {"origin": self.origin}} if self.origin == "plane" else {}
        collection = {"type": "FeatureCollection", **about, "features": features}
        return json.dumps(collection, separators=(",", ":"))

    def to_geojson(self) -> dict[str, Any]:
        return dict(json.loads(self.geojson))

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
        unions = union_of(self.include), union_of(self.exclude)
        shapely.prepare(unions)
        return unions


def read_region(path: str | Path, origin: Origin | None = None) -> Region:
    """Read the outlines in QuPath's GeoJSON, or in ImageScope's or ASAP's XML.

    The region keeps each outline's class. `score` then leaves out those that are not tumour, such
    as Stroma, exactly as it does when it is given the path.

    Parameters
    ----------
    path
        The file of annotations.
    origin
        Where its coordinates count from: `bounds`, the scanned area's corner, or `plane`, that of
        the scanner's whole plane. The default is the one that its program uses.

    Examples
    --------
    >>> len(read_region("tumour.geojson").include)
    1
    """
    region = Region.of(read_annotations(path, origin))
    if not region.has_outlines:
        raise RadhicalError(
            f"{path}: it outlines no area. Export annotations with closed shapes; "
            "cells are imported with --detections."
        )
    return region


def as_region(given: Region | str | Path | dict[str, Any] | None) -> Region:
    """From whatever a caller may hold: a region, a file, parsed GeoJSON, or nothing."""
    if isinstance(given, str | Path):
        return read_region(given)
    return given if isinstance(given, Region) else Region.from_geojson(given or [])


def rectangle(box: Box) -> shapely.Geometry:
    return shapely.box(box.left, box.top, box.right, box.bottom)
