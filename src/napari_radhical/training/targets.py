"""A batch as the networks see it: one mosaic per level, with the right answer for each pixel."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from napari_radhical.networks.outputs import MEMBRANE_UNIT_OD, VOTE_UNIT_UM
from napari_radhical.training.crops import CROP_MPP, Crops
from napari_radhical.training.imaging import compress
from napari_radhical.training.randomness import sometimes

COVERAGE, TRUST = 0, 1
VOTE_SUM = slice(2, 4)


@dataclass(frozen=True)
class LevelBatch:
    rgb: Tensor  # (1, 3, rows, columns), 0 to 255
    truth: Tensor  # (rows, columns, 4): coverage, trust, and the vote times the coverage


def level_batches(crops: Crops, rgb: Tensor, level_mpps: list[float]) -> list[LevelBatch]:
    """Box-filter the crops and their masks down to each level.

    Crops lie side by side in a mosaic, so that no work goes into margins that teach nothing.
    """
    mask = (crops.distance_um < 0).float()
    truth = torch.cat([mask, crops.known.float(), _votes(crops, mask) * mask], 1)
    batches = []
    for mpp in level_mpps:
        factor = round(mpp / CROP_MPP)
        # Each pyramid level of a slide is compressed on its own.
        level_rgb = compress(avg_pool2d(rgb, factor), sometimes(rgb, 0.45, 0.1, 0.9))
        level_truth = mosaic(avg_pool2d(truth, factor))[0].permute(1, 2, 0)
        batches.append(LevelBatch(mosaic(level_rgb), level_truth))
    return batches


def membrane_batch(membranes: Tensor, batches: list[LevelBatch], mpp: float) -> LevelBatch:
    """The membranes' density, under the images of the level that has their pixel size."""
    density = mosaic(avg_pool2d(membranes, round(mpp / CROP_MPP)))
    rgb = next(batch.rgb for batch in batches if batch.rgb.shape[2:] == density.shape[2:])
    return LevelBatch(rgb, 1 - (-density[0].permute(1, 2, 0) / MEMBRANE_UNIT_OD).exp())


def _votes(crops: Crops, mask: Tensor) -> Tensor:
    """The step from each pixel to the centre of the visible part of its nucleus."""
    y, x = (torch.arange(size, device=mask.device) for size in mask.shape[-2:])
    # Every third pixel is enough for a centre, and spares most of the scattered additions.
    ids = crops.territory[..., 1::3, 1::3].flatten(1)

    def total(image: Tensor) -> Tensor:
        sums = torch.zeros(len(mask), crops.id_count, device=mask.device)
        return sums.scatter_add_(1, ids, image[..., 1::3, 1::3].flatten(1))

    area = total(mask)
    steps = [crops.per_nucleus(total(mask * at) / area.clamp(min=1)) - at for at in (y[:, None], x)]
    return torch.cat(steps, 1) * crops.per_nucleus((area > 0) * CROP_MPP / VOTE_UNIT_UM)


def mosaic(images: Tensor) -> Tensor:
    count, channels, rows, columns = images.shape
    side = math.isqrt(count)
    grid = images.reshape(side, side, channels, rows, columns).permute(2, 0, 3, 1, 4)
    return grid.reshape(1, channels, side * rows, side * columns)
