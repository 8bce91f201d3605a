"""One tile through the cascade, from its coarsest pixels to separate nuclei.

Two things always hold. A pixel's probabilities depend neither on the tiling nor on which other
pixels were asked for. Thresholds that pass everything on compute every pixel of the finest level.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch

from napari_radhical.cascade.answers import Memo, Pixels, ask
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.outlines import Outlines
from napari_radhical.cascade.routing import Beliefs, route
from napari_radhical.cascade.voting import REACH_UM, Ballots
from napari_radhical.geometry import Box, Indices
from napari_radhical.settings import Thresholds

if TYPE_CHECKING:
    from napari_radhical.cascade.splitting import Splitter

    Collector = Ballots | Splitter

# Sees each block of answers: level, rows, columns, probabilities. It may raise to stop the tile.
Observer = Callable[[int, Indices, Indices, Beliefs], None]


@dataclass
class TileRun:
    """`tile` is a box of the coarsest level. It owns the nuclei whose centres are voted into it.

    With a `memo`, the dense levels' outputs are kept for a later run with other thresholds.
    """

    cascade: Cascade
    tile: Box
    thresholds: Thresholds
    memo: Memo | None = None
    observe: Observer | None = None
    reach_um: float = REACH_UM
    computed_px: list[int] = field(init=False)

    def __post_init__(self) -> None:
        coarsest = self.cascade.levels[0]
        halo = self.tile.grown(math.ceil(self.reach_um / coarsest.mpp))
        self.computed_px = [0] * len(self.cascade.levels)
        self.window = halo.clipped(coarsest.bounds)

    def probe(self, depth: int) -> None:
        """Run only the first `depth` levels, for the observer's sake."""
        self._start(depth, None)

    def nuclei(self) -> Outlines:
        """In level-0 pixels. They are whole, even where they reach out of the tile."""
        if self.cascade.model.card.method == "default":
            ballots: Collector = Ballots(self.cascade, self.window)
        else:
            from napari_radhical.cascade.splitting import Splitter  # scikit-image loads slowly.

            ballots = Splitter(self.cascade, self.window)
        self._start(len(self.cascade.levels), ballots)
        return ballots.nuclei_centred_in(self.tile, self.thresholds.confidence)

    @torch.inference_mode()
    def _start(self, depth: int, ballots: "Collector | None") -> None:
        self.computed_px = [0] * len(self.cascade.levels)
        y, x = np.indices(self.window.shape, np.int32).reshape(2, -1)
        nothing = torch.empty(0, device=self.cascade.model.device)
        self._descend(0, Pixels(y + self.window.top, x + self.window.left, nothing), depth, ballots)

    def _descend(
        self, index: int, parents: Pixels, depth: int, ballots: "Collector | None"
    ) -> None:
        """Depth first, so that a block's features and colours are used while still in cache."""
        cascade, level = self.cascade, self.cascade.levels[index]
        core, window = cascade.box_at(self.tile, index), cascade.box_at(self.window, index)
        at_slide_edge = window.bottom == level.bounds.bottom or window.right == level.bounds.right
        for pixels in ask(level, parents, cascade.ratio(index), window, self.memo):
            if at_slide_edge:
                pixels = pixels.take(np.flatnonzero(window.holds(pixels.y, pixels.x)))
            beliefs, votes = pixels.read(level.has_boundary_class)
            self.computed_px[index] += int(np.count_nonzero(core.holds(pixels.y, pixels.x)))
            if self.observe:
                self.observe(index, pixels.y, pixels.x, beliefs)
            is_last = index == len(cascade.levels) - 1
            accepted, undecided = route(beliefs, self.thresholds, index, is_last)
            if ballots and len(voters := np.flatnonzero(accepted)):
                ballots.cast(
                    index,
                    pixels.y[voters],
                    pixels.x[voters],
                    votes[voters],
                    beliefs.doubled_share[voters],
                )
            if index + 1 < depth and undecided.any():
                self._descend(index + 1, pixels.take(np.flatnonzero(undecided)), depth, ballots)
