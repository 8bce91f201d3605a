"""The training objective of each method, which draws a random batch and gives its loss."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from napari_radhical.networks.card import Card, Method
from napari_radhical.networks.model import Network
from napari_radhical.training.augmentation.appearance import (
    marking_ink,
    photograph,
    random_defocus_um,
    tinted,
    vary_he,
)
from napari_radhical.training.augmentation.restaining import rarer_staining, restain, spread_out
from napari_radhical.training.data.crops import Crops, CropSource
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.data.randomness import chance
from napari_radhical.training.objectives.losses import cascade_loss
from napari_radhical.training.objectives.patches import PatchObjective
from napari_radhical.training.objectives.semantic import SemanticObjective
from napari_radhical.training.objectives.targets import LevelBatch, level_batches, membrane_batch
from napari_radhical.training.recipe import Recipe

_CROP_PX = 320
_DEFOCUSED_SHARE, _MOST_DEFOCUS_UM = 0.3, 1.6
_ZOOM = {"he": (0.75, 1.35), "ihc": (0.72, 1.75)}


class Objective(Protocol):
    def loss(self, networks: Sequence[Network]) -> Tensor: ...


class CascadeObjective:
    def __init__(
        self, fields: Sequence[AnnotatedImage], recipe: Recipe, card: Card, device: torch.device
    ) -> None:
        self._source, self._recipe, self._card = CropSource(fields, device), recipe, card

    def loss(self, networks: Sequence[Network]) -> Tensor:
        return cascade_loss(networks, self.random_batch())

    @torch.no_grad()
    def random_batch(self) -> list[LevelBatch]:
        recipe, card = self._recipe, self._card
        crops = self._source.random(recipe.mosaic_side**2, _CROP_PX, _ZOOM[recipe.stain])
        mpps = [spec.mpp for spec in card.levels]
        if recipe.stain == "he":
            rgb = photograph(vary_he(crops) + marking_ink(crops), crops)
            return level_batches(crops, self._some_unaltered(rgb, crops, crops.od), mpps)
        od, membranes = restain(crops, rarer_staining(crops))
        blur_um = random_defocus_um(od, _DEFOCUSED_SHARE, _MOST_DEFOCUS_UM)
        rgb = tinted(photograph(od + marking_ink(crops) * chance(od, 0.4), crops, blur_um))
        batches = level_batches(crops, self._some_unaltered(rgb, crops, od), mpps)
        if card.membranes:
            as_seen = spread_out(membranes, blur_um)
            batches.append(membrane_batch(as_seen, batches, card.membranes.mpp))
        return batches

    def _some_unaltered(self, rgb: Tensor, crops: Crops, od: Tensor) -> Tensor:
        unaltered = (255 * crops.white * 10**-od).clamp_(max=255)
        is_unaltered = chance(od, self._recipe.unaltered_share)
        return unaltered.where(is_unaltered, rgb)


OBJECTIVES: dict[
    Method, Callable[[Sequence[AnnotatedImage], Recipe, Card, torch.device], Objective]
] = {
    "default": CascadeObjective,
    "paper": PatchObjective,
    "laddernet": SemanticObjective,
    "unet": SemanticObjective,
}
