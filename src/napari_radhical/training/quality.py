"""Training the model of quality, on artefacts that are drawn over real and restained tissue."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, one_hot

from napari_radhical.networks.point_card import Layer
from napari_radhical.networks.point_model import PointModel
from napari_radhical.networks.point_network import TASKS, PointNetwork, Points
from napari_radhical.quality.names import ARTEFACTS
from napari_radhical.training.augmentation.appearance import photograph, vary_he
from napari_radhical.training.augmentation.artefacts import PAINTERS
from napari_radhical.training.augmentation.restaining import rarer_staining, restain
from napari_radhical.training.data.crops import CROP_MPP
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.data.randomness import chance, smooth_noise, sometimes, uniform
from napari_radhical.training.points.batches import (
    Batch,
    class_losses,
    mirrored_crops,
    scanned,
    turned_and_recoloured,
    with_few_ids,
)
from napari_radhical.training.points.optimising import Progress, Schedule, silent, train_point_model

LAYERS = (
    Layer(16, 2, is_read=False),
    Layer(32, 2, is_read=False),
    Layer(32, 1, is_read=True),
    Layer(48, 2, is_read=False),
    Layer(48, 1, is_read=False),
    Layer(48, 1, is_read=True),
)
_MPP, _DRAWN_MPP, _CROP_UM, _SQUARE_UM = TASKS["quality"].mpp, 0.5, 256, 16
_RESTAINED_SHARE = 0.7
_CLEAN_PARTS = 4  # of a batch, beside one part for each artefact
_CLEAR, _COVERED = 0.05, 0.4  # A square whose cover is between these may be called either.
_CLEAN_WEIGHT = 2.0


class QualityLessons:
    """`random` gives clean pictures with pixels of 1 µm, and `varied` draws the artefacts."""

    def __init__(self, fields: Sequence[AnnotatedImage], device: torch.device) -> None:
        self._crops, self._device = mirrored_crops(fields, device), device

    @torch.no_grad()
    def random(self, count: int) -> Batch:
        zoom = CROP_MPP / _DRAWN_MPP
        crops = self._crops.random(count, round(_CROP_UM / _DRAWN_MPP), (0.6 * zoom, 2.1 * zoom))
        crops = with_few_ids(crops)
        staining = rarer_staining(crops)
        # Clusters of black nuclei are what is most easily taken for ink.
        blackened = staining.nuclear_dab * (1 + sometimes(crops.od, 0.4, 1, 4).flatten(1))
        restained, _ = restain(crops, replace(staining, nuclear_dab=blackened.clamp(max=5)))
        od = restained.where(chance(crops.od, _RESTAINED_SHARE), vary_he(crops))
        # Tissue ends at glass, and tumour that is black with chromogen at pale stroma.
        shore = smooth_noise(od, 256) + 0.25 * smooth_noise(od, 32) + uniform(od, -0.5, 1.5)
        beyond = (-12 * shore).sigmoid() * chance(od, 0.5)
        od = od.lerp(od.roll(1, 0) * sometimes(od, 0.55, 0.3, 1), beyond)
        everywhere = torch.ones_like(crops.has_nuclei)  # which leaves out the eyepiece's black
        blur_um = sometimes(od, 0.3, 0, 1.2)
        rgb = photograph(od, replace(crops, has_nuclei=everywhere), blur_um)
        none = rgb.new_empty(0)
        return Batch(avg_pool2d(rgb, 2), Points(none.long(), none, none, none), none)

    @torch.no_grad()
    def varied(self, batch: Batch) -> Batch:
        order = torch.randperm(len(batch.rgb), device=self._device)
        rgb = turned_and_recoloured(batch, 1.0, jitter_um=0).rgb[order]
        cover, kinds = torch.zeros_like(rgb[:, :1]), torch.zeros_like(order)
        size = max(1, len(rgb) // (len(PAINTERS) + _CLEAN_PARTS))
        for index, paint in enumerate(PAINTERS[: len(rgb)]):
            part = slice(index * size, (index + 1) * size)
            rgb[part], cover[part] = paint(rgb[part])
            kinds[part] = index + 1
        cover = avg_pool2d(cover, _SQUARE_UM)
        image, _, row, column = torch.ones_like(cover).nonzero(as_tuple=True)
        targets = one_hot(kinds[image], len(ARTEFACTS)) * (cover > _CLEAR).view(-1, 1)
        targets[:, 0] = cover.flatten() < _COVERED
        y_um, x_um = ((at + 0.5) * _SQUARE_UM for at in (row, column))
        rgb = scanned(rgb + torch.randn_like(rgb) * sometimes(rgb, 0.5, 0, 3), round(_MPP))
        return Batch(rgb, Points(image, y_um, x_um, y_um), targets.float())

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        weights = 1 + (_CLEAN_WEIGHT - 1) * batch.targets[:, 0]
        return (class_losses(outputs, batch.targets) * weights).mean()


def fit_quality_model(
    fields: Sequence[AnnotatedImage],
    out: Path,
    schedule: Schedule,
    start: PointModel | None = None,
    progress: Progress = silent,
) -> None:
    """The fields should be free of artefacts. Those with outlined nuclei are restained too."""
    counts = Counter(Path(field.folder).name for field in fields)
    with torch.random.fork_rng([]):
        torch.manual_seed(schedule.seed)
        lessons = QualityLessons(fields, torch.device(schedule.device))
        network = start or PointNetwork(LAYERS, "quality")
        train_point_model(network, lessons, schedule, out, {"fields": counts}, progress)
