"""The paper's rule: accept, reject or look closer.

Probabilities are bytes, so that the overlay and the analysis compare the very same numbers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_radhical.settings import Thresholds

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
CERTAIN = 255


class Beliefs(NamedTuple):
    nucleus: Bytes  # p: all of the pixel is nucleus
    some: Bytes  # p + c: at least a part of it is

    @property
    def doubled_share(self) -> NDArray[np.uint16]:
        """Twice p + c / 2, the share of the pixel that is nucleus if a boundary is half."""
        return np.add(self.nucleus, self.some, dtype=np.uint16)


def route(beliefs: Beliefs, thresholds: Thresholds, level: int, is_last: bool) -> tuple[Mask, Mask]:
    """Which pixels are accepted, and which are passed on. The others are rejected."""
    if is_last:
        accepted = beliefs.doubled_share > int(thresholds.final * 2 * CERTAIN)
        return accepted, np.zeros_like(accepted)
    gate = thresholds.gates[level]
    accepted = beliefs.nucleus > int(gate.accept * CERTAIN)
    return accepted, ~accepted & (beliefs.some >= int(np.ceil(gate.reject * CERTAIN)))
