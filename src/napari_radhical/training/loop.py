"""Training a cascade from annotated fields."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from napari_radhical.errors import RadhicalError
from napari_radhical.networks.card import Card
from napari_radhical.networks.dense import ConvUnit
from napari_radhical.networks.devices import choose_device
from napari_radhical.networks.model import Model, build_networks, prepare, save_model
from napari_radhical.settings import Gate, Preset, Thresholds
from napari_radhical.training.checkpoints import (
    checkpoint_path,
    restore_checkpoint,
    save_checkpoint,
)
from napari_radhical.training.crops import CropSource
from napari_radhical.training.fields import Field
from napari_radhical.training.imaging import photograph, vary_he
from napari_radhical.training.losses import cascade_loss
from napari_radhical.training.recipe import MEMBRANE_NETWORK, Recipe
from napari_radhical.training.replay import Replayed
from napari_radhical.training.restaining import random_staining, restain
from napari_radhical.training.targets import LevelBatch, level_batches, membrane_batch
from napari_radhical.training.triton_guard import prepare_optimisers

_CROP_PX = 320
_ZOOM = {"he": (0.75, 1.35), "ihc": (0.72, 1.75)}
_CHECKPOINT_EVERY_S = 30
_REPORT_EVERY_S = 0.5
_WARM_UP_SHARE = 0.03


def train(
    fields: Sequence[Field],
    out: Path,
    recipe: Recipe,
    device: str = "auto",
    on_progress: Callable[[int, float], None] = lambda step, loss: None,
    start: Model | None = None,
) -> None:
    """Write a model to `out`. A run that was broken off continues from its checkpoint.

    With `start`, training goes on from that model's weights, and keeps its shape and thresholds.
    """
    if out.exists():
        raise RadhicalError(f"{out}: a model is never overwritten. Choose another name.")
    if not any(field.labels.any() for field in fields):
        raise RadhicalError("The training masks mark no nucleus. Check that they are not blank.")
    target = choose_device(device)
    torch.manual_seed(recipe.seed)
    card = _card(out.stem, fields, recipe, start)
    networks = build_networks(card.specs)
    together = nn.ModuleList(networks)
    units = [module for module in together.modules() if isinstance(module, ConvUnit)]
    if start:
        together.load_state_dict(nn.ModuleList(start.networks).state_dict())
    else:
        for unit in units:
            unit.norm = nn.BatchNorm2d(unit.conv.out_channels, momentum=0.03)
    optimiser = _optimiser(prepare(together, target), recipe)

    run = json.dumps([recipe.model_dump(), [f.name for f in fields], start and start.sha256])
    checkpoint = checkpoint_path(out)
    done = restore_checkpoint(checkpoint, run, together, optimiser)
    torch.manual_seed(recipe.seed + done)
    source = CropSource(fields, target)

    def learn() -> Tensor:
        optimiser.zero_grad()
        loss = cascade_loss(networks, random_batch(source, recipe, card))
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(together.parameters(), 2.0)
        optimiser.step()
        return loss.detach()

    take_step = Replayed(learn) if target.type == "cuda" else learn
    saved_at = reported_at = -math.inf
    for step in range(done + 1, recipe.steps + 1):
        for group in optimiser.param_groups:
            group["lr"].fill_(recipe.learning_rate * _schedule(step / (recipe.steps + 1)))
        loss = take_step()
        if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S:
            save_checkpoint(checkpoint, run, step, together, optimiser)
            saved_at = time.monotonic()
        if time.monotonic() - reported_at > _REPORT_EVERY_S or step == recipe.steps:
            on_progress(step, loss.item())
            reported_at = time.monotonic()

    for unit in units:
        _fold(unit)
    save_model(card, networks, out)
    checkpoint.unlink(missing_ok=True)


def _card(name: str, fields: Sequence[Field], recipe: Recipe, start: Model | None) -> Card:
    record = recipe.model_dump(exclude={"levels"})
    record["fields"] = Counter(Path(field.folder).name for field in fields)
    if start:
        record["from"] = {"name": start.card.name, **start.card.training}
        return start.card.changed(name=name, training=record, tuning={})
    return Card(
        name=name,
        levels=recipe.levels,
        membranes=MEMBRANE_NETWORK if recipe.stain == "ihc" else None,
        presets=dict.fromkeys(get_args(Preset), _untuned_thresholds(recipe)),
        training=record,
    )


@torch.no_grad()
def random_batch(source: CropSource, recipe: Recipe, card: Card) -> list[LevelBatch]:
    crops = source.random(recipe.mosaic_side**2, _CROP_PX, _ZOOM[recipe.stain])
    mpps = [spec.mpp for spec in card.levels]
    if recipe.stain == "he":
        return level_batches(crops, photograph(vary_he(crops), crops), mpps)
    od, membranes = restain(crops, random_staining(crops))
    batches = level_batches(crops, photograph(od, crops), mpps)
    if card.membranes:
        batches.append(membrane_batch(membranes, batches, card.membranes.mpp))
    return batches


@torch.no_grad()
def _fold(unit: ConvUnit) -> None:
    """Merge the batch norm into weights that half and full precision both hold exactly."""
    if isinstance(unit.norm, nn.BatchNorm2d):
        unit.conv, unit.norm = fuse_conv_bn_eval(unit.conv.eval(), unit.norm.eval()), nn.Identity()
    for parameter in unit.conv.parameters():
        parameter.copy_(parameter.bfloat16())


def _optimiser(networks: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    parameters = list(networks.parameters())
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
    ]
    rate = torch.zeros((), device=parameters[0].device)
    prepare_optimisers()
    return torch.optim.AdamW(groups, rate, (0.9, 0.98), fused=True, capturable=rate.is_cuda)


def _schedule(progress: float) -> float:
    """A short warm-up, then half a cosine down to zero."""
    return min(progress / _WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)


def _untuned_thresholds(recipe: Recipe) -> Thresholds:
    """Cautious gates, so that a new model is usable before the threshold search."""
    gates = [
        Gate(accept=1.0, reject=0.02) if spec.mpp > 1 else Gate(accept=0.9, reject=0.1)
        for spec in recipe.levels[:-1]
    ]
    return Thresholds(gates=tuple(gates))
