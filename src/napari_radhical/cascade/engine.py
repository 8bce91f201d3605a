"""Runs one tile through the cascade, from its coarsest pixels to separate nuclei.

Two things always hold. A pixel's probabilities depend neither on the tiling nor on which other
pixels were computed. And thresholds that decide nothing early, as in a naive run, compute every
pixel of the finest level.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from napari_radhical.arrays import Array, first_child, nonzero, to_host
from napari_radhical.cascade import transfers
from napari_radhical.cascade.batches import batch_for, halve
from napari_radhical.cascade.inference import LevelRequest, Memo, ask
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.pixels import Pixels
from napari_radhical.cascade.routing import Probabilities, least_useful_logit, route
from napari_radhical.cascade.voting import REACH_UM, CentreVotes
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.geometry import Box, Indices
from napari_radhical.settings import Thresholds

# Called for each computed block, with its level and its pixels' rows, columns and probabilities.
Observer = Callable[[int, Indices, Indices, Probabilities], None]
_ROOT_PX = 8


class Collector(Protocol):
    """Gathers the pixels that each level accepts (`cast`), then groups them into nuclei."""

    def cast(self, level: int, pixels: Pixels, doubled_share: Array) -> None: ...

    def nuclei_centred_in(self, tile: Box, least_confidence: float) -> RunLengthMasks: ...


@dataclass
class TileRun:
    """One run of the cascade on `tile`, which is a box in pixels of the coarsest level.

    The run also computes a halo of `reach_um` around the tile, and keeps the nuclei whose centres
    lie in the tile itself. So each nucleus is found whole, and by exactly one tile.

    With a `memo`, the dense levels' outputs are kept for a later run with other thresholds. `check`
    is called between blocks, and may raise to stop the tile. Afterwards, `computed_px` says how
    many of the tile's pixels each level computed.
    """

    cascade: Cascade
    tile: Box
    thresholds: Thresholds
    memo: Memo | None = None
    observe: Observer | None = None
    check: Callable[[], None] = lambda: None
    reach_um: float = REACH_UM
    computed_px: list[int] = field(init=False)

    def __post_init__(self) -> None:
        cascade = self.cascade
        halo = self.tile.grown(math.ceil(self.reach_um / cascade.levels[0].mpp))
        self.window = halo.clipped(cascade.levels[0].bounds)
        self.computed_px = [0] * len(cascade.levels)
        self._has_votes = cascade.model.card.method == "default"

    def probe(self, depth: int) -> None:
        """Run only the first `depth` levels and build no nuclei, so that `observe` sees them."""
        self._run(depth, False)

    def nuclei(self) -> RunLengthMasks:
        """The tile's nuclei in level-0 pixels, whole even where they reach out of the tile."""
        return self._run(len(self.cascade.levels), True)

    def _run(self, depth: int, wants_nuclei: bool) -> RunLengthMasks:
        device = self.cascade.model.device
        while True:
            self._batch = batch_for(device)
            try:
                with torch.inference_mode(), transfers.own_stream(device):
                    return self._attempt(depth, self._collector() if wants_nuclei else None)
            except torch.OutOfMemoryError:
                pass  # The batch is halved below, once the traceback has let go of its tensors.
            halve(self._batch, device)

    def _ratio(self, level: int) -> float:
        """How many of the level's pixels lie along one side of a parent.

        The coarsest level has no real parents. If it is dense, it is given squares of `_ROOT_PX` as
        parents, which spares listing its pixels one by one.
        """
        is_root = level == 0 and self.cascade.model.card.levels[0].kind == "dense"
        return _ROOT_PX if is_root else self.cascade.ratio(level)

    def _collector(self) -> Collector:
        if self._has_votes:
            return CentreVotes(self.cascade, self.window)
        from napari_radhical.cascade.splitting import Splitter  # scikit-image loads slowly.

        return Splitter(self.cascade, self.window)

    def _attempt(self, depth: int, collector: Collector | None) -> RunLengthMasks:
        device = self.cascade.model.device
        roots = self.window.scaled(1 / self._ratio(0))
        y, x = np.indices(roots.shape, np.int32).reshape(2, -1)
        places: list[Array] = [y + roots.top, x + roots.left]
        if self._has_votes and transfers.keeps_pixels(device):
            places = [transfers.upload(at, device) for at in places]
        counts: list[Any] = [0] * len(self.cascade.levels)  # on a GPU, read only at the end
        everything = Pixels(places[0], places[1], torch.empty(0, device=device))
        self._descend(0, everything, roots, depth, collector, counts)
        self.computed_px = [int(count) for count in counts]
        if collector is None:
            return RunLengthMasks.empty()
        return collector.nuclei_centred_in(self.tile, self.thresholds.confidence)

    def _descend(
        self,
        index: int,
        parents: Pixels,
        above: Box,
        depth: int,
        collector: Collector | None,
        counts: list[Any],
    ) -> None:
        """Compute the children of `parents` at level `index`, and recurse on the undecided ones.

        It goes depth first, so that a block's features and colours are used while still in cache.
        """
        cascade, level = self.cascade, self.cascade.levels[index]
        ratio, is_last = self._ratio(index), index == len(cascade.levels) - 1
        tile_window = cascade.box_at(self.window, index)
        window = Box(*first_child(np.array(above), ratio).tolist()).clipped(tile_window)
        counts[index] += _children_in(cascade.box_at(self.tile, index), parents, ratio)
        floor = -math.inf if self.observe else least_useful_logit(self.thresholds, index, is_last)
        at_slide_edge = window.bottom == level.bounds.bottom or window.right == level.bounds.right
        request = LevelRequest(
            level, parents, ratio, window, self._batch, self.memo, floor, tile_window
        )
        for box, pixels in ask(request):
            self.check()
            if at_slide_edge:
                pixels = pixels.take(nonzero(level.bounds.holds(pixels.y, pixels.x)))
            probabilities = pixels.probabilities(level.has_boundary_class)
            if self.observe:
                self.observe(
                    index,
                    to_host(pixels.y),
                    to_host(pixels.x),
                    Probabilities(*map(to_host, probabilities)),
                )
            accepted, undecided = route(probabilities, self.thresholds, index, is_last)
            if collector and len(accepted_rows := nonzero(accepted)):
                collector.cast(
                    index, pixels.take(accepted_rows), probabilities.doubled_share[accepted_rows]
                )
            if index + 1 < depth and len(undecided_rows := nonzero(undecided)):
                self._descend(index + 1, pixels.take(undecided_rows), box, depth, collector, counts)


def _children_in(core: Box, parents: Pixels, ratio: float) -> Any:
    """How many children of `parents` lie inside `core`."""
    rows, columns = (
        first_child(at + 1, ratio).clip(*ends) - first_child(at, ratio).clip(*ends)
        for at, ends in ((parents.y, core[::2]), (parents.x, core[1::2]))
    )
    return (rows * columns).sum()
