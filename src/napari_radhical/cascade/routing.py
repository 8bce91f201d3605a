"""The RADHicaL paper's rule for each pixel: accept it, reject it, or pass it to a finer level.

The paper gives a pixel three probabilities that add up to 1: p that all of it is nucleus, n that
none of it is, and c that a nucleus's boundary crosses it. A pixel is accepted if p is above the
level's accept threshold, or else rejected if p + c is below its reject threshold.

Probabilities are bytes, so that the overlay and the analysis compare the very same numbers.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_radhical.arrays import Array, cast
from napari_radhical.settings import Thresholds

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
CERTAIN = 255


class Probabilities(NamedTuple):
    """Two probabilities for each pixel, from 0 to `CERTAIN`."""

    nucleus: Bytes  # p: all of the pixel is nucleus
    foreground: Bytes  # p + c: at least a part of it is

    @property
    def doubled_share(self) -> Array:
        """The expected share of the pixel that is nucleus, doubled to stay a whole number.

        A boundary pixel counts as half, so the share is p + c / 2. It runs up to 2 × `CERTAIN`.
        """
        return cast(self.nucleus, "int16") + self.foreground


def least_useful_logit(thresholds: Thresholds, level: int, is_last: bool) -> float:
    """The foreground logit below which a pixel is sure to be rejected, whatever the rounding."""
    gate = None if is_last else thresholds.gates[level]
    least = (thresholds.final if gate is None else min(gate.accept, gate.reject)) - 2 / CERTAIN
    return math.log(least / (1 - least)) if least > 0 else -math.inf


def route(
    probabilities: Probabilities, thresholds: Thresholds, level: int, is_last: bool
) -> tuple[Mask, Mask]:
    """Which pixels are accepted, and which are passed on. The others are rejected."""
    if is_last:
        accepted = probabilities.doubled_share > int(thresholds.final * 2 * CERTAIN)
        return accepted, accepted & False
    gate = thresholds.gates[level]
    accepted = probabilities.nucleus > int(gate.accept * CERTAIN)
    return accepted, ~accepted & (probabilities.foreground >= math.ceil(gate.reject * CERTAIN))
