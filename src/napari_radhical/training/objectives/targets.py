"""Turns crops into each level's input image and its per-pixel training targets."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from napari_radhical.networks.outputs import MEMBRANE_UNIT_OD, VOTE_UNIT_UM
from napari_radhical.training.augmentation.appearance import compress
from napari_radhical.training.data.crops import CROP_MPP, Crops
from napari_radhical.training.data.randomness import sometimes

# The channels of `LevelBatch.truth`: the share of the pixel that is nucleus, the share whose
# annotation is reliable, its weight in the loss, and its (y, x) vote times its coverage.
COVERAGE, TRUST, EMPHASIS = 0, 1, 4
VOTE_SUM = slice(2, 4)
# The chance of JPEG damage, by whether a level is 1 µm or coarser. Those are mostly reduced from
# finer ones, and not read from the file.
_COMPRESSED = {False: 0.45, True: 0.2}
_TYPICAL_UM2, _EMPHASIS_RANGE, _EMPHASIS_REACH_UM = 35, (0.8, 2.2), 1.0


@dataclass(frozen=True)
class LevelBatch:
    rgb: Tensor  # (1, 3, rows, columns), 0 to 255
    truth: Tensor  # (rows, columns, 5): coverage, trust, the vote times the coverage, emphasis


def level_batches(crops: Crops, rgb: Tensor, level_mpps: list[float]) -> list[LevelBatch]:
    """One batch per level, coarsest first, by averaging the crops and masks down to its scale.

    Crops lie side by side in a mosaic, so that no work goes into margins that teach nothing.
    """
    mask = (crops.distance_um < 0).float()
    votes, area_um2 = _votes_and_areas(crops, mask)
    # A nucleus counts once whatever its size, so the few pixels of a small one matter more.
    emphasis = (_TYPICAL_UM2 / area_um2.clamp(min=1)).sqrt().clamp(*_EMPHASIS_RANGE)
    emphasis = emphasis.where(crops.distance_um < _EMPHASIS_REACH_UM, 1)
    truth = torch.cat([mask, crops.known.float(), votes * mask, emphasis], 1)
    batches: list[LevelBatch] = []
    for mpp in reversed(level_mpps):  # Each is reduced from the last, and keeps its artefacts.
        factor = round(mpp / CROP_MPP)
        rgb = avg_pool2d(rgb, factor * rgb.shape[-1] // mask.shape[-1])
        if factor > 1:  # As a scan at that scale, or a pyramid's own level, would be.
            rgb = compress(rgb, sometimes(rgb, _COMPRESSED[factor > 2], 0.1, 0.9))
        level_truth = mosaic(avg_pool2d(truth, factor))[0].permute(1, 2, 0)
        batches.insert(0, LevelBatch(mosaic(rgb), level_truth))
    return batches


def membrane_batch(membranes: Tensor, batches: list[LevelBatch], mpp: float) -> LevelBatch:
    """The membrane network's batch: membrane DAB as target, on the level's image at `mpp`."""
    density = mosaic(avg_pool2d(membranes, round(mpp / CROP_MPP)))
    rgb = next(batch.rgb for batch in batches if batch.rgb.shape[2:] == density.shape[2:])
    return LevelBatch(rgb, 1 - (-density[0].permute(1, 2, 0) / MEMBRANE_UNIT_OD).exp())


def _votes_and_areas(crops: Crops, mask: Tensor) -> tuple[Tensor, Tensor]:
    """For each pixel, the step to the centre of its nucleus's visible part, and that part's µm²."""
    y, x = (torch.arange(size, device=mask.device) for size in mask.shape[-2:])
    # Every third pixel is enough for a centre, and spares most of the scattered additions.
    ids = crops.territory[..., 1::3, 1::3].flatten(1)

    def total(image: Tensor) -> Tensor:
        sums = torch.zeros(len(mask), crops.id_count, device=mask.device)
        return sums.scatter_add_(1, ids, image[..., 1::3, 1::3].flatten(1))

    area = total(mask)
    steps = [crops.per_nucleus(total(mask * at) / area.clamp(min=1)) - at for at in (y[:, None], x)]
    votes = torch.cat(steps, 1) * crops.per_nucleus((area > 0) * CROP_MPP / VOTE_UNIT_UM)
    return votes, crops.per_nucleus(area * (3 * CROP_MPP) ** 2)


def mosaic(images: Tensor) -> Tensor:
    count, channels, rows, columns = images.shape
    side = math.isqrt(count)
    grid = images.reshape(side, side, channels, rows, columns).permute(2, 0, 3, 1, 4)
    return grid.reshape(1, channels, side * rows, side * columns)
