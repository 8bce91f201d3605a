"""Asking one level's network about the children of some pixels."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_radhical.cascade.levels import Level
from napari_radhical.cascade.routing import CERTAIN, Beliefs
from napari_radhical.geometry import Box, Indices, first_child
from napari_radhical.networks.card import ANSWER_CHANNELS, MEMBRANE
from napari_radhical.networks.dense import DenseNetwork
from napari_radhical.networks.ladder import LadderNet
from napari_radhical.networks.outputs import ALL, SOME, VOTE, standardise
from napari_radhical.networks.patch import PatchNetwork
from napari_radhical.networks.refiner import Refiner
from napari_radhical.slides.images import LazyImage

# Blocks are sized so that their activations stay in the CPU's cache. A GPU wants large ones.
_BLOCK_VALUES = {"cpu": 2_700_000, "gpu": 40_000_000}
_REFINER_ROWS = {"cpu": 4096, "gpu": 1 << 20}
_PATCH_ROWS = {"cpu": 64, "gpu": 8192}
_PIXELS_PER_ANSWER = {"patch": 4096, "ladder": 1 << 18}  # Between answers a run can be stopped.
# Each new input shape costs a compilation, so sizes are rounded up to few. Whole blocks of a
# large tile are 272 wide, and those of a small one 288.
_SIZES_PX = (32, 80, 128, 176, 224, 272, 288)


class Pixels(NamedTuple):
    """Some pixels of one level, each with a row of that level's outputs."""

    y: Indices
    x: Indices
    outputs: Tensor

    def take(self, index: NDArray[np.intp]) -> "Pixels":
        rows = self.outputs.index_select(0, torch.from_numpy(index).to(self.outputs.device))
        return Pixels(self.y[index], self.x[index], rows)

    def read(self, has_boundary_class: bool) -> tuple[Beliefs, NDArray[np.float32]]:
        """The probabilities, and the (n, 2) votes."""
        answers = self.outputs[:, :ANSWER_CHANNELS].cpu().numpy()
        some = CERTAIN * _sigmoid(answers[:, SOME])
        nucleus = some * _sigmoid(answers[:, ALL]) if has_boundary_class else some
        return Beliefs(*(np.rint(p).astype(np.uint8) for p in (nucleus, some))), answers[:, VOTE]


def _sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    probabilities: NDArray[np.float32] = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return probabilities


@dataclass(frozen=True)
class DenseBlock:
    box: Box
    outputs: Tensor  # a row per pixel of the box
    seconds: float


Memo = dict[tuple[float, int], DenseBlock]


def busy_seconds() -> float:
    """A clock of the work done for this thread, which stands still while others have its core."""
    return time.thread_time() * torch.get_num_threads()


def children(y: Indices, x: Indices, ratio: float) -> tuple[Indices, Indices]:
    """The pixels of a finer grid whose centres lie in these, family by family and row by row."""
    side = math.ceil(ratio)
    down, across = np.divmod(np.arange(side**2, dtype=np.int32), side)
    child_y = first_child(y, ratio)[:, None] + down
    child_x = first_child(x, ratio)[:, None] + across
    if ratio == side:
        return child_y.ravel(), child_x.ravel()
    own = child_y < first_child(y + 1, ratio)[:, None]
    own &= child_x < first_child(x + 1, ratio)[:, None]
    return child_y[own], child_x[own]


def ask(
    level: Level, parents: Pixels, ratio: float, window: Box, memo: Memo | None
) -> Iterator[Pixels]:
    """The level's answers for the children of `parents`, a block at a time."""
    if isinstance(level.network, Refiner):
        yield _refine(level, level.network, parents)
        return
    if isinstance(level.network, PatchNetwork):
        yield from _patch_by_patch(level, level.network, parents, ratio, window, memo)
        return
    if isinstance(level.network, LadderNet):
        yield from _from_class_map(level, level.network, parents, ratio)
        return
    assert isinstance(level.network, DenseNetwork)
    device = parents.outputs.device
    for number, members in _blocks(level.network, parents, ratio, window):
        y, x = children(parents.y[members], parents.x[members], ratio)
        needed = Box.around(y, x)
        block = None if memo is None else memo.get((level.mpp, number))
        if block is None or needed.clipped(block.box) != needed:
            block = _dense_block(level, level.network, needed, device)
            if memo is not None:
                memo[level.mpp, number] = block
        index = level.network.rows(y - block.box.top, x - block.box.left, block.box.shape[1])
        yield Pixels(y, x, block.outputs.index_select(0, torch.from_numpy(index).to(device)))


def _kind(device: torch.device) -> str:
    return "cpu" if device.type == "cpu" else "gpu"


def _blocks(
    network: DenseNetwork, parents: Pixels, ratio: float, window: Box
) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """The parents in each cell of an even grid over the window, which is in their children's px."""
    longest = math.sqrt(_BLOCK_VALUES[_kind(parents.outputs.device)] / network.head.in_channels)
    stride = network.stride_px
    height, width = (
        math.ceil(size / math.ceil(size / longest) / stride) * stride for size in window.shape
    )
    rows = (first_child(parents.y, ratio) - window.top) // height
    columns = (first_child(parents.x, ratio) - window.left) // width
    numbers = (rows * (window.shape[1] // width + 2) + columns).astype(np.int16)
    order = np.argsort(numbers, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        yield int(numbers[members[0]]), members


def _common_size(needed_px: int, stride_px: int) -> int:
    size = next((size for size in _SIZES_PX if size >= needed_px), math.ceil(needed_px / 64) * 64)
    return math.ceil(size / stride_px) * stride_px


def _dense_block(
    level: Level, network: DenseNetwork, needed: Box, device: torch.device
) -> DenseBlock:
    started = busy_seconds()
    stride = network.stride_px
    top, left = needed.top // stride * stride, needed.left // stride * stride
    height, width = (_common_size(n, stride) for n in (needed.bottom - top, needed.right - left))
    box = Box(top, left, top + height, left + width)
    outputs = convolve(level.image, network, box, device)
    return DenseBlock(box, outputs, busy_seconds() - started)


def convolve(image: LazyImage, network: DenseNetwork, box: Box, device: torch.device) -> Tensor:
    rgb = torch.from_numpy(image.read(box.grown(network.margin_px))).to(device)
    outputs: Tensor = network(standardise(rgb)[None].permute(0, 3, 1, 2))
    return outputs


def _refine(level: Level, network: Refiner, parents: Pixels) -> Pixels:
    top, left = 2 * parents.y - network.margin_px, 2 * parents.x - network.margin_px
    device = parents.outputs.device
    patches = torch.from_numpy(level.image.patches(top, left, network.patch_px)).to(device)
    rows = _REFINER_ROWS[_kind(device)]
    batches = (slice(start, start + rows) for start in range(0, len(patches), rows))
    outputs = torch.cat([network(standardise(patches[at]), parents.outputs[at]) for at in batches])
    return Pixels(*children(parents.y, parents.x, 2), outputs.flatten(0, 1))


def _in_groups(parents: Pixels, ratio: float, size: int) -> Iterator[tuple[Indices, Indices]]:
    y, x = children(parents.y, parents.x, ratio)
    return ((y[at : at + size], x[at : at + size]) for at in range(0, len(y), size))


def _patch_by_patch(
    level: Level,
    network: PatchNetwork,
    parents: Pixels,
    ratio: float,
    window: Box,
    memo: Memo | None,
) -> Iterator[Pixels]:
    device, side = parents.outputs.device, network.patch_px
    rows = _PATCH_ROWS[_kind(device)]

    def answers(y: Indices, x: Indices) -> Tensor:
        # Every batch is filled up to one size, so that a pixel's company cannot change its sums.
        corners = (np.resize(at - side // 2, math.ceil(len(y) / rows) * rows) for at in (y, x))
        rgb = torch.from_numpy(level.image.patches(next(corners), next(corners), side)).to(device)
        return torch.cat(list(map(network.answers, rgb.view(-1, rows, side, side, 3))))[: len(y)]

    if memo is not None and (level.mpp, 0) not in memo:
        box = window.grown(math.ceil(ratio))  # At the slide's edge children overhang the window.
        unknown = torch.full((box.area, ANSWER_CHANNELS), torch.nan, device=device)
        memo[level.mpp, 0] = DenseBlock(box, unknown, 0)
    for y, x in _in_groups(parents, ratio, max(rows, _PIXELS_PER_ANSWER["patch"])):
        if memo is None:
            yield Pixels(y, x, answers(y, x))
            continue
        kept = memo[level.mpp, 0]
        index = torch.from_numpy((y - kept.box.top) * kept.box.shape[1] + x - kept.box.left)
        if (is_new := kept.outputs[index, SOME].isnan().cpu().numpy()).any():
            kept.outputs[index[is_new]] = answers(y[is_new], x[is_new])
        yield Pixels(y, x, kept.outputs[index])


def _from_class_map(
    level: Level, network: LadderNet, parents: Pixels, ratio: float
) -> Iterator[Pixels]:
    class_map = level.class_map
    assert class_map
    nuclear = [index for index, name in enumerate(network.classes) if index and name != MEMBRANE]
    for y, x in _in_groups(parents, ratio, _PIXELS_PER_ANSWER["ladder"]):
        some = class_map.pixels(y, x)[:, nuclear].sum(axis=1, dtype=np.float32) / CERTAIN
        outputs = torch.zeros(len(y), ANSWER_CHANNELS)
        outputs[:, SOME] = torch.from_numpy(some).logit(1e-4)
        yield Pixels(y, x, outputs)
