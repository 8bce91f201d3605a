"""The squares of the quality map, and their stored form."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_radhical.geometry import Box

Codes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Run = tuple[int, int, int, int]  # row, first column, end column, code
SQUARE_UM = 16


def to_runs(codes: Codes, squares: Box) -> tuple[Run, ...]:
    """The stretches of one code, other than 0, in each row."""
    padded = np.pad(codes, ((0, 0), (1, 1)))
    rows, columns = np.nonzero(padded[:, 1:] != padded[:, :-1])
    values = padded[rows, columns + 1]
    starts = np.flatnonzero(values)
    runs = np.column_stack([rows[starts], columns[starts], columns[starts + 1], values[starts]])
    runs += (squares.top, squares.left, squares.left, 0)
    return tuple(map(tuple, runs.tolist()))


def grown(mask: Mask, squares: int) -> Mask:
    return np.asarray(cv2.dilate(mask.view(np.uint8), window(squares)), np.bool_)


def window(reach: int) -> Codes:
    return np.ones((2 * reach + 1,) * 2, np.uint8)


@dataclass(frozen=True)
class Lattice:
    """A box of the squares that start at a slide's corner. Points are level-0 pixels."""

    squares: Box
    square_px: float
    bounds: Box  # of the slide
    mpp: float

    def painted(self, runs: Iterable[Run]) -> Codes:
        codes, (top, left, _, _) = np.zeros(self.squares.shape, np.uint8), self.squares
        for row, start, stop, code in runs:
            codes[row - top, start - left : stop - left] = code
        return codes

    def index_of(self, x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.intp]:
        """Counted row by row. A point beyond the lattice has the nearest square."""
        height, width = self.squares.shape
        rows = ((y / self.square_px).astype(np.intp) - self.squares.top).clip(0, height - 1)
        columns = ((x / self.square_px).astype(np.intp) - self.squares.left).clip(0, width - 1)
        return np.asarray(rows * width + columns)

    def counts(self, index: NDArray[np.intp]) -> NDArray[np.float32]:
        counts = np.bincount(index, minlength=self.squares.area)
        return counts.astype(np.float32).reshape(self.squares.shape)

    def centres(self, mask: Mask) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Their x and y."""
        rows, columns = np.nonzero(mask)
        x, y = columns + self.squares.left + 0.5, rows + self.squares.top + 0.5
        return x * self.square_px, y * self.square_px

    def covered_by(self, area: shapely.Geometry) -> Mask:
        """The squares that an outline encloses, or passes near the middle of."""
        near = area.buffer(self.square_px / 2)
        left, top, right, bottom = near.bounds
        box = Box(int(top), int(left), int(bottom) + 1, int(right) + 1).scaled(1 / self.square_px)
        mask = np.zeros(self.squares.shape, np.bool_)
        mask[box.clipped(self.squares).within(self.squares)] = True
        mask[mask.copy()] = shapely.intersects_xy(near, *self.centres(mask))
        return mask

    def areas_mm2(self, mask: Mask) -> NDArray[np.float64]:
        """Of each of these squares. Those at the far edges reach past the slide."""
        width, height = (
            (edge - at + self.square_px / 2).clip(0, self.square_px)
            for at, edge in zip(self.centres(mask), self.bounds[:1:-1], strict=True)
        )
        return np.asarray(width * height * (self.mpp / 1000) ** 2)

    @property
    def at_slides_edge(self) -> Mask:
        inner = self.bounds.scaled(1 / self.square_px).grown(-1).clipped(self.squares)
        mask = np.ones(self.squares.shape, np.bool_)
        mask[inner.within(self.squares)] = False
        return mask
