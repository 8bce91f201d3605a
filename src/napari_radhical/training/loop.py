"""Training a cascade from annotated fields."""

import hashlib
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
from napari_radhical.networks.card import FORMAT_VERSION, MEMBRANE, Card
from napari_radhical.networks.dense import ConvUnit
from napari_radhical.networks.devices import choose_device
from napari_radhical.networks.model import Model, build_networks, prepare, save_model
from napari_radhical.settings import Gate, Preset, Thresholds
from napari_radhical.training.calibration import activation_ranges
from napari_radhical.training.checkpoints import (
    checkpoint_path,
    restore_checkpoint,
    save_checkpoint,
)
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.objectives.methods import OBJECTIVES
from napari_radhical.training.recipe import (
    IHC_WHITE,
    INTENSITY_NETWORK,
    MEMBRANE_NETWORK,
    Recipe,
    recipe_for,
)
from napari_radhical.training.replay import Replayed
from napari_radhical.training.triton_guard import prepare_optimisers

_CHECKPOINT_EVERY_S = 30
_REPORT_EVERY_S = 0.5
_WARM_UP_SHARE = 0.03


def train(
    fields: Sequence[AnnotatedImage],
    out: Path,
    recipe: Recipe,
    device: str = "auto",
    on_progress: Callable[[int, float], None] = lambda step, loss: None,
    start: Model | None = None,
) -> None:
    """Write a model to `out`. A run that was broken off continues from its checkpoint.

    With `start`, it goes on from that model's weights, and keeps its method, shape and thresholds.
    """
    if out.exists():
        raise RadhicalError(f"{out}: a model is never overwritten. Choose another name.")
    if not any(field.labels.any() for field in fields):
        raise RadhicalError("The training masks mark no nucleus. Check that they are not blank.")
    target = choose_device(device)
    if start:  # AdamW's decay, given to another method's optimiser, would wear its weights away.
        method = start.card.method
        recipe = recipe.changed(method=method, weight_decay=recipe_for(method).weight_decay)
    torch.manual_seed(recipe.seed)
    card = _card(out.stem, fields, recipe, start)
    _check_class_masks(fields, card, recipe)
    networks = build_networks(card)
    together = nn.ModuleList(networks)
    units = [module for module in together.modules() if isinstance(module, ConvUnit)]
    if start:
        together.load_state_dict(nn.ModuleList(start.networks).state_dict())
    else:
        for unit in units:
            unit.norm = nn.BatchNorm2d(unit.conv.out_channels, momentum=0.03)
    optimiser = _optimiser(prepare(together, target), recipe, card)

    run = _description(fields, recipe, start)
    checkpoint = checkpoint_path(out)
    done = restore_checkpoint(checkpoint, run, together, optimiser)
    torch.manual_seed(recipe.seed + done)
    objective = OBJECTIVES[card.method](fields, recipe, card, target)
    is_paper = card.method == "paper"  # AdaGrad sets its own pace: no schedule, no clipping.

    def learn() -> Tensor:
        optimiser.zero_grad()
        loss = objective.loss(networks)
        torch.autograd.backward(loss)
        if not is_paper:
            nn.utils.clip_grad_norm_(together.parameters(), 2.0)
        optimiser.step()
        return loss.detach()

    take_step = Replayed(learn) if target.type == "cuda" and card.method == "default" else learn
    saved_at = reported_at = -math.inf
    for step in range(done + 1, recipe.steps + 1):
        pace = 1 if is_paper else _schedule(step / (recipe.steps + 1))
        for group in optimiser.param_groups:
            group["lr"].fill_(recipe.learning_rate * pace)
        loss = take_step()
        if time.monotonic() - saved_at > _CHECKPOINT_EVERY_S:
            save_checkpoint(checkpoint, run, step, together, optimiser)
            saved_at = time.monotonic()
        if time.monotonic() - reported_at > _REPORT_EVERY_S or step == recipe.steps:
            on_progress(step, loss.item())
            reported_at = time.monotonic()

    for unit in units:
        _fold(unit)
    if card.method == "default":
        # A network that this objective never runs (the membranes', on real IHC) keeps its ranges.
        ranges = activation_ranges(networks, lambda: objective.loss(networks))
        card = card.changed(ranges=card.ranges | ranges)
    save_model(card, networks, out)
    checkpoint.unlink(missing_ok=True)


def _description(fields: Sequence[AnnotatedImage], recipe: Recipe, start: Model | None) -> str:
    return json.dumps([recipe.model_dump(), [f.name for f in fields], start and start.sha256])


def run_name(
    fields: Sequence[AnnotatedImage], recipe: Recipe, start: Model | None, more: str
) -> str:
    """Short, and different for any other data or settings."""
    digest = hashlib.sha256((_description(fields, recipe, start) + more).encode())
    for field in fields:
        digest.update(field.labels.tobytes() + f"{field.patient}".encode())
    return digest.hexdigest()[:8]


def _card(name: str, fields: Sequence[AnnotatedImage], recipe: Recipe, start: Model | None) -> Card:
    record = recipe.model_dump(exclude={"levels"})
    record["fields"] = Counter(Path(field.folder).name for field in fields)
    if start:
        record["from"] = {"name": start.card.name, **start.card.training}
        return start.card.changed(
            format_version=FORMAT_VERSION, name=name, training=record, tuning={}
        )
    card = Card(
        name=name,
        levels=recipe.levels,
        presets=dict.fromkeys(get_args(Preset), _untuned_thresholds(recipe)),
        training=record,
    )
    if MEMBRANE in card.classes:
        return card.changed(intensity=INTENSITY_NETWORK)
    restains = card.method == "default" and recipe.stain == "ihc"
    return card.changed(membranes=MEMBRANE_NETWORK, white=IHC_WHITE) if restains else card


def _check_class_masks(fields: Sequence[AnnotatedImage], card: Card, recipe: Recipe) -> None:
    masks = [field.classes for field in fields if field.classes is not None]
    if card.method == "paper" and recipe.stain == "ihc":
        raise RadhicalError("The paper's method learns from images as they are. Drop --stain ihc.")
    if masks and len(masks) < len(fields):
        raise RadhicalError("Some folders have class masks and some have none. Train on one kind.")
    if card.classes and not masks and recipe.stain == "he":
        raise RadhicalError(
            "A LadderNet learns from class masks, or from H&E with --stain ihc. "
            "Corrected results have neither; fine-tune the model ihc on those."
        )
    if card.classes and any(mask.max() >= len(card.classes) for mask in masks):
        values = ", ".join(f"{value} {name}" for value, name in enumerate(card.classes))
        raise RadhicalError(f"A class mask holds other values than {values}. Check --marker.")


@torch.no_grad()
def _fold(unit: ConvUnit) -> None:
    """Merge the batch norm into weights that half and full precision both hold exactly."""
    if isinstance(unit.norm, nn.BatchNorm2d):
        unit.conv, unit.norm = fuse_conv_bn_eval(unit.conv.eval(), unit.norm.eval()), nn.Identity()
    for parameter in unit.conv.parameters():
        parameter.copy_(parameter.bfloat16())


def _optimiser(networks: nn.Module, recipe: Recipe, card: Card) -> torch.optim.Optimizer:
    parameters = list(networks.parameters())
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0.0},
    ]
    rate = torch.zeros((), device=parameters[0].device)
    prepare_optimisers()
    if card.method == "paper":
        return torch.optim.Adagrad(groups, rate, foreach=False)
    if card.classes:
        return torch.optim.Adam(groups, rate, fused=True)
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
