"""The steps of gradient descent that a teacher and a student share."""

import math
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from napari_radhical.files import replacing
from napari_radhical.networks.point_network import PointNetwork
from napari_radhical.training.cell_types.batches import (
    Batch,
    BatchSource,
    spliced,
    type_loss,
    varied,
)
from napari_radhical.training.cell_types.muon import Muon
from napari_radhical.training.cell_types.teacher import Teacher
from napari_radhical.training.checkpoints import checkpoint_step

Progress = Callable[[int, float], None]  # the steps taken, and the last one's loss
_WARM_UP_SHARE, _WEIGHT_DECAY = 0.04, 0.05
CHECKPOINT_STEPS = 200
_KEPT_BATCHES = 1500


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    head_learning_rate: float
    crops_per_step: int
    crop_um: int
    steps_per_new_batch: int  # Making a batch can cost more than learning from it.

    def share_of_rate(self, step: int) -> float:
        done = (step + 1) / (self.steps + 1)
        return min(done / _WARM_UP_SHARE, 1) * (1 + math.cos(math.pi * done)) / 2


def optimise(
    network: Teacher | PointNetwork,
    source: BatchSource,
    schedule: Schedule,
    checkpoint: Path,
    run: str,
    progress: Progress,
) -> None:
    """It continues from the checkpoint, if that is of the run that `run` describes."""
    trunk, head, kernels = [], [], []
    for name, parameter in network.named_parameters():
        if name.startswith("head."):
            head.append(parameter)
        elif isinstance(network, PointNetwork) and parameter.ndim == 4:
            kernels.append(parameter)
        else:
            trunk.append(parameter)
    rates = schedule.learning_rate, schedule.head_learning_rate
    optimiser = torch.optim.AdamW([{"params": trunk}, {"params": head}], weight_decay=_WEIGHT_DECAY)
    muon = Muon(kernels, _WEIGHT_DECAY)
    first = _restore(checkpoint, run, network)
    kept: deque[Batch] = deque(maxlen=_KEPT_BATCHES if schedule.steps_per_new_batch > 1 else 1)
    choices = random.Random(first)
    torch.manual_seed(torch.initial_seed() + first)
    network.train()
    for step in range(first, schedule.steps):
        if (step - first) % schedule.steps_per_new_batch == 0:
            batch = source.random(schedule.crops_per_step)
            kept.append(batch._replace(rgb=batch.rgb.round().byte()))
        else:
            batch = choices.choice(kept)
        batch = varied(batch, network.mpp)
        if isinstance(network, PointNetwork):
            batch = spliced(batch, network.mpp)
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * schedule.share_of_rate(step)
        loss = type_loss(network.head.to_logits(network(batch.rgb, batch.nuclei)), batch)
        network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        muon.step(schedule.learning_rate * schedule.share_of_rate(step))
        progress(step + 1, loss.item())
        if (step + 1) % CHECKPOINT_STEPS == 0:
            save_weights(network, checkpoint, {"run": run, "step": str(step + 1)})
    network.eval()


def save_weights(network: torch.nn.Module, path: Path, metadata: dict[str, str]) -> None:
    weights = {name: value.contiguous() for name, value in network.state_dict().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(weights, metadata))


def _restore(checkpoint: Path, run: str, network: torch.nn.Module) -> int:
    """The steps already taken. The optimiser's averages are not kept: they are soon learnt anew."""
    if (step := checkpoint_step(checkpoint, run)) is None:
        return 0
    network.load_state_dict(safetensors.torch.load_file(checkpoint))
    return step
