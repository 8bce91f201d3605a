"""Pictures of tissue at one scale, from a data set or a slide, and a model's outlines in them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.pipeline.jobs import Job
from napari_radhical.settings import Settings
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.sampling import spread, tissue_share
from napari_radhical.slides.slide import Slide
from napari_radhical.training.data.images import AnnotatedImage, DataSet
from napari_radhical.training.data.manifest import Split
from napari_radhical.training.data.points import TypedPoints, read_typed_points
from napari_radhical.training.recipe import Stain

FIELD_MPP = 0.5
SLIDE_TRAINING_SHARE = 0.7  # of a slide's width, from the left; the rest is kept to judge on
_SLIDE_FIELD_PX = 512


class Picture(NamedTuple):
    """At `FIELD_MPP`."""

    name: str
    patient: str | None
    rgb: Rgb
    points: TypedPoints


def read_pictures(
    path: Path,
    split: Split,
    mpp: float | None,
    slide_count: int,
    least_tissue: float,
    interest: Callable[[Rgb], float] | None = None,
) -> Iterator[Picture]:
    """A data set's images, or `slide_count` squares with at least that share of tissue.

    A slide's `train` split is its left part, and any other split is the rest. Its squares are
    spread evenly; but given an `interest`, half are those for which that is highest.
    """
    if (path / "images").is_dir():
        yield from _folder_pictures(path, split, mpp)
        return
    slide = open_slide(path, mpp)
    scale = slide.analysable_mpp() / FIELD_MPP
    side_px, edge = round(_SLIDE_FIELD_PX / scale), SLIDE_TRAINING_SHARE * slide.width
    boxes = [
        box.clipped(slide.bounds)
        for box in slide.bounds.tiles(side_px, side_px)
        if (box.right <= edge if split == "train" else box.left >= edge)
    ]
    shares = tissue_share(slide, boxes)
    boxes = [box for box, share in zip(boxes, shares, strict=True) if share >= least_tissue]
    best = sorted(boxes, key=lambda b: -interest(slide.read(b))) if interest else []
    best = best[: slide_count // 2]
    for box in best + spread([box for box in boxes if box not in best], slide_count - len(best)):
        name = f"{slide.name}-{box.left}-{box.top}"
        yield Picture(name, None, resized(slide.read(box), scale), TypedPoints.none())


def _folder_pictures(folder: Path, split: Split, mpp: float | None) -> Iterator[Picture]:
    data, cells = DataSet(folder), folder / "cells"
    for entry in data.entries:
        if entry.split == split:
            slide, file = data.slide(entry, mpp), cells / f"{entry.id}.csv"
            xy, types = read_typed_points(file) if cells.is_dir() else TypedPoints.none()
            scale = slide.analysable_mpp() / FIELD_MPP
            rgb = resized(slide.read(slide.bounds), scale)
            yield Picture(entry.id, entry.patient, rgb, TypedPoints((xy + 0.5) * scale, types))


def resized(rgb: Rgb, scale: float) -> Rgb:
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=method))


def find_nuclei(slide: Slide, stain: Stain) -> RunLengthMasks:
    """By the bundled model for the stain, in an image small enough to be one tile."""
    job = Job.of(slide, Settings(model=stain, type_model=None))
    return TileRun(job.cascade, job.cascade.levels[0].bounds, job.thresholds).nuclei()


def outlined(picture: Picture, folder: str, stain: Stain) -> AnnotatedImage:
    """With the labels that the bundled model for the stain gives it."""
    slide = Slide.from_array(picture.rgb, FIELD_MPP, picture.name)
    outlines, labels = find_nuclei(slide, stain), np.zeros(slide.bounds.shape, np.int32)
    outlines.paint(labels, slide.bounds, np.arange(1, len(outlines) + 1), 1)
    return AnnotatedImage(
        picture.name, folder, picture.rgb, labels, FIELD_MPP, patient=picture.patient
    )
