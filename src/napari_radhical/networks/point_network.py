"""The network of a point model: a trunk over the tissue, and a head for each point."""

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from napari_radhical.cell_types.names import CELL_TYPES, FEATURE_COUNT
from napari_radhical.networks.dense import ConvUnit
from napari_radhical.networks.point_card import Kind, Layer
from napari_radhical.quality.names import ARTEFACTS, OBJECTS, STAIN_PATTERNS

SHAPE_COLUMNS = ("area_um2", "length_um", "width_um")
TYPICAL_SHAPE = (30.0, 7.5, 5.0)
# The outputs of a model of stain: two sets of logits, and the blur in µm.
STAIN_OUTPUTS = (len(OBJECTS), len(STAIN_PATTERNS), 1)
_FAINT_OD, _BLACK_OD = 0.1, 2.41
_HEAD_WIDTH = 96


class Task(NamedTuple):
    mpp: float
    feature_count: int
    output_count: int
    sees_shapes: bool = False


TASKS: dict[Kind, Task] = {
    "types": Task(1.0, FEATURE_COUNT, len(CELL_TYPES), sees_shapes=True),
    "stain": Task(0.5, 32, sum(STAIN_OUTPUTS)),
    "quality": Task(2.0, 16, len(ARTEFACTS)),
}


class Points(NamedTuple):
    """In µm from the corner of the image that each is in."""

    image: Tensor
    y_um: Tensor
    x_um: Tensor
    shapes: Tensor  # of the nucleus there, a row of `SHAPE_COLUMNS` each

    def only(self, chosen: Tensor) -> "Points":
        return Points(*(values[chosen] for values in self))


def darkness(rgb: Tensor) -> Tensor:
    """From 0 for white to 1 for black, by the logarithm of optical density.

    On that scale a pale counterstain has nearly the contrast of black DAB.
    """
    density = (255 / rgb.clamp(1, 255)).log10_()
    return density.div_(_FAINT_OD).log1p_().div_(math.log1p(_BLACK_OD / _FAINT_OD))


def interpolated(maps: Tensor, image: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """(points, channels), bilinearly, from (images, channels, rows, columns) of any type."""
    _, channels, rows, columns = maps.shape
    row, column = row.clamp(0, rows - 1), column.clamp(0, columns - 1)
    top, left = row.long().clamp(max=rows - 2), column.long().clamp(max=columns - 2)
    corners = (image * rows + top) * columns + left
    corners = torch.stack([corners, corners + 1, corners + columns, corners + columns + 1])
    flat = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    values = flat.index_select(0, corners.flatten()).view(2, 2, -1, channels).float()
    along = values[0].lerp(values[1], (row - top).float()[:, None])
    return along[0].lerp(along[1], (column - left).float()[:, None])


class Head(nn.Module):
    """From what a trunk saw at a point to a few features, which `to_logits` makes the answer of."""

    def __init__(self, seen_width: int, task: Task) -> None:
        super().__init__()
        self.from_seen = nn.Linear(seen_width, _HEAD_WIDTH)
        self.from_shape = (
            nn.Linear(len(SHAPE_COLUMNS), _HEAD_WIDTH, bias=False) if task.sees_shapes else None
        )
        self.to_features = nn.Linear(_HEAD_WIDTH, task.feature_count)
        self.to_logits = nn.Linear(task.feature_count, task.output_count)

    def forward(self, seen: Tensor, shapes: Tensor | None) -> Tensor:
        hidden = self.from_seen(seen)
        if self.from_shape and shapes is not None:
            # Bounded, so that an outline far from any nucleus's size cannot drown what was seen.
            sizes = 2 * (shapes / shapes.new_tensor(TYPICAL_SHAPE)).clamp(0.15, 6).log()
            hidden = hidden + self.from_shape(sizes)
        features: Tensor = self.to_features(hidden.relu()).tanh()
        return features


class PointNetwork(nn.Module):
    """The trunk only shrinks its image. The head reads several of its scales at each point."""

    def __init__(self, layers: Sequence[Layer], kind: Kind = "types") -> None:
        super().__init__()
        self.layers, self.kind, self.mpp = tuple(layers), kind, TASKS[kind].mpp
        inputs = [3, *(layer.width for layer in layers)]
        self.trunk = nn.ModuleList(
            ConvUnit(width, layer.width, 3, layer.stride)
            for width, layer in zip(inputs, layers, strict=False)
        )
        self.head = Head(sum(layer.width for layer in layers if layer.is_read), TASKS[kind])
        self.strides_px = tuple(accumulate((layer.stride for layer in layers), mul))
        # How far from an output's centre each layer sees.
        self.reaches_px = tuple(accumulate((1, *self.strides_px[:-1])))

    def forward(self, rgb: Tensor, points: Points) -> Tensor:
        """Features, for training. Crops cannot spare a margin, so each layer mirrors its edges."""
        x, seen = darkness(rgb), []
        for unit, layer, stride_px in zip(self.trunk, self.layers, self.strides_px, strict=True):
            x = unit(_mirrored(x))
            if layer.is_read:
                row, column = ((at / self.mpp - 0.5) / stride_px for at in points[1:3])
                seen.append(interpolated(x, points.image, row, column))
        features: Tensor = self.head(torch.cat(seen, 1), points.shapes)
        return features


def _mirrored(maps: Tensor) -> Tensor:
    return pad(maps, (1, 1, 1, 1), "reflect").contiguous(memory_format=torch.channels_last)
