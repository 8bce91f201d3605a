"""Which squares of a slide are unusable, and how much of the tumour that costs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_radhical.quality.focus import lost_focus
from napari_radhical.quality.lattice import Codes, Lattice, Mask, grown
from napari_radhical.quality.patches import RIM_SQUARES, Patches
from napari_radhical.quality.reasons import LOST_FOCUS, MARKED_UNUSABLE, REASONS
from napari_radhical.slides.regions import Region

# Elsewhere, too many of the nuclei that are found are false for their types to mean anything.
_WITH_TRUE_NUCLEI = [REASONS.index("fold"), LOST_FOCUS, MARKED_UNUSABLE]
_LEAST_CONTRAST_OD = 0.03


class Overruling(NamedTuple):
    """A person's word on an area."""

    area: shapely.Geometry
    is_usable: bool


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
        overrulings: Sequence[Overruling],
        is_complete: Callable[[Mask], Mask] | None,
    ) -> "QualityMap":
        """For HER2, `is_complete` says which of some cells have a complete membrane."""
        codes, index = artefacts.copy(), lattice.index_of(cells["x"], cells["y"])
        is_nucleus = in_region
        if "blur_um" in cells:
            is_covered = artefacts.take(index) > 0
            is_nucleus = in_region & (cells["p_not_nucleus"] < 0.5)
            is_nucleus[is_covered] &= _stands_out(cells, is_covered)
            is_clear = is_nucleus & ~is_covered
            complete = partial(is_complete, is_clear) if is_complete else None
            is_blurred = lost_focus(lattice, index[is_clear], cells["blur_um"][is_clear], complete)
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
        rows = self._rows_in_or_by_patches
        rows = rows[is_tumour[rows]]
        reasons = self.reasons[rows]
        seen, around = rows[np.isin(reasons, _WITH_TRUE_NUCLEI)], rows[reasons == 0]
        return self._patches.tumour_cells(seen, around)

    @cached_property
    def _spoilt(self) -> Mask:
        return self._in_region(self.codes > 0)

    @cached_property
    def _rows_in_or_by_patches(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.is_nucleus & ((self._patches.of_cells > 0) | (self.reasons > 0)))

    @cached_property
    def _patches(self) -> Patches:
        usable = self._in_region(grown(self._spoilt, RIM_SQUARES + 2) & (self.codes == 0))
        return Patches.of(self.lattice, self._spoilt, usable, self.index, self.is_nucleus)

    def _in_region(self, mask: Mask) -> Mask:
        if self.region.has_outlines:
            mask[mask.copy()] = self.region.holds(*self.lattice.centres(mask))
        return mask


def _stands_out(cells: Mapping[str, NDArray[Any]], chosen: Mask) -> Mask:
    """Even pen on glass is cut up into nuclei, but those are no darker than what is around them."""
    contrast = cells["nucleus_rgb_od"][chosen] - cells["surround_rgb_od"][chosen]
    return np.asarray(contrast.mean(axis=1) > _LEAST_CONTRAST_OD)
