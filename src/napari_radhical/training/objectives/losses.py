"""The default cascade's loss: one pass of a batch through every level."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from napari_radhical.networks.dense import DenseNetwork
from napari_radhical.networks.devices import half_precision
from napari_radhical.networks.model import Network
from napari_radhical.networks.outputs import ALL, SOME, VOTE, standardise
from napari_radhical.networks.refiner import Refiner
from napari_radhical.training.objectives.targets import (
    COVERAGE,
    EMPHASIS,
    TRUST,
    VOTE_SUM,
    LevelBatch,
)

_REFINED_SHARE = 0.12  # of the last dense level's pixels, at each fine level
_VOTE_WEIGHT = 1.5
_MEMBRANE_WEIGHT = 6.0


def cascade_loss(networks: Sequence[Network], batches: Sequence[LevelBatch]) -> Tensor:
    """The sum of all levels' losses on one batch.

    Dense levels learn from every pixel. Refiners learn from a sample, mostly of the pixels that the
    level above leaves undecided, as those are the ones that they will be given.
    """
    losses = []
    outputs = y = x = torch.empty(0)
    refined_count = 0
    for level, (network, batch) in enumerate(zip(networks, batches, strict=False)):
        assert isinstance(network, DenseNetwork | Refiner)
        sees_parent = isinstance(network, Refiner) and network.step_px == 1
        image = standardise(
            pad(batches[level - sees_parent].rgb, (network.margin_px,) * 4, value=255)
        )
        if isinstance(network, DenseNetwork):
            with half_precision(image.device):
                outputs = network(image.contiguous(memory_format=torch.channels_last))
            index = torch.arange(len(outputs), device=image.device)
            y, x = index // batch.truth.shape[1], index % batch.truth.shape[1]
            outputs = outputs[network.rows(y, x, batch.truth.shape[1])].float()
            refined_count = round(len(outputs) * _REFINED_SHARE)
            loss_of = _membrane_loss if batch.truth.shape[2] == 1 else _level_loss
            losses.append(loss_of(outputs, batch.truth.flatten(0, 1)))
        else:
            chosen = _mostly_undecided(outputs.detach(), refined_count)
            outputs, y, x = _refine(network, image, outputs[chosen], y[chosen], x[chosen])
            losses.append(0.5 * _level_loss(outputs, batch.truth[y, x]))
    return torch.stack(losses).sum()


def _mostly_undecided(outputs: Tensor, count: int) -> Tensor:
    """The indices of a random `count` pixels, which favours those that the level is unsure of.

    The truth has no part in the choice, as that would bias the next level.
    """
    some = outputs[:, SOME].sigmoid()
    uncertainty = some.minimum(1 - some * outputs[:, ALL].sigmoid())
    return (
        (torch.rand_like(uncertainty).log() / (uncertainty + 0.03))
        .topk(count, sorted=False)
        .indices
    )


def _refine(
    network: Refiner, image: Tensor, parents: Tensor, y: Tensor, x: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    side, step = network.patch_px, network.step_px
    patches = image[0].unfold(1, side, step).unfold(2, side, step)
    outputs = network(patches.permute(1, 2, 3, 4, 0)[y, x].flatten(1), parents)
    child = torch.arange(4, device=y.device)
    children_y, children_x = 2 * y[:, None] + child // 2, 2 * x[:, None] + child % 2
    return outputs.flatten(0, 1), children_y.flatten(), children_x.flatten()


def _membrane_loss(outputs: Tensor, truth: Tensor) -> Tensor:
    return _MEMBRANE_WEIGHT * binary_cross_entropy_with_logits(outputs[:, SOME], truth[:, 0])


def _level_loss(outputs: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy over all, no or part nucleus; a Dice term; and how far votes miss centres."""
    coverage, trust = truth[:, COVERAGE], (truth[:, TRUST] > 0.9) * truth[:, EMPHASIS]
    some, whole = (coverage > 0).float(), (coverage == 1).float()
    entropy = binary_cross_entropy_with_logits(outputs[:, SOME], some, trust)
    entropy = entropy + binary_cross_entropy_with_logits(outputs[:, ALL], whole, trust * some)
    found = outputs[:, SOME].sigmoid() * trust
    dice = 1 - (2 * (found * some).sum() + 1) / (found.sum() + (some * trust).sum() + 1)
    miss = outputs[:, VOTE] - truth[:, VOTE_SUM] / coverage.clamp(min=1e-3)[:, None]
    weights = coverage * truth[:, EMPHASIS]
    votes = ((miss.square().sum(1) + 1e-3).sqrt() * weights).sum() / (weights.sum() + 1)
    total: Tensor = entropy + 0.5 * dice + _VOTE_WEIGHT * votes
    return total
