"""The steps of gradient descent that teachers and point models share."""

import copy
import json
import math
import random
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from napari_radhical.files import replacing
from napari_radhical.networks.devices import half_precision
from napari_radhical.networks.point_card import PointCard
from napari_radhical.networks.point_model import PointModel, save_point_model
from napari_radhical.networks.point_network import Head, PointNetwork
from napari_radhical.training.checkpoints import FORMAT_VERSION, checkpoint_path, checkpoint_step
from napari_radhical.training.points import finishing
from napari_radhical.training.points.batches import Batch, Lessons
from napari_radhical.training.points.muon import Muon

Progress = Callable[[int, float], None]  # the steps taken, and the last one's loss
_WARM_UP_SHARE, _WEIGHT_DECAY = 0.04, 0.05
CHECKPOINT_STEPS = 200
_KEPT_BATCHES = 1000
_RANGING_BATCHES = 8


def silent(step: int, loss: float) -> None:
    pass


@dataclass(frozen=True)
class Schedule:
    steps: int
    crops_per_step: int = 16
    steps_per_new_batch: int = 5  # Making a batch can cost more than learning from it.
    learning_rate: float = 3e-3
    seed: int = 0
    device: str = "cpu"

    def paces(self, first: int) -> Iterator[tuple[int, float]]:
        """The steps from `first` on, each with its share of the learning rate."""
        for step in range(first, self.steps):
            done = (step + 1) / (self.steps + 1)
            yield step, min(done / _WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2


def optimise(
    network: nn.Module,
    lessons: Lessons,
    schedule: Schedule,
    checkpoint: Path,
    run: str,
    progress: Progress,
    head_speed: float = 1.0,
) -> None:
    """It continues from the checkpoint, if that is of the run that `run` describes."""
    trunk: list[nn.Parameter] = []
    kernels: list[nn.Parameter] = []
    head = network.head
    assert isinstance(head, Head)
    is_small = isinstance(network, PointNetwork)
    for name, parameter in network.named_parameters():
        if not name.startswith("head."):
            (kernels if is_small and parameter.ndim == 4 else trunk).append(parameter)
    groups = [{"params": trunk}, {"params": list(head.parameters())}]
    optimiser = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    muon = Muon(kernels, _WEIGHT_DECAY)
    first = _restore(checkpoint, run, network)
    kept: deque[Batch] = deque(maxlen=_KEPT_BATCHES if schedule.steps_per_new_batch > 1 else 1)
    choices = random.Random(first)
    torch.manual_seed(schedule.seed + first)
    network.train()
    for step, pace in schedule.paces(first):
        if (step - first) % schedule.steps_per_new_batch == 0:
            batch = lessons.random(schedule.crops_per_step)
            kept.append(batch._replace(rgb=batch.rgb.round().byte()))
        else:
            batch = choices.choice(kept)
        batch, rate = lessons.varied(batch), schedule.learning_rate * pace
        for group, speed in zip(optimiser.param_groups, (1, head_speed), strict=True):
            group["lr"] = rate * speed
        with half_precision(batch.rgb.device):
            features = network(batch.rgb, batch.points)
        loss = lessons.loss(head.to_logits(features.float()), batch)
        network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        muon.step(rate)
        progress(step + 1, loss.item())
        if (step + 1) % CHECKPOINT_STEPS == 0:
            save_weights(network, checkpoint, {"run": run, "step": str(step + 1)})
    network.eval()


def train_point_model(
    start: PointNetwork | PointModel,
    lessons: Lessons,
    schedule: Schedule,
    out: Path,
    record: dict[str, Any],
    progress: Progress = silent,
    calibrate: Callable[[PointNetwork], None] = lambda network: None,
    white: int | None = None,
) -> None:
    """Train a new network or a copy of a model, and save it at `out` with `record` in its card.

    A run that was stopped continues.
    """

    def sample() -> Batch:
        return lessons.varied(lessons.random(schedule.crops_per_step))

    record = asdict(schedule) | record
    if isinstance(start, PointModel):
        network = copy.deepcopy(start.network)
        record["from"] = {"name": start.name, "sha256": start.sha256, **start.card.training}
    else:
        network = start
    network.to(schedule.device).requires_grad_(True)
    finishing.add_batch_norms(network, None if network is start else sample())
    optimise(network, lessons, schedule, checkpoint_path(out), json.dumps(record), progress)
    finishing.fold_batch_norms(network)
    calibrate(network)
    highs = finishing.activation_highs(network, [sample() for _ in range(_RANGING_BATCHES)])
    card = PointCard(
        name=out.stem,
        kind=network.kind,
        white=white,
        layers=network.layers,
        highs=highs,
        training=record,
    )
    save_point_model(card, network, out)
    checkpoint_path(out).unlink(missing_ok=True)


def save_weights(network: nn.Module, path: Path, metadata: dict[str, str]) -> None:
    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with replacing(path) as scratch:
        versioned = metadata | {"format_version": FORMAT_VERSION}
        scratch.write_bytes(safetensors.torch.save(weights, versioned))


def _restore(checkpoint: Path, run: str, network: nn.Module) -> int:
    """The steps already taken. The optimiser's averages are not kept: they are soon learnt anew."""
    if (step := checkpoint_step(checkpoint, run)) is None:
        return 0
    network.load_state_dict(safetensors.torch.load_file(checkpoint))
    return step
