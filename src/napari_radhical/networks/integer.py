"""A dense network quantised to 8 bits, which a CPU runs two to four times as fast as floats.

Every activation is a byte that spans its channel's calibrated range. All scales and offsets are
folded into the weights, so each layer is one call, and saturating at 0 is its ReLU.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from napari_radhical.networks.card import Ranges
from napari_radhical.networks.dense import DenseNetwork
from napari_radhical.networks.devices import cpu_has
from napari_radhical.networks.fused import NO_DILATION, NO_PADDING
from napari_radhical.networks.outputs import CENTRE, SPREAD

_AS_IT_IS = (1.0, 0)  # the scale and zero point that leave values unchanged
_NOTHING_FUSED: tuple[Any, ...] = ("none", [], "")
# The operator that torch's own compiler uses, under its names in later and earlier releases.
_convolve: Any = getattr(torch.ops.onednn, "qconv_pointwise", None) or getattr(
    torch.ops.onednn, "qconv2d_pointwise", None
)


def is_supported() -> bool:
    return _convolve is not None and cpu_has("avx2")


class Coding(NamedTuple):
    """How activations are quantised: in each channel, a byte stands for `low + step × byte`."""

    low: Tensor
    step: Tensor

    @classmethod
    def spanning(cls, low: Tensor, high: Tensor) -> "Coding":
        return cls(low, (high - low).clamp(min=1e-3) / 255)


def _rounded_to_keep_sums(weight: Tensor) -> Tensor:
    """Round the weights to integers, keeping each kernel's sum as close as possible.

    Most go to the nearest integer. The few that were closest to a tie may go the other way.
    """
    taps = weight.contiguous().flatten(2)
    floor = taps.floor()
    ranks = (floor - taps).argsort(2).argsort(2)
    return (floor + (ranks < (taps - floor).sum(2, keepdim=True).round())).view_as(weight)


class IntegerLayer:
    """One quantised convolution, from bytes coded as `source` to bytes or floats as `target`."""

    def __init__(self, conv: Any, source: Coding, target: Coding | torch.dtype) -> None:
        weight = conv.weight.float()
        bias = conv.bias.float() + (weight * source.low[:, None, None]).sum((1, 2, 3))
        weight = weight * source.step[:, None, None]
        if isinstance(target, Coding):
            weight = weight / target.step[:, None, None, None]
            bias = (bias - target.low) / target.step
        # Without VNNI, products are added in pairs in 16 bits, which full bytes could overflow.
        largest = 126 if cpu_has("avx512_vnni") or cpu_has("avx_vnni") else 62
        steps = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / largest
        # Neighbouring inputs are alike, so errors that cancel over a kernel do the least harm.
        whole = _rounded_to_keep_sums(weight / steps[:, None, None, None]).to(torch.int8)
        geometry = list(conv.stride), NO_PADDING, NO_DILATION, 1
        packed = whole.contiguous().to_mkldnn()
        kind = None if isinstance(target, Coding) else target
        zeros = torch.zeros(len(steps), dtype=torch.long)
        weights = packed, steps, zeros, bias
        self._arguments = (*_AS_IT_IS, *weights, *geometry, *_AS_IT_IS, kind, *_NOTHING_FUSED)

    def __call__(self, x: Tensor) -> Tensor:
        convolved: Tensor = _convolve(x, *self._arguments)
        return convolved


class IntegerNetwork:
    """A stand-in for `DenseNetwork.answers` in 8-bit arithmetic, from calibrated `ranges`."""

    def __init__(self, network: DenseNetwork, ranges: Ranges, answers_dtype: torch.dtype) -> None:
        spans = {name: torch.tensor(pair) for name, pair in ranges.items()}
        names = {module: name for name, module in network.named_modules()}
        coding = Coding(torch.full((3,), -CENTRE / SPREAD), torch.full((3,), 1 / SPREAD))

        def chain(units: nn.Module, last: Coding | None = None) -> list[IntegerLayer]:
            nonlocal coding
            layers, members = [], list(units.children())
            for unit in members:
                source, high = coding, spans[names[unit]][1]
                coding = last if last and unit is members[-1] else Coding.spanning(0 * high, high)
                layers.append(IntegerLayer(unit.conv, source, coding))
            return layers

        # A skip connection and the upsampled features share a step, so their bytes can be added.
        sums = [Coding.spanning(*spans[names[decoder]]) for decoder in network.decoders]
        skips = [Coding(0 * total.low, total.step) for total in sums]
        self._encoders = [
            chain(encoder, skip)
            for encoder, skip in zip(network.encoders, [*skips, None], strict=True)
        ]
        self._decoders: list[tuple[IntegerLayer, list[IntegerLayer]]] = []
        for scale in reversed(range(len(sums))):
            narrower, coding = (
                IntegerLayer(network.narrowers[scale], coding, sums[scale]),
                sums[scale],
            )
            self._decoders.append((narrower, chain(network.decoders[scale])))
        self._head, self._channels = (
            IntegerLayer(network.head, coding, answers_dtype),
            network.channels,
        )

    def __call__(self, rgb: Tensor) -> Tensor:
        x, skips = rgb[None].permute(0, 3, 1, 2), []
        for encoder in self._encoders:
            skips.append(x := _through(encoder, x))
        for (narrower, decoder), skip in zip(self._decoders, skips[-2::-1], strict=False):
            x = interpolate(narrower(x), scale_factor=2)
            trim = (skip.shape[-1] - x.shape[-1]) // 2
            total, added = (
                t[0].permute(1, 2, 0).flatten(1).numpy()
                for t in (x, skip[..., trim:-trim, trim:-trim])
            )
            cv2.add(
                total, added, total
            )  # It stops at 255, where torch's addition would wrap round.
            x = _through(decoder, x)
        return self._head(x).permute(0, 2, 3, 1).reshape(-1, self._channels)


def _through(layers: Sequence[IntegerLayer], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x
