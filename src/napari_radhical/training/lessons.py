"""For each method, the loss on one random batch."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from napari_radhical.networks.card import Card, Method
from napari_radhical.networks.model import Network
from napari_radhical.training.crops import Crops, CropSource
from napari_radhical.training.fields import Field
from napari_radhical.training.imaging import photograph, vary_he
from napari_radhical.training.losses import cascade_loss
from napari_radhical.training.patches import PatchLessons
from napari_radhical.training.randomness import chance
from napari_radhical.training.recipe import Recipe
from napari_radhical.training.restaining import random_staining, restain
from napari_radhical.training.semantic import SemanticLessons
from napari_radhical.training.targets import LevelBatch, level_batches, membrane_batch

_CROP_PX = 320
_ZOOM = {"he": (0.75, 1.35), "ihc": (0.72, 1.75)}


class Lessons(Protocol):
    def loss(self, networks: Sequence[Network]) -> Tensor: ...


class CascadeLessons:
    def __init__(
        self, fields: Sequence[Field], recipe: Recipe, card: Card, device: torch.device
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
            return level_batches(crops, self._picture(crops, crops.od, vary_he(crops)), mpps)
        od, membranes = restain(crops, random_staining(crops))
        batches = level_batches(crops, self._picture(crops, od, od), mpps)
        if card.membranes:
            batches.append(membrane_batch(membranes, batches, card.membranes.mpp))
        return batches

    def _picture(self, crops: Crops, od: Tensor, varied_od: Tensor) -> Tensor:
        unaltered = (255 * crops.white * 10**-od).clamp_(max=255)
        is_unaltered = chance(od, self._recipe.unaltered_share)
        return unaltered.where(is_unaltered, photograph(varied_od, crops))


LESSONS: dict[Method, Callable[[Sequence[Field], Recipe, Card, torch.device], Lessons]] = {
    "default": CascadeLessons,
    "paper": PatchLessons,
    "laddernet": SemanticLessons,
    "unet": SemanticLessons,
}
