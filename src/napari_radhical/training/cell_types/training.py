"""Training a teacher, and the small network that types a slide's nuclei."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from napari_radhical.errors import RadhicalError
from napari_radhical.networks.point_card import Layer
from napari_radhical.networks.point_model import PointModel
from napari_radhical.networks.point_network import TASKS, PointNetwork
from napari_radhical.training.cell_types.fields import TypedField
from napari_radhical.training.cell_types.lessons import GLASS_GREY, TYPES, TypeLessons
from napari_radhical.training.cell_types.teacher import Teacher
from napari_radhical.training.checkpoints import checkpoint_path
from napari_radhical.training.points.optimising import (
    Progress,
    Schedule,
    optimise,
    save_weights,
    silent,
    train_point_model,
)

LAYERS = (
    Layer(16, 2, is_read=True),
    Layer(32, 2, is_read=False),
    Layer(32, 1, is_read=True),
    Layer(64, 2, is_read=False),
    Layer(64, 1, is_read=True),
    Layer(96, 2, is_read=False),
    Layer(96, 1, is_read=True),
)
_CROP_UM, _TEACHER_CROP_UM = 128, 96
_TEACHER_HEAD_SPEED = 6
_CALIBRATION_CROPS, _FEWEST_OF_A_TYPE = 1000, 100


def fit_teacher(
    fields: Sequence[TypedField], out: Path, schedule: Schedule, progress: Progress = silent
) -> Teacher:
    """Fine-tune a downloaded ConvNeXt on the fields' marked nuclei, for `labelling.taught`."""
    fields, device = _split(fields)[0], torch.device(schedule.device)
    with torch.random.fork_rng([]):
        torch.manual_seed(schedule.seed)
        teacher = Teacher.pretrained().to(device)
        lessons = TypeLessons(_with_targets(fields), _TEACHER_CROP_UM, teacher.mpp, device)
        run, checkpoint = json.dumps(asdict(schedule) | _record(fields)), checkpoint_path(out)
        optimise(teacher, lessons, schedule, checkpoint, run, progress, _TEACHER_HEAD_SPEED)
    save_weights(teacher, out, {"run": run})
    checkpoint.unlink(missing_ok=True)
    return teacher


def fit_type_model(
    fields: Sequence[TypedField],
    out: Path,
    schedule: Schedule,
    start: PointModel | None = None,
    progress: Progress = silent,
) -> None:
    """Train from nothing or from `start`, and save it at `out`.

    One patient in eight is kept out, to calibrate the probabilities. A run that was stopped
    continues when it is called again.
    """
    fields, held_out = _split(fields)
    record, device = _record(fields), torch.device(schedule.device)
    with torch.random.fork_rng([]):
        torch.manual_seed(schedule.seed)
        network = start or PointNetwork(LAYERS)
        lessons = TypeLessons(_with_targets(fields), _CROP_UM, TASKS["types"].mpp, device)
        calibrate = partial(_calibrate, held_out, schedule)
        train_point_model(network, lessons, schedule, out, record, progress, calibrate, GLASS_GREY)


def _calibrate(fields: Sequence[TypedField], schedule: Schedule, network: PointNetwork) -> None:
    """Fit a temperature and each type's offset to marked nuclei, if there are enough of each."""
    if not (marked := [typed for typed in fields if typed.targets.any()]):
        return
    device, last = torch.device(schedule.device), network.head.to_logits
    lessons = TypeLessons(marked, _CROP_UM, network.mpp, device, adds_small_tumours=False)
    count = schedule.crops_per_step
    batches = [lessons.random(count) for _ in range(0, _CALIBRATION_CROPS, count)]
    with torch.no_grad():
        logits = last(torch.cat([network(batch.rgb, batch.points) for batch in batches]))
    targets = torch.cat([batch.targets[:, TYPES] for batch in batches])
    weights = (targets.sum(1) < 1.5).float()
    if (weights @ targets).min() < _FEWEST_OF_A_TYPE:
        return
    scale, offsets = nn.Parameter(logits.new_ones(())), nn.Parameter(torch.zeros_like(logits[0]))
    optimiser = torch.optim.Adam([scale, offsets], 0.02)
    for _ in range(300):
        optimiser.zero_grad()
        losses = cross_entropy(logits * scale + offsets, targets, reduction="none")
        torch.autograd.backward(losses @ weights / weights.sum())
        optimiser.step()
    with torch.no_grad():
        last.weight.mul_(scale)
        last.bias.mul_(scale).add_(offsets)


def _split(fields: Sequence[TypedField]) -> tuple[list[TypedField], list[TypedField]]:
    """Those to train on, and those held out; none are, if that would leave nothing."""
    kept = [typed for typed in fields if not typed.is_held_out]
    return (kept, [typed for typed in fields if typed.is_held_out]) if kept else (list(fields), [])


def _with_targets(fields: Sequence[TypedField]) -> list[TypedField]:
    if not (useful := [typed for typed in fields if typed.targets.any()]):
        raise RadhicalError(
            "No nucleus has a type to learn from. "
            "Give each image a file cells/<its name>.csv with the columns x, y and type."
        )
    return useful


def _record(fields: Sequence[TypedField]) -> dict[str, object]:
    counts = Counter(Path(typed.field.folder).name for typed in fields)
    return {"fields": counts, "nuclei": sum(len(typed.targets) for typed in fields)}
