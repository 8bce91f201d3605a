"""Training the model of stain, on restained H&E and on real IHC."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, smooth_l1_loss

from napari_radhical.networks.point_card import Layer
from napari_radhical.networks.point_model import PointModel
from napari_radhical.networks.point_network import STAIN_OUTPUTS, TASKS, PointNetwork, Points
from napari_radhical.training.augmentation.appearance import (
    crisped,
    marking_ink,
    photograph,
    random_defocus_um,
    vary_he,
)
from napari_radhical.training.augmentation.restaining import Staining, rarer_staining, restain
from napari_radhical.training.data.crops import CROP_MPP, Crops
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.data.randomness import chance, log_uniform
from napari_radhical.training.points.batches import (
    STAINING_IDS,
    Batch,
    class_losses,
    mean_over_crops,
    mirrored_crops,
    nuclei_of,
    numbered_on,
    scanned,
    turned_and_recoloured,
    with_few_ids,
)
from napari_radhical.training.points.optimising import Progress, Schedule, silent, train_point_model
from napari_radhical.training.real_ihc import IhcField

LAYERS = (
    Layer(16, 2, is_read=True),
    Layer(32, 2, is_read=False),
    Layer(32, 1, is_read=True),
    Layer(48, 2, is_read=False),
    Layer(48, 1, is_read=True),
    Layer(64, 2, is_read=False),
    Layer(64, 1, is_read=True),
)
_MPP, _CROP_PX = TASKS["stain"].mpp, 256
_RESTAINED_SHARE, _MISSIZED_SHARE = 0.8, 0.1
_FAINT_OD, _STAINED_OD = 0.06, 0.15
_OFF_NUCLEUS_UM, _STRAYS_PER_CROP, _STRAY_POOLING = 2.5, 3, 8
# Most cells hold no chromogen at all, and their density alone makes those negative.
_PLAIN_WEIGHT, _STAINED_WEIGHT = 0.35, 2.0
_BLUR_PER_PIXEL = 0.7  # of a scan that is in focus, as a share of its pixel's width


class StainLessons:
    """Targets are laid out as the model's outputs are, and then comes each point's weight."""

    def __init__(
        self, he: Sequence[AnnotatedImage], ihc: Sequence[IhcField], device: torch.device
    ) -> None:
        tables = [np.tile([1.0, 0, 0], (field.labels.max(), 1)) for field in he]
        tables += [np.column_stack([f.is_nucleus, f.is_stained, f.around_od]) for f in ihc]
        fields = numbered_on([*he, *(real.field for real in ihc)], list(map(len, tables)))
        self._crops = mirrored_crops(fields, device)
        self._known = torch.from_numpy(np.concatenate(tables)).to(device, torch.float32)

    @torch.no_grad()
    def random(self, count: int) -> Batch:
        each = self._known.new_empty(count)
        is_missized = chance(each, _MISSIZED_SHARE)
        zoom = log_uniform(each, 0.45, 2.2).where(is_missized, log_uniform(each, 0.72, 1.45))
        crops = self._crops.random(count, _CROP_PX, zoom)
        points, ids = nuclei_of(crops, CROP_MPP)
        # Chromogen is drawn only on what is known to be a nucleus.
        is_nucleus = self._known[:, 0][crops.territory - 1] == 1
        distance_um = crops.distance_um.where(is_nucleus, crops.distance_um.clamp(min=3))
        crops = with_few_ids(replace(crops, distance_um=distance_um))
        is_real = chance(each, 0) if crops.is_ihc is None else crops.is_ihc
        is_he = ~is_real & ~chance(each, _RESTAINED_SHARE)
        staining = rarer_staining(crops)
        od = vary_he(crops).where(is_he, restain(crops, staining)[0])
        od = od + marking_ink(crops) * chance(each, 0.5)
        blur_um = random_defocus_um(each, 0.35, 2.1)
        rgb = scanned(crisped(photograph(od, crops, blur_um)), round(_MPP / CROP_MPP))

        classes = _classes(self._known[ids], staining, points.image, ids, is_he.flatten())
        strays = _strays(od, crops, ~is_real & ~is_he)
        no_nucleus = classes.new_tensor([0, 0, 1, 0, 1, 1, 1, 1]).expand(len(strays.image), -1)
        points = Points(*map(torch.cat, zip(points, strays, strict=True)))
        # Restaining draws sharp edges however soft the scan beneath is.
        scan_um = _BLUR_PER_PIXEL * crops.source_mpp * (0.6 + 0.4 * (is_real | is_he))
        blurs = blur_um.hypot(scan_um).flatten()[points.image]
        classes, weights = torch.cat([classes, no_nucleus]), torch.ones_like(blurs)
        is_plain = (classes[:, 1:3].sum(1) == 0) & (classes[:, -2:].sum(1) == 0)
        weights[is_plain] = _PLAIN_WEIGHT
        weights[classes[:, 0] + classes[:, 2] == 0] = _STAINED_WEIGHT
        return Batch(rgb, points, torch.column_stack([classes, blurs, weights]))

    @torch.no_grad()
    def varied(self, batch: Batch) -> Batch:
        return turned_and_recoloured(batch, _MPP, jitter_um=0.45)

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        (objects, patterns, blur_um), (right_objects, right_patterns, right_blur_um) = (
            values.split_with_sizes(STAIN_OUTPUTS, dim=1)
            for values in (outputs, batch.targets[:, :-1])
        )
        verdicts = class_losses(objects, right_objects)
        misses = smooth_l1_loss(blur_um, right_blur_um, reduction="none", beta=0.3)[:, 0]
        rest = class_losses(patterns, right_patterns) + 0.7 * misses
        weighted = mean_over_crops(verdicts, batch.points, batch.targets[:, -1])
        return 3 * weighted + mean_over_crops(rest, batch.points)


def _classes(
    known: Tensor, staining: Staining, image: Tensor, ids: Tensor, is_he: Tensor
) -> Tensor:
    """The objects and patterns that each point may be, from its own stain and the drawn one."""
    is_nucleus, was_stained, own_around = known.T
    is_he = is_he[image]
    nuclear, cytoplasm, membrane = (
        table[image, (ids + 1) % STAINING_IDS] * ~is_he
        for table in (staining.nuclear_dab, staining.cytoplasm_dab, staining.membrane_dab)
    )
    nuclear = nuclear * (is_nucleus == 1)
    is_stained = (nuclear > _STAINED_OD) | (was_stained == 1)
    may_be_stained = (nuclear > 0) | (was_stained != 0)
    # A brown object that was taken for a stray may yet be a nucleus under brown cytoplasm.
    may_be_nucleus = (is_nucleus != 0) | (own_around > _STAINED_OD) | was_stained.isnan()
    objects = [~is_stained & may_be_nucleus, may_be_stained, is_nucleus != 1]

    is_plain = ~is_he & ~is_stained
    around = torch.stack([cytoplasm, membrane, own_around]).amax(0)
    is_whole = staining.membrane_gaps.flatten()[image] < 0.8
    is_ringed = (membrane > _STAINED_OD) & is_whole
    patterns = [
        is_he,
        is_plain & ((around < _STAINED_OD) | ((membrane > 0) & ~is_whole & (around < 0.4))),
        may_be_stained,
        is_plain & (around > _FAINT_OD) & ~is_ringed,
        is_plain & (membrane.maximum(own_around) > _FAINT_OD),
    ]
    return torch.stack(objects + patterns, 1).float()


def _strays(od: Tensor, crops: Crops, is_drawn: Tensor) -> Points:
    """Points in dark stain or ink that lies well clear of any nucleus."""
    is_clear = (crops.distance_um > _OFF_NUCLEUS_UM) & is_drawn
    darkness = avg_pool2d((od[:, 2:] - 0.3).clamp(min=0) * is_clear, _STRAY_POOLING)
    weights = (darkness * (avg_pool2d(is_clear.float(), _STRAY_POOLING) == 1)).flatten(1) ** 2
    places = torch.multinomial(weights + 1e-12, _STRAYS_PER_CROP)
    image, choice = (weights.gather(1, places) > 0).nonzero(as_tuple=True)
    side, place = darkness.shape[-1], places[image, choice]
    y_um, x_um = ((at + 0.5) * _STRAY_POOLING * CROP_MPP for at in (place // side, place % side))
    return Points(image, y_um, x_um, od.new_ones(len(image), 3))


def fit_stain_model(
    he: Sequence[AnnotatedImage],
    ihc: Sequence[IhcField],
    out: Path,
    schedule: Schedule,
    start: PointModel | None = None,
    progress: Progress = silent,
) -> None:
    """`he` is H&E with its nuclei outlined."""
    counts = Counter(Path(field.folder).name for field in (*he, *(real.field for real in ihc)))
    with torch.random.fork_rng([]):
        torch.manual_seed(schedule.seed)
        lessons = StainLessons(he, ihc, torch.device(schedule.device))
        network = start or PointNetwork(LAYERS, "stain")
        train_point_model(network, lessons, schedule, out, {"fields": counts}, progress)
