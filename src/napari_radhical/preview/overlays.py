"""Colours the preview: red for background, green for undecided and blue for nucleus.

A pixel's two probabilities are packed into 16 bits, so that recolouring for new thresholds takes
one table lookup. `cascade.routing` explains p, n and c.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.routing import CERTAIN, Probabilities, route
from napari_radhical.settings import Thresholds

ProbabilityMap = NDArray[np.uint16]
Rgba = NDArray[np.uint8]
NOT_ASKED = CERTAIN << 8  # marks a pixel not computed: p > p + c, which no network gives
REJECTED, UNDECIDED, ACCEPTED = (255, 40, 30), (0, 225, 60), (20, 70, 255)
# Red covers most of a slide, so it is the faintest; and fainter still where a coarser level chose.
_ALPHAS = np.array([110, 235, 235])
_EARLIER_RED_ALPHA = 55
_EVERY_PAIR = Probabilities(*np.indices((256, 256), np.uint8).reshape(2, -1))


def pack(probabilities: Probabilities) -> ProbabilityMap:
    return np.asarray(
        probabilities.nucleus.astype(np.uint16) << 8 | probabilities.foreground, np.uint16
    )


def decisions(maps: Sequence[ProbabilityMap], thresholds: Thresholds, level_count: int) -> Rgba:
    """Colour each pixel by whether it is rejected, undecided or accepted after all of `maps`.

    `maps` has one image for each level computed so far, coarsest first, all of the same shape.
    """
    state = np.ones(maps[0].shape, np.uint8)
    for level, values in enumerate(maps):
        accepted, undecided = route(_EVERY_PAIR, thresholds, level, level == level_count - 1)
        table = (2 * accepted + undecided).astype(np.uint8)
        table[(table == 0) & (level < len(maps) - 1)] = 3
        table[NOT_ASKED] = 1  # passed on, but not computed yet
        if level:
            cv2.copyTo(table.take(values), (state == 1).view(np.uint8), state)
        else:
            table[NOT_ASKED] = 4
            state = table.take(values)
    colours = np.array([REJECTED, UNDECIDED, ACCEPTED, REJECTED, REJECTED])
    palette = np.column_stack([colours, [*_ALPHAS, _EARLIER_RED_ALPHA, 0]])
    return _look_up(palette, state)


def probabilities(values: ProbabilityMap) -> Rgba:
    """One level's n, c and p as a mix of red, green and blue; clear where nothing was computed."""
    nucleus, some = (p / CERTAIN for p in _EVERY_PAIR)
    weights = np.column_stack([1 - some, (some - nucleus).clip(min=0), nucleus])
    palette = weights @ np.column_stack([[REJECTED, UNDECIDED, ACCEPTED], _ALPHAS])
    palette[NOT_ASKED] = 0
    return _look_up(palette.clip(0, 255), values)


def _look_up(palette: NDArray[np.number], index: NDArray[np.unsignedinteger]) -> Rgba:
    words = np.ascontiguousarray(palette, np.uint8).view(np.uint32).ravel()
    return words.take(index).view(np.uint8).reshape(*index.shape, 4)
