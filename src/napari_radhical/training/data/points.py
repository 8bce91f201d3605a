"""Ground truth that marks each cell with a point, and a class or a type, read from CSV."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.errors import RadhicalError
from napari_radhical.spreadsheets import read_rows

_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")  # Before three digits it could mark thousands.
_SPELLINGS = {
    **dict.fromkeys(("negative", "neg", "0", "-", "unstained"), "negative"),
    **dict.fromkeys(
        ("positive", "pos", "+", "weak", "moderate", "strong", "1+", "2+", "3+"), "positive"
    ),
    **dict.fromkeys(("other", ""), "other"),
}


Points = NDArray[np.float64]  # a row of x and y each
UNKNOWN = -1
_TYPE_SPELLINGS = {
    **{name: code for code, name in enumerate(CELL_TYPES)},
    # One nucleus and its neighbours do not show whether epithelium is malignant.
    **dict.fromkeys(("tumor", "normal_epithelium"), CELL_TYPES.index("tumour")),
    **dict.fromkeys(("immune cells", "lymphocyte"), CELL_TYPES.index("immune")),
    **dict.fromkeys(("unknown", ""), UNKNOWN),
}


class TypedPoints(NamedTuple):
    xy: Points
    types: NDArray[np.int64]  # places in `CELL_TYPES`, or `UNKNOWN`

    @classmethod
    def none(cls) -> "TypedPoints":
        return cls(np.empty((0, 2)), np.empty(0, np.int64))


class MarkedCells(NamedTuple):
    xy: Points
    classes: NDArray[np.str_]  # negative, other, or any word for a positive cell

    def of(self, kind: str) -> Points:
        """The points of the `positive` cells, of the `negative` ones, or for `detection` of all."""
        if kind == "positive":
            return self.xy[~np.isin(self.classes, ("negative", "other"))]
        return self.xy[self.classes == "negative"] if kind == "negative" else self.xy

    def counts(self) -> tuple[int, int]:
        """The number of positive cells, and the number that are positive or negative."""
        positive = len(self.of("positive"))
        return positive, positive + len(self.of("negative"))

    def inside(self, roi: NDArray[np.bool_] | None) -> "MarkedCells":
        if roi is None:
            return self
        x, y = np.clip(self.xy.round().astype(int), 0, np.array(roi.shape[::-1]) - 1).T
        return MarkedCells(self.xy[roi[y, x]], self.classes[roi[y, x]])


def read_points(path: Path) -> MarkedCells:
    points, classes, rows = [], [], read_rows(path, ("x", "y"))
    has_decimal_commas = any(_DECIMAL_COMMA.search(r.cells[axis]) for r in rows for axis in "xy")
    for row in rows:
        where, name = f"{path}, line {row.line}", row.cells.get("class", "")
        try:
            point = [float(_DECIMAL_COMMA.sub(".", row.cells[axis])) for axis in "xy"]
        except ValueError:
            point = [math.nan]
        # Beside decimal commas, a point may mark thousands.
        is_ambiguous = has_decimal_commas and any("." in row.cells[axis] for axis in "xy")
        if row.is_too_long or is_ambiguous or not all(map(math.isfinite, point)):
            raise RadhicalError(f"{where}: x and y must be pixels, written like 1234.5.")
        if name.lower() not in _SPELLINGS:
            raise RadhicalError(f"{where}: {name!r} is no class. Use positive, negative or other.")
        points.append(point)
        classes.append(_SPELLINGS[name.lower()])
    return MarkedCells(np.array(points, np.float64).reshape(-1, 2), np.array(classes, str))


def has_types(path: Path) -> bool:
    return any("type" in row.cells for row in read_rows(path, ("x", "y"))[:1])


def read_typed_points(path: Path) -> TypedPoints:
    """From a table with the columns x and y, in pixels, and type."""
    types = []
    for row in read_rows(path, ("x", "y", "type")):
        if (name := row.cells["type"].lower()) not in _TYPE_SPELLINGS:
            raise RadhicalError(
                f"{path}, line {row.line}: {name!r} is no cell type. "
                f"Use {', '.join(CELL_TYPES)} or unknown."
            )
        types.append(_TYPE_SPELLINGS[name])
    return TypedPoints(read_points(path).xy, np.array(types, np.int64))
