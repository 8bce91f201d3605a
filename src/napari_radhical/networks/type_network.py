"""The network that types nuclei: a trunk over the tissue, and a head for each nucleus."""

from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from napari_radhical.cell_types.card import Layer
from napari_radhical.cell_types.names import CELL_TYPES, FEATURE_COUNT
from napari_radhical.networks.dense import ConvUnit

TRUNK_MPP = 1.0
GLASS_GREY = 240  # Each slide's glass is brought to this before the trunk sees it.
SHAPE_COLUMNS = ("area_um2", "length_um", "width_um")
_TYPICAL_SHAPE = (30.0, 7.5, 5.0)
_FAINT_OD, _BLACK_OD = 0.1, 2.41
_HEAD_WIDTH = 96


class Nuclei(NamedTuple):
    """Centres are in µm from the corner of the image that each nucleus is in."""

    image: Tensor
    y_um: Tensor
    x_um: Tensor
    shapes: Tensor  # a row of `SHAPE_COLUMNS` each


def darkness(rgb: Tensor) -> Tensor:
    """From 0 for white to 1 for black, by the logarithm of optical density.

    On that scale a pale counterstain has nearly the contrast of black DAB.
    """
    density = (255 / rgb.clamp(1, 255)).log10_()
    return density.div_(_FAINT_OD).log1p_().div_(torch.tensor(_BLACK_OD / _FAINT_OD).log1p())


def interpolated(maps: Tensor, image: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """(points, channels), bilinearly, from (images, channels, rows, columns) of any type."""
    _, channels, rows, columns = maps.shape
    row, column = row.clamp(0, rows - 1), column.clamp(0, columns - 1)
    top, left = row.long().clamp(max=rows - 2), column.long().clamp(max=columns - 2)
    corners = (image * rows + top) * columns + left
    corners = corners + corners.new_tensor([[0], [1], [columns], [columns + 1]])
    flat = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    values = flat.index_select(0, corners.flatten()).view(2, 2, -1, channels).float()
    along = values[0].lerp(values[1], (row - top).float()[:, None])
    return along[0].lerp(along[1], (column - left).float()[:, None])


class Head(nn.Module):
    """From what a trunk saw at a nucleus's centre, and from its shape, to its type."""

    def __init__(self, seen_width: int) -> None:
        super().__init__()
        self.from_seen = nn.Linear(seen_width, _HEAD_WIDTH)
        self.from_shape = nn.Linear(len(SHAPE_COLUMNS), _HEAD_WIDTH, bias=False)
        self.to_features = nn.Linear(_HEAD_WIDTH, FEATURE_COUNT)
        self.to_logits = nn.Linear(FEATURE_COUNT, len(CELL_TYPES))

    def features(self, seen: Tensor, shapes: Tensor) -> Tensor:
        # Bounded, so that an outline far from any nucleus's size cannot drown what was seen.
        sizes = 2 * (shapes / shapes.new_tensor(_TYPICAL_SHAPE)).clamp(0.15, 6).log()
        hidden = (self.from_seen(seen) + self.from_shape(sizes)).relu()
        features: Tensor = self.to_features(hidden).tanh()
        return features

    def forward(self, seen: Tensor, shapes: Tensor) -> Tensor:
        logits: Tensor = self.to_logits(self.features(seen, shapes))
        return logits


class TypeNetwork(nn.Module):
    """The trunk only shrinks its image. The head reads several of its scales at each nucleus."""

    mpp = TRUNK_MPP

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = tuple(layers)
        inputs = [3, *(layer.width for layer in layers)]
        self.trunk = nn.ModuleList(
            ConvUnit(width, layer.width, 3, layer.stride)
            for width, layer in zip(inputs, layers, strict=False)
        )
        self.head = Head(sum(layer.width for layer in layers if layer.is_read))
        self.strides_px = tuple(accumulate((layer.stride for layer in layers), mul))
        # How far from an output's centre each layer sees.
        self.reaches_px = tuple(accumulate((1, *self.strides_px[:-1])))

    def forward(self, rgb: Tensor, nuclei: Nuclei) -> Tensor:
        """Logits, for training. Crops cannot spare a margin, so each layer mirrors their edges."""
        x, seen = darkness(rgb).contiguous(memory_format=torch.channels_last), []
        for unit, layer, stride_px in zip(self.trunk, self.layers, self.strides_px, strict=True):
            x = unit(pad(x, (1, 1, 1, 1), "reflect"))
            if layer.is_read:
                row, column = ((at / self.mpp - 0.5) / stride_px for at in nuclei[1:3])
                seen.append(interpolated(x, nuclei.image, row, column))
        logits: Tensor = self.head(torch.cat(seen, 1), nuclei.shapes)
        return logits
