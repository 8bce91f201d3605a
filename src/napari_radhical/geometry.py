"""Rectangles of pixels, and how one grid's pixels map to another's."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]


class Box(NamedTuple):
    """A rectangle of pixels. As in a slice, row `bottom` and column `right` lie outside it."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, y: NDArray[np.integer], x: NDArray[np.integer]) -> "Box":
        """The smallest box that holds all of these pixels."""
        return cls(int(y.min()), int(x.min()), int(y.max()) + 1, int(x.max()) + 1)

    @classmethod
    def pixel(cls, y: float, x: float) -> "Box":
        """The one-pixel box that holds this point."""
        top, left = math.floor(y), math.floor(x)
        return cls(top, left, top + 1, left + 1)

    @classmethod
    def enclosing(cls, boxes: Iterable["Box"]) -> "Box":
        top, left, bottom, right = zip(*boxes, strict=True)
        return cls(min(top), min(left), max(bottom), max(right))

    @property
    def shape(self) -> tuple[int, int]:
        top, left, bottom, right = self
        return bottom - top if bottom > top else 0, right - left if right > left else 0

    @property
    def area(self) -> int:
        return math.prod(self.shape)

    def grown(self, margin: int) -> "Box":
        top, left, bottom, right = self
        return Box(top - margin, left - margin, bottom + margin, right + margin)

    def clipped(self, to: "Box") -> "Box":
        top, left, bottom, right = self
        return Box(max(top, to[0]), max(left, to[1]), min(bottom, to[2]), min(right, to[3]))

    def scaled(self, factor: float) -> "Box":
        """The smallest box that covers this one on a grid `factor` times finer."""
        if isinstance(factor, int):
            return Box(self[0] * factor, self[1] * factor, self[2] * factor, self[3] * factor)
        top, left, bottom, right = (round(edge * factor, 6) for edge in self)
        return Box(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))

    def bins_of(
        self, x: NDArray[np.floating], y: NDArray[np.floating], bin_px: int
    ) -> NDArray[np.intp]:
        """The square that each point is in, counted row by row, of a box at the origin."""
        columns = self.scaled(1 / bin_px).right
        return (y / bin_px).astype(np.intp) * columns + (x / bin_px).astype(np.intp)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The slices that cut this box out of an array whose extent is `outer`."""
        top, left, (height, width) = self[0] - outer[0], self[1] - outer[1], self.shape
        return slice(top, top + height), slice(left, left + width)

    def holds(self, y: Indices, x: Indices) -> NDArray[np.bool_]:
        return (y >= self.top) & (y < self.bottom) & (x >= self.left) & (x < self.right)

    def meets(
        self, top: Indices, left: Indices, bottom: Indices, right: Indices
    ) -> NDArray[np.bool_]:
        """Which of many boxes overlap this one."""
        return (top < self.bottom) & (bottom > self.top) & (left < self.right) & (right > self.left)

    def tiles(self, height: int, width: int) -> Iterator["Box"]:
        """The `height` × `width` tiles that this box touches, row by row and not clipped to it.

        The grid of tiles starts at the origin, so overlapping boxes get the same tiles.
        """
        if self.area:
            for top in range(self.top - self.top % height, self.bottom, height):
                for left in range(self.left - self.left % width, self.right, width):
                    yield Box(top, left, top + height, left + width)


def expand_ranges(starts: Indices, counts: Indices) -> Indices:
    """Many ranges joined end to end: starts [2, 7] and counts [3, 2] give [2, 3, 4, 7, 8]."""
    offsets = starts - (np.cumsum(counts, dtype=np.int32) - counts)
    joined: Indices = np.repeat(offsets, counts) + np.arange(counts.sum(), dtype=np.int32)
    return joined
