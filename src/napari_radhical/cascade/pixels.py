"""Sparse sets of one level's pixels, and the mapping between parents and their children."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from napari_radhical.arrays import Array, arange, cast, first_child, namespace, nonzero
from napari_radhical.cascade.routing import CERTAIN, Probabilities
from napari_radhical.cascade.transfers import beside, upload
from napari_radhical.networks.outputs import ALL, SOME, VOTE


class Pixels(NamedTuple):
    """Some pixels of one level: their rows, their columns, and a row of network outputs each."""

    y: Array
    x: Array
    outputs: Tensor

    def take(self, index: Array) -> "Pixels":
        rows = self.outputs.index_select(0, upload(index, self.outputs.device))
        return Pixels(self.y[index], self.x[index], rows)

    def probabilities(self, has_boundary_class: bool) -> Probabilities:
        some = self.outputs[:, SOME].to(torch.float32, copy=True).sigmoid_().mul_(CERTAIN)
        nucleus = some
        if has_boundary_class:
            nucleus = self.outputs[:, ALL].to(torch.float32, copy=True).sigmoid_().mul_(some)
        return Probabilities(*(cast(beside(self.y, p + 0.5), "uint8") for p in (nucleus, some)))

    def votes(self) -> Array:
        """Each pixel's predicted (y, x) step to its nucleus's centre, in `VOTE_UNIT_UM`."""
        return beside(self.y, self.outputs[:, VOTE].float())


def parent(index: Array, ratio: float) -> Array:
    """The row or column that holds each of these, on a grid `ratio` times coarser."""
    if ratio == int(ratio):
        return index // int(ratio)
    return cast((cast(index, "float64") + 0.5) / ratio, "int32")


def children(y: Array, x: Array, ratio: float) -> tuple[Array, Array]:
    """The pixels of a grid `ratio` times finer whose centres lie in these pixels.

    They come parent by parent, and row by row within each parent.
    """
    side, xp = math.ceil(ratio), namespace(y)
    top, left = first_child(y, ratio), first_child(x, ratio)
    if side == 2:  # Several times faster than broadcasting along so short an axis.
        below, right = top + 1, left + 1
        child_y, child_x = xp.stack([top, top, below, below], 1), xp.stack([left, right] * 2, 1)
    else:
        order = arange(y, side**2)
        child_y, child_x = top[:, None] + order // side, left[:, None] + order % side
    if ratio == side:
        return child_y.ravel(), child_x.ravel()
    is_own = child_y < first_child(y + 1, ratio)[:, None]
    own = nonzero(is_own & (child_x < first_child(x + 1, ratio)[:, None]))
    return child_y.ravel()[own], child_x.ravel()[own]
