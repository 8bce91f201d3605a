"""A result's quality map: which of its cells are usable, and what they say against the slide."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import shapely

from napari_radhical.clinical.markers import HER2
from napari_radhical.clinical.proportions import FEWEST_ASSESSABLE
from napari_radhical.clinical.withholding import ALL_USABLE, Unusable, UnusableArea
from napari_radhical.corrections.edits import Edit
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import Grades, grader_for
from napari_radhical.ihc.scoring import AS_MEASURED, LEFT_OUT
from napari_radhical.ihc.settings import Cutoffs
from napari_radhical.ihc.stain_estimate import estimate_stains
from napari_radhical.quality.evidence import Evidence
from napari_radhical.quality.lattice import SQUARE_UM, Codes, Lattice, Mask
from napari_radhical.quality.patches import RIM_SQUARES
from napari_radhical.quality.quality_map import Overruling, QualityMap
from napari_radhical.quality.reasons import LOST_FOCUS, REASONS
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.store import Store
from napari_radhical.slides.regions import Region

_MARGIN_SQUARES = RIM_SQUARES + 3  # around all that is stored, for lost focus and then a rim


@dataclass(frozen=True, eq=False)
class Quality:
    nuclei: Nuclei
    map: QualityMap

    @cached_property
    def reasons(self) -> Codes:
        """Per row of `nuclei`, a place in `REASONS`. A cell that a person has graded is usable."""
        drawn, graded = self.nuclei.drawn.columns, self.nuclei.marks("grade")
        if not (self.nuclei.drawn or graded):
            return self.map.reasons
        under_drawn = self.map.codes.take(self.map.lattice.index_of(drawn["x"], drawn["y"]))
        reasons = np.append(self.map.reasons, under_drawn)
        for rows in graded.values():
            reasons[rows] = 0
        return reasons

    @property
    def evidence(self) -> Evidence | None:
        """None for a result whose cells were not looked at by the model of stain."""
        store = self.nuclei.store
        if "stain_pattern" not in store.columns:
            return None
        return store.memo.latest(
            "evidence",
            self.map,
            lambda: Evidence.of(store.columns, _witnesses(self.map), self.nuclei.mpp),
        )

    def with_unusable_left_out(self, verdicts: Grades | None) -> Grades | None:
        if self.map.is_clean:
            return verdicts
        otherwise = np.uint8(AS_MEASURED) if verdicts is None else verdicts
        return np.where(self.reasons, np.uint8(LEFT_OUT), otherwise)

    def unusable(self, in_region: Mask, is_tumour: Mask | None) -> Unusable:
        """`is_tumour` is None if all cells are."""
        if self.map.is_clean:
            return ALL_USABLE
        cells = np.bincount(self.reasons[in_region & (self.reasons > 0)], minlength=len(REASONS))
        areas = tuple(
            UnusableArea(REASONS[code], float(self.map.areas_mm2[code]), int(cells[code]))
            for code in np.flatnonzero(cells + self.map.areas_mm2)
        )
        return Unusable(areas, self._unusable_tumour_cells(is_tumour))

    def _unusable_tumour_cells(self, is_tumour: Mask | None) -> int:
        stored, is_usable = len(self.nuclei.store), self.map.reasons == 0
        everyone = self.nuclei.present[:stored]
        tumour = everyone if is_tumour is None else everyone & is_tumour[:stored]
        usable, spoilt = self.map.is_nucleus & is_usable, self.map.is_nucleus & ~is_usable
        # With no tumour in sight and most cells spoilt, it is among those.
        if np.count_nonzero(usable & tumour) < FEWEST_ASSESSABLE and spoilt.sum() > usable.sum():
            return int(spoilt.sum())
        return self.map.unusable_tumour_cells(tumour)


def quality_of(nuclei: Nuclei, region: Region, bounds: Box) -> Quality:
    """Its map is kept for as long as the region and what people said of areas stay the same."""
    store, edits = nuclei.store, [edit for edit in nuclei.corrections.active if edit.area]

    def make() -> QualityMap:
        overrulings = list(map(_overruling, edits))
        lattice = _lattice(store, overrulings, bounds, nuclei.mpp)
        artefacts = lattice.painted(run for record in store.records for run in record.artefacts)
        in_region = store.in_region(region)
        is_complete = partial(_is_complete, store) if "ridges" in store.columns else None
        return QualityMap.of(
            lattice, artefacts, store.columns, in_region, region, overrulings, is_complete
        )

    return Quality(nuclei, store.memo.latest("quality", (region, [e.key for e in edits]), make))


def _is_complete(store: Store, rows: Mask) -> Mask:
    """Of these cells' membranes; by the default cut-offs, so that no slider moves the map."""
    stains = estimate_stains(store.columns, rows, HER2)
    grades = grader_for(HER2, store.columns, stains).grades(Cutoffs())[rows]
    return np.isin(
        grades, [HER2.grades.index(f"{how}_complete") for how in ("moderate", "intense")]
    )


def _overruling(edit: Edit) -> Overruling:
    assert edit.area
    outline = shapely.make_valid(shapely.Polygon(edit.area.outline))
    return Overruling(outline, edit.area.is_usable)


def _lattice(store: Store, overrulings: list[Overruling], bounds: Box, mpp: float) -> Lattice:
    """No larger than what it must hold, since most of a slide may never have been analysed."""
    square_px = next((r.square_px for r in store.records if r.square_px), SQUARE_UM / mpp)
    boxes = [record.extent for record in store.records if record.nuclei]
    for area, _ in overrulings:
        left, top, right, bottom = map(int, area.bounds)
        boxes.append(Box(top, left, bottom + 1, right + 1))
    boxes = [box.scaled(1 / square_px) for box in boxes]
    runs = (run for record in store.records for run in record.artefacts)
    boxes += [Box(row, start, row + 1, stop) for row, start, stop, _ in runs]
    squares = Box.enclosing(boxes or [Box.pixel(0, 0)]).grown(_MARGIN_SQUARES)
    return Lattice(squares.clipped(bounds.scaled(1 / square_px)), square_px, bounds, mpp)


def _witnesses(found: QualityMap) -> Mask:
    """The usable nuclei. Where most seem blurred, those too: a wrong pixel size looks like that."""
    usable, blurred = (found.is_nucleus & (found.reasons == code) for code in (0, LOST_FOCUS))
    return np.asarray(usable | blurred if blurred.sum() > usable.sum() else usable)
