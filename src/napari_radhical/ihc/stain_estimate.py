"""The white and the stains' colours, from the counted nuclei and the gaps between them."""

import math

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.nuclear_stain import LIKELY, is_nucleus, nuclear_stain_probability
from napari_radhical.ihc.settings import DARKEST_DAB_OD, PALEST_FULL_DAB_OD, Stains, Triple
from napari_radhical.ihc.stains import Floats, unmix, white_density

GAP_COLUMN = "brightest_rgb_od"
_USUAL = Stains()
_CLEAR_GAP_PERCENTILES = (15, 30)  # of density. A few brighter gaps are noise, or a label's edge.
_EVEN_OD, _UNEVEN_OD = 0.04, 0.12  # from the clear gaps to the median one
_LIGHTEST_COUNTERSTAIN_OD, _LIGHTEST_CHROMOGEN_OD = 0.12, 0.3
_LEAST_APART = 0.15  # as unit vectors. Nearer colours cannot be unmixed.
_ENOUGH_CELLS = 10
_RED, _BLUE = 0, 2


def estimate_stains(columns: Columns, counted: NDArray[np.bool_], marker: Marker) -> Stains:
    """From the `counted` rows alone. What too few cells show stays near its usual value."""
    is_usable = counted & is_nucleus(columns) & ~np.isnan(columns["nucleus_rgb_od"][:, 0])
    if not is_usable.any():
        return _USUAL
    # Older results have measured only the gaps right beside each nucleus.
    gaps = columns.get(GAP_COLUMN, columns["clearest_rgb_od"])[is_usable]
    stains = _USUAL.changed(white=_white(np.nan_to_num(gaps)))
    nuclei = columns["nucleus_rgb_od"][is_usable]
    density = nuclei - white_density(stains)
    if "p_nuclear_stain" in columns:
        is_stained = nuclear_stain_probability(columns)[is_usable] >= LIKELY
    else:  # Only what is plainly blue is then sure to hold no chromogen.
        is_stained = density[:, 2] > 0.87 * density[:, 0]
    stains = stains.changed(haematoxylin=_haematoxylin(density[~is_stained]))
    marked = columns["membrane_rgb_od"][is_usable] if marker.is_membranous else nuclei
    stained = marked if marker.is_membranous else marked[is_stained]
    chromogen = _chromogen(stained - white_density(stains), stains.haematoxylin)
    if math.dist(chromogen, stains.haematoxylin) > _LEAST_APART:
        stains = stains.changed(dab=chromogen)
    return stains.changed(darkest_dab=_darkest(unmix(marked, stains)[:, 1]))


def _white(gaps: Floats) -> Triple:
    """A lamp tints every gap alike. Uneven gaps are stained, so their tint is taken off."""
    darkness = gaps.mean(axis=1)
    low, high, typical = np.percentile(darkness, (*_CLEAR_GAP_PERCENTILES, 60), method="nearest")
    white = np.median(gaps[(darkness >= low) & (darkness <= high)], axis=0)
    stained_share = np.interp(typical - low, (_EVEN_OD, _UNEVEN_OD), (0, 1))
    white -= stained_share * (white - white.min())
    red, green, blue = (round(float(value), 1) for value in (255 * 10**-white).clip(20, 255))
    return red, green, blue


def _haematoxylin(density: Floats) -> Triple:
    """The colour of the bluer of the blue or purple nuclei, since the others may hold a veil."""
    hues = _hues(density, _LIGHTEST_COUNTERSTAIN_OD)
    red, green, blue = hues.T
    hues = hues[(blue < 0.9 * green) & (blue < 1.4 * red)]
    if not len(hues):
        return _USUAL.haematoxylin
    return _weighed(_clearer_half(hues, _BLUE), _USUAL.haematoxylin, len(hues))


def _chromogen(density: Floats, haematoxylin: Triple) -> Triple:
    """Brown or red: both let red light through, which the counterstain absorbs.

    Stained cells hold some counterstain too. It is taken off until red is as clear as through DAB.
    """
    hues, counterstain = _hues(density, _LIGHTEST_CHROMOGEN_OD), np.array(haematoxylin)
    is_black = hues[:, _RED] > 0.3 * hues.sum(axis=1)
    hues = hues[~is_black & (np.linalg.norm(hues - counterstain, axis=1) > _LEAST_APART)]
    if not len(hues):
        return _USUAL.dab
    hue = _clearer_half(hues, _RED)
    usual_red = _USUAL.dab[0] / sum(_USUAL.dab)
    excess, per_unit = (colour[_RED] - usual_red * colour.sum() for colour in (hue, counterstain))
    hue = hue - counterstain * np.clip(excess / max(per_unit, 0.01), 0, 0.7)
    return _weighed(hue / np.linalg.norm(hue), _USUAL.dab, len(hues))


def _hues(density: Floats, lightest_od: float) -> Floats:
    """Unit vectors, of the densities that are strong enough to have a hue."""
    strength = np.linalg.norm(density, axis=1, keepdims=True)
    is_dense = strength[:, 0] > lightest_od
    return np.asarray(density[is_dense] / strength[is_dense])


def _clearer_half(hues: Floats, channel: int) -> Floats:
    """The typical hue of the half that absorbs the least in one channel."""
    return np.asarray(np.median(hues[hues[:, channel] <= np.median(hues[:, channel])], axis=0))


def _weighed(measured: Floats, usual: Triple, cell_count: int) -> Triple:
    hue = np.array(usual) + _trust(cell_count) * (measured.clip(min=0) - usual)
    red, green, blue = (round(float(value), 4) for value in hue)
    return red, green, blue


def _darkest(dab: Floats) -> float:
    """Scanners' tone curves put the same full stain anywhere from under 1 to 2."""
    if not len(dab := dab[dab > _LIGHTEST_CHROMOGEN_OD]):
        return DARKEST_DAB_OD
    darkest = np.clip(np.percentile(dab, 95), PALEST_FULL_DAB_OD, DARKEST_DAB_OD)
    return round(float(DARKEST_DAB_OD + _trust(len(dab)) * (darkest - DARKEST_DAB_OD)), 2)


def _trust(cell_count: int) -> float:
    """It grows by degrees, so that no one cell can change an estimate much."""
    return min(1, (cell_count - 1) / (_ENOUGH_CELLS - 1))
