"""Whole H&E images restained as IHC with a fixed seed, for tuning and evaluation."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.functional import interpolate

from napari_radhical.networks.card import MEMBRANE
from napari_radhical.training.augmentation.appearance import photograph
from napari_radhical.training.augmentation.restaining import (
    MEMBRANOUS,
    NUCLEAR,
    random_staining,
    restain,
)
from napari_radhical.training.data.crops import CropSource
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.objectives.semantic import restained_classes

_GLASS = 240


def restained_fields(
    fields: Sequence[AnnotatedImage],
    classes: tuple[str, ...] = (),
    copies: int = 1,
    with_faults: bool = True,
) -> list[AnnotatedImage]:
    """`copies` versions of each image, each with a random IHC staining.

    Given a LadderNet's `classes`, only that marker's staining patterns are used, and the images get
    class masks. `with_faults` adds a camera's faults, such as blur, noise and dirt.
    """
    source, restained = CropSource(fields, torch.device("cpu")), []
    patterns = (0.0, 1.0) if not classes else MEMBRANOUS if MEMBRANE in classes else NUCLEAR
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for index, field in [*enumerate(fields)] * copies:
            crops, shape = source.whole(index), field.labels.shape
            staining = random_staining(crops, patterns)
            od, membranes = restain(crops, staining)
            rgb = photograph(od, crops) if with_faults else (_GLASS * 10**-od).clamp(0, 255)
            image = interpolate(rgb, shape, mode="area")[0].permute(1, 2, 0).byte().contiguous()
            masks = None
            if classes:
                truth = restained_classes(crops, staining, membranes, classes).byte()
                masks = interpolate(truth, shape, mode="nearest-exact")[0, 0].numpy()
            restained.append(replace(field, image=image.numpy(), classes=masks))
    return restained
