"""Base-10 optical density, and its unmixing into haematoxylin and the chromogen."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.ihc.settings import Stains

Floats = NDArray[np.float32]
# Density against a white of 255, by pixel value. Any other white only shifts it.
DENSITY = np.log10(255 / np.maximum(np.arange(256), 1)).astype(np.float32)
_DARKEST_HAEMATOXYLIN_OD = 1.8


def white_density(stains: Stains) -> Floats:
    return np.log10(255 / np.array(stains.white, np.float32))


def unmixing(stains: Stains) -> Floats:
    """(3, 2): density times this gives haematoxylin and DAB, as Ruifrok and Johnston do."""
    return np.linalg.pinv(np.array([stains.haematoxylin, stains.dab])).astype(np.float32)


def unmix(density: Floats, stains: Stains) -> Floats:
    """(..., 3) densities against 255 as (..., 2) amounts of haematoxylin and DAB.

    Dense DAB is black, which unmixes as haematoxylin. But no counterstain is that dark, so the
    blue light that the darkest one would not absorb counts as DAB.
    """
    density = density - white_density(stains)
    amounts = density @ unmixing(stains)
    unexplained = density[..., 2] - _DARKEST_HAEMATOXYLIN_OD * stains.haematoxylin[2]
    is_opaque = (amounts[..., 0] > _DARKEST_HAEMATOXYLIN_OD) & (unexplained > 0)
    amounts[is_opaque, 0] = _DARKEST_HAEMATOXYLIN_OD
    amounts[is_opaque, 1] = np.maximum(
        amounts[is_opaque, 1], unexplained[is_opaque] / max(stains.dab[2], 0.5)
    )
    return amounts
