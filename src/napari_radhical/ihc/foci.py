"""Where cells with intense, complete HER2 membranes lie together."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.her2 import FEWEST_IN_FOCUS
from napari_radhical.geometry import Box
from napari_radhical.ihc.hotspots import Hotspot

_BIN_UM = 48
# A bin is part of a focus with this many intense cells, if they are this share of its cells.
_FEWEST_IN_BIN, _LEAST_SHARE = 2, 0.25


@dataclass(frozen=True, eq=False)
class FocusFinder:
    """The counted cells in square bins. No cut-off changes it, so one serves a whole slider."""

    bins: NDArray[np.intp]  # of each cell, counted row by row
    cells: NDArray[np.intp]  # in each bin
    bin_px: int
    bounds: Box

    @classmethod
    def of(
        cls,
        x: NDArray[np.floating],
        y: NDArray[np.floating],
        counted: NDArray[np.bool_],
        bounds: Box,
        mpp: float,
    ) -> "FocusFinder":
        bin_px = round(_BIN_UM / mpp)
        grid = bounds.scaled(1 / bin_px)
        bins = bounds.bins_of(x, y, bin_px)
        return cls(bins, np.bincount(bins[counted], minlength=grid.area), bin_px, bounds)

    def foci(self, is_intense: NDArray[np.bool_]) -> tuple[Hotspot, ...]:
        """The largest first. `positive` is the number of a focus's intense cells."""
        intense = np.bincount(self.bins[is_intense], minlength=len(self.cells))
        dense = np.flatnonzero(intense >= _FEWEST_IN_BIN)
        dense = dense[intense[dense] >= _LEAST_SHARE * self.cells[dense]]
        if intense[dense].sum() < FEWEST_IN_FOCUS:
            return ()
        mask = np.zeros(self.bounds.scaled(1 / self.bin_px).shape, np.uint8)
        mask.flat[dense] = 1
        _, labels, extents, _ = cv2.connectedComponentsWithStats(mask)
        groups = np.asarray(labels, np.int32).ravel()[dense]
        positive, cells = (np.bincount(groups, counts[dense]) for counts in (intense, self.cells))
        foci = []
        for group in np.flatnonzero(positive >= FEWEST_IN_FOCUS):
            left, top, width, height, _ = extents[group].tolist()
            box = Box(top, left, top + height, left + width).scaled(self.bin_px)
            foci.append(Hotspot(box.clipped(self.bounds), int(positive[group]), int(cells[group])))
        return tuple(sorted(foci, key=lambda focus: -focus.positive))
