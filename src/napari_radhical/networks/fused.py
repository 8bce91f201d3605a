"""Runs a sequence of layers for inference. On x86 a layer and its ReLU are one fused call."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from napari_radhical.networks.devices import cpu_has

NO_PADDING, NO_DILATION = [0, 0], [1, 1]
# The operator that torch's own compiler uses. It is relied on only where it is tested: x86.
_fused: Any = cpu_has("avx2") and getattr(torch.ops.mkldnn, "_convolution_pointwise", None)


class Chain:
    """A sequence of convolutions or linear layers, with a ReLU between each two."""

    def __init__(self, layers: Sequence[Any], relu_last: bool) -> None:
        self._steps = []
        for index, layer in enumerate(layers):
            weight = layer.weight if layer.weight.ndim == 4 else layer.weight[..., None, None]
            weight = weight.detach().contiguous(memory_format=torch.channels_last)
            stride = list(getattr(layer, "stride", (1, 1)))
            bias = layer.bias.float() if _fused and weight.is_cpu else layer.bias.to(weight.dtype)
            self._steps.append((weight, bias, stride, relu_last or index < len(layers) - 1))

    def __call__(self, x: Tensor) -> Tensor:
        for weight, bias, stride, has_relu in self._steps:
            if _fused and x.is_cpu:
                activation = "relu" if has_relu else "none"
                x = _fused(x, weight, bias, NO_PADDING, stride, NO_DILATION, 1, activation, [], "")
                continue
            if weight.shape[-1] == 1:  # As a matrix product it needs no plan for each new shape.
                x = linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
            else:
                x = torch.conv2d(x, weight, bias, stride)
            x = x.relu_() if has_relu else x
        return x
