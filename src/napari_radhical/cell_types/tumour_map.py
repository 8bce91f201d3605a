"""Where on a slide the tumour lies, from the types of its cells."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_radhical.cell_types.calls import IMMUNE
from napari_radhical.cell_types.names import TUMOUR
from napari_radhical.geometry import Box
from napari_radhical.slides.regions import Region

Mask = NDArray[np.bool_]
_BIN_UM = 8
_MOST_BINS, _LONGEST_SIDE_BINS = 4_000_000, 8192  # On a larger slide, bins are larger.
# A tumour cell belongs to a nest when this share of its neighbours are tumour too.
_NEIGHBOURHOOD_UM, _LEAST_SHARE = 16, 0.4
_FEWEST_CELLS_IN_NEST = 5
_NEST_GAP_UM, _BED_GAP_UM = 40, 200  # the widest gaps that are bridged
_EDGE_UM = 8  # how far a nest reaches past the centres of its outer cells
_AROUND_UM = 500
_TISSUE_GAP_UM = 150  # A wider gap between nuclei is taken for glass or fat.
_SMALLEST_AREA_MM2 = 0.01  # for a density


class Composition(NamedTuple):
    """An H&E slide's figures, under their names in summary.json. None where there is too little."""

    tumour_cellularity_percent: float | None  # of all nuclei in the region
    tumour_area_mm2: float  # of the tumour bed
    lymphocytes_per_mm2_in_tumour: float | None
    lymphocytes_per_mm2_around_tumour: float | None

    def sentences(self) -> list[str]:
        if self.tumour_cellularity_percent is None:
            return []
        densities = {
            "in": self.lymphocytes_per_mm2_in_tumour,
            "around": self.lymphocytes_per_mm2_around_tumour,
        }
        known = [
            f"{value:,.0f} {where} it" for where, value in densities.items() if value is not None
        ]
        return [
            f"Tumour cellularity {self.tumour_cellularity_percent:.0f}%.",
            f"Tumour bed {self.tumour_area_mm2:.2f} mm².",
            *([f"Lymphocytes per mm²: {', '.join(known)}."] if known else []),
        ]


@dataclass(frozen=True, eq=False)
class TumourMap:
    """Cells counted in square bins of `bin_px` level-0 pixels, from the slide's corner."""

    bins: NDArray[np.intp]  # of each cell, counted row by row
    codes: NDArray[np.uint8]  # of each cell's type
    bin_px: int
    bounds: Box
    mpp: float

    @classmethod
    def of(
        cls,
        x: NDArray[np.floating],
        y: NDArray[np.floating],
        codes: NDArray[np.uint8],
        bounds: Box,
        mpp: float,
    ) -> "TumourMap":
        limits = math.sqrt(bounds.area / _MOST_BINS), max(bounds.shape) / _LONGEST_SIDE_BINS
        bin_px = math.ceil(max(round(_BIN_UM / mpp), *limits))
        return cls(bounds.bins_of(x, y, bin_px), codes, bin_px, bounds, mpp)

    @cached_property
    def nests(self) -> Mask:
        """Groups of tumour cells that lie close together. A duct is one of these."""
        tumour, sigma = self._counts(self.codes == TUMOUR), _NEIGHBOURHOOD_UM / self._bin_um
        near, everyone = (cv2.GaussianBlur(c, (0, 0), sigma) for c in (tumour, self._counts()))
        groups = self._bridged(
            (tumour > 0) & (near >= _LEAST_SHARE * everyone), _NEST_GAP_UM, _EDGE_UM
        )
        count, found = cv2.connectedComponents(groups.view(np.uint8))
        labels = np.asarray(found, np.int32)
        cells = np.bincount(labels.ravel()[self.bins[self.codes == TUMOUR]], minlength=count)
        return np.asarray(np.append(False, cells[1:] >= _FEWEST_CELLS_IN_NEST)[labels])

    @cached_property
    def bed(self) -> Mask:
        """The nests with the stroma between them, as a pathologist would outline the tumour."""
        return self._bridged(self.nests, _BED_GAP_UM, _EDGE_UM)

    def outlines(self) -> list[shapely.Geometry]:
        """Of the tumour bed, in level-0 pixels. What an outline surrounds is inside it."""
        return self._traced(self.bed)

    def nest_at(self, x: float, y: float) -> shapely.Geometry | None:
        """The outline of the nest at a point, or of the duct whose lumen the point is in."""
        point = shapely.Point(x, y)
        return next((nest for nest in self._traced(self.nests) if nest.intersects(point)), None)

    def composition(self, region: Region) -> Composition:
        tissue = self._bridged(self._counts() > 0, _TISSUE_GAP_UM, _EDGE_UM)
        if region.has_outlines:
            y, x = np.nonzero(tissue)
            tissue[y, x] = region.holds((x + 0.5) * self.bin_px, (y + 0.5) * self.bin_px)
        inside = self.bed & tissue
        around = tissue & ~self.bed & (self._distance_um(self.bed) <= _AROUND_UM)
        immune = self.bins[self.codes == IMMUNE]

        def density(area: Mask) -> float | None:
            is_enough = self._area_mm2(area) >= _SMALLEST_AREA_MM2
            return (
                round(int(area.ravel()[immune].sum()) / self._area_mm2(area), 1)
                if is_enough
                else None
            )

        percent = round(100 * float(np.mean(self.codes == TUMOUR)), 2) if len(self.codes) else None
        return Composition(
            percent, round(self._area_mm2(inside), 4), density(inside), density(around)
        )

    @property
    def _bin_um(self) -> float:
        return self.bin_px * self.mpp

    def _area_mm2(self, mask: Mask) -> float:
        """Bins at the far edges reach past the slide, and count only in part."""
        heights, widths = (
            np.minimum(self.bin_px, side - self.bin_px * np.arange(count)).astype(np.float32)
            for side, count in zip(self.bounds.shape, mask.shape, strict=True)
        )
        return float(heights @ (mask @ widths)) * (self.mpp / 1000) ** 2

    def _counts(self, chosen: Mask | slice = slice(None)) -> NDArray[np.float32]:
        grid = self.bounds.scaled(1 / self.bin_px)
        return (
            np.bincount(self.bins[chosen], minlength=grid.area)
            .astype(np.float32)
            .reshape(grid.shape)
        )

    def _distance_um(self, mask: Mask) -> NDArray[np.float32]:
        """From each bin to the nearest one of the mask."""
        if not mask.any():
            return np.full(mask.shape, np.inf, np.float32)
        return np.asarray(
            cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5) * self._bin_um, np.float32
        )

    def _bridged(self, mask: Mask, gap_um: float, edge_um: float) -> Mask:
        """With its narrower gaps closed, and grown by `edge_um`."""
        if not mask.any():
            return mask
        grown = self._distance_um(mask) <= gap_um / 2
        if grown.all():
            return grown
        return np.asarray(mask | (self._distance_um(~grown) > gap_um / 2 - edge_um))

    def _traced(self, mask: Mask) -> list[shapely.Geometry]:
        contours, _ = cv2.findContours(
            mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        # A contour joins the centres of the outer bins, so half a bin is added to it.
        rings = (np.vstack([points[:, 0], points[:1, 0]]) + 0.5 for points in contours)
        grown = (
            shapely.LineString(ring * self.bin_px).buffer(
                0.55 * self.bin_px, quad_segs=2, cap_style="square"
            )
            for ring in rings
        )
        return [shapely.Polygon(area.exterior).simplify(self.bin_px / 4) for area in grown]
