"""Real IHC as training fields. The outlines are a model's, mended by what is known of the stain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skimage.segmentation import expand_labels

from napari_radhical.slides.images import Rgb
from napari_radhical.training.augmentation.restaining import IHC_VECTORS
from napari_radhical.training.data.images import AnnotatedImage, numbered_from_one
from napari_radhical.training.data.pictures import FIELD_MPP, Picture, outlined, read_pictures

_MATCH_PX, _DISC_PX, _DOUBT_PX = 5.0 / FIELD_MPP, 2.5 / FIELD_MPP, 4.5 / FIELD_MPP
_RING_PX = (1.0 / FIELD_MPP, 2.5 / FIELD_MPP)
_FAINT_OD, _STAINED_OD, _BLUER_OD = 0.07, 0.18, 0.04
_SLIDE_FIELDS, _LEAST_TISSUE = 56, 0.15
Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class IhcField:
    """Its labels number every object that was found. Entry i of each array is for label i + 1.

    `is_nucleus` and `is_stained` are 1, 0, or NaN where that is not known.
    """

    field: AnnotatedImage
    is_nucleus: Floats
    is_stained: Floats  # whether it is a nucleus with chromogen in it
    around_od: Floats  # the chromogen in its cytoplasm or membrane
    doubtful: NDArray[np.bool_]  # the pixels that may belong to a nucleus with no outline

    def nuclei(self) -> AnnotatedImage:
        """For training a model that finds nuclei: what is no nucleus becomes background."""
        verdicts = np.append(0, self.is_nucleus)[self.field.labels]
        labels = numbered_from_one(self.field.labels * (verdicts == 1))
        return replace(self.field, labels=labels, known=~np.isnan(verdicts) & ~self.doubtful)


def read_nuclear_ihc(folder: Path, worth: float = 1.0) -> list[IhcField]:
    """From a data set whose chromogen is nuclear, and which marks every nucleus with a point."""
    return [_with_points(picture, field) for picture, field in _found(folder, worth)]


def read_other_ihc(path: Path, worth: float = 1.0, is_membranous: bool = False) -> list[IhcField]:
    """From a data set or a slide in which no nucleus holds chromogen."""
    found = (replace(field, is_membranous=is_membranous) for _, field in _found(path, worth))
    return list(map(_without_nuclear_stain, found))


def read_mixed_ihc(path: Path, mpp: float, worth: float = 1.0) -> list[IhcField]:
    """From a slide with chromogen in any place. Only its plainly blue nuclei get a label."""
    fields = []
    for _, field in _found(path, worth, mpp):
        inside, ring = _amounts(field)
        is_nucleus = np.where(_is_blue(inside, ring), 1, np.nan)
        everywhere = np.ones(field.labels.shape, np.bool_)
        fields.append(IhcField(field, is_nucleus, 1 - is_nucleus, ring[1], everywhere))
    return fields


def _found(
    path: Path, worth: float, mpp: float | None = None
) -> Iterator[tuple[Picture, AnnotatedImage]]:
    for picture in read_pictures(path, "train", mpp, _SLIDE_FIELDS, _LEAST_TISSUE, _darkness):
        if (field := outlined(picture, str(path), "ihc")).labels.any():
            yield picture, replace(field, is_ihc=True, worth=worth)


def _darkness(rgb: Rgb) -> float:
    """The share of it that is dark in blue light, as chromogen and ink are."""
    return float(np.mean(rgb[..., 2] < 110))


def _amounts(field: AnnotatedImage) -> tuple[Floats, Floats]:
    """Haematoxylin and DAB as (2, objects): in each object, and in a ring around it."""
    white = np.maximum(np.percentile(field.image, 99.5, axis=(0, 1)), 200)
    density = np.log10(white / np.maximum(field.image, 1))
    stains = (density @ np.linalg.inv(IHC_VECTORS))[..., :2].reshape(-1, 2).T
    near, far = (expand_labels(field.labels, reach) for reach in _RING_PX)
    count = field.labels.max() + 1
    inside, ring = (
        np.array([np.bincount(ids, stain, count)[1:] for stain in stains])
        / np.bincount(ids, minlength=count)[1:].clip(min=1)
        for ids in (field.labels.ravel(), (far * (near == 0)).ravel())
    )
    return inside, ring


def _is_blue(inside: Floats, ring: Floats) -> NDArray[np.bool_]:
    is_browner = (inside[1] > _STAINED_OD) & (inside[1] > ring[1])
    return np.asarray((inside[0] > ring[0] + _BLUER_OD) & ~is_browner)


def _without_nuclear_stain(field: AnnotatedImage) -> IhcField:
    inside, ring = _amounts(field)
    is_stray = (inside[1] > _STAINED_OD) & (inside[1] > ring[1]) & (inside[1] > 0.5 * inside[0])
    is_black = inside[0] + inside[1] > 1.6
    is_nucleus = np.select([is_stray | is_black, _is_blue(inside, ring)], [0, 1], np.nan)
    nowhere = np.zeros(field.labels.shape, np.bool_)
    return IhcField(field, is_nucleus, np.zeros(len(is_nucleus)), ring[1], nowhere)


def _with_points(picture: Picture, field: AnnotatedImage) -> IhcField:
    """Each point gets an outline: the one that was found, a share of one, or else a disc."""
    labels, points = field.labels, picture.points.xy
    y, x = np.indices(labels.shape)
    area, *sums = (np.bincount(labels.ravel(), w)[1:] for w in (None, x.ravel(), y.ravel()))
    gaps = cdist(points, np.column_stack(sums) / area.clip(min=1)[:, None] + 0.5)
    rows, columns = linear_sum_assignment(np.minimum(gaps, 2 * _MATCH_PX))
    is_near = gaps[rows, columns] < _MATCH_PX
    owners = np.zeros(len(points), np.intp)
    owners[rows[is_near]] = columns[is_near] + 1
    point_x, point_y = (points[:, i].astype(int).clip(0, labels.shape[1 - i] - 1) for i in (0, 1))
    owners = np.where(owners > 0, owners, labels[point_y, point_x])

    mended = np.where(labels > 0, labels + len(points), 0)
    for owner in set(owners[owners > 0].tolist()):
        pixels, sharers = labels == owner, np.flatnonzero(owners == owner)
        nearest = cdist(np.argwhere(pixels)[:, ::-1], points[sharers]).argmin(axis=1)
        mended[pixels] = sharers[nearest] + 1
    discs = np.zeros(labels.shape, np.int32)
    for index in np.flatnonzero(owners == 0).tolist():
        cv2.circle(
            discs, (int(point_x[index]), int(point_y[index])), int(_DISC_PX), [index + 1], -1
        )
    is_free = (mended == 0) | (mended > len(points))
    mended = np.where(is_free & (discs > 0), discs, mended).astype(np.int32)
    beside_disc = discs.any() & (distance_transform_edt(discs == 0) < _DOUBT_PX - _DISC_PX)

    field = replace(field, labels=mended)
    inside, ring = _amounts(field)
    is_marked, dab = np.arange(mended.max()) < len(points), inside[1]
    # The annotators passed over some pale blue nuclei, which a score does have to count.
    is_nucleus = np.select([is_marked, _is_blue(inside, ring)], [1, np.nan], 0)
    is_stained = np.select(
        [
            (dab < _FAINT_OD) | (dab < 0.75 * ring[1]),
            is_marked & (dab > _STAINED_OD) & (dab > ring[1]),
        ],
        [0, 1],
        np.nan,
    )
    return IhcField(field, is_nucleus, is_stained, np.zeros(len(dab)), beside_disc & (mended == 0))
