"""A teacher's answers as targets. These are model-labelled, unlike the marked points."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_radhical.geometry import Box
from napari_radhical.networks.point_network import SHAPE_COLUMNS, Points
from napari_radhical.slides.balancing import BalancedImage
from napari_radhical.training.cell_types.batches import GLASS_GREY
from napari_radhical.training.cell_types.fields import FIELD_MPP, TypedField
from napari_radhical.training.cell_types.teacher import Teacher

_BLOCK_PX, _MARGIN_PX, _STRIDE_PX = 768, 64, 16
_TRUST_IN_MARKS = 0.6


@torch.no_grad()
def teacher_probabilities(teacher: Teacher, typed: TypedField) -> Tensor:
    """Of each nucleus, averaged over the field as it is and turned upside down."""
    slide = typed.field.as_slide()
    image = BalancedImage.of(slide.levels[0], slide, GLASS_GREY)
    y, x = (typed.shapes[axis].astype(np.float32) for axis in "yx")
    shapes = np.column_stack([typed.shapes[name] for name in SHAPE_COLUMNS]).astype(np.float32)
    probabilities = torch.zeros(typed.targets.shape)
    whole = slide.bounds.scaled(1 / _STRIDE_PX).scaled(_STRIDE_PX)
    for block in whole.tiles(_BLOCK_PX, _BLOCK_PX):
        members = np.flatnonzero(block.holds(y.astype(np.int32), x.astype(np.int32)))
        if not len(members):
            continue
        window: Box = block.grown(_MARGIN_PX).clipped(whole)
        rgb = torch.from_numpy(image.read(window)).permute(2, 0, 1).float()
        places = torch.from_numpy(np.stack([y[members] - window.top, x[members] - window.left]))
        turned = torch.tensor(window.shape)[:, None] - places
        for pixels, at in ((rgb, places), (rgb.flip(1, 2), turned)):
            first_image = torch.zeros(len(members), dtype=torch.long)
            y_um, x_um = at * FIELD_MPP
            nuclei = Points(first_image, y_um, x_um, torch.from_numpy(shapes[members]))
            probabilities[members] += (
                teacher.head.to_logits(teacher(pixels[None], nuclei)).softmax(1) / 2
            )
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
