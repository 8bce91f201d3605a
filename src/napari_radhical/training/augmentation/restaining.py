"""Annotated H&E redrawn as immunohistochemistry, so that its labels hold for IHC too.

The tissue's texture and outlines are real. Haematoxylin and DAB are laid on them by Beer–Lambert.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate, max_pool2d

from napari_radhical.training.augmentation.appearance import blur, colour_matrix, mix_channels
from napari_radhical.training.data.crops import CROP_MPP, Crops
from napari_radhical.training.data.randomness import (
    chance,
    log_uniform,
    smooth_noise,
    sometimes,
    uniform,
)

# Optical densities in R, G and B that span what scanners make of each stain.
_HAEMATOXYLINS = ((0.65, 0.70, 0.29), (0.88, 0.45, 0.14), (0.64, 0.58, 0.46), (0.75, 0.60, 0.25))
_DABS = ((0.27, 0.57, 0.78), (0.14, 0.45, 0.88), (0.46, 0.57, 0.68), (0.38, 0.50, 0.78))
_PURPLE_HAEMATOXYLINS = ((0.56, 0.76, 0.33), (0.50, 0.80, 0.33), (0.62, 0.74, 0.26))
_GREY_DABS = ((0.48, 0.58, 0.66), (0.44, 0.57, 0.69), (0.5, 0.59, 0.63))
_RED_CHROMOGENS = ((0.27, 0.68, 0.68), (0.21, 0.85, 0.48), (0.08, 0.78, 0.62))  # AEC and Fast Red
_SKY_BLUE_HAEMATOXYLINS = ((0.93, 0.35, 0.1), (0.9, 0.42, 0.08), (0.85, 0.5, 0.16))
_RED_SHARE = 0.1
# The usual haematoxylin and DAB, and what neither explains.
IHC_VECTORS = (_HAEMATOXYLINS[0], _DABS[0], (0.63, -0.71, 0.30))
_OVERDRAWN_SHARE = 0.65
_MEMBRANE_SIGMA_UM, _FAINTEST_RIDGE_OD = 0.55, 0.04
# Ranges for `random_staining`'s `patterns`.
NUCLEAR, MEMBRANOUS = (0.0, 0.62), (0.6, 1.0)


@dataclass(frozen=True)
class Staining:
    """The random choices with which each crop of a batch is restained.

    Amounts are optical densities. A table has a value for each nucleus, as (crops, id_count).
    """

    haematoxylin_vector: Tensor
    dab_vector: Tensor
    haematoxylin: Tensor  # of a typical nucleus
    background_dab: Tensor
    nuclear_dab: Tensor  # table
    cytoplasm_dab: Tensor  # table
    membrane_dab: Tensor  # table
    membrane_gaps: Tensor  # 0 for whole rings, 1 for about half missing
    cell_radius_um: Tensor  # how far the cytoplasm reaches from the nucleus
    veil: Tensor  # the share of the cytoplasm's stain that also covers the nucleus
    granules: Tensor | float = 0.0  # how much of the cytoplasm's stain is gathered into grains
    masking: Tensor | float = 1.0  # how far chromogen keeps the counterstain out of a nucleus
    mottling: Tensor | None = None  # 0 to 1: how much nuclear stain gathers at rim and nucleoli
    raggedness: Tensor | None = None  # 0 to 1: how far membranes stray from clean lines


def _hue(batch: Tensor, examples: tuple[tuple[float, float, float], ...]) -> Tensor:
    shares = (uniform(batch, 0, 5, len(examples))).softmax(1).unbind(1)
    channels = [sum(s * e[c] for s, e in zip(shares, examples, strict=True)) for c in range(3)]
    vector = torch.stack([torch.as_tensor(channel) for channel in channels], 1)
    vector = vector + uniform(batch, -0.04, 0.04, 3)
    unit: Tensor = vector / vector.norm(dim=1, keepdim=True)
    return unit


def random_staining(crops: Crops, patterns: tuple[float, float] = (0, 1)) -> Staining:
    """Draw a staining for each crop: nuclear, cytoplasmic, or membranous as in HER2.

    The pattern is a number drawn from the range `patterns`. From 0 to 1, it runs through those
    three in that order. Nuclear stain ranges from none to saturated.
    """
    od = crops.od

    def some_cells(share: Tensor, typical: Tensor, spread: Tensor) -> Tensor:
        draws = torch.empty(len(od), crops.id_count, device=od.device)
        stained = torch.rand_like(draws) < share.flatten(1)
        return stained * typical.flatten(1) * (torch.randn_like(draws) * spread.flatten(1)).exp()

    pattern = uniform(od, *patterns)
    is_nuclear, is_membranous = pattern < 0.52, pattern > 0.7
    nuclear = some_cells(
        uniform(od, -0.05, 1.15) * is_nuclear, log_uniform(od, 0.3, 2.2), uniform(od, 0.1, 0.8)
    ).clamp(max=3)
    # In a 3+ sheet the stain fills every cell, and only the membranes show where nuclei are.
    is_sheet = pattern > 0.92
    strength = torch.where(is_sheet, uniform(od, 0.8, 1.8), log_uniform(od, 0.08, 1.8))
    share = (uniform(od, 0.4, 1.4) + is_sheet) * ~is_nuclear
    around = some_cells(share, strength, uniform(od, 0.05, 0.4))
    in_cytoplasm = torch.where(is_membranous, uniform(od, 0.02, 0.55), uniform(od, 0.5, 1.3))
    in_cytoplasm = torch.where(is_sheet, uniform(od, 0.25, 0.7), in_cytoplasm)
    bleeding = sometimes(od, 0.4, 0.05, 0.6).flatten(1)
    return Staining(
        haematoxylin_vector=_hue(od, _HAEMATOXYLINS),
        dab_vector=_hue(od, _DABS),
        haematoxylin=log_uniform(od, 0.065, 0.85),
        background_dab=log_uniform(od, 0.02, 0.25) * chance(od, 0.55),
        nuclear_dab=nuclear,
        cytoplasm_dab=nuclear.clamp(max=1.5) * bleeding + around * in_cytoplasm.flatten(1),
        membrane_dab=around * is_membranous.flatten(1),
        membrane_gaps=uniform(od, 0, 1.3) * (1 - strength / 2.4),
        cell_radius_um=uniform(od, 0.8, 7) + is_sheet * uniform(od, 0, 5),
        veil=torch.where(is_sheet, uniform(od, 0.5, 1), uniform(od, 0, 1) ** 1.5),
    )


def rarer_staining(crops: Crops, patterns: tuple[float, float] = (0, 1)) -> Staining:
    """As `random_staining`, but with rarer colours, granules, heavy bleeding and ragged membranes.

    Real IHC keeps its own counterstain, and only some of it gets more chromogen.
    """
    od, usual = crops.od, random_staining(crops, patterns)
    # Ki67 mostly stains lone nuclei, and often only moderately.
    is_kept = torch.rand_like(usual.nuclear_dab) > sometimes(od, 0.45, 0.4, 0.9).flatten(1)
    paled = usual.nuclear_dab * (1 - sometimes(od, 0.35, 0.2, 0.6).flatten(1))
    usual = replace(
        usual,
        nuclear_dab=paled * is_kept,
        cytoplasm_dab=usual.cytoplasm_dab * (is_kept | (usual.nuclear_dab == 0)),
    )
    is_red = chance(od, _RED_SHARE)
    counterstain, chromogen = usual.haematoxylin_vector, usual.dab_vector
    counterstain = _hue(od, _SKY_BLUE_HAEMATOXYLINS).where(chance(od, 0.12), counterstain)
    counterstain = _hue(od, _PURPLE_HAEMATOXYLINS).where(chance(od, 0.25) & ~is_red, counterstain)
    chromogen = _hue(od, _GREY_DABS).where(chance(od, 0.15), chromogen)
    is_diffuse = (usual.membrane_dab.amax(1) == 0) & (usual.nuclear_dab.amax(1) == 0)
    # Stain in the cytoplasm alone is seldom as dark as a membrane's.
    is_capped = is_diffuse[:, None] & chance(od, 0.75).flatten(1)
    cytoplasm = usual.cytoplasm_dab.clamp(max=0.75).where(is_capped, usual.cytoplasm_dab)
    bleeding = usual.nuclear_dab.clamp(max=1.8) * sometimes(od, 0.2, 0.35, 0.7).flatten(1)
    staining = replace(
        usual,
        haematoxylin_vector=counterstain,
        dab_vector=_hue(od, _RED_CHROMOGENS).where(is_red, chromogen),
        haematoxylin=usual.haematoxylin.maximum(sometimes(od, 0.25, 0.4, 0.95)),
        background_dab=usual.background_dab * (1 - 0.6 * is_red),
        cytoplasm_dab=cytoplasm.maximum(bleeding),
        granules=sometimes(od, 0.3, 0.3, 1) * is_diffuse.view_as(is_red),
        masking=chance(od, 0.5),
        mottling=sometimes(od, 0.7, 0.5, 1),
        raggedness=sometimes(od, 0.75, 0.2, 1),
    )
    if crops.is_ihc is None:
        return staining
    is_drawn = (~crops.is_ihc | chance(od, _OVERDRAWN_SHARE)).flatten(1)
    return replace(
        staining,
        haematoxylin=staining.haematoxylin * ~crops.is_ihc,
        background_dab=staining.background_dab * ~crops.is_ihc,
        nuclear_dab=staining.nuclear_dab * is_drawn,
        cytoplasm_dab=staining.cytoplasm_dab * is_drawn,
        membrane_dab=staining.membrane_dab * is_drawn,
    )


def _own_stains(crops: Crops, staining: Staining) -> Tensor:
    """The optical density of real IHC, with its stains paler or darker, and in some recoloured."""
    od = crops.od
    vectors, unmix = colour_matrix(IHC_VECTORS, od.device)
    others = [staining.haematoxylin_vector, staining.dab_vector]
    recoloured = torch.stack(
        [*(hue.flatten(1) for hue in others), vectors[2].expand(len(od), 3)], 1
    )
    is_red = staining.dab_vector[:, 1:2] > 0.64
    hues = vectors.lerp(recoloured, sometimes(od, 0.5, 0, 1).maximum(is_red)[..., 0])
    amounts = torch.cat(
        [log_uniform(od, 0.45, 1.4), log_uniform(od, 0.3, 1.5), uniform(od, 0.3, 1.2)], 1
    )
    return mix_channels(od, unmix @ (amounts[..., 0] * hues))


def restain(crops: Crops, staining: Staining) -> tuple[Tensor, Tensor]:
    """The crops as IHC: their optical density in R, G and B, and their membranes' DAB alone.

    Images with no nuclei, such as dusty glass, stay as they are.
    """
    od = crops.od
    # Haematoxylin absorbs red and eosin hardly does; both absorb green.
    chromatin = (od[:, :1] / crops.nuclear_od[:, :1]).clamp(0, 2.5)
    tissue = (od[:, 1:2] / crops.nuclear_od[:, 1:2]).clamp(0, 1.2)
    outline_um = crops.distance_um + uniform(od, 0, 0.25) * smooth_noise(od, 8)
    nucleus = ((uniform(od, -0.15, 0.3) - outline_um) / uniform(od, 0.12, 0.45)).sigmoid()
    borders = territory_borders(crops)

    nuclear_dab = crops.per_nucleus(staining.nuclear_dab)
    grain = smooth_noise(od, 3) * uniform(od, 0, 0.35) + smooth_noise(od, 8) * uniform(od, 0, 0.45)
    texture = chromatin.clamp(min=0.2) ** uniform(od, 0, 1.3) * (grain - 0.04).exp()
    # Dense chromogen spills over a nucleus's edge, unevenly.
    spill_um = sometimes(od, 0.35, 0, 0.6) * (1 + smooth_noise(od, 10)).clamp(min=0)
    spilt = nucleus.maximum(((spill_um - outline_um) / 0.25).sigmoid() * (nuclear_dab > 0.8))
    parting = 1 - blur(borders, uniform(od, 1, 2)) * uniform(od, 0, 0.9)
    dab = nuclear_dab * spilt * texture * parting
    if staining.mottling is not None:
        dab *= _mottled(outline_um) ** staining.mottling

    beyond_cell_um = crops.distance_um - staining.cell_radius_um - 0.8 * smooth_noise(od, 24)
    cytoplasm = (-beyond_cell_um / uniform(od, 0.2, 0.8)).sigmoid()
    cytoplasm = cytoplasm * (uniform(od, 0.2, 1) + tissue).clamp(max=1)
    # Cells shrink apart, which leaves each a rim of cytoplasm that is easily taken for membrane.
    cytoplasm = cytoplasm * (
        1 - blur(borders, uniform(od, 2, 3)) * sometimes(od, 0.35, 0, 2.5)
    ).clamp(min=0)
    patchiness = smooth_noise(od, 20) * uniform(od, 0, 0.5)
    cytoplasm = cytoplasm * (smooth_noise(od, 4) * uniform(od, 0.05, 0.45) + patchiness).exp()
    if isinstance(staining.granules, Tensor):
        grains = smooth_noise(od, 4) + 0.7 * smooth_noise(od, 14) - uniform(od, 0, 1.2)
        cytoplasm = cytoplasm.lerp(cytoplasm * (3 * grains).clamp(0, 3.5), staining.granules)
    uncovered = 1 - blur(nucleus, sometimes(od, 0.5, 1, 4)) * (1 - staining.veil)
    diffuse = blur(crops.per_nucleus(staining.cytoplasm_dab), uniform(od, 1, 4)) * cytoplasm
    dab += (diffuse + staining.background_dab * tissue.sqrt()) * uncovered
    debris = smooth_noise(od, 10) + 0.5 * smooth_noise(od, 4) - uniform(od, 2.4, 3.2)
    dab += debris.clamp(0, 0.4) * sometimes(od, 0.25, 0.5, 3) * (1 - nucleus)
    membranes = _membranes(crops, staining, borders, beyond_cell_um)
    if staining.raggedness is None:
        dab += membranes
    else:
        membranes, stain = _ragged(membranes, staining.raggedness, crops.distance_um)
        dab += stain

    variety = (torch.randn_like(staining.nuclear_dab) * uniform(od, 0.05, 0.4).flatten(1)).exp()
    in_nuclei = (
        crops.per_nucleus(variety) * (-nuclear_dab * uniform(od, 0, 2.5) * staining.masking).exp()
    )
    in_stroma = (1 - sometimes(od, 0.6, 0, 0.7)).expand_as(nucleus)
    haematoxylin = chromatin ** uniform(od, 0.7, 1.4) * in_stroma.lerp(in_nuclei, nucleus)
    haematoxylin += tissue * sometimes(od, 0.6, 0, 0.6) * (1 - 0.7 * nucleus)
    stained = haematoxylin * staining.haematoxylin * staining.haematoxylin_vector
    solid = 1 - _vacuoles(crops)
    stained = (stained + dab * staining.dab_vector) * solid
    if crops.is_ihc is not None:
        own = _own_stains(crops, staining) * crops.is_ihc
        stained, membranes = stained + own, membranes + _ridges(own) * crops.is_membranous
    return torch.where(crops.has_nuclei, stained, od), membranes * solid * crops.has_nuclei


def _mottled(outline_um: Tensor) -> Tensor:
    """A factor on nuclear stain. Ki67's lines the nuclear envelope, and fills the nucleoli."""
    rim = (-(((outline_um + 0.5) / 0.6) ** 2)).exp() * sometimes(outline_um, 0.6, 0, 0.9)
    nucleoli = (2 * smooth_noise(outline_um, 9) - 2).clamp(0, 1) * uniform(outline_um, 0, 1.3)
    patches = smooth_noise(outline_um, 22) * sometimes(outline_um, 0.5, 0, 0.6)
    return 0.8 * (1 + rim + nucleoli) * patches.exp()


def _ragged(membranes: Tensor, raggedness: Tensor, distance_um: Tensor) -> tuple[Tensor, Tensor]:
    """The membranes bent and widened; and their stain, which is beaded and seeps into the cells."""
    unmoved = torch.eye(2, 3, device=membranes.device).expand(len(membranes), -1, -1)
    places = affine_grid(unmoved, list(membranes.shape), align_corners=False)
    bends = smooth_noise(membranes, 20, 2) * raggedness * 6 / membranes.shape[-1]
    bent = grid_sample(membranes, places + bends.permute(0, 2, 3, 1), align_corners=False)
    widened = spread_out(bent, raggedness * sometimes(membranes, 0.5, 0, 0.7))
    seepage = blur(widened, uniform(membranes, 4, 8), 16) * sometimes(membranes, 0.4, 0.5, 1.8)
    grain = raggedness * uniform(membranes, 0, 0.8)
    beads = (smooth_noise(membranes, 3) * grain - grain**2 / 2).exp()
    return widened, (widened + seepage * distance_um.clamp(0, 1)) * beads


def spread_out(membranes: Tensor, blur_um: Tensor) -> Tensor:
    """Blurred, but with the crests as high as they were."""
    widening = (1 + (blur_um / _MEMBRANE_SIGMA_UM) ** 2).sqrt()
    highest = max_pool2d(membranes, 2, 2)
    highest = interpolate(max_pool2d(highest, 13, 1, 6), membranes.shape[-2:])
    return (blur(membranes, blur_um / CROP_MPP, 20) * widening).minimum(highest)


def _ridges(od: Tensor) -> Tensor:
    """The chromogen in lines under 3 µm wide, by which real membranes are model-labelled."""
    dab = mix_channels(od, colour_matrix(IHC_VECTORS, od.device)[1])[:, 1:2]
    dab = blur(dab, uniform(od, 1.4, 1.6))
    ridges = dab - max_pool2d(-max_pool2d(-dab, 13, 1, 6), 13, 1, 6)
    return ridges * (ridges > _FAINTEST_RIDGE_OD) * (dab > _FAINTEST_RIDGE_OD)


def _vacuoles(crops: Crops) -> Tensor:
    """Clear holes, without which any pale spot in brown tissue would pass for a nucleus."""
    od = crops.od
    blobs = blur(smooth_noise(od, 36), uniform(od, 3, 4)) - uniform(od, 0.7, 1.6)
    away_from_nuclei = (crops.distance_um - 0.8).clamp(0, 1)
    return (12 * blobs).sigmoid() * away_from_nuclei * sometimes(od, 0.45, 0.8, 1)


def territory_borders(crops: Crops) -> Tensor:
    """1 on the lines where the nearest nucleus changes, which stand in for cell borders."""
    ids = crops.territory.float()
    return (max_pool2d(ids, 3, 1, 1) != -max_pool2d(-ids, 3, 1, 1)).float()


def _membranes(crops: Crops, staining: Staining, borders: Tensor, beyond_cell_um: Tensor) -> Tensor:
    """DAB along the border of each cell, grown from its nucleus until it meets a neighbour."""
    od = crops.od
    lines = torch.where(beyond_cell_um < -CROP_MPP, borders, beyond_cell_um < CROP_MPP)
    sigma_px = uniform(od, 1, 3.2)
    # A line two pixels wide keeps a peak near 1 after the blur.
    ridges = (blur(lines, sigma_px) * sigma_px * 1.3).clamp(max=1.2)
    present = (3 * (smooth_noise(od, 28) + 2.2 * (1 - staining.membrane_gaps))).sigmoid()
    beads = (smooth_noise(od, 5) * uniform(od, 0.1, 0.4) + smooth_noise(od, 32) * 0.25).exp()
    return ridges * present * beads * blur(crops.per_nucleus(staining.membrane_dab), sigma_px)
