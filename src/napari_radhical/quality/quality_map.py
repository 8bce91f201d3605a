"""Which squares of a slide are unusable, and how much of the tumour that costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_radhical.quality.focus import lost_focus
from napari_radhical.quality.lattice import Codes, Lattice, Mask, grown, window
from napari_radhical.quality.reasons import LOST_FOCUS, MARKED_UNUSABLE, REASONS
from napari_radhical.slides.regions import Region

RIM_SQUARES = 3
# At an image's edge these are its frame or an eyepiece's black, which hide no tissue.
_FRAMING = [REASONS.index("ink"), REASONS.index("graphics")]


class Overruling(NamedTuple):
    """A person's word on an area."""

    area: shapely.Geometry
    is_usable: bool


class _Patches(NamedTuple):
    """Unusable squares that touch. Patch 0 stands for none."""

    of_cells: NDArray[np.int32]  # the patch that each cell is in, or on the rim of
    squares_per_rim_square: NDArray[np.float64]  # 0 for a patch that does not lie on tissue


@dataclass(frozen=True, eq=False)
class QualityMap:
    """Of the model's nuclei. Only those in the region have a say in it."""

    lattice: Lattice
    codes: Codes  # of each square, into `REASONS`
    index: NDArray[np.intp]  # of each cell's square
    is_nucleus: Mask  # of each cell: it is in the region, and no speck of something else
    region: Region

    @classmethod
    def of(
        cls,
        lattice: Lattice,
        artefacts: Codes,
        cells: Mapping[str, NDArray[Any]],
        in_region: Mask,
        region: Region,
        overrulings: Sequence[Overruling] = (),
    ) -> "QualityMap":
        codes, index = artefacts.copy(), lattice.index_of(cells["x"], cells["y"])
        is_nucleus = in_region
        if "blur_um" in cells:
            is_nucleus = in_region & (cells["p_not_nucleus"] < 0.5)
            is_clear = is_nucleus & (artefacts.take(index) == 0)
            is_blurred = lost_focus(lattice, index[is_clear], cells["blur_um"][is_clear])
            codes[is_blurred & (artefacts == 0)] = LOST_FOCUS
        for area, is_usable in overrulings:
            covered = lattice.covered_by(area)
            codes[covered if is_usable else covered & (codes == 0)] = (
                0 if is_usable else MARKED_UNUSABLE
            )
        return cls(lattice, codes, index, is_nucleus, region)

    @cached_property
    def reasons(self) -> Codes:
        """Of each cell."""
        return self.codes.take(self.index)

    @cached_property
    def is_clean(self) -> bool:
        return not self.codes.any()

    @cached_property
    def areas_mm2(self) -> NDArray[np.float64]:
        """In the region, by code."""
        areas = self.lattice.areas_mm2(self._spoilt)
        return np.asarray(np.bincount(self.codes[self._spoilt], areas, len(REASONS)), np.float64)

    def unusable_tumour_cells(self, is_tumour: Mask) -> int:
        """In each patch, those that are seen, or as many as its rim suggests if that is more.

        Few nuclei are found under pen or far out of focus, and their types are not to be trusted.
        """
        patches, rows = self._patches, self._rows_in_or_by_patches
        rows = rows[is_tumour[rows]]
        is_inside, count = self.reasons[rows] > 0, len(patches.squares_per_rim_square)
        seen, on_rim = (
            np.bincount(patches.of_cells[some], minlength=count)
            for some in (rows[is_inside], rows[~is_inside])
        )
        return round(float(np.maximum(seen, on_rim * patches.squares_per_rim_square).sum()))

    @cached_property
    def _spoilt(self) -> Mask:
        return self._in_region(self.codes > 0)

    @cached_property
    def _rows_in_or_by_patches(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.is_nucleus & ((self._patches.of_cells > 0) | (self.reasons > 0)))

    @cached_property
    def _patches(self) -> _Patches:
        lattice, spoilt = self.lattice, self._spoilt
        count, found = cv2.connectedComponents(spoilt.view(np.uint8))
        labels = np.asarray(found, np.int32)
        nearby = cv2.dilate(labels.astype(np.float32), window(RIM_SQUARES)).astype(np.int32)
        rim = self._in_region((nearby > 0) & (self.codes == 0))
        tissue = grown(lattice.counts(self.index[self.is_nucleus & (self.reasons == 0)]) > 0, 1)
        is_frame = np.isin(self.codes, _FRAMING) & np.isin(labels, labels[lattice.at_slides_edge])
        squares, rim_squares, rim_tissue = (
            np.bincount(some, minlength=count)
            for some in (labels[spoilt & ~is_frame], nearby[rim], nearby[rim & tissue])
        )
        is_on_tissue = 2 * rim_tissue > rim_squares
        of_squares = np.where(rim, nearby, labels)
        return _Patches(of_squares.take(self.index), is_on_tissue * squares / rim_squares.clip(1))

    def _in_region(self, mask: Mask) -> Mask:
        if self.region.has_outlines:
            mask[mask.copy()] = self.region.holds(*self.lattice.centres(mask))
        return mask
