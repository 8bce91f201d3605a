"""What the stain model says of each object: whether it is a nucleus, and holds the chromogen."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns
from napari_radhical.ihc.stains import Floats

LIKELY = 0.5
# Of brown or red objects: unstained nuclei under a veil of stain, stained nuclei, and no nuclei.
Shares = tuple[float, float, float]
EVEN_SHARES: Shares = (1 / 3, 1 / 3, 1 / 3)
_EVEN_OBJECTS, _EVEN_PART = 10, 0.05  # They keep every share from reaching 0.
_ROUNDS = 25
# The model learnt from far more stained nuclei than debris, so it underrates the odds of debris.
_CALIBRATION = np.array([1, 1, 2])
_VEIL_SHARES = (0.3, 0.7)  # of a nucleus's stain, in the gaps beside it: too little, and enough


def is_nucleus(columns: Columns) -> NDArray[np.bool_]:
    """False for granules, bacteria, ink and debris. An object that was not judged is a nucleus."""
    if "p_not_nucleus" not in columns:
        return np.ones(len(columns["nucleus_rgb_od"]), bool)
    return ~(columns["p_not_nucleus"].astype(np.float32) >= LIKELY)


def nuclear_stain_probability(columns: Columns) -> Floats:
    """Given that the object is a nucleus. It is NaN for one that was not judged."""
    if "p_nuclear_stain" not in columns:
        return np.full(len(columns["nucleus_rgb_od"]), np.nan, np.float32)
    stained, other = (columns[n].astype(np.float32) for n in ("p_nuclear_stain", "p_not_nucleus"))
    return np.asarray(np.minimum(stained / (1 - other).clip(min=1e-3), 1), np.float32)


def without_impossible_veils(columns: Columns, dab: Floats, around_dab: Floats) -> Columns:
    """Stain can lie over a nucleus only if it is around it too. If it is not, it is inside.

    The model can take plum or grey DAB for a dark counterstain, which the slide's colours show
    that it is not.
    """
    veiled, stained, _ = _probabilities(columns).T
    is_alone = np.interp(
        np.nan_to_num(around_dab / dab.clip(min=0.01), nan=1), _VEIL_SHARES, (1, 0)
    )
    return {**columns, "p_nuclear_stain": stained + veiled * is_alone}


def estimate_shares(columns: Columns, is_dark: NDArray[np.bool_]) -> Shares:
    """What the dark objects are, on the whole, by expectation maximisation (Saerens et al. 2002).

    The model sees one place at a time. But a doubtful object among thousands of stained nuclei is
    probably another, and one among clumps of bacteria is probably not.
    """
    odds = _probabilities(columns)[is_dark] * _CALIBRATION
    odds, shares = odds[~np.isnan(odds[:, 1])], np.array(EVEN_SHARES)
    for _ in range(_ROUNDS):
        counts = shares * (1 / (odds @ shares) @ odds)
        shares = (counts + _EVEN_OBJECTS / 3) / (len(odds) + _EVEN_OBJECTS)
    veiled, stained, other = ((1 - _EVEN_PART) * shares + _EVEN_PART / 3).round(4).tolist()
    return veiled, stained, other


def weighed(columns: Columns, is_dark: NDArray[np.bool_], shares: Shares) -> Columns:
    """With the probabilities of the dark objects weighed by how common each kind is."""
    odds = _probabilities(columns)
    odds[is_dark] *= _CALIBRATION * shares
    _, stained, other = (odds / odds.sum(axis=1, keepdims=True)).T
    return {**columns, "p_nuclear_stain": stained, "p_not_nucleus": other}


def _probabilities(columns: Columns) -> NDArray[np.float64]:
    stained, other = (columns[n].astype(float) for n in ("p_nuclear_stain", "p_not_nucleus"))
    return np.column_stack([(1 - stained - other).clip(min=0), stained, other])


def as_drawn(columns: Columns) -> Columns:
    """What a person has drawn is a nucleus, whatever the model takes it for."""
    stained = nuclear_stain_probability(columns)
    return {**columns, "p_nuclear_stain": stained, "p_not_nucleus": np.zeros_like(stained)}


def is_nuclear_by_contrast(
    haematoxylin: Floats, dab: Floats, surround_dab: Floats, clearest_dab: Floats
) -> NDArray[np.bool_]:
    """The rule of result formats 1 to 3, whose cells must keep the grades that they had."""
    is_brown = (dab > 1.5 * haematoxylin) | (dab > 0.6)
    return (dab > 1.25 * surround_dab) | (is_brown & (dab > clearest_dab))
