"""A teacher's answers as targets. These are model-labelled, unlike the marked points."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_radhical.measuring.points import read_mirrored
from napari_radhical.networks.point_network import SHAPE_COLUMNS, Points
from napari_radhical.slides.balancing import BalancedImage
from napari_radhical.training.cell_types.fields import TypedField
from napari_radhical.training.cell_types.lessons import GLASS_GREY
from napari_radhical.training.cell_types.teacher import Teacher
from napari_radhical.training.data.pictures import FIELD_MPP

_BLOCK_PX, _MARGIN_PX, _STRIDE_PX = 512, 64, 16
_TRUST_IN_MARKS = 0.6


@torch.no_grad()
def teacher_probabilities(teacher: Teacher, typed: TypedField) -> Tensor:
    """Of each nucleus, averaged over the field as it is and turned upside down."""
    slide = typed.field.as_slide()
    image, device = (
        BalancedImage.of(slide.levels[0], slide, GLASS_GREY),
        next(teacher.parameters()).device,
    )
    y, x = (typed.shapes[axis].astype(np.float32) for axis in "yx")
    shapes = np.column_stack([typed.shapes[name] for name in SHAPE_COLUMNS]).astype(np.float32)
    probabilities = torch.zeros(typed.targets.shape)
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
            features = teacher(pixels[None], Points(y_um.long() * 0, y_um, x_um, sizes))
            logits = teacher.head.to_logits(features)
            probabilities[members] += logits.softmax(1).cpu() / 2
    return probabilities


def taught(teacher: Teacher, typed: TypedField) -> TypedField:
    """Every nucleus gets the teacher's answer, drawn towards whatever was known of it."""
    if not typed.is_teachable:
        return typed
    answers, known = teacher_probabilities(teacher, typed).numpy(), typed.targets
    allowed_count = known.sum(1, keepdims=True)
    among_allowed = np.where(allowed_count > 1, answers * known + 1e-6 * known, answers)
    among_allowed /= among_allowed.sum(1, keepdims=True)
    mixed = _TRUST_IN_MARKS * known + (1 - _TRUST_IN_MARKS) * answers
    return replace(typed, targets=np.where(allowed_count == 1, mixed, among_allowed))
