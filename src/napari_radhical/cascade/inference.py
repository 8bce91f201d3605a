"""Runs one level's network on the children of the pixels that the level above left undecided."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_radhical.arrays import Array, cast, first_child, namespace, nonzero, to_host
from napari_radhical.cascade.batches import Batch
from napari_radhical.cascade.covering import cover
from napari_radhical.cascade.levels import Level
from napari_radhical.cascade.pixels import Pixels, children, parent
from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.cascade.transfers import beside, upload
from napari_radhical.geometry import Box, Indices
from napari_radhical.networks.card import ANSWER_CHANNELS, MEMBRANE
from napari_radhical.networks.dense import DenseNetwork
from napari_radhical.networks.ladder import LadderNet
from napari_radhical.networks.outputs import SOME
from napari_radhical.networks.patch import PatchNetwork
from napari_radhical.networks.refiner import Refiner
from napari_radhical.slides.images import LazyImage

_LEAST_STRIDE_PX = 4
# Pixels per yielded group. A run can be stopped only between two groups.
_PATCHES_PER_GROUP, _CLASSES_PER_GROUP = 4096, 1 << 18


@dataclass(frozen=True)
class DenseBlock:
    """A network's outputs for every pixel of a box, and how long they took to compute."""

    box: Box
    outputs: Tensor  # a row per pixel of the box
    seconds: float


# One tile's computed blocks, by their level's µm per pixel and their number within the level.
Memo = dict[tuple[float, int], DenseBlock]
Answers = Iterator[tuple[Box, Pixels]]


class LevelRequest(NamedTuple):
    """What one level is asked to compute: the children of `parents` that lie in `window`."""

    level: Level
    parents: Pixels
    ratio: float  # a parent's side divided by a child's
    window: Box  # holds every child that is wanted
    batch: Batch
    memo: Memo | None
    floor: float  # A child whose foreground logit is below this may be left out of the outputs.
    tile_window: Box  # holds the windows of all of the tile's requests to this level

    @property
    def device(self) -> torch.device:
        return self.parents.outputs.device


def busy_seconds() -> float:
    """A clock of CPU time: this thread's own, times the number of threads that torch uses.

    Unlike the wall clock, it stands still while other programs have the core.
    """
    return time.thread_time() * torch.get_num_threads()


def ask(request: LevelRequest) -> Answers:
    """Run the level's network. Yields the computed pixels in blocks, each with a box around it."""
    match network := request.level.network:
        case DenseNetwork():
            return _block_by_block(request, network)
        case Refiner():
            return _refined(request, network)
        case PatchNetwork():
            return _patch_by_patch(request, network)
    assert isinstance(network, LadderNet)
    return _from_class_map(request, network)


def _block_by_block(request: LevelRequest, network: DenseNetwork) -> Answers:
    _, parents, ratio, window, *_ = request
    xp = namespace(parents.y)
    above = window.scaled(1 / ratio).grown(1)
    is_asked = xp.zeros(above.area, dtype=xp.bool, device=parents.y.device)
    is_asked[(parents.y - above.top) * above.shape[1] + parents.x - above.left] = True
    for wanted, block in _blocks(request, network):
        rows = nonzero(beside(parents.y, block.outputs[:, SOME].float()) >= request.floor)
        y, x = network.places(cast(rows, "int32"), block.box.shape[1])
        y, x = y + block.box.top, x + block.box.left
        family = (parent(y, ratio) - above.top) * above.shape[1] + parent(x, ratio) - above.left
        kept = nonzero(wanted.holds(y, x) & is_asked[family.clip(0, above.area - 1)])
        yield (
            wanted,
            Pixels(
                y[kept], x[kept], block.outputs.index_select(0, upload(rows[kept], request.device))
            ),
        )


def _blocks(request: LevelRequest, network: DenseNetwork) -> Iterator[tuple[Box, DenseBlock]]:
    """Convolve blocks that cover the requested children, or take them from the memo.

    Each comes with the box in which its outputs count, since a block may be computed larger.
    """
    level, parents, ratio, window, batch, memo, *_ = request
    cell_px = 2 * max(_LEAST_STRIDE_PX, network.stride_px)
    grid = (window if memo is None else request.tile_window).scaled(1 / cell_px)
    xp = namespace(parents.y)
    is_asked = xp.zeros(grid.area, dtype=xp.bool, device=parents.y.device)
    ends = (0,) if cell_px % ratio == 0 else (0, 1)  # A parent's children may span two cells.
    for y, x in ((down, across) for down in ends for across in ends):
        rows = ((first_child(parents.y + y, ratio) - y) // cell_px).clip(max=grid.bottom - 1)
        columns = ((first_child(parents.x + x, ratio) - x) // cell_px).clip(max=grid.right - 1)
        is_asked[(rows - grid.top) * grid.shape[1] + columns - grid.left] = True
    cells = to_host(is_asked).reshape(grid.shape)
    sides = tuple(math.ceil(side / cell_px) * cell_px for side in batch.block_sides_px)
    if memo is None:
        parts = list(cover(cells, cell_px, sides, network.margin_px))
    else:  # Fixed blocks, which serve any later thresholds.
        whole = Box(0, 0, *grid.shape)
        parts = [part.clipped(whole) for part in whole.tiles(*[sides[-1] // cell_px] * 2)]
    for number, part in enumerate(parts):
        if not cells[part.top : part.bottom, part.left : part.right].any():
            continue
        box = Box(*(edge + at for edge, at in zip(part, grid[:2] * 2, strict=True))).scaled(cell_px)
        block = None if memo is None else memo.get((level.mpp, number))
        if block is None or box.clipped(block.box) != box:
            started, computed = busy_seconds(), box
            if memo is None:
                height, width = (next(s for s in sides if s >= needed) for needed in box.shape)
                computed = Box(box.top, box.left, box.top + height, box.left + width)
            outputs = convolve(level.image, network, computed, request.device, box)
            block = DenseBlock(computed, outputs, busy_seconds() - started)
            if memo is not None:
                memo[level.mpp, number] = block
        yield box.clipped(window), block


def convolve(
    image: LazyImage,
    network: DenseNetwork,
    box: Box,
    device: torch.device,
    needed: Box | None = None,
) -> Tensor:
    """A dense network's outputs for every pixel of `box`, in the order of `DenseNetwork.rows`.

    If `needed` is given, only that part and its margin are read, and other outputs mean nothing.
    """
    margin = network.margin_px
    return network.answers(
        upload(image.read(box.grown(margin), (needed or box).grown(margin)), device)
    )


def _refined(request: LevelRequest, network: Refiner) -> Answers:
    parents, image, side = request.parents, request.level.image, network.patch_px
    top, left = (network.step_px * at - network.margin_px for at in (parents.y, parents.x))
    if isinstance(top, Tensor):
        corners = request.window.scaled(1 / 2).scaled(network.step_px).grown(network.margin_px)
        rgb = upload(image.read(corners), top.device)
        windows = rgb.unfold(0, side, 1).unfold(1, side, 1).permute(0, 1, 3, 4, 2)
        patches = windows[top - corners.top, left - corners.left].flatten(1)
    else:
        patches = upload(image.patches(top, left, side), request.device)
    outputs = network.answers(patches, parents.outputs, request.batch.refiner_rows)
    yield request.window, Pixels(*children(parents.y, parents.x, 2), outputs)


def _in_groups(request: LevelRequest, size: int) -> Iterator[tuple[Array, Array]]:
    y, x = children(request.parents.y, request.parents.x, request.ratio)
    return ((y[at : at + size], x[at : at + size]) for at in range(0, len(y), size))


def _patch_by_patch(request: LevelRequest, network: PatchNetwork) -> Answers:
    level, _, ratio, window, batch, memo, *_ = request
    side, rows = network.patch_px, batch.patch_rows

    def answers(y: Indices, x: Indices) -> Tensor:
        # Every batch is padded to one size, so that rounding never depends on the other pixels.
        top, left = (np.resize(at - side // 2, math.ceil(len(y) / rows) * rows) for at in (y, x))
        rgb = upload(level.image.patches(top, left, side), request.device)
        return torch.cat(list(map(network.answers, rgb.view(-1, rows, side, side, 3))))[: len(y)]

    if memo is not None and (level.mpp, 0) not in memo:
        box = request.tile_window.grown(math.ceil(ratio))  # Children overhang the slide's edge.
        unknown = torch.full((box.area, ANSWER_CHANNELS), torch.nan, device=request.device)
        memo[level.mpp, 0] = DenseBlock(box, unknown, 0)
    for y, x in _in_groups(request, _PATCHES_PER_GROUP):
        if memo is None:
            yield window, Pixels(y, x, answers(y, x))
            continue
        kept = memo[level.mpp, 0]
        index = (y - kept.box.top) * kept.box.shape[1] + x - kept.box.left
        if (is_new := to_host(kept.outputs[upload(index, request.device), SOME].isnan())).any():
            kept.outputs[upload(index[is_new], request.device)] = answers(y[is_new], x[is_new])
        yield window, Pixels(y, x, kept.outputs[upload(index, request.device)])


def _from_class_map(request: LevelRequest, network: LadderNet) -> Answers:
    class_map = request.level.class_map
    assert class_map
    nuclear = [index for index, name in enumerate(network.classes) if index and name != MEMBRANE]
    for y, x in _in_groups(request, _CLASSES_PER_GROUP):
        some = class_map.pixels(y, x)[:, nuclear].sum(axis=1, dtype=np.float32) / CERTAIN
        outputs = torch.zeros(len(y), ANSWER_CHANNELS)
        outputs[:, SOME] = torch.from_numpy(some).logit(1e-4)
        yield request.window, Pixels(y, x, outputs)
