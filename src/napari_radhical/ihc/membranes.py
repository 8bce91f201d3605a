"""How a cell's membrane is stored: as sectors around its nucleus, found along rays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns
from napari_radhical.ihc.stains import Floats

SECTORS = 16
# A sector's density and its distance from the nucleus's centre are stored as bytes, in these steps.
RIDGE_STEPS_PER_OD = 200
RADIUS_STEPS_PER_UM = 8
BEYOND_NUCLEUS_UM = np.arange(-1, 7.1, 0.5, dtype=np.float32)  # where each ray is read


def ray_angles(count: int) -> Floats:
    return np.linspace(0, 2 * np.pi, count, endpoint=False, dtype=np.float32)


def edge_radii_um(shapes: Columns, angles: Floats) -> Floats:
    """(cells, rays): from the centre to the edge of the ellipse that fits each nucleus."""
    long, short, tilt = (
        shapes[name].astype(np.float32)[:, None] for name in ("length_um", "width_um", "angle_deg")
    )
    turned = angles - np.radians(tilt)
    radii = 0.5 * long * short / np.hypot(short * np.cos(turned), long * np.sin(turned))
    return np.asarray(radii, np.float32)


def membrane_lines(
    columns: Mapping[str, NDArray[Any]], rows: NDArray[np.intp], mpp: float
) -> Floats:
    """(cells, sectors, 3 points, x and y) in level-0 pixels: each sector's piece of membrane."""
    angles = ray_angles(SECTORS)
    radii = columns["radii"][rows] / np.float32(RADIUS_STEPS_PER_UM * mpp)
    centres = np.stack([columns["x"][rows], columns["y"][rows]], axis=1).astype(np.float32)
    points = centres[:, None] + radii[..., None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    before, after = ((points + np.roll(points, turn, axis=1)) / 2 for turn in (1, -1))
    lines: Floats = np.stack([before, points, after], axis=2)
    return lines
