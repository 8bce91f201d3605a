"""Augmentations that imitate other labs' stains, scanners and cameras."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate, pad

from napari_radhical.training.data.crops import CROP_MPP, Crops
from napari_radhical.training.data.randomness import (
    chance,
    log_uniform,
    smooth_noise,
    sometimes,
    uniform,
)

# Optical density in R, G and B of haematoxylin, eosin and what neither explains.
HE_VECTORS = ((0.65, 0.70, 0.29), (0.22, 0.80, 0.56), (0.32, -0.60, 0.73))
_TO_LUMA_CHROMA = ((0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081))
_DEFOCUS_RADIUS_PX = 24


@cache
def colour_matrix(
    rows: tuple[tuple[float, ...], ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """The matrix and its inverse, kept on the device because each upload would stall it."""
    matrix = torch.tensor(rows)
    return matrix.to(device), matrix.inverse().to(device)


def mix_channels(images: Tensor, matrix: Tensor) -> Tensor:
    """Row vectors of colour times a 3×3 matrix, or times one matrix for each image."""
    first, second, third = (images[:, i, None] * matrix[..., i, :, None, None] for i in range(3))
    return first.add_(second).add_(third)


def blur(images: Tensor, sigma_px: Tensor, radius_px: int = 7) -> Tensor:
    """A Gaussian blur with its own width for each image."""
    count, channels, rows, columns = images.shape
    taps = torch.arange(-radius_px, radius_px + 1, device=images.device)
    kernel = (-0.5 * (taps / sigma_px.clamp(min=0.05)) ** 2).softmax(-1)
    kernel = kernel.repeat_interleave(channels, 0)
    flat = pad(images.reshape(1, -1, rows, columns), (radius_px,) * 4, "replicate")
    flat = conv2d(flat, kernel, groups=count * channels)
    return conv2d(flat, kernel.transpose(2, 3), groups=count * channels).view_as(images)


def vary_he(crops: Crops) -> Tensor:
    """The crops' optical density, with random amounts and hues of haematoxylin and eosin."""
    od = crops.od
    vectors, unmix = colour_matrix(HE_VECTORS, od.device)
    amounts = log_uniform(od, 0.65, 1.5, 3) * log_uniform(od, 0.6, 1.35)
    hues = vectors + uniform(od, 0, 0.09)[..., 0] * torch.randn(len(od), 3, 3, device=od.device)
    return mix_channels(od, unmix @ (amounts[..., 0] * hues))


def marking_ink(crops: Crops) -> Tensor:
    """A surgeon's marking ink, in clots of green, blue, yellow or black beside the nuclei."""
    od = crops.od
    red, blue = uniform(od, 0, 1), uniform(od, 0.3, 1)
    hue = torch.cat([red, (red * uniform(od, 0.2, 0.7)).maximum(0.3 * blue), blue], 1)
    clots = smooth_noise(od, 64) + smooth_noise(od, 14) + 0.5 * smooth_noise(od, 4)
    amount = (clots - uniform(od, 1.2, 2.6)).clamp(0, 0.7) * sometimes(od, 0.25, 1, 3)
    return amount * hue * (crops.distance_um - 0.5).clamp(0, 1)


def distance_from_line_px(images: Tensor) -> Tensor:
    """Each pixel's signed distance from a random line through its image's centre."""
    angle = uniform(images, 0, 2 * math.pi)
    y, x = (torch.arange(size, device=images.device) - size / 2 for size in images.shape[-2:])
    return y[:, None] * angle.cos() + x * angle.sin()


def _dirt(od: Tensor) -> Tensor:
    """Grey smudges, black specks and scratches, as optical density."""
    smudges = (smooth_noise(od, 80) - 0.8).clamp(min=0) * sometimes(od, 0.1, 0, 0.25)
    specks = (smooth_noise(od, 24) + 0.35 * smooth_noise(od, 4) - 2.9).clamp(0, 0.3)
    off_line_px = distance_from_line_px(od) + uniform(od, -80, 80)
    scratch = (-((off_line_px / uniform(od, 1, 8)) ** 2)).exp_() * sometimes(od, 0.03, 0.05, 0.5)
    return smudges + specks * sometimes(od, 0.08, 1, 4) + scratch


def _eyepiece(crops: Crops) -> Tensor:
    """The black border of a photo through an eyepiece, laid only where it hides no nucleus."""
    od = crops.od
    is_past_edge = distance_from_line_px(od) > uniform(od, -200, 100)
    black = torch.where(
        crops.has_nuclei, crops.off_field & chance(od, 0.15), is_past_edge & chance(od, 0.2)
    )
    return black * uniform(od, 1, 2.6)


def random_defocus_um(batch: Tensor, share: float, most_um: float) -> Tensor:
    """A blur for each crop: a good scanner's slight one, and in a share of them lost focus."""
    return sometimes(batch, 0.5, 0.08, 0.4) + sometimes(batch, share, 0, most_um)


def photograph(od: Tensor, crops: Crops, blur_um: Tensor | None = None) -> Tensor:
    """Turn optical density into RGB from 0 to 255, with a camera's random faults.

    The faults are dirt, a colour cast, flare, defocus or sharpening, and noise.
    """
    light = torch.pow(10.0, -(od + _dirt(od) + _eyepiece(crops)))
    flare = sometimes(od, 0.5, -0.03, 0.08) + sometimes(od, 0.3, 0, 1) * uniform(od, -0.02, 0.05, 3)
    light = (light * (1 - flare) + flare).clamp_(min=0)
    light = light.mean(1, keepdim=True).lerp(light, log_uniform(od, 0.7, 1.3))
    cast = 1 - sometimes(od, 0.3, 0, 0.3) - sometimes(od, 0.4, 0, 1) * uniform(od, -0.03, 0.13, 3)
    cast += sometimes(od, 0.12, 0, 0.25)  # Overexposed.
    light = light * crops.white.lerp(torch.ones_like(crops.white), uniform(od, 0.3, 1.3)) * cast
    if blur_um is None:
        sigma_px = sometimes(od, 0.5, 0.3, 1.6) + sometimes(od, 0.08, 0, 2.5)
        blurred = blur(light, sigma_px)
    else:
        sigma_px = blur_um / CROP_MPP
        blurred = blur(light, sigma_px, _DEFOCUS_RADIUS_PX)
    sharpened = chance(od, 0.2) & (sigma_px < 1.6)
    light = light.lerp(blurred, torch.where(sharpened, -0.8, 1.0))
    light += torch.randn_like(light) * sometimes(od, 0.4, 0, 0.025)
    return light.clamp_(0, 1).mul_(255)


def crisped(rgb: Tensor) -> Tensor:
    """A scanner sharpens even what is out of focus, which restores its grain but not its detail."""
    strength = sometimes(rgb, 0.35, 0.5, 3)
    grainy = rgb + smooth_noise(rgb, 3) * uniform(rgb, 0, 0.8) * strength
    return grainy.lerp(blur(grainy, uniform(rgb, 1.5, 3.5)), -0.6 * strength).clamp_(0, 255)


def tinted(rgb: Tensor) -> Tensor:
    """Some crops under a lamp or a tone curve further from neutral than `photograph` goes."""
    red, green, blue = (uniform(rgb, 0, 1) ** 2 * most for most in (0.2, 0.08, 0.28))
    lamp = 1 - chance(rgb, 0.15) * (torch.cat([red, green, blue], 1) + uniform(rgb, -0.06, 0.06))
    gamma = (chance(rgb, 0.25) * uniform(rgb, -0.3, 0.4)).exp()
    black = sometimes(rgb, 0.18, 10, 75)  # Some cameras crush all dense chromogen to black.
    rgb = 240 * ((rgb - black).clamp(min=0) / (240 - black)) ** gamma
    vivid = rgb.mean(1, keepdim=True).lerp(rgb, 1 + sometimes(rgb, 0.1, 0, 0.7))
    return (vivid * lamp).clamp_(0, 255)


def compress(rgb: Tensor, coarseness: Tensor) -> Tensor:
    """JPEG's losses: halved colour resolution and quantised 8×8 cosine blocks.

    A coarseness of 1 is near quality 50, and 0 leaves that image alone.
    """
    rows, columns = rgb.shape[-2:]
    forward, backward = colour_matrix(_TO_LUMA_CHROMA, rgb.device)
    padded = pad(rgb, (0, -columns % 16, 0, -rows % 16), "replicate")
    planes = mix_channels(padded, forward.T)
    luma = _quantise_blocks(planes[:, :1], coarseness)
    chroma = _quantise_blocks(avg_pool2d(planes[:, 1:], 2), 1.4 * coarseness)
    planes = torch.cat([luma, interpolate(chroma, scale_factor=2, mode="bilinear")], 1)
    lossy = mix_channels(planes, backward.T)[..., :rows, :columns].clamp(0, 255)
    return torch.where(coarseness > 0, lossy, rgb)


def _quantise_blocks(planes: Tensor, coarseness: Tensor) -> Tensor:
    count, channels, rows, columns = planes.shape
    index = torch.arange(8, device=planes.device)
    basis = (index[:, None] * (index + 0.5) * math.pi / 8).cos()
    basis = torch.kron(*[basis / basis.norm(dim=1, keepdim=True)] * 2)
    steps = (10 + 7 * (index[:, None] + index)).flatten() * coarseness.clamp(min=0.01)[..., None]
    blocks = planes.reshape(count, channels, rows // 8, 8, columns // 8, 8).transpose(3, 4)
    rounded = ((blocks.flatten(4) @ basis.T / steps).round_() * steps) @ basis
    return rounded.view(blocks.shape).transpose(3, 4).reshape(planes.shape)
