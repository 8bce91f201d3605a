"""A result as napari layers. They only read finished work, so panning never runs a network."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.clinical.markers import ER
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import UNMEASURED, stained_sectors
from napari_radhical.ihc.membranes import membrane_lines
from napari_radhical.ihc.scoring import NOT_COUNTED, Scoring
from napari_radhical.plugin.kinds import LayerData, is_result
from napari_radhical.plugin.layers.palette import grade_colormap
from napari_radhical.plugin.layers.slides import HANDLE_KEY, Handle, placement, slide_layer
from napari_radhical.results.result import Result, open_result
from napari_radhical.slides.opening import open_slide

_MEMBRANES_UP_TO_MPP = 1.1
_MEMBRANE_UM, _CELL_RADIUS_UM = 0.9, 32
_SHIFT = 3  # OpenCV takes coordinates in eighths of a pixel.


def grade_table(grades: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """From ids to labels: one more than the grade, and 0 for a cell that is not counted."""
    return np.concatenate([np.zeros(1, np.uint8), (grades + 1) * (grades < NOT_COUNTED)])


class GradeImages:
    """Label images of a score's grades, coloured from cached images of ids."""

    def __init__(self, result: Result) -> None:
        self.show(result)

    def show(self, result: Result) -> None:
        """The result may have other cut-offs or corrections, but the same store."""
        assert result.scoring
        self.result, self._scoring = result, result.scoring
        self._table = grade_table(result.scoring.grades)

    def nuclei(self, box: Box, downsample: int) -> NDArray[np.uint8]:
        labels = self._table.take(self.result.store.ids(box, downsample, self.result.mpp))
        return self.result.nuclei.draw_over(labels, box, downsample, self._table)

    def membranes(self, box: Box, downsample: int) -> NDArray[np.uint8]:
        scoring = self._scoring
        canvas = np.zeros(box.shape, np.uint8)
        near = box.scaled(downsample).grown(round(_CELL_RADIUS_UM / scoring.mpp))
        if downsample * scoring.mpp <= _MEMBRANES_UP_TO_MPP or downsample == 1:
            draw_membranes(canvas, box, downsample, scoring, self.result.nuclei.rows_near(near))
        return canvas

    def classes(self, box: Box, downsample: int) -> NDArray[np.uint8]:
        """A LadderNet's own classes, under the numbers that it gives them."""
        cells, is_counted = self.result.nuclei, self._table[1:] > 0
        table = np.append([0], cells.get("network_class", 1) * is_counted).astype(np.uint8)
        labels = table.take(cells.ids(box, downsample))
        if self._scoring.marker.is_membranous:
            labels[(self.membranes(box, downsample) > 0) & (labels == 0)] = 2
        return labels

    def _shown(self) -> Result:
        return self.result

    def layers(self) -> dict[str, LayerData]:
        marker = self._scoring.marker
        images = {"grades": ("Cells by grade", self.nuclei)}
        if marker.is_membranous:
            images["membranes"] = ("Membranes", self.membranes)
        layers = {
            role: labels_layer(
                self.result, read, self._shown, name, colormap=grade_colormap(marker)
            )
            for role, (name, read) in images.items()
        }
        if names := (self.result.provenance.network_classes or ())[1:]:
            title = f"Classes: {', '.join(f'{n} {name}' for n, name in enumerate(names, 1))}"
            style = {"colormap": grade_colormap(ER), "visible": False}
            return {
                "classes": labels_layer(self.result, self.classes, self._shown, title, **style),
                **layers,
            }
        return layers


def draw_membranes(
    canvas: NDArray[np.uint8], box: Box, downsample: int, scoring: Scoring, rows: NDArray[np.intp]
) -> None:
    """The stained sectors of these cells, labelled with each cell's grade."""
    rows = rows[(scoring.grades[rows] > 0) & (scoring.grades[rows] < UNMEASURED)]
    is_stained = stained_sectors(scoring.grader, scoring.columns["ridges"], scoring.cutoffs, rows)
    lines = membrane_lines(scoring.columns, rows, scoring.mpp) / downsample - 0.5
    points = ((lines - (box.left, box.top)) * 2**_SHIFT).astype(np.int32)
    width_px = max(1, round(_MEMBRANE_UM / scoring.mpp / downsample))
    for grade in np.unique(scoring.grades[rows]).tolist():
        pieces = points[is_stained & (scoring.grades[rows] == grade)[:, None]]
        cv2.polylines(canvas, list(pieces), False, (grade + 1,), width_px, shift=_SHIFT)


def nuclei_layer(result: Result) -> LayerData:
    """Faint enough for a corrector to see the chromatin under it."""
    return labels_layer(result, result.labels, lambda: result, "Nuclei", opacity=0.5)


def labels_layer(result: Result, read: Any, source: Any, name: str, **options: Any) -> LayerData:
    levels = result.pyramid_of(read, np.uint8 if "colormap" in options else np.uint32, source)
    options = {"name": name, "multiscale": True, "cache": False, "opacity": 0.75} | options
    return levels, options | placement(result.mpp), "labels"


def layers_at(path: Path, mpp: float | None = None) -> list[LayerData]:
    """A slide; or a stored result's cells, over its slide if that can still be found."""
    if not is_result(path):
        return [slide_layer(open_slide(path, mpp))]
    result = open_result(path)
    layers = GradeImages(result).layers() if result.scoring else {"nuclei": nuclei_layer(result)}
    if (slide_path := result.slide_path()) is None:
        for _, options, _ in layers.values():
            options["name"] += f" (slide {result.inputs.slide.name} not found)"
        return list(layers.values())
    slide = open_slide(slide_path, result.mpp)
    for role, (_, options, _) in layers.items():
        options["metadata"] = {HANDLE_KEY: Handle(slide, role)}
    return [slide_layer(slide, result.with_slide(slide.record)), *layers.values()]
