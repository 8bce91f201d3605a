"""Randomly rotated and scaled crops of annotated images, cut on the training device."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.data.randomness import chance, log_uniform, uniform

CROP_MPP = 0.25
# The signed distance to a nucleus is kept in a byte: -2 to 14 µm in sixteenths.
_STEPS_PER_UM, _ZERO_STEP = 16, 32
_RING_UM = 1.0
_SMALLEST_NUCLEAR_OD = 0.15


@dataclass(frozen=True)
class Crops:
    """A batch of training crops at `CROP_MPP`. Images are (crops, channels, rows, columns).

    A crop's field is the annotated image that it was cut from.
    """

    od: Tensor  # base-10 optical density against the field's own white
    white: Tensor  # the field's white, 0 to 1
    nuclear_od: Tensor  # the field's typical nucleus, per channel
    has_nuclei: Tensor  # whether the field, not the crop, has any
    distance_um: Tensor  # to the nearest nucleus's outline, negative inside
    territory: Tensor  # the id of the nearest nucleus
    known: Tensor  # whether the annotation can be trusted here
    off_field: Tensor  # where the crop reaches past its field
    id_count: int  # more than any id
    classes: Tensor | None  # of each pixel, if the fields have class masks
    is_ihc: Tensor | None  # of each crop's field, if any of the source's fields is
    is_membranous: Tensor
    source_mpp: Tensor  # how many µm of the crop one pixel of its field covers

    def per_nucleus(self, table: Tensor) -> Tensor:
        """A (crops, id_count) table as an image: each territory shows its nucleus's entry."""
        return table.gather(1, self.territory.flatten(1)).view_as(self.territory)

    def only(self, chosen: Tensor) -> "Crops":
        parts: dict[str, Any] = {
            name: value[chosen] for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **parts)


def trusted_pixels(field: AnnotatedImage) -> NDArray[np.bool_]:
    """The pixels whose annotation can be trained on.

    That is all of them, unless the image is only partly annotated. Then it is the marked nuclei, a
    thin ring around them, and what has too little haematoxylin (which absorbs red) to be an
    unmarked nucleus.
    """
    marked = field.labels > 0
    if field.known is not None:
        return field.known
    if field.exhaustive:
        return np.ones_like(marked)
    if not marked.any():
        return marked
    red = cv2.GaussianBlur(field.image[..., 0], (0, 0), 0.75 / field.mpp)
    pale = red > np.percentile(red[marked], 90)
    return np.asarray(pale | (distance_transform_edt(~marked) * field.mpp <= _RING_UM))


def _sampling_weights(fields: Sequence[AnnotatedImage]) -> Tensor:
    """How often to crop from each image.

    A folder's weight is the square root of its area, and so is an image's within its folder, so
    that no large data set drowns the rest.
    """
    areas = [field.labels.size * field.mpp**2 for field in fields]
    totals: Counter[str] = Counter()
    roots: Counter[str] = Counter()
    for field, area in zip(fields, areas, strict=True):
        totals[field.folder] += round(area)
        roots[field.folder] += math.ceil(area**0.5)
    return torch.tensor(
        [
            area**0.5 / roots[field.folder] * totals[field.folder] ** 0.5 * _worth(field)
            for field, area in zip(fields, areas, strict=True)
        ]
    )


def _worth(field: AnnotatedImage) -> float:
    """A factor on an image's sampling weight: blank and partly annotated ones teach less."""
    return field.worth * (1.0 if field.exhaustive and field.labels.any() else 0.35)


def _planes(field: AnnotatedImage) -> tuple[NDArray[np.uint8], NDArray[np.int32], list[float]]:
    """One image in the flat form that `CropSource` stores.

    The three parts are each pixel's RGB with its coded distance to a nucleus; the id of its nearest
    nucleus, negated where the annotation is not trusted; and the image's own constants.
    """
    marked = field.labels > 0
    white = np.maximum(np.percentile(field.image[::3, ::3], 99.5, axis=(0, 1)), 160)
    if marked.any():
        outside, nearest = distance_transform_edt(~marked, return_indices=True)
        distance_px = np.where(marked, 0.5 - distance_transform_edt(marked), outside - 0.5)
        territory = field.labels[tuple(nearest)].astype(np.int32)
        nuclear_od = np.log10(white / np.maximum(np.median(field.image[marked], axis=0), 1))
    else:
        distance_px = np.full(marked.shape, np.inf)
        territory, nuclear_od = np.ones(marked.shape, np.int32), np.zeros(3)
    steps = np.clip(np.rint(distance_px * field.mpp * _STEPS_PER_UM + _ZERO_STEP), 0, 255)
    constants = [*marked.shape, field.mpp, float(marked.any()), *white / 255]
    return (
        np.dstack([field.image, steps.astype(np.uint8)]).reshape(-1, 4),
        np.where(trusted_pixels(field), territory, -territory).ravel(),
        [
            *constants,
            *np.maximum(nuclear_od, _SMALLEST_NUCLEAR_OD),
            field.is_ihc,
            field.is_membranous,
        ],
    )


def _reflected(at: Tensor, last: Tensor) -> Tensor:
    return last - (at % (2 * last) - last).abs()


class CropSource:
    """Cuts batches of crops from annotated images.

    All the images lie in one flat buffer, so that a batch takes only a handful of device calls.
    Past an image's edge lies glass; or, if it `mirrors`, the mirror image, which is not `known`.
    """

    def __init__(
        self, fields: Sequence[AnnotatedImage], device: torch.device, mirrors: bool = False
    ) -> None:
        self._mirrors, self._has_ihc = mirrors, any(field.is_ihc for field in fields)
        with ThreadPoolExecutor() as pool:
            colours, territories, constants = zip(*pool.map(_planes, fields), strict=True)
        self._colours = torch.from_numpy(np.concatenate(colours)).to(device).view(torch.int32)
        self._territories = torch.from_numpy(np.concatenate(territories)).to(device)
        self._constants = torch.tensor(np.array(constants), dtype=torch.float32, device=device)
        self._starts = torch.tensor(np.cumsum([0, *map(len, colours)]), device=device)
        self._weights = _sampling_weights(fields).to(device)
        self._id_count = int(self._territories.abs().max()) + 1
        masks = [field.classes.ravel() for field in fields if field.classes is not None]
        self._classes = torch.from_numpy(np.concatenate(masks)).to(device) if masks else None

    def random(self, count: int, side_px: int, zoom: tuple[float, float] | Tensor) -> Crops:
        """`zoom` is a range to draw from, or a factor for each crop."""
        chosen = torch.multinomial(self._weights, count, replacement=True)
        height, width, mpp = self._constants[chosen, :3, None, None, None].unbind(1)
        step = CROP_MPP / mpp / (zoom if isinstance(zoom, Tensor) else log_uniform(mpp, *zoom))
        stretch = log_uniform(mpp, 0.87, 1.15)
        # Quarter turns keep more of a small field in the crop than free angles do.
        turns = uniform(mpp, 0, 4)
        angle = torch.where(chance(mpp, 0.5), turns, turns.floor()) * math.pi / 2
        axis = torch.arange(side_px, device=mpp.device) - (side_px - 1) / 2
        down = axis[:, None] * step * stretch * torch.where(chance(mpp, 0.5), 1, -1)
        across = axis * step / stretch
        reach = step * side_px * 0.4
        centre_y, centre_x = (
            size / 2 + (size / 2 - reach).clamp(min=0) * uniform(mpp, -1, 1)
            for size in (height, width)
        )
        y = centre_y + down * angle.cos() + across * angle.sin()
        x = centre_x - down * angle.sin() + across * angle.cos()
        return self._sample(chosen, y, x, CROP_MPP / step)

    def whole(self, index: int) -> Crops:
        """One whole image as a batch of one, unchanged except for resampling to `CROP_MPP`."""
        height, width, mpp = self._constants[index, :3].tolist()
        y, x = (
            (torch.arange(round(size * mpp / CROP_MPP)) + 0.5) * CROP_MPP / mpp - 0.5
            for size in (height, width)
        )
        grid = torch.stack(torch.meshgrid(y, x, indexing="ij"))[:, None, None].to(self._weights)
        chosen = torch.tensor([index], device=grid.device)
        return self._sample(chosen, grid[0], grid[1], grid.new_full((1, 1, 1, 1), mpp))

    def _sample(self, chosen: Tensor, y: Tensor, x: Tensor, source_mpp: Tensor) -> Crops:
        constants = self._constants[chosen, :, None, None]
        height, width = constants[:, :1].long(), constants[:, 1:2].long()
        start = self._starts[chosen].view(-1, 1, 1, 1)
        inside = (y >= -0.5) & (y < height - 0.5) & (x >= -0.5) & (x < width - 0.5)
        if self._mirrors:
            y, x = _reflected(y, height - 1), _reflected(x, width - 1)
        shown = inside | self._mirrors

        def row(at: Tensor) -> Tensor:
            return start + at.long().clamp(min=0).minimum(height - 1) * width

        def column(at: Tensor) -> Tensor:
            return at.long().clamp(min=0).minimum(width - 1)

        def along(row_start: Tensor) -> Tensor:
            left, right = (
                self._colours[(row_start + at)[:, 0]].view(torch.uint8).permute(0, 3, 1, 2).float()
                for at in columns
            )
            return left.lerp_(right, x - x.floor())

        columns = column(x.floor()), column(x.floor() + 1)
        planes = along(row(y.floor())).lerp_(along(row(y.floor() + 1)), y - y.floor()).contiguous()
        nearest = row(y.round()) + column(x.round())
        territory = self._territories[nearest]
        white = constants[:, 4:7]
        return Crops(
            od=(255 * white / planes[:, :3].clamp(min=1)).log10_().mul_(shown),
            white=white,
            nuclear_od=constants[:, 7:10],
            has_nuclei=constants[:, 3:4] > 0,
            distance_um=(torch.where(shown, planes[:, 3:], 255) - _ZERO_STEP) / _STEPS_PER_UM,
            territory=territory.abs().long(),
            known=inside if self._mirrors else (territory > 0) | ~inside,
            off_field=~shown,
            id_count=self._id_count,
            classes=None if self._classes is None else self._classes[nearest].long() * shown,
            is_ihc=constants[:, 10:11] > 0 if self._has_ihc else None,
            is_membranous=constants[:, 11:12] > 0,
            source_mpp=source_mpp,
        )
