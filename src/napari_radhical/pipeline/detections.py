"""Nuclei that another program found, to stand in for the cascade's."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import affinity

from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.cells.polygons import rasterise
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box, expand_ranges
from napari_radhical.results.result import Result
from napari_radhical.slides.annotations import Annotations, Origin, read_annotations
from napari_radhical.slides.slide import Slide

_LONGEST_UM = 200
_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Detections:
    masks: RunLengthMasks
    classes: NDArray[np.uint32]  # per nucleus, into `class_names`
    class_names: list[str]  # the first is "", for none
    sha256: str

    @classmethod
    def given(
        cls, source: "Detections | str | Path | None", slide: Slide, origin: Origin | None = None
    ) -> "Detections | None":
        if isinstance(source, str | Path):
            return cls.of(read_annotations(source, origin), slide, str(source))
        return source

    @classmethod
    def of(cls, annotations: Annotations, slide: Slide, source: str) -> "Detections":
        cells = [shape for shape in annotations.shapes if shape.is_cell]
        if not cells:
            raise RadhicalError(f"{source}: it holds no detection. Export those from QuPath too.")
        polygons = [cell.geometry for cell in cells]
        if annotations.origin == "plane" and any(slide.origin):
            polygons = [affinity.translate(p, *np.negative(slide.origin)) for p in polygons]
        low, high = np.split(shapely.bounds(polygons), 2, axis=1)
        is_off = ~((high > 0) & (low < (slide.width, slide.height))).all(axis=1)
        if is_off.any():
            raise RadhicalError(
                f"{source}: {is_off.sum():,} of its {len(cells):,} detections lie off "
                f"{slide.source}. Check that they are of this slide, and their origin."
            )
        if (high - low).max() * slide.analysable_mpp() > _LONGEST_UM:
            raise RadhicalError(f"{source}: a detection is over {_LONGEST_UM} µm long: no nucleus.")
        starts = range(0, len(cells), _AT_ONCE)
        parts = [rasterise(polygons[start : start + _AT_ONCE], slide.bounds) for start in starts]
        kept = np.concatenate(
            [some + start for (_, some), start in zip(parts, starts, strict=True)]
        )
        names, codes = np.unique(["", *(cell.name for cell in cells)], return_inverse=True)
        masks = RunLengthMasks.joined([masks for masks, _ in parts])
        classes = codes[1:][kept].astype(np.uint32)
        digest = hashlib.sha256(repr(names.tolist()).encode())
        for values in (masks.owner, masks.y, masks.left, masks.right, classes):
            digest.update(values.tobytes())
        return cls(masks, classes, names.tolist(), digest.hexdigest())

    @classmethod
    def stored_in(cls, result: Result) -> "Detections":
        store = result.store
        parts = [store.masks(at) for at, record in enumerate(store.records) if record.nuclei]
        names = list(result.provenance.imported_classes or ())
        return cls(
            RunLengthMasks.joined(parts),
            store.columns["imported_class"],
            names,
            result.provenance.model.sha256,
        )

    def starting_in(self, box: Box) -> tuple[RunLengthMasks, Columns]:
        """Those whose first pixel is in a level-0 box."""
        runs, firsts = self.masks, self.masks.first_runs
        chosen = np.flatnonzero(box.holds(runs.y[firsts[:-1]], runs.left[firsts[:-1]]))
        index = expand_ranges(firsts[chosen], firsts[chosen + 1] - firsts[chosen])
        return runs.runs(index).renumbered(), {"imported_class": self.classes[chosen]}
