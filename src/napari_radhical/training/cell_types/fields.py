"""Images in which a nuclei model has outlined the nuclei, with what is known of their types."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cell_types.names import CELL_TYPES, TUMOUR
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.pipeline.jobs import Job
from napari_radhical.settings import Settings
from napari_radhical.slides.images import WHITE, Rgb
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.sampling import spread, tissue_share
from napari_radhical.slides.slide import Slide
from napari_radhical.training.data.images import AnnotatedImage, DataSet
from napari_radhical.training.data.manifest import Split
from napari_radhical.training.evaluation.points import UNKNOWN, TypedPoints, read_typed_points
from napari_radhical.training.recipe import Stain

FIELD_MPP = 0.5
SLIDE_TRAINING_SHARE = 0.7  # of a slide's width, from the left; the rest is kept to judge on
_MATCH_UM = 4.0
_SMALL_FIELD_PX, _MOSAIC_CELL_PX, _MOSAIC_CELLS = 256, 136, 16
_SLIDE_FIELD_PX, _FIELDS_PER_SLIDE, _LEAST_TISSUE = 512, 40, 0.8
_HELD_OUT_ONE_IN = 8


@dataclass(frozen=True)
class Source:
    """A slide, or a folder with images/, manifest.csv and, if any types are marked, cells/."""

    path: Path
    stain: Stain = "he"
    is_tumour_free: bool = False  # as a normal lymph node is, which labels all of its nuclei
    # Learn only from its tumour marks. Endometrium's stroma, for one, passes for breast tumour.
    is_tumour_only: bool = False
    mpp: float | None = None  # for images that state none


@dataclass(frozen=True, eq=False)
class TypedField:
    """At `FIELD_MPP`. Nucleus i of `shapes` and `targets` has the label i + 1.

    A row of `targets` holds a probability for each type; or 1 for each of several types, if the
    nucleus is one of those; or only zeros, if nothing is known.
    """

    field: AnnotatedImage
    stain: Stain
    shapes: Columns
    targets: NDArray[np.float32]
    is_teachable: bool = True  # whether a teacher may label its unmarked nuclei

    @property
    def is_held_out(self) -> bool:
        """Whether its patient is one of the few that calibrate a model instead of training it."""
        patient = self.field.patient
        return patient is not None and zlib.crc32(patient.encode()) % _HELD_OUT_ONE_IN == 0


class _Picture(NamedTuple):
    name: str
    patient: str | None
    rgb: Rgb
    points: TypedPoints


def find_nuclei(slide: Slide, stain: Stain) -> RunLengthMasks:
    """By the bundled model for the stain, in an image small enough to be one tile."""
    job = Job.of(slide, Settings(model=stain, type_model=None))
    return TileRun(job.cascade, job.cascade.levels[0].bounds, job.thresholds).nuclei()


def read_typed_fields(sources: Sequence[Source], split: Split = "train") -> list[TypedField]:
    """A slide's `train` split is its left part, and any other split is the rest."""
    fields: list[TypedField] = []
    for source in sources:
        read = _folder_pictures if (source.path / "images").is_dir() else _slide_pictures
        found = [_outlined(picture, source) for picture in _with_mosaics(read(source, split))]
        if not any(found):
            raise RadhicalError(f"{source.path}: no nuclei were found in its {split} split.")
        fields += filter(None, found)
    return fields


def _folder_pictures(source: Source, split: Split) -> Iterator[_Picture]:
    data = DataSet(source.path)
    for entry in data.entries:
        if entry.split == split:
            slide, cells = data.slide(entry, source.mpp), source.path / "cells"
            xy, types = (
                read_typed_points(cells / f"{entry.id}.csv")
                if cells.is_dir()
                else TypedPoints.none()
            )
            scale = slide.analysable_mpp() / FIELD_MPP
            rgb = _resized(slide.read(slide.bounds), scale)
            yield _Picture(entry.id, entry.patient, rgb, TypedPoints((xy + 0.5) * scale, types))


def _slide_pictures(source: Source, split: Split) -> Iterator[_Picture]:
    slide = open_slide(source.path, source.mpp)
    scale = slide.analysable_mpp() / FIELD_MPP
    side_px, edge = round(_SLIDE_FIELD_PX / scale), SLIDE_TRAINING_SHARE * slide.width
    boxes = [
        box.clipped(slide.bounds)
        for box in slide.bounds.tiles(side_px, side_px)
        if (box.right <= edge if split == "train" else box.left >= edge)
    ]
    shares = tissue_share(slide, boxes)
    boxes = [box for box, share in zip(boxes, shares, strict=True) if share >= _LEAST_TISSUE]
    for box in spread(boxes, _FIELDS_PER_SLIDE):
        name = f"{slide.name}-{box.left}-{box.top}"
        yield _Picture(name, None, _resized(slide.read(box), scale), TypedPoints.none())


def _resized(rgb: Rgb, scale: float) -> Rgb:
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=method))


def _with_mosaics(pictures: Iterator[_Picture]) -> Iterator[_Picture]:
    """A patient's small fields are laid side by side, so that tissue surrounds their nuclei."""
    small: defaultdict[str, list[_Picture]] = defaultdict(list)
    for picture in pictures:
        if picture.patient and min(picture.rgb.shape[:2]) < _SMALL_FIELD_PX:
            small[picture.patient].append(picture)
        else:
            yield picture
    for group in small.values():
        count = math.ceil(len(group) / _MOSAIC_CELLS)
        for first in range(count):
            yield _mosaic(group[first::count]) if len(group) > 1 else group[0]


def _mosaic(pictures: Sequence[_Picture]) -> _Picture:
    """Of the middle of each. Some repeat, to fill the last row."""
    columns = math.ceil(math.sqrt(len(pictures)))
    whole = Box(0, 0, math.ceil(len(pictures) / columns), columns).scaled(_MOSAIC_CELL_PX)
    rgb, xy, types = np.full((*whole.shape, 3), WHITE, np.uint8), [], []
    for index, cell in enumerate(whole.tiles(_MOSAIC_CELL_PX, _MOSAIC_CELL_PX)):
        _, _, image, points = pictures[index % len(pictures)]
        top, left = ((size - _MOSAIC_CELL_PX) // 2 for size in image.shape[:2])
        mirrored = np.pad(image, ((_MOSAIC_CELL_PX,) * 2,) * 2 + ((0, 0),), "reflect")
        middle = mirrored[top + _MOSAIC_CELL_PX :, left + _MOSAIC_CELL_PX :]
        rgb[cell.within(whole)] = middle[:_MOSAIC_CELL_PX, :_MOSAIC_CELL_PX]
        moved = points.xy + np.array([cell.left - left, cell.top - top])
        is_inside = cell.holds(*np.floor(moved).astype(np.int32).T[::-1])
        xy.append(moved[is_inside])
        types.append(points.types[is_inside])
    points = TypedPoints(np.concatenate(xy), np.concatenate(types))
    return pictures[0]._replace(rgb=rgb, points=points)


def _outlined(picture: _Picture, source: Source) -> TypedField | None:
    slide = Slide.from_array(picture.rgb, FIELD_MPP, picture.name)
    outlines = find_nuclei(slide, source.stain)
    if not len(outlines):
        return None
    labels = np.zeros(slide.bounds.shape, np.int32)
    outlines.paint(labels, slide.bounds, np.arange(1, len(outlines) + 1), 1)
    shapes = outlines.measure(FIELD_MPP)
    types = nearest_types(shapes, picture.points, _MATCH_UM / FIELD_MPP)
    targets = (types[:, None] == np.arange(len(CELL_TYPES))).astype(np.float32)
    if source.is_tumour_only:
        targets[types != TUMOUR] = 0
    if source.is_tumour_free:
        targets[types == UNKNOWN] = np.arange(len(CELL_TYPES)) != TUMOUR
    field = AnnotatedImage(
        picture.name, str(source.path), picture.rgb, labels, FIELD_MPP, patient=picture.patient
    )
    # Crops are drawn less often from a field that is not exhaustive.
    field = replace(field, exhaustive=bool(targets.any()))
    return TypedField(field, source.stain, shapes, targets, not source.is_tumour_only)


def nearest_types(shapes: Columns, points: TypedPoints, reach_px: float) -> NDArray[np.int64]:
    """For each nucleus, the type of the nearest point within reach of its centre, or `UNKNOWN`."""
    centres = np.column_stack([shapes["x"], shapes["y"]])
    _, nearest = KDTree(points.xy).query(centres, distance_upper_bound=reach_px)
    return np.asarray(np.append(points.types, UNKNOWN)[nearest])
