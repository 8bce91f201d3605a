"""Pen, ink, folds, hair, debris and graphics, drawn over pictures with pixels of 1 µm.

Each function gives the spoilt pictures, and how much of each pixel is covered.
"""

import string
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from napari_radhical.training.augmentation.appearance import blur, distance_from_line_px
from napari_radhical.training.data.randomness import (
    chance,
    log_uniform,
    smooth_noise,
    sometimes,
    uniform,
)

Drawn = tuple[Tensor, Tensor]
# Optical densities in R, G and B.
_BLACK, _BLUE, _GREEN = (1.0, 1.0, 0.95), (1.0, 0.65, 0.12), (1.0, 0.25, 0.5)
_RED, _TEAL, _YELLOW = (0.1, 1.3, 1.2), (1.0, 0.3, 0.3), (0.05, 0.2, 1.2)
_GREY_BROWN, _NAVY, _CRIMSON = (0.85, 0.95, 1.05), (1.0, 0.9, 0.45), (0.2, 1.1, 0.85)
_STAMPS = 256
_GLASS = 245


def _colour(rgb: Tensor, *colours: tuple[float, float, float]) -> Tensor:
    chosen = torch.randint(len(colours), (len(rgb),), device=rgb.device)
    return rgb.new_tensor(colours)[chosen, :, None, None] * uniform(rgb, 0.88, 1.12, 3)


def _from_line(rgb: Tensor, waviness: float) -> Tensor:
    """Each pixel's distance from a wavy line that passes near the middle."""
    bend = blur(smooth_noise(rgb, 128), uniform(rgb, 9, 10), 20) * uniform(rgb, 0, waviness)
    return (distance_from_line_px(rgb) + uniform(rgb, -90, 90) + bend).abs()


def _from_spot(rgb: Tensor) -> Tensor:
    """Each pixel's distance from a point."""
    y, x = (
        torch.arange(size, device=rgb.device) - uniform(rgb, 0, size)[..., 0]
        for size in rgb.shape[-2:]
    )
    return y[..., None].hypot(x[..., None, :])


def _under(rgb: Tensor, od: Tensor, cover: Tensor) -> Tensor:
    """Seen through a dye, which in some pictures also scatters light and hides the detail."""
    hazy = rgb.lerp(torch.full_like(rgb, 220), cover.clamp(max=1) * sometimes(rgb, 0.5, 0, 1))
    return hazy * 10 ** -(od * cover)


def pen(rgb: Tensor) -> Drawn:
    distance = _from_line(rgb, 25).where(chance(rgb, 0.6), _from_spot(rgb))
    distance = distance + smooth_noise(rgb, 40) * sometimes(rgb, 0.6, 0, 8)
    cover = ((log_uniform(rgb, 24, 320) - distance) / log_uniform(rgb, 0.5, 16)).sigmoid()
    unevenness = smooth_noise(rgb, 64) * sometimes(rgb, 0.7, 0, 0.25)
    speckle = smooth_noise(rgb, 5) * sometimes(rgb, 0.3, 0, 0.25)
    colour = _colour(rgb, _BLACK, _BLACK, _BLUE, _NAVY, _GREEN, _TEAL, _RED, _RED, _CRIMSON)
    od = colour * log_uniform(rgb, 0.6, 2.0) * (unevenness + speckle).exp()
    return _under(rgb, od, cover), cover


def ink(rgb: Tensor) -> Drawn:
    """A surgeon's, in clots along a margin."""
    band = ((log_uniform(rgb, 10, 55) - _from_line(rgb, 40)) / 6).sigmoid()
    clots = smooth_noise(rgb, 24) + 0.8 * smooth_noise(rgb, 6) + 0.5 * smooth_noise(rgb, 2)
    cover = (clots + 4 * band - uniform(rgb, 2.8, 4.2)).clamp(0, 1) * (band > 0.1)
    colour = _colour(rgb, _BLACK, _BLACK, _NAVY, _GREEN, _YELLOW)
    return _under(rgb, colour * uniform(rgb, 1, 2.4), cover), cover


def fold(rgb: Tensor) -> Drawn:
    """Three layers of the tissue, of which two are out of focus."""
    distance = _from_line(rgb, 25) + smooth_noise(rgb, 48) * uniform(rgb, 0, 3)
    cover = ((log_uniform(rgb, 10, 45) - distance) / uniform(rgb, 0.5, 2.5)).sigmoid()
    od = (rgb.amax((2, 3), keepdim=True) / rgb.clamp(min=1)).log10()
    layers = blur(od.roll((9, 23), (2, 3)) + od.roll((-21, -7), (2, 3)), uniform(rgb, 0.5, 3))
    layers = layers * uniform(rgb, 1, 1.8)
    is_thick = avg_pool2d(layers.mean(1, keepdim=True), 15, 1, 7) > 0.3
    return rgb * 10 ** -(layers * cover), cover * (0.2 + 0.8 * is_thick)


def hair(rgb: Tensor) -> Drawn:
    cover = ((log_uniform(rgb, 5, 24) - _from_line(rgb, 20)) / log_uniform(rgb, 0.5, 4)).sigmoid()
    od = _colour(rgb, _BLACK, _GREY_BROWN, _NAVY) * log_uniform(rgb, 0.5, 1.8)
    return _under(rgb, od, cover), cover


def debris(rgb: Tensor) -> Drawn:
    roughness = 0.3 * smooth_noise(rgb, 32) + 0.15 * smooth_noise(rgb, 8)
    radius = log_uniform(rgb, 16, 55) * (roughness * uniform(rgb, 0.2, 1.2)).exp()
    cover = ((radius - _from_spot(rgb)) / log_uniform(rgb, 0.5, 5)).sigmoid()
    mottling = (smooth_noise(rgb, 10) * uniform(rgb, 0, 0.3)).exp()
    od = _colour(rgb, _BLACK, _GREY_BROWN) * log_uniform(rgb, 0.6, 2) * mottling
    return _under(rgb, od, cover), cover


@cache
def _stamps(side_px: int, device: torch.device) -> Tensor:
    """Each has two masks: a box or none, and the text, bars, frames and arrows on top of it."""
    random, stamps = np.random.default_rng(0), np.zeros((_STAMPS, 2, side_px, side_px), np.uint8)
    for box, marks in stamps:
        left, top = random.integers(-side_px // 4, side_px * 3 // 4, 2).tolist()
        width, height = (random.uniform(0.2, 1, 2) ** 2 * side_px * (1.6, 1)).astype(int).tolist()
        corners, stroke = ((left, top), (left + width, top + height)), int(random.integers(2, 9))
        if has_box := random.random() < 0.6:
            cv2.rectangle(box, *corners, [255], -1)
        if random.random() < 0.7:
            text = "".join(random.choice([*string.ascii_letters, *string.digits * 4, " "], 7))
            scale, origin = min(height, 60) / 45, (left + 4, top + height * 2 // 3)
            cv2.putText(marks, text, origin, 0, scale, [255], max(1, round(2 * scale)), cv2.LINE_AA)
        if not has_box or random.random() < 0.4:
            bar = (left, top + height), corners[1]
            shape = [cv2.line, cv2.rectangle, cv2.arrowedLine][random.integers(3)]
            shape(marks, *(bar if shape is cv2.line else corners), [255], stroke)  # type: ignore[operator]
    return torch.from_numpy(stamps).to(device)


def graphics(rgb: Tensor) -> Drawn:
    chosen = torch.randint(_STAMPS, (len(rgb),), device=rgb.device)
    box, marks = (_stamps(rgb.shape[-1], rgb.device)[chosen] / 255).split_with_sizes((1, 1), dim=1)
    is_light = chance(rgb, 0.6)
    ground, figure = (
        (255.0 * chance(rgb.repeat(3, 1, 1, 1)[..., :1, :1], 0.5).view(-1, 3, 1, 1)).where(
            chance(rgb, 0.25), 255.0 * light
        )
        for light in (is_light, ~is_light)
    )
    drawn = rgb.lerp(ground.expand_as(rgb), box).lerp(figure.expand_as(rgb), marks)
    # White on clear glass cannot be seen, and hides nothing.
    is_visible = (ground.amin(1, keepdim=True) < 255) | (rgb.amin(1, keepdim=True) < _GLASS)
    return drawn, (box * (0.2 + 0.8 * is_visible)).maximum(1.6 * marks)


# In the order of `quality.names.ARTEFACTS`.
PAINTERS: tuple[Callable[[Tensor], Drawn], ...] = (pen, ink, fold, hair, debris, graphics)
