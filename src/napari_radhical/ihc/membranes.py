"""HER2 membranes, found as ridges of DAB along rays from each nucleus.

A membrane is a thin line, darker than both of its sides. Brown cytoplasm is a plateau, and its
granules are dots; neither survives asking for a ridge that runs on round the cell.
"""

import numpy as np

from napari_radhical.cascade.outlines import Columns, Outlines
from napari_radhical.ihc.measuring import Sampler, edge_radii_um, ray_angles
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.stains import DENSITY, Floats, unmixing, white_density

SECTORS = 16
RIDGE_STEPS_PER_OD = 200
RADIUS_STEPS_PER_UM = 8
_RAYS_PER_SECTOR = 3
_STEP_UM = 0.5
_SIDE_STEPS = 3  # from a ridge's crest to either of its sides
_NEAREST_UM, _FARTHEST_UM = -0.5, 6.0
_CELLS_AT_ONCE = 256


def measure_membranes(
    sampler: Sampler, stains: Stains, outlines: Outlines, shapes: Columns
) -> Columns:
    """Per sector, the ridge's height and distance; per cell, the density on its crests.

    `membrane_od` is NaN for a cell with under three quarters of its outline on the slide.
    """
    parts = [
        _measure(sampler, stains, {name: v[start : start + _CELLS_AT_ONCE] for name, v in shapes.items()})
        for start in range(0, len(outlines), _CELLS_AT_ONCE)
    ]
    if not parts:
        sectors = np.empty((0, SECTORS), np.uint8)
        return {"membrane_od": np.empty(0, np.float32), "ridges": sectors, "radii": sectors}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _measure(sampler: Sampler, stains: Stains, shapes: Columns) -> Columns:
    side_um = _SIDE_STEPS * _STEP_UM
    beyond_um = np.arange(_NEAREST_UM - side_um, _FARTHEST_UM + side_um + 0.1, _STEP_UM, np.float32)
    colours, on_slide = sampler.along_rays(shapes, SECTORS * _RAYS_PER_SECTOR, beyond_um)
    weights = unmixing(stains)[:, 1]
    tables = (DENSITY[:, None] - white_density(stains)) * weights
    dab = sum(tables[:, channel].take(colours[..., channel]) for channel in range(3))
    ridge, crest, step = _ridges(np.asarray(dab, np.float32))

    seen = on_slide[:, 1::_RAYS_PER_SECTOR, len(beyond_um) // 2]
    ridge *= seen
    best_half = np.argsort(ridge, axis=1)[:, SECTORS // 2 :]
    density = np.median(np.take_along_axis(crest, best_half, axis=1), axis=1)
    edge_um = edge_radii_um(shapes, sector_angles())
    return {
        "membrane_od": np.where(seen.mean(axis=1) >= 0.75, density, np.nan).astype(np.float32),
        "ridges": (ridge * RIDGE_STEPS_PER_OD).clip(0, 255).astype(np.uint8),
        "radii": ((edge_um + _NEAREST_UM + step * _STEP_UM) * RADIUS_STEPS_PER_UM)
        .clip(0, 255)
        .astype(np.uint8),
    }


def sector_angles() -> Floats:
    return ray_angles(SECTORS * _RAYS_PER_SECTOR)[1::_RAYS_PER_SECTOR]


def _ridges(dab: Floats) -> tuple[Floats, Floats, Floats]:
    """From (cell, ray, step) to each sector's best ridge: its height, density and step."""
    n = _SIDE_STEPS
    crest = dab[..., n:-n]
    height = crest - np.maximum(dab[..., : -2 * n], dab[..., 2 * n :]).clip(min=0)
    # A line crosses a sector's three rays at about the same distance; a granule hits only one.
    padded = np.pad(height, ((0, 0), (0, 0), (1, 1)))
    nearby = np.maximum(np.maximum(padded[..., :-2], padded[..., 2:]), height)
    lined = np.minimum(np.minimum(nearby[:, 0::3], nearby[:, 2::3]), height[:, 1::3])
    step = lined.argmax(axis=2)[..., None]
    ridge, density = (np.take_along_axis(a, step, axis=2)[..., 0] for a in (lined, crest[:, 1::3]))
    return ridge, density, step[..., 0].astype(np.float32)
