"""A teacher's answers as targets. These are model-labelled, unlike the marked points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_radhical.measuring.points import read_mirrored
from napari_radhical.networks.point_network import SHAPE_COLUMNS, Points
from napari_radhical.training.cell_types.fields import LIKENESS_COUNT, TypedField
from napari_radhical.training.cell_types.teacher import Teacher
from napari_radhical.training.data.pictures import FIELD_MPP

_BLOCK_PX, _MARGIN_PX, _STRIDE_PX = 256, 64, 16
_TRUST_IN_MARKS = 0.5
_LIKENESS_SPREAD = 0.6  # before it is bounded, as a network's features are


@torch.no_grad()
def teacher_answers(teacher: Teacher, typed: TypedField) -> tuple[Tensor, Tensor]:
    """Per nucleus, its probabilities and all that the teacher saw, averaged over two turns."""
    image, device = typed.field.as_slide().levels[0], next(teacher.parameters()).device
    y, x = (typed.shapes[axis].astype(np.float32) for axis in "yx")
    shapes = np.column_stack([typed.shapes[name] for name in SHAPE_COLUMNS]).astype(np.float32)
    probabilities = torch.zeros(typed.targets.shape)
    seen = torch.zeros(len(x), teacher.head.from_seen.in_features)
    whole = image.bounds.scaled(1 / _STRIDE_PX).scaled(_STRIDE_PX)
    for block in whole.tiles(_BLOCK_PX, _BLOCK_PX):
        members = np.flatnonzero(block.holds(y.astype(np.int32), x.astype(np.int32)))
        if not len(members):
            continue
        window = block.grown(_MARGIN_PX)
        rgb = torch.from_numpy(read_mirrored(image, window)).permute(2, 0, 1).to(device).float()
        places = np.stack([y[members] - window.top, x[members] - window.left])
        upright, sizes = (torch.from_numpy(a).to(device) for a in (places, shapes[members]))
        for pixels, at in ((rgb, upright), (rgb.flip(1, 2), window.shape[0] - upright)):
            y_um, x_um = at * FIELD_MPP
            sight = teacher.seen(pixels[None], Points(y_um.long() * 0, y_um, x_um, sizes))
            logits = teacher.head.to_logits(teacher.head(sight, sizes))
            probabilities[members] += logits.softmax(1).cpu() / 2
            seen[members] += sight.cpu() / 2
    return probabilities, seen


def taught(teacher: Teacher, fields: Sequence[TypedField]) -> list[TypedField]:
    """Every nucleus gets the teacher's answer, drawn towards whatever was known of it.

    Those in H&E get a likeness too: the principal components of what the teacher saw. In IHC it
    would describe the stain, which marks must not learn to go by.
    """
    answers = [teacher_answers(teacher, typed) for typed in fields]
    in_he = [seen for (_, seen), typed in zip(answers, fields, strict=True) if typed.stain == "he"]
    pooled = torch.cat(in_he or [seen for _, seen in answers])
    variances, axes = (v[..., -LIKENESS_COUNT:] for v in torch.linalg.eigh(pooled.T.cov()))
    mean, projection = pooled.mean(0), axes * _LIKENESS_SPREAD / variances.clamp(min=1e-6).sqrt()
    return [
        replace(
            _with_answers(typed, probabilities),
            likeness=((seen - mean) @ projection).tanh().numpy() if typed.stain == "he" else None,
        )
        for typed, (probabilities, seen) in zip(fields, answers, strict=True)
    ]


def _with_answers(typed: TypedField, probabilities: Tensor) -> TypedField:
    if not typed.is_teachable:
        return typed
    answers, known = probabilities.numpy(), typed.targets
    allowed_count = known.sum(1, keepdims=True)
    among_allowed = np.where(allowed_count > 1, answers * known + 1e-6 * known, answers)
    among_allowed /= among_allowed.sum(1, keepdims=True)
    mixed = _TRUST_IN_MARKS * known + (1 - _TRUST_IN_MARKS) * answers
    return replace(typed, targets=np.where(allowed_count == 1, mixed, among_allowed))
