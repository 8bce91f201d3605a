"""How much tumour the unusable squares hide, judged by the usable tissue around them.

Few nuclei are found under pen or far out of focus, and pen on glass makes false ones.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.quality.lattice import Lattice, Mask, grown, window

RIM_SQUARES = 3
_SEEN_THROUGH_SHARE = 0.25  # of the nuclei that a patch would hold, were it like its rim


@dataclass(frozen=True, eq=False)
class Patches:
    """Groups of unusable squares that touch, numbered from 1."""

    of_cells: NDArray[np.int32]  # the patch that each cell is in, or on the rim of
    hidden_per_rim_cell: NDArray[np.float64]  # of each patch

    @classmethod
    def of(
        cls, lattice: Lattice, spoilt: Mask, usable: Mask, index: NDArray[np.intp], is_nucleus: Mask
    ) -> "Patches":
        """`usable` is the rest of the region, at least within `RIM_SQUARES` of what is spoilt."""
        count, found = cv2.connectedComponents(spoilt.view(np.uint8))
        labels = np.asarray(found, np.int32)
        nearby = cv2.dilate(labels.astype(np.float32), window(RIM_SQUARES)).astype(np.int32)
        nuclei, rim = lattice.counts(index[is_nucleus]), usable & (nearby > 0)
        tissue = grown((nuclei > 0) & usable, 1)

        def total(squares: Mask, weights: NDArray[np.float32] | None = None) -> NDArray[np.number]:
            patches = np.where(spoilt[squares], labels[squares], nearby[squares])
            return np.bincount(patches, None if weights is None else weights[squares], count)

        area, rim_tissue = total(spoilt), total(rim & tissue).clip(1)
        expected = area * total(rim, nuclei) / rim_tissue
        shows_tissue = total(spoilt, nuclei) >= _SEEN_THROUGH_SHARE * expected
        is_on_tissue = shows_tissue & (2 * rim_tissue > total(rim))
        hidden = np.where(is_on_tissue, area, total(_between(spoilt, grown(tissue, 1))))
        return cls(np.where(rim, nearby, labels).take(index), hidden / rim_tissue)

    def tumour_cells(self, seen: NDArray[np.intp], around: NDArray[np.intp]) -> int:
        """From the rows of tumour cells in patches and on their rims; per patch, the larger."""
        inside, on_rim = (
            np.bincount(self.of_cells[rows], minlength=len(self.hidden_per_rim_cell))
            for rows in (seen, around)
        )
        return round(float(np.maximum(inside, on_rim * self.hidden_per_rim_cell).sum()))


def _between(spoilt: Mask, tissue: Mask) -> Mask:
    """The spoilt squares whose stretch of a row, or of a column, ends in tissue at both ends."""
    in_rows, in_columns = (
        _follows_tissue(s, t) & _follows_tissue(s[:, ::-1], t[:, ::-1])[:, ::-1]
        for s, t in ((spoilt, tissue), (spoilt.T, tissue.T))
    )
    return np.asarray(spoilt & (in_rows | in_columns.T))


def _follows_tissue(spoilt: Mask, tissue: Mask) -> Mask:
    columns = np.arange(spoilt.shape[1], dtype=np.int32)
    last_clear = np.maximum.accumulate(columns * ~spoilt, axis=1)
    return np.take_along_axis(tissue & ~spoilt, last_clear, axis=1)
