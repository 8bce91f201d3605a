"""What a slide's cells show of its stain and its scale, against what is said of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.markers import Marker
from napari_radhical.clinical.withholding import Contradiction
from napari_radhical.quality.names import STAIN_PATTERNS
from napari_radhical.quality.scale import FEWEST_NUCLEI, log2_size_error

_LIKELY_SIZES_LOG2 = (-0.8, 0.67)  # Tumours differ this much, more so towards large nuclei.
# A pattern that does not fit the marker must be this common, and outnumber the one that does.
_LEAST_SHARE = {"he": 0.7, "nuclear": 0.05, "membranous": 0.1, "cytoplasmic": 0.25}
_FEWEST_WRONG, _OUTNUMBERS = 10, 2


@dataclass(frozen=True)
class Evidence:
    patterns: dict[str, int]  # the number of cells that show each
    log2_size_error: float | None  # of the true pixel size over the stated one

    @classmethod
    def of(
        cls, cells: Mapping[str, NDArray[Any]], chosen: NDArray[np.bool_], mpp: float
    ) -> "Evidence | None":
        """None from too few cells."""
        if np.count_nonzero(chosen) < FEWEST_NUCLEI:
            return None
        counts = np.bincount(cells["stain_pattern"][chosen], minlength=len(STAIN_PATTERNS))
        x, y, area_um2 = (cells[name][chosen] for name in ("x", "y", "area_um2"))
        # Another program's outlines may be of whole cells, or of only some.
        size_error = None if "imported_class" in cells else log2_size_error(x, y, area_um2, mpp)
        return cls(dict(zip(STAIN_PATTERNS, counts.tolist(), strict=True)), size_error)

    def against(self, marker: Marker, mpp: float) -> list[Contradiction]:
        found = (self._against_stain(marker), self._against_size(mpp))
        return [contradiction for contradiction in found if contradiction]

    def _against_stain(self, marker: Marker) -> Contradiction | None:
        patterns, total = self.patterns, sum(self.patterns.values())
        # Red cytoplasm can pass for eosin, but H&E has no chromogen in its nuclei.
        has_chromogen = patterns["nuclear"] > 2 * _LEAST_SHARE["nuclear"] * total
        if patterns["he"] > _LEAST_SHARE["he"] * total and not has_chromogen:
            return Contradiction("looks_like_he", f"It looks like H&E, not a {marker.name} stain.")
        # HER2 often stains the cytoplasm, whether or not it stains the membrane.
        wrong = ["nuclear"] if marker.is_membranous else ["membranous", "cytoplasmic"]
        right = "membranous" if marker.is_membranous else "nuclear"
        cells = sum(patterns[name] for name in wrong)
        is_common = sum(patterns[name] / _LEAST_SHARE[name] for name in wrong) >= total
        # Brown cytoplasm lies over some nuclei too.
        veiled = _OUTNUMBERS * patterns["cytoplasmic"] if marker.is_membranous else 0
        if not is_common or cells < max(_FEWEST_WRONG, _OUTNUMBERS * patterns[right], veiled):
            return None
        seen = max(wrong, key=patterns.__getitem__)
        return Contradiction(
            "stain_not_membranous" if marker.is_membranous else "stain_not_nuclear",
            f"Its stain looks {seen}, but {marker.name} is {right}. Is it the right file?",
        )

    def _against_size(self, mpp: float) -> Contradiction | None:
        low, high = _LIKELY_SIZES_LOG2
        if self.log2_size_error is None or low < self.log2_size_error < high:
            return None
        likely = mpp * 2**self.log2_size_error
        return Contradiction(
            "pixel_size_mismatch",
            f"Its nuclei suggest about {likely:.2g} µm per pixel, not {mpp:g}. Check the size.",
        )
