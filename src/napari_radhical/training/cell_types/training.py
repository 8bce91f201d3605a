"""Training a teacher, and the small network that types a slide's nuclei."""

import copy
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from napari_radhical.errors import RadhicalError
from napari_radhical.networks.point_card import Layer, PointCard
from napari_radhical.networks.point_model import PointModel, save_point_model
from napari_radhical.networks.point_network import PointNetwork
from napari_radhical.training.cell_types import finishing
from napari_radhical.training.cell_types.batches import BatchSource
from napari_radhical.training.cell_types.drawn import drawn_fields
from napari_radhical.training.cell_types.fields import Source, TypedField, read_typed_fields
from napari_radhical.training.cell_types.labelling import taught
from napari_radhical.training.cell_types.optimising import (
    Progress,
    Schedule,
    optimise,
    save_weights,
)
from napari_radhical.training.cell_types.teacher import Teacher
from napari_radhical.training.checkpoints import checkpoint_path

LAYERS = (
    Layer(16, 2, is_read=True),
    Layer(32, 2, is_read=False),
    Layer(32, 1, is_read=True),
    Layer(64, 2, is_read=False),
    Layer(64, 1, is_read=True),
    Layer(96, 2, is_read=False),
    Layer(96, 1, is_read=True),
)
_CALIBRATION_BATCHES = 60


def _silent(step: int, loss: float) -> None:
    pass


def train_teacher(
    sources: Sequence[Source], out: Path, steps: int, seed: int = 0, progress: Progress = _silent
) -> None:
    """Fine-tune a downloaded ConvNeXt on the sources' marked nuclei, for `train_type_model`."""
    fields, _ = _split(read_typed_fields(sources))
    schedule = Schedule(steps, 2.5e-4, 1.5e-3, crops_per_step=8, crop_um=96, steps_per_new_batch=1)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        teacher = Teacher.pretrained()
        batches = BatchSource(_with_targets(fields), schedule.crop_um, teacher.mpp)
        run = json.dumps(_record(fields, schedule, seed))
        optimise(teacher, batches, schedule, checkpoint_path(out), run, progress)
    save_weights(teacher, out, {"run": run})
    checkpoint_path(out).unlink(missing_ok=True)


def train_type_model(
    sources: Sequence[Source],
    out: Path,
    steps: int,
    *,
    teacher: Path | None = None,
    start: PointModel | None = None,
    drawn_count: int = 0,
    learning_rate: float = 3e-3,
    seed: int = 0,
    progress: Progress = _silent,
) -> None:
    """Train on the sources' `train` split, from nothing or from `start`, and save it at `out`.

    With a `teacher` it learns from unmarked nuclei too, and `drawn_count` adds fields of drawn
    tissue. One patient in eight is kept out, to calibrate the probabilities. A run that was stopped
    continues when it is called again.
    """
    labeller = Teacher.load(teacher) if teacher else None
    fields, held_out = _split(read_typed_fields(sources))
    if labeller:
        fields = [taught(labeller, typed) for typed in fields]
    fields += drawn_fields(drawn_count)
    schedule = Schedule(
        steps, learning_rate, learning_rate, crops_per_step=16, crop_um=128, steps_per_new_batch=5
    )
    record = _record(fields, schedule, seed) | {"teacher": teacher and teacher.name}
    if start:
        record["from"] = {"name": start.name, "sha256": start.sha256, **start.card.training}
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = copy.deepcopy(start.network) if start else PointNetwork(LAYERS)
        batches = BatchSource(_with_targets(fields), schedule.crop_um, network.mpp)
        finishing.add_batch_norms(network, batches.random(64) if start else None)
        network.requires_grad_(True)
        optimise(network, batches, schedule, checkpoint_path(out), json.dumps(record), progress)
        highs = _finish(network, batches, held_out, schedule)
    card = PointCard(name=out.stem, white=240, layers=network.layers, highs=highs, training=record)
    save_point_model(card, network, out)
    checkpoint_path(out).unlink(missing_ok=True)


def _finish(
    network: PointNetwork, batches: BatchSource, held_out: Sequence[TypedField], schedule: Schedule
) -> tuple[tuple[float, ...], ...]:
    """Fold and calibrate the network, and give the range of its activations."""
    finishing.fold_batch_norms(network)
    count = schedule.crops_per_step
    if marked := [typed for typed in held_out if typed.targets.any()]:
        unseen = BatchSource(marked, schedule.crop_um, network.mpp, adds_small_tumours=False)
        finishing.calibrate(network, [unseen.random(count) for _ in range(_CALIBRATION_BATCHES)])
    return finishing.activation_highs(network, [batches.random(count) for _ in range(8)])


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


def _record(fields: Sequence[TypedField], schedule: Schedule, seed: int) -> dict[str, object]:
    counts = Counter(Path(typed.field.folder).name for typed in fields)
    nuclei = sum(len(typed.targets) for typed in fields)
    return {**asdict(schedule), "seed": seed, "fields": counts, "nuclei": nuclei}
