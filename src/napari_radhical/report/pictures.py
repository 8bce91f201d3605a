"""A report's images. They come from the scan's own pyramid, never from a label or a macro."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageColor

from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import UNMEASURED
from napari_radhical.ihc.palette import LARGEST_OD, grade_colours, histogram_bands
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.report.model import Section
from napari_radhical.report.overviews import overview
from napari_radhical.results.result import Result
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.slide import Slide

_FIELD_UM, _FIELD_PX, _OVERVIEW_PX = 160, 480, 360
_SCALE_BAR_UM = 50


@dataclass(frozen=True)
class Picture:
    data: bytes
    kind: str  # jpeg or png
    caption: str


@dataclass(frozen=True)
class Pictures:
    """Those of one marker."""

    overviews: list[Picture]
    field: Picture | None
    plot: Picture | None


def pictures_of(section: Section) -> Pictures:
    scored, overviews = [], []
    for image, result in section.results:
        try:
            slide = open_slide(image.path)
            rgb = overview(slide, image.region.for_scoring, _OVERVIEW_PX, result)
        except RadhicalError:
            continue  # A slide that has gone missing still has its counts.
        if image.is_slide(slide.record):
            overviews.append(_jpeg(rgb, f"{section.title}: {image.name}"))
        if result is not None and result.scoring and result.scoring.assessment.stained.total:
            scored.append((slide, result, result.scoring))
    field = None
    if scored and (pooled := section.finding.pooled):
        share = float(pooled.stained.percent)
        slide, result, scoring = min(
            scored, key=lambda s: abs(s[2].assessment.stained.percent - share)
        )
        field = _jpeg(_field(slide, result, scoring), f"{slide.name}; bar {_SCALE_BAR_UM} µm")
    return Pictures(overviews, field, _plot(section) if section.finding.pooled else None)


def _field(slide: Slide, result: Result, scoring: Scoring) -> Rgb:
    """A well-filled square whose share of stained cells is typical, with each cell outlined."""
    side = round(_FIELD_UM / scoring.mpp)
    counted = scoring.grades < UNMEASURED
    rows, columns = (scoring.columns[axis][counted].astype(np.int64) // side for axis in "yx")
    squares, member, cells = np.unique(
        rows << 32 | columns, return_inverse=True, return_counts=True
    )
    stained = np.bincount(member, scoring.grades[counted] > 0)
    atypical = abs(stained / cells - stained.sum() / cells.sum()) + (cells < 0.6 * cells.max())
    row, column = divmod(int(squares[atypical.argmin()]), 1 << 32)
    top, left = (
        max(0, min(at * side, size - side))
        for at, size in zip((row, column), slide.bounds.shape, strict=True)
    )
    box = Box(top, left, top + side, left + side)

    rgb = np.asarray(cv2.resize(slide.read(box), (_FIELD_PX,) * 2, interpolation=cv2.INTER_AREA))
    pick = ((np.arange(_FIELD_PX) + 0.5) * side / _FIELD_PX).astype(int)
    ids = result.nuclei.ids(box)[np.ix_(pick, pick)]
    is_edge = cv2.erode(ids.astype(np.float32), np.ones((4, 4))) != cv2.dilate(
        ids.astype(np.float32), np.ones((2, 2))
    )
    grades = np.append([-1], scoring.grades)[ids]
    for grade, (_, colour) in grade_colours(scoring.marker).items():
        rgb[is_edge & (grades == grade)] = ImageColor.getrgb(colour)
    bar_px = round(_FIELD_PX * _SCALE_BAR_UM / _FIELD_UM)
    rgb[-22:-8, 8 : 14 + bar_px], rgb[-19:-11, 11 : 11 + bar_px] = 255, 0
    return np.asarray(rgb, np.uint8)


def _plot(section: Section) -> Picture:
    """The cells' densities, stacked by grade; the legend gives each grade's count."""
    scorings, pooled = [r.scoring for r in section.scored if r.scoring], section.finding.pooled
    assert pooled
    figure = Figure(figsize=(2.9, 2.0), dpi=170, layout="constrained")
    axes = figure.subplots()
    edges, floor = np.linspace(0, LARGEST_OD, 41), np.zeros(40)
    for (grade, (name, colour)), count in zip(
        grade_colours(section.marker).items(), pooled.counts, strict=False
    ):
        densities = np.concatenate([s.grader.density[s.grades == grade] for s in scorings])
        cells = np.histogram(densities.clip(0, LARGEST_OD), edges)[0]
        axes.bar(
            edges[:-1],
            cells,
            np.diff(edges),
            floor,
            align="edge",
            color=colour,
            label=f"{name} {count:,}",
        )
        floor = floor + cells
    for cutoff in histogram_bands(section.marker, section.slides.settings.cutoffs)[0]:
        axes.axvline(cutoff, color="black", linewidth=0.6, linestyle=":")
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    axes.set(xlim=(0, LARGEST_OD), ylim=(0, max(1, floor.max()) * 1.1))
    axes.set_xlabel("DAB optical density", fontsize=8, labelpad=1)
    axes.locator_params(axis="y", nbins=4, integer=True)
    axes.tick_params(labelsize=7.5, length=2)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(
        fontsize=7.5, handlelength=0.8, labelspacing=0.2, edgecolor="none", loc="upper right"
    )
    figure.savefig(file := io.BytesIO(), format="png")
    return Picture(file.getvalue(), "png", "Cells by density")


def _jpeg(rgb: Rgb, caption: str) -> Picture:
    Image.fromarray(rgb).save(file := io.BytesIO(), "jpeg", quality=88, subsampling=0)
    return Picture(file.getvalue(), "jpeg", caption)
