"""Pictures with points in them and the right answers there, and where those come from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from napari_radhical.networks.point_network import Points
from napari_radhical.training.augmentation.appearance import compress, tinted
from napari_radhical.training.data.crops import Crops, CropSource
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.data.randomness import sometimes, uniform

STAINING_IDS = 2048  # Nuclei whose ids differ by this share a stain, which keeps tables small.
_SMALLEST_UM2 = 2.5
_GLASS = 240


class Batch(NamedTuple):
    rgb: Tensor  # (crops, 3, rows, columns), from 0 to 255
    points: Points
    targets: Tensor  # a row for each point

    def only(self, chosen: Tensor) -> "Batch":
        return Batch(self.rgb, self.points.only(chosen), self.targets[chosen])


class Lessons(Protocol):
    def random(self, count: int) -> Batch:
        """That many new crops, which is costly."""

    def varied(self, batch: Batch) -> Batch:
        """A batch made cheaply from an earlier one."""

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor: ...


def numbered_on(fields: Sequence[AnnotatedImage], counts: Sequence[int]) -> list[AnnotatedImage]:
    """With ids that run on from field to field, so that a crop's ids alone find their targets."""
    firsts = np.cumsum([0, *counts], dtype=np.int32)
    return [
        replace(field, labels=np.where(field.labels > 0, field.labels + first, 0))
        for field, first in zip(fields, firsts, strict=False)
    ]


def mirrored_crops(fields: Sequence[AnnotatedImage], device: torch.device) -> CropSource:
    """Glass past a field's edge would tell which crops are of small fields, and so of which set."""
    return CropSource(fields, device, mirrors=True)


def with_few_ids(crops: Crops) -> Crops:
    return replace(crops, territory=crops.territory % STAINING_IDS, id_count=STAINING_IDS)


def nuclei_of(crops: Crops, mpp: float) -> tuple[Points, Tensor]:
    """Measured as they lie in crops with pixels of `mpp`, and their ids less one."""
    skip = max(1, round(0.5 / mpp))
    is_nucleus = ((crops.distance_um < 0) & crops.known)[..., ::skip, ::skip]
    image, _, y, x = is_nucleus.nonzero(as_tuple=True)
    keys, owner, counts = torch.unique(
        image * crops.id_count + crops.territory[image, 0, y * skip, x * skip],
        return_inverse=True,
        return_counts=True,
    )
    (y_um, x_um), step_um = ((at.double() * skip + 0.5) * mpp for at in (y, x)), skip * mpp
    mean_y, mean_x, yy, xx, xy = (
        owner.bincount(values) / counts for values in (y_um, x_um, y_um**2, x_um**2, x_um * y_um)
    )
    yy, xx, xy = yy - mean_y**2, xx - mean_x**2, xy - mean_x * mean_y
    middle, half_gap = (xx + yy) / 2 + step_um**2 / 12, ((xx - yy) / 2).hypot(xy)
    length, width = (4 * (middle + sign * half_gap).sqrt() for sign in (1, -1))
    shapes = torch.stack([counts * step_um**2, length, width], 1).float()
    nuclei = Points(keys // crops.id_count, mean_y.float(), mean_x.float(), shapes)
    is_whole = shapes[:, 0] >= _SMALLEST_UM2
    return nuclei.only(is_whole), keys[is_whole] % crops.id_count - 1


def scanned(rgb: Tensor, pooling: int) -> Tensor:
    """With pixels `pooling` times as wide, and JPEG's losses in some crops."""
    if pooling > 1:
        rgb, pooling = avg_pool2d(rgb, 2), pooling // 2
    return avg_pool2d(compress(rgb, sometimes(rgb, 0.4, 0.1, 0.8)), pooling)


def turned_and_recoloured(batch: Batch, mpp: float, jitter_um: float) -> Batch:
    """The points are moved a little too, as another model or a person would have placed them."""
    rgb, (image, y_um, x_um, shapes) = batch.rgb.float(), batch.points
    side_um = rgb.shape[-1] * mpp
    if torch.rand(()) < 0.5:
        rgb, y_um, x_um = rgb.transpose(2, 3), x_um, y_um
    if torch.rand(()) < 0.5:
        rgb, y_um = rgb.flip(2), side_um - y_um
    if torch.rand(()) < 0.5:
        rgb, x_um = rgb.flip(3), side_um - x_um
    contrast = uniform(rgb, -0.25, 0.2) + sometimes(rgb, 0.7, 0, 0.08) * uniform(rgb, -1, 1, 3)
    rgb = tinted(_GLASS * (rgb.clamp(min=1) / _GLASS) ** contrast.exp())
    y_um, x_um = (at + jitter_um * torch.randn_like(at) for at in (y_um, x_um))
    return batch._replace(rgb=rgb, points=Points(image, y_um, x_um, shapes))


def class_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy. A row of several ones allows any of those, shared as the network likes."""
    allowed = targets * logits.detach().softmax(1).clamp(min=1e-6)
    is_partial = targets.sum(1, keepdim=True) > 1.5
    shared = allowed / allowed.sum(1, keepdim=True).clamp(min=1e-12)
    return torch.nn.functional.cross_entropy(
        logits, shared.where(is_partial, targets), reduction="none", label_smoothing=0.01
    )


def mean_over_crops(losses: Tensor, points: Points, weights: Tensor | float = 1.0) -> Tensor:
    """By roots, so that a crop of packed lymphocytes does not outvote one of a few large cells."""
    shares = weights / points.image.bincount()[points.image].sqrt()
    return (losses * shares).sum() / shares.sum().clamp(min=1e-6)
