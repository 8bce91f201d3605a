"""Random values with one entry per crop, shaped to broadcast over a batch of images."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate


def uniform(batch: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(batch), channels, 1, 1, device=batch.device).uniform_(low, high)


def log_uniform(batch: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return uniform(batch, math.log(low), math.log(high), channels).exp_()


def chance(batch: Tensor, probability: float) -> Tensor:
    return uniform(batch, 0, 1) < probability


def sometimes(batch: Tensor, probability: float, low: float, high: float) -> Tensor:
    """A uniform value for some crops, and 0 for the others."""
    return uniform(batch, low, high) * chance(batch, probability)


def smooth_noise(batch: Tensor, grain_px: int, channels: int = 1) -> Tensor:
    """A noise image for each crop, with a standard deviation near 1 and blobs `grain_px` wide."""
    rows, columns = batch.shape[-2:]
    shape = (len(batch), channels, rows // grain_px + 2, columns // grain_px + 2)
    coarse = 1.5 * torch.randn(shape, device=batch.device)
    smooth: Tensor = interpolate(coarse, (rows, columns), mode="bilinear")
    return smooth
