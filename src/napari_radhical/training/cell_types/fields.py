"""Images in which a nuclei model has outlined the nuclei, with what is known of their types."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_radhical.cell_types.names import CELL_TYPES, TUMOUR
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.slides.images import WHITE
from napari_radhical.training.data.images import AnnotatedImage, numbered_from_one
from napari_radhical.training.data.manifest import Split
from napari_radhical.training.data.pictures import (
    FIELD_MPP,
    Picture,
    outlined,
    read_pictures,
    resized,
)
from napari_radhical.training.data.points import UNKNOWN, TypedPoints
from napari_radhical.training.recipe import Stain

MATCH_UM = 4.0
_SMALL_FIELD_PX, _MOSAIC_CELL_PX, _MOSAIC_CELLS = 256, 136, 16
_FIELDS_PER_SLIDE, _LEAST_TISSUE = 40, 0.8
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
    worth: float = 1.0  # a factor on how often it is cropped from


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


def read_typed_fields(sources: Sequence[Source], split: Split = "train") -> list[TypedField]:
    """A slide's `train` split is its left part, and any other split is the rest."""
    fields: list[TypedField] = []
    for source in sources:
        pictures = read_pictures(source.path, split, source.mpp, _FIELDS_PER_SLIDE, _LEAST_TISSUE)
        found = [_typed(picture, source) for picture in _with_mosaics(pictures)]
        if not any(found):
            raise RadhicalError(f"{source.path}: no nuclei were found in its {split} split.")
        fields += filter(None, found)
    return fields


def _with_mosaics(pictures: Iterator[Picture]) -> Iterator[Picture]:
    """A patient's small fields are laid side by side, so that tissue surrounds their nuclei."""
    small: defaultdict[str, list[Picture]] = defaultdict(list)
    for picture in pictures:
        if picture.patient and min(picture.rgb.shape[:2]) < _SMALL_FIELD_PX:
            small[picture.patient].append(picture)
        else:
            yield picture
    for group in small.values():
        count = math.ceil(len(group) / _MOSAIC_CELLS)
        for first in range(count):
            yield _mosaic(group[first::count]) if len(group) > 1 else group[0]


def _mosaic(pictures: Sequence[Picture]) -> Picture:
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


def _typed(picture: Picture, source: Source) -> TypedField | None:
    field = outlined(picture, str(source.path), source.stain)
    if not field.labels.any():
        return None
    shapes = RunLengthMasks.from_labels(field.labels).measure(FIELD_MPP)
    types = nearest_types(shapes, picture.points, MATCH_UM / FIELD_MPP)
    targets = (types[:, None] == np.arange(len(CELL_TYPES))).astype(np.float32)
    if source.is_tumour_only:
        targets[types != TUMOUR] = 0
    if source.is_tumour_free:
        targets[types == UNKNOWN] = np.arange(len(CELL_TYPES)) != TUMOUR
    field = replace(field, worth=source.worth)
    return TypedField(field, source.stain, shapes, targets, not source.is_tumour_only)


def unmarked(field: AnnotatedImage, worth: float = 1.0) -> TypedField:
    """A field whose nuclei are outlined already, for a teacher to label."""
    image = resized(field.image, field.mpp / FIELD_MPP)
    shrunk = cv2.resize(field.labels, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    labels = numbered_from_one(shrunk)
    shapes = RunLengthMasks.from_labels(labels).measure(FIELD_MPP)
    targets = np.zeros((labels.max(), len(CELL_TYPES)), np.float32)
    plain = AnnotatedImage(field.name, field.folder, image, labels, FIELD_MPP, worth=worth)
    return TypedField(plain, "ihc" if field.is_ihc else "he", shapes, targets)


def nearest_types(shapes: Columns, points: TypedPoints, reach_px: float) -> NDArray[np.int64]:
    """For each nucleus, the type of the nearest point within reach of its centre, or `UNKNOWN`."""
    centres = np.column_stack([shapes["x"], shapes["y"]])
    _, nearest = KDTree(points.xy).query(centres, distance_upper_bound=reach_px)
    return np.asarray(np.append(points.types, UNKNOWN)[nearest])
