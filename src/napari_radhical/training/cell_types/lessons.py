"""Random crops in other stains and from other scanners, with the types of their nuclei."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_radhical.cell_types.names import CELL_TYPES, TUMOUR
from napari_radhical.networks.point_network import Points
from napari_radhical.training.augmentation.appearance import (
    marking_ink,
    photograph,
    random_defocus_um,
    vary_he,
)
from napari_radhical.training.augmentation.restaining import (
    NUCLEAR,
    Staining,
    rarer_staining,
    restain,
)
from napari_radhical.training.cell_types.fields import TypedField
from napari_radhical.training.data.crops import CROP_MPP, Crops
from napari_radhical.training.data.pictures import FIELD_MPP
from napari_radhical.training.data.randomness import chance, smooth_noise, sometimes, uniform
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

# The columns of a batch's targets.
TYPES, WEIGHT = slice(len(CELL_TYPES)), len(CELL_TYPES)
GLASS_GREY = 240  # Each slide's glass is brought to this before the trunk sees it.
_ZOOM = (0.78, 1.25)
_RESTAINED_SHARE = {"he": 0.72, "ihc": 0.45}
_SIZE_JITTER, _MOST_SWELLING = 0.08, 0.2
_PATCHY_SHARE = 0.35
_SPLICED_SHARE, _ISLAND_UM, _SHORE = 0.5, 40, 0.15
# The marked tumours are mostly of high grade. Shrunken copies stand in for those of low grade.
_SMALL_TUMOUR_SCALE = 0.75


class TypeLessons:
    """Restaining lays chromogen on nuclei at random, so stain says nothing about a cell's type."""

    def __init__(
        self,
        fields: Sequence[TypedField],
        side_um: int,
        mpp: float,
        device: torch.device,
        adds_small_tumours: bool = True,
    ) -> None:
        counts = [len(typed.targets) for typed in fields]
        images = numbered_on([typed.field for typed in fields], counts)
        images += [
            replace(image, mpp=_SMALL_TUMOUR_SCALE * FIELD_MPP)
            for image, typed in zip(images, fields, strict=True)
            if adds_small_tumours and _is_mostly_tumour(typed)
        ]
        self._crops, self._mpp = mirrored_crops(images, device), mpp
        # A CPU draws at half the restaining's own resolution, for a quarter of the work.
        self._drawn_mpp = FIELD_MPP if device.type == "cpu" else CROP_MPP
        self._side_px = round(side_um / self._drawn_mpp)
        types = np.concatenate([typed.targets for typed in fields])
        table = np.column_stack([types, _balancing_weights(fields)])
        self._targets = torch.from_numpy(table).to(device, torch.float32)
        shares = np.repeat([_RESTAINED_SHARE[typed.stain] for typed in fields], counts)
        self._restained_shares = torch.from_numpy(shares).to(device, torch.float32)

    @torch.no_grad()
    def random(self, count: int) -> Batch:
        low, high = (zoom * CROP_MPP / self._drawn_mpp for zoom in _ZOOM)
        crops = self._crops.random(count, self._side_px, (low, high))
        nuclei, ids = nuclei_of(crops, self._drawn_mpp)
        shares = self._restained_shares[crops.territory[:, 0, 0, 0] - 1]
        is_tumour = self._targets[:, TUMOUR][crops.territory - 1] > 0.5
        od, dab = _stained(crops, torch.rand_like(shares) < shares, is_tumour)
        # Dense chromogen spills over a nucleus's edge, and so does the outline that is found.
        swelling = 1 + dab[nuclei.image, (ids + 1) % STAINING_IDS].clamp(max=1) * (
            _MOST_SWELLING * torch.rand_like(shares)[nuclei.image]
        )
        nuclei = nuclei._replace(shapes=_stretched(nuclei.shapes, swelling[:, None].expand(-1, 2)))
        blur_um = random_defocus_um(od, 0.15, 1.3) * CROP_MPP / self._drawn_mpp
        rgb = scanned(photograph(od, crops, blur_um), round(self._mpp / self._drawn_mpp))
        return Batch(_some_balanced(rgb), nuclei, self._targets[ids]).only(
            self._targets[ids, WEIGHT] > 0
        )

    @torch.no_grad()
    def varied(self, batch: Batch) -> Batch:
        """Outlines are jittered, as another model or a person would have drawn them."""
        batch = _spliced(turned_and_recoloured(batch, self._mpp, jitter_um=0.4), self._mpp)
        rgb, (image, _, _, shapes) = batch.rgb, batch.points
        errors = torch.randn_like(rgb[:, :1, 0, 0])[image] + torch.randn_like(shapes[:, :2])
        shapes = _stretched(shapes, (errors * _SIZE_JITTER).exp())
        return batch._replace(points=batch.points._replace(shapes=shapes))

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        losses = class_losses(outputs, batch.targets[:, TYPES])
        return mean_over_crops(losses, batch.points, batch.targets[:, WEIGHT])


def _some_balanced(rgb: Tensor) -> Tensor:
    """A slide is balanced by its brightest pixels, which in a small field may be tissue."""
    white = rgb[..., ::2, ::2].flatten(2).quantile(0.99, dim=2)[..., None, None]
    gain = torch.where(chance(rgb, 0.6), (GLASS_GREY / white).clamp(max=1.6), 1)
    return (rgb * gain).clamp_(max=255)


def _is_mostly_tumour(typed: TypedField) -> bool:
    return typed.stain == "he" and bool(typed.targets[:, TUMOUR].sum() > 0.6 * typed.targets.sum())


def _stretched(shapes: Tensor, scales: Tensor) -> Tensor:
    """Areas, lengths and widths, from a scale for each length and each width."""
    return shapes * torch.cat([scales.prod(1, keepdim=True), scales], 1)


def _balancing_weights(fields: Sequence[TypedField]) -> Tensor:
    """Where other cells outnumber tumour cells they weigh less, lest a source's look predict them.

    A source that is free of tumour has nothing to balance against; its many nuclei weigh a third.
    """
    totals: defaultdict[str, Tensor] = defaultdict(lambda: torch.zeros(2))
    parts = []
    for typed in fields:
        targets = torch.from_numpy(typed.targets)
        parts.append(torch.stack([targets[:, TUMOUR], targets.sum(1).clamp(max=1)], 1))
        parts[-1][:, 1] -= targets[:, TUMOUR]
        totals[typed.field.folder] += parts[-1].sum(0)
    weights = []
    for typed, part in zip(fields, parts, strict=True):
        tumour, others = totals[typed.field.folder]
        weights.append(part[:, 0] + part[:, 1] * (tumour / others.clamp(min=1)).clamp(1 / 3, 1))
    return torch.cat(weights)


def _stained(crops: Crops, is_restained: Tensor, is_tumour: Tensor) -> tuple[Tensor, Tensor]:
    """Optical density, and per crop a table of the DAB that was laid on each nucleus."""
    od, dab = torch.empty_like(crops.od), crops.od.new_zeros(len(crops.od), STAINING_IDS)
    if not is_restained.all():
        some = crops.only(~is_restained)
        od[~is_restained] = vary_he(some) + marking_ink(some)
    if is_restained.any():
        some = with_few_ids(crops.only(is_restained))
        # Many a counterstain shows nuclei alone, without the cytoplasm that eosin reveals.
        fading = sometimes(some.od, 0.4, 0.2, 0.9) * some.distance_um.clamp(0, 1)
        some = replace(some, od=some.od * (1 - fading))
        staining = rarer_staining(some, NUCLEAR if torch.rand(()) < 0.4 else (0.0, 1.0))
        staining = _in_patches(staining, some, is_tumour[is_restained])
        od[is_restained], dab[is_restained] = restain(some, staining)[0], staining.nuclear_dab
    return od, dab


def _in_patches(staining: Staining, crops: Crops, is_tumour: Tensor) -> Staining:
    """In some crops the stain stops at the tumour's edge, as a real one does.

    The side that keeps it is as often the other cells as the tumour, so it tells neither's type.
    """
    is_spared = torch.zeros_like(staining.nuclear_dab, dtype=torch.bool)
    is_spared.scatter_(
        1, crops.territory.flatten(1), (is_tumour ^ chance(crops.od, 0.5)).flatten(1)
    )
    is_patchy = chance(crops.od, _PATCHY_SHARE).flatten(1)
    fills = is_patchy & chance(crops.od, 0.7).flatten(1)
    tables = {}
    for name in ("nuclear_dab", "cytoplasm_dab", "membrane_dab"):
        table = getattr(staining, name)
        typical = table.sum(1, keepdim=True) / (table > 0).sum(1, keepdim=True).clamp(min=1)
        tables[name] = torch.where(fills & (table == 0), typical, table) * ~(is_patchy & is_spared)
    return replace(staining, **tables)


def _spliced(batch: Batch, mpp: float) -> Batch:
    """With islands of the crop before laid into some crops, nuclei and all.

    Marked fields seldom show a nest's edge. Without this, a network gives every cell near a nest
    the nest's type.
    """
    rgb, nuclei = batch.rgb, batch.points
    # An island is where this is above 0. Nuclei between -1 and 1 may be cut, and are left out.
    height = smooth_noise(rgb, round(_ISLAND_UM / mpp)) - uniform(rgb, 0, 0.7)
    height = torch.where(chance(rgb, _SPLICED_SHARE), height, -1) / _SHORE
    rgb = rgb.lerp(rgb.roll(1, 0), (2 * height + 0.5).clamp(0, 1))
    y, x = ((at / mpp).long().clamp(0, rgb.shape[-1] - 1) for at in nuclei[1:3])
    next_image = (nuclei.image + 1) % len(rgb)
    stays, moves = height[nuclei.image, 0, y, x] < -1, height[next_image, 0, y, x] > 1
    rows = torch.cat([stays.nonzero(), moves.nonzero()]).flatten()
    image = torch.cat([nuclei.image[stays], next_image[moves]])
    nuclei = Points(image, *(values[rows] for values in nuclei[1:]))
    return Batch(rgb, nuclei, batch.targets[rows])
