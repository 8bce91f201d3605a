"""Base-10 optical density, its unmixing, and a slide's own white point and stain colours."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.errors import SlideError
from napari_radhical.ihc.settings import DARKEST_DAB_OD, Stains, Triple
from napari_radhical.slides.sampling import coarse_pixels, tissue_pixels, white_point
from napari_radhical.slides.slide import Slide

Floats = NDArray[np.float32]
# Density against a white of 255, by pixel value. Any other white only shifts it.
DENSITY = np.log10(255 / np.maximum(np.arange(256), 1)).astype(np.float32)
_FEWEST_PIXELS = 150
_LIGHTEST_OD, _DARKEST_OD = 0.15, 1.6
_EOSIN_SHARE = 0.1
_SAME_HUE = 0.01  # as a difference in red's density over green's
_CLEAR_HUE_OD = 0.2
_SURE_DAB_OD = 0.5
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


def estimate_stains(slide: Slide) -> Stains:
    """A stain that the slide does not show enough of keeps its usual colour."""
    pixels = tissue_pixels(slide, mpp=1.0)
    white = white_point(np.concatenate([pixels, coarse_pixels(slide)]))
    usual = Stains(white=white)
    density = DENSITY[pixels] - white_density(usual)
    strength = np.linalg.norm(density, axis=1)
    is_measurable = (strength > _LIGHTEST_OD) & (strength < _DARKEST_OD)
    everything, density, strength = density, density[is_measurable], strength[is_measurable]
    red, green, blue = density.T
    if len(density) > _FEWEST_PIXELS and _has_eosin(density, strength):
        raise SlideError(f"{slide.source}: it is pink, like H&E. Scoring needs a DAB stain.")
    # The bluest, not the darkest: where most nuclei hold a little DAB, those would hide it.
    blueness = red / blue.clip(min=0.01)
    is_blue = (blueness > 1.15) & (strength > _CLEAR_HUE_OD)
    is_brown = (blueness < 1 / 1.5) & (blue > green) & (strength > 0.3)
    stains = usual.changed(
        haematoxylin=_hue(density[is_blue], blueness[is_blue]) or usual.haematoxylin,
        dab=_hue(density[is_brown], -blueness[is_brown]) or usual.dab,
    )
    return stains.changed(darkest_dab=_darkest_dab(everything, stains))


def _has_eosin(density: Floats, strength: Floats) -> bool:
    """Purple haematoxylin is pinkish too. But with eosin, pale tissue is pinker than the nuclei."""
    red, green, blue = density.T
    is_pinkish = green > 0.8 * (red + blue)
    if np.mean(is_pinkish) <= _EOSIN_SHARE:
        return False
    if np.mean(is_pinkish & (green > 1.5 * red)) > _EOSIN_SHARE:
        return True
    density, strength = density[green > blue], strength[green > blue]  # without DAB
    pale_end, dark_start = np.percentile(strength, (30, 85))
    pale, dark = (
        density[part].mean(axis=0) for part in (strength <= pale_end, strength >= dark_start)
    )
    return bool(pale[0] / pale[1] < dark[0] / dark[1] - _SAME_HUE)


def _darkest_dab(density: Floats, stains: Stains) -> float:
    """Scanners' tone curves put the same full stain anywhere from about 1 to 2."""
    dab = density @ unmixing(stains)[:, 1]
    # Neutral black is an eyepiece's surround or ink.
    stained = dab[(dab > _SURE_DAB_OD) & (density[:, 2] > 1.15 * density[:, 0])]
    if len(stained) < _FEWEST_PIXELS / 5:
        return DARKEST_DAB_OD
    return round(float(np.clip(np.percentile(stained, 85), DARKEST_DAB_OD / 2, DARKEST_DAB_OD)), 2)


def _hue(density: Floats, purity: Floats) -> Triple | None:
    """The typical colour of the purest fifth."""
    if len(density) < _FEWEST_PIXELS:
        return None
    purest = density[purity >= np.percentile(purity, 80)]
    hue = np.median(purest / np.linalg.norm(purest, axis=1, keepdims=True), axis=0)
    red, green, blue = (round(max(float(value), 0), 4) for value in hue)
    return red, green, blue
