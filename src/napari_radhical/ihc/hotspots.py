"""Where Ki67 is highest: a map of the local index, and its peaks."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.proportions import FEWEST_RELIABLE
from napari_radhical.geometry import Box

_BIN_UM = 32
_WIDEST_UM = 1100  # Cells spread thinner than this make no spot.
_FEWEST_FOR_MAP = 100
_HOTSPOT_COUNT = 3


class Hotspot(NamedTuple):
    box: Box  # level-0 pixels
    positive: int
    cells: int

    @property
    def percent(self) -> float:
        return 100 * self.positive / self.cells

    def to_json(self) -> dict[str, float]:
        counts = {"positive": self.positive, "cells": self.cells, "percent": self.percent}
        return {**self.box._asdict(), **counts}


@dataclass(frozen=True)
class CellDensity:
    """All cells and positive ones, counted in square bins of `bin_px` level-0 pixels."""

    cells: NDArray[np.float32]
    positive: NDArray[np.float32]
    bin_px: int
    bounds: Box

    @classmethod
    def of(
        cls,
        x: NDArray[np.floating],
        y: NDArray[np.floating],
        is_positive: NDArray[np.bool_],
        bounds: Box,
        mpp: float,
    ) -> "CellDensity":
        bin_px = round(_BIN_UM / mpp)
        grid = bounds.scaled(1 / bin_px)
        bins = bounds.bins_of(x, y, bin_px)
        cells, positive = (
            np.bincount(members, minlength=grid.area).reshape(grid.shape).astype(np.float32)
            for members in (bins, bins[is_positive])
        )
        return cls(cells, positive, bin_px, bounds)

    def heat_map(self) -> NDArray[np.float32]:
        """Percent positive among the nearest hundred or so cells; NaN away from any cell."""
        positive, cells, _ = self._smallest_windows(_FEWEST_FOR_MAP)
        is_near_cells = _window_sums(self.cells, 1) > 0
        heat = np.where(is_near_cells & (cells > 0), 100 * positive / cells.clip(min=1), np.nan)
        return heat.astype(np.float32)

    def hotspots(self) -> list[Hotspot]:
        """The hottest squares that hold enough cells and do not overlap, hottest first."""
        positive, cells, reach = self._smallest_windows(FEWEST_RELIABLE)
        rows, columns = np.nonzero((positive > 0) & (self.cells > 0))
        share, reach = positive[rows, columns] / cells[rows, columns], reach[rows, columns]
        spots: list[Hotspot] = []
        while len(spots) < _HOTSPOT_COUNT and len(share) and share.max() > 0:
            best = share.argmax()
            row, column = int(rows[best]), int(columns[best])
            box = Box.pixel(row, column).grown(int(reach[best])).scaled(self.bin_px)
            counts = int(positive[row, column]), int(cells[row, column])
            spots.append(Hotspot(box.clipped(self.bounds), *counts))
            share[np.maximum(abs(rows - row), abs(columns - column)) <= reach + reach[best]] = 0
        return spots

    def _smallest_windows(self, fewest: int) -> tuple[NDArray[np.float32], ...]:
        """Around each bin, the smallest square with enough cells: its counts, and its reach."""
        positive, cells, reaches = np.zeros((3, *self.cells.shape), np.float32)
        for reach in range(_WIDEST_UM // _BIN_UM // 2, 0, -1):
            total = _window_sums(self.cells, reach)
            enough = total >= fewest
            np.copyto(cells, total, where=enough)
            np.copyto(positive, _window_sums(self.positive, reach), where=enough)
            reaches[enough] = reach
        return positive, cells, reaches


def _window_sums(counts: NDArray[np.float32], reach: int) -> NDArray[np.float32]:
    size = (2 * reach + 1,) * 2
    sums = cv2.boxFilter(counts, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(sums, np.float32)
