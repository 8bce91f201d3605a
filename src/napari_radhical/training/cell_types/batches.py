"""Random crops in other stains and from other scanners, with the types of their nuclei."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from napari_radhical.cell_types.names import TUMOUR
from napari_radhical.networks.point_network import Points
from napari_radhical.training.augmentation.appearance import compress, photograph, vary_he
from napari_radhical.training.augmentation.restaining import (
    NUCLEAR,
    Staining,
    random_staining,
    restain,
)
from napari_radhical.training.cell_types.fields import FIELD_MPP, TypedField
from napari_radhical.training.data.crops import CROP_MPP, Crops, CropSource
from napari_radhical.training.data.randomness import chance, smooth_noise, sometimes, uniform

# Crops are cut at `FIELD_MPP`, twice as coarse as the restaining's own scale: a quarter of the
# work, and its blur and grain come out twice as wide.
_ZOOM = (0.78 * CROP_MPP / FIELD_MPP, 1.25 * CROP_MPP / FIELD_MPP)
_RESTAINED_SHARE = {"he": 0.68, "ihc": 0.3}
GLASS_GREY = 240
_STAINING_IDS = 2048  # Nuclei whose ids differ by this share a stain, which keeps tables small.
_FEWEST_PIXELS = 10
_SIZE_JITTER, _MOST_SWELLING = 0.08, 0.2
_PATCHY_SHARE = 0.35
_SPLICED_SHARE, _ISLAND_UM, _SHORE = 0.5, 40, 0.15
# The marked tumours are mostly of high grade. Shrunken copies stand in for those of low grade.
_SMALL_TUMOUR_SCALE = 0.75


class Batch(NamedTuple):
    rgb: Tensor  # (crops, 3, rows, columns), from 0 to 255
    nuclei: Points
    targets: Tensor  # as in `TypedField`
    weights: Tensor


class _MirroredCrops(CropSource):
    """Past a field's edge lies its mirror image, which is not `known`.

    Glass there would tell which crops are of small fields, and so which types to expect.
    """

    def _sample(self, chosen: Tensor, y: Tensor, x: Tensor) -> Crops:
        last_y, last_x = (self._constants[chosen, :2, None, None, None] - 1).unbind(1)
        inside = (y >= 0) & (y <= last_y) & (x >= 0) & (x <= last_x)
        y, x = (last - (at % (2 * last) - last).abs() for at, last in ((y, last_y), (x, last_x)))
        return replace(super()._sample(chosen, y, x), known=inside)


class BatchSource:
    """Restaining lays DAB on nuclei at random, so stain says nothing about a cell's type."""

    def __init__(
        self,
        fields: Sequence[TypedField],
        side_um: int,
        mpp: float,
        adds_small_tumours: bool = True,
    ) -> None:
        # Ids run on from one field to the next, so that a crop's ids alone find its targets.
        firsts = np.cumsum([0, *(len(typed.targets) for typed in fields)], dtype=np.int32)
        images = []
        for typed, first in zip(fields, firsts, strict=False):
            labels = typed.field.labels
            images.append(replace(typed.field, labels=np.where(labels > 0, labels + first, 0)))
            if adds_small_tumours and _is_mostly_tumour(typed):
                images.append(replace(images[-1], mpp=_SMALL_TUMOUR_SCALE * FIELD_MPP))
        self._crops = _MirroredCrops(images, torch.device("cpu"))
        self._side_px, self._pooling = round(side_um / FIELD_MPP), round(mpp / FIELD_MPP)
        self._targets = torch.from_numpy(np.concatenate([typed.targets for typed in fields]))
        self._weights = _balancing_weights(fields)
        shares = [_RESTAINED_SHARE[typed.stain] for typed in fields]
        self._restained_shares = torch.from_numpy(np.repeat(shares, np.diff(firsts)))

    @torch.no_grad()
    def random(self, count: int) -> Batch:
        crops = self._crops.random(count, self._side_px, _ZOOM)
        nuclei, ids = _nuclei_of(crops)
        is_restained = torch.rand(count) < self._restained_shares[crops.territory[:, 0, 0, 0] - 1]
        is_tumour = self._targets[:, TUMOUR][crops.territory - 1] > 0.5
        od, dab = _stained(crops, is_restained, is_tumour)
        # Dense chromogen spills over a nucleus's edge, and so does the outline that is found.
        swelling = 1 + dab[nuclei.image, (ids + 1) % _STAINING_IDS].clamp(max=1) * (
            _MOST_SWELLING * torch.rand(count)[nuclei.image]
        )
        nuclei = nuclei._replace(shapes=_stretched(nuclei.shapes, swelling[:, None].expand(-1, 2)))
        rgb = avg_pool2d(_picture(od, crops), self._pooling)
        is_known = self._weights[ids] > 0
        nuclei, ids = Points(*(values[is_known] for values in nuclei)), ids[is_known]
        return Batch(rgb, nuclei, self._targets[ids], self._weights[ids])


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


def _some(crops: Crops, chosen: Tensor) -> Crops:
    values = {field.name: getattr(crops, field.name) for field in dataclass_fields(crops)}
    parts: dict[str, Any] = {n: v[chosen] for n, v in values.items() if isinstance(v, Tensor)}
    return replace(crops, **parts)


def _stained(crops: Crops, is_restained: Tensor, is_tumour: Tensor) -> tuple[Tensor, Tensor]:
    """Optical density, and per crop a table of the DAB that was laid on each nucleus."""
    od, dab = torch.empty_like(crops.od), torch.zeros(len(crops.od), _STAINING_IDS)
    if not is_restained.all():
        od[~is_restained] = vary_he(_some(crops, ~is_restained))
    if is_restained.any():
        some = _some(crops, is_restained)
        # Many a counterstain shows nuclei alone, without the cytoplasm that eosin reveals.
        fading = sometimes(some.od, 0.4, 0.2, 0.9) * some.distance_um.clamp(0, 1)
        territory = some.territory % _STAINING_IDS
        some = replace(some, od=some.od * (1 - fading), territory=territory, id_count=_STAINING_IDS)
        staining = random_staining(some, NUCLEAR if torch.rand(()) < 0.5 else (0.0, 1.0))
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


def _picture(od: Tensor, crops: Crops) -> Tensor:
    rgb = photograph(od, crops)
    if torch.rand(()) < 0.3:
        rgb = compress(rgb, uniform(rgb, 0.1, 0.8))
    # A slide is balanced by its brightest pixels, which in a small field may be tissue.
    white = rgb[..., ::4, ::4].flatten(2).quantile(0.99, dim=2)[..., None, None]
    gain = torch.where(chance(rgb, 0.6), (GLASS_GREY / white).clamp(max=1.6), 1)
    return (rgb * gain).clamp_(max=255)


def _nuclei_of(crops: Crops) -> tuple[Points, Tensor]:
    """Measured as they lie in the crops, and their rows among the targets."""
    image, _, y, x = ((crops.distance_um < 0) & crops.known).nonzero(as_tuple=True)
    keys, owner, counts = torch.unique(
        image * crops.id_count + crops.territory[image, 0, y, x],
        return_inverse=True,
        return_counts=True,
    )
    y_um, x_um = ((at.double() + 0.5) * FIELD_MPP for at in (y, x))
    mean_y, mean_x, yy, xx, xy = (
        owner.bincount(values) / counts for values in (y_um, x_um, y_um**2, x_um**2, x_um * y_um)
    )
    yy, xx, xy = yy - mean_y**2, xx - mean_x**2, xy - mean_x * mean_y
    middle, half_gap = (xx + yy) / 2 + FIELD_MPP**2 / 12, ((xx - yy) / 2).hypot(xy)
    length, width = (4 * (middle + sign * half_gap).sqrt() for sign in (1, -1))
    shapes = torch.stack([counts * FIELD_MPP**2, length, width], 1).float()
    nuclei = Points(keys // crops.id_count, mean_y.float(), mean_x.float(), shapes)
    is_whole = counts >= _FEWEST_PIXELS
    return Points(*(v[is_whole] for v in nuclei)), keys[is_whole] % crops.id_count - 1


def varied(batch: Batch, mpp: float) -> Batch:
    """Turned, mirrored and recoloured, which costs far less than a new batch does.

    Outlines are jittered too, as another model or a person would have drawn them.
    """
    rgb, (image, y_um, x_um, shapes) = batch.rgb, batch.nuclei
    side_um = rgb.shape[-1] * mpp
    if torch.rand(()) < 0.5:
        rgb, y_um, x_um = rgb.transpose(2, 3), x_um, y_um
    if torch.rand(()) < 0.5:
        rgb, y_um = rgb.flip(2), side_um - y_um
    if torch.rand(()) < 0.5:
        rgb, x_um = rgb.flip(3), side_um - x_um
    contrast = (
        uniform(rgb, -0.25, 0.2) + sometimes(rgb, 0.7, 0, 0.08) * uniform(rgb, -1, 1, 3)
    ).exp()
    rgb = GLASS_GREY * ((rgb.float().clamp(min=1) / GLASS_GREY).log_() * contrast).exp_()
    scales = (torch.randn(len(rgb), 1)[image] + torch.randn(len(image), 2)).mul(_SIZE_JITTER).exp()
    shapes = _stretched(shapes, scales)
    y_um, x_um = (at + 0.4 * torch.randn_like(at) for at in (y_um, x_um))
    return batch._replace(rgb=rgb, nuclei=Points(image, y_um, x_um, shapes))


def spliced(batch: Batch, mpp: float) -> Batch:
    """With islands of the crop before laid into some crops, nuclei and all.

    Marked fields seldom show a nest's edge. Without this, a network gives every cell near a nest
    the nest's type.
    """
    rgb, nuclei = batch.rgb, batch.nuclei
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
    return Batch(rgb, nuclei, batch.targets[rows], batch.weights[rows])


def type_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy. Where several types are allowed, the network shares the target among them."""
    allowed = batch.targets * logits.detach().softmax(1).clamp(min=1e-6)
    is_partial = batch.targets.sum(1, keepdim=True) > 1.5
    targets = torch.where(is_partial, allowed / allowed.sum(1, keepdim=True), batch.targets)
    losses = torch.nn.functional.cross_entropy(
        logits, targets, reduction="none", label_smoothing=0.02
    )
    # Roots, so that a crop of packed lymphocytes does not outvote one of a few tumour cells.
    weights = batch.weights / batch.nuclei.image.bincount()[batch.nuclei.image].sqrt()
    return (losses * weights).sum() / weights.sum().clamp(min=1e-6)
