"""The fully convolutional network of the coarse levels."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, linear

from napari_radhical.geometry import Indices
from napari_radhical.networks.card import DenseSpec
from napari_radhical.networks.fused import Chain
from napari_radhical.networks.outputs import standardise

Index = TypeVar("Index", Tensor, Indices)


class ConvUnit(nn.Module):
    """Convolution and ReLU. Training puts a batch norm between them and folds it away after."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride)
        self.norm: nn.Module = nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        normalised: Tensor = self.norm(self.conv(x))
        return normalised.relu_()


def _convs(width: int, count: int) -> list[ConvUnit]:
    return [ConvUnit(width, width) for _ in range(count)]


class DenseNetwork(nn.Module):
    """A U-Net with no padding, so that an output never depends on where a tile ends.

    It takes `margin_px` extra pixels on every side. The size and position of the output must be
    multiples of `stride_px`.
    """

    def __init__(self, spec: DenseSpec) -> None:
        super().__init__()
        widths = spec.widths
        entries = [ConvUnit(3, widths[0], 4, 2), *(ConvUnit(*w, 2, 2) for w in pairwise(widths))]
        self.encoders = nn.ModuleList(
            nn.Sequential(entry, *_convs(width, count))
            for entry, width, count in zip(entries, widths, spec.encoder_convs, strict=True)
        )
        self.narrowers = nn.ModuleList(nn.Conv2d(deep, fine, 1) for fine, deep in pairwise(widths))
        self.decoders = nn.ModuleList(
            nn.Sequential(*_convs(width, count))
            for width, count in zip(widths, spec.decoder_convs, strict=False)
        )
        self.head = nn.Conv2d(widths[0], 4 * spec.channels, 1)
        self.channels = spec.channels
        self.shortcut: Callable[[Tensor], Tensor] | None = None  # faster arithmetic for `answers`
        self.stride_px: int = 2 ** len(widths)
        self.margin_px: int = 1 + sum(
            count * 2 ** (scale + 1)
            for counts in (spec.encoder_convs, spec.decoder_convs)
            for scale, count in enumerate(counts)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Standardised (1, 3, height + margins, width + margins) to (pixels, channels) outputs.

        The pixels come in the order that `rows` gives.
        """
        skips = []
        for encoder in self.encoders:
            x = encoder(x)
            skips.append(x)
        for scale in reversed(range(len(self.decoders))):
            x = _pointwise(self.narrowers[scale], x).permute(0, 3, 1, 2)
            x = interpolate(x, scale_factor=2)
            trim = (skips[scale].shape[-1] - x.shape[-1]) // 2
            x = self.decoders[scale](x.add_(skips[scale][..., trim:-trim, trim:-trim]))
        return _pointwise(self.head, x.float()).view(-1, self.channels)

    def answers(self, rgb: Tensor) -> Tensor:
        """A faster `forward` for inference, which takes an image of (rows, columns, 3) bytes."""
        if self.shortcut:
            return self.shortcut(rgb)
        x, skips = standardise(rgb, self.head.weight.dtype)[None].permute(0, 3, 1, 2), []
        encoders, narrowers, decoders, head = self._layers
        for encoder in encoders:
            skips.append(x := encoder(x))
        for scale in reversed(range(len(decoders))):
            x = interpolate(narrowers[scale](x), scale_factor=2)
            trim = (skips[scale].shape[-1] - x.shape[-1]) // 2
            x = decoders[scale](x.add_(skips[scale][..., trim:-trim, trim:-trim]))
        return head(x).permute(0, 2, 3, 1).reshape(-1, self.channels)

    def _chains(self) -> tuple[list[Chain], list[Chain], list[Chain], Chain]:
        def units(part: nn.Module) -> Chain:
            return Chain([unit.conv for unit in part.children()], relu_last=True)

        return (
            [units(encoder) for encoder in self.encoders],
            [Chain([narrower], relu_last=False) for narrower in self.narrowers],
            [units(decoder) for decoder in self.decoders],
            Chain([self.head], relu_last=False),
        )

    def set_precision(self, dtype: torch.dtype) -> None:
        """Convert the weights, and build the fused layers. Call it before `answers`."""
        self.to(dtype)
        self._layers = self._chains()

    @staticmethod
    def places(rows: Any, width: int) -> tuple[Any, Any]:
        """The (y, x) of the pixels at these rows of the output; the inverse of `rows`."""
        pair_y = (rows >> 2) // (width // 2)
        pair_x = (rows >> 2) - pair_y * (width // 2)
        return 2 * pair_y + (rows >> 1 & 1), 2 * pair_x + (rows & 1)

    @staticmethod
    def rows(y: Index, x: Index, width: int) -> Index:
        """The row of the output that holds each pixel (y, x) of an image `width` wide.

        The head predicts 2×2 pixels at once, and they stay together to save a pixel shuffle.
        """
        rows: Index = ((y >> 1) * width + (y & 1)) * 2 + (x >> 1) * 4 + (x & 1)
        return rows


def _pointwise(conv: nn.Module, x: Tensor) -> Tensor:
    """A 1×1 convolution as a matrix product, with the channels last in the result.

    torch's own convolution is slow for this on one thread.
    """
    assert isinstance(conv, nn.Conv2d)
    return linear(x.permute(0, 2, 3, 1), conv.weight.flatten(1), conv.bias)
