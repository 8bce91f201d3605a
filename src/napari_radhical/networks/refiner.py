"""The per-pixel network of the fine levels."""

import math
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from napari_radhical.networks.card import RefinerSpec
from napari_radhical.networks.fused import Chain
from napari_radhical.networks.outputs import CENTRE, SPREAD, VOTE, VOTE_UNIT_UM


class Refiner(nn.Module):
    """A perceptron that predicts the outputs of a pixel's 2×2 children.

    It sees the parent pixel's own outputs and a small patch of the colours around it.
    """

    child_offsets: Tensor

    def __init__(self, spec: RefinerSpec, parent_channels: int) -> None:
        super().__init__()
        self.from_patch = nn.Linear(3 * spec.patch_px**2, spec.hidden)
        self.from_parent = nn.Linear(parent_channels, spec.hidden, bias=False)
        self.middle = nn.Linear(spec.hidden, spec.hidden)
        self.head = nn.Linear(spec.hidden, 4 * spec.channels)
        self.patch_px = spec.patch_px
        self.step_px = spec.step_px
        self.margin_px = (spec.patch_px - spec.step_px) // 2
        self.channels = spec.channels
        corners = torch.tensor([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        self.register_buffer("child_offsets", corners * spec.mpp / 2 / VOTE_UNIT_UM)

    def forward(self, patches: Tensor, parents: Tensor) -> Tensor:
        """(n, patch × patch × 3) and (n, parent channels) to (n, 4, channels), children by row."""
        hidden = self.from_patch(patches).add_(self.from_parent(parents)).relu_()
        outputs: Tensor = self.head(self.middle(hidden).relu_()).view(-1, 4, self.channels)
        outputs[..., VOTE] += parents[:, None, VOTE] - self.child_offsets
        return outputs

    def answers(self, patches: Tensor, parents: Tensor, batch_rows: int) -> Tensor:
        """A faster `forward` for inference, which takes bytes and gives a row for each child."""
        (count, colours), layers = patches.shape, self._layers
        rows = min(batch_rows, count)
        if patches.is_cpu:  # Pad to one of two batch sizes, as each size costs a compilation.
            rows = batch_rows if count > batch_rows else math.ceil(batch_rows / 8)
        outputs = patches.new_empty(
            (math.ceil(count / rows), rows, 4 * self.channels), dtype=self._dtype
        )
        inputs = outputs.new_zeros((rows, colours + parents.shape[1]))
        for batch in range(len(outputs)):
            rgb, features = (part[batch * rows : (batch + 1) * rows] for part in (patches, parents))
            inputs[: len(rgb), :colours], inputs[: len(rgb), colours:] = rgb, features
            answer = layers(inputs.view(1, 1, rows, -1).permute(0, 3, 1, 2))
            outputs[batch] = answer[0, :, 0].T
        return outputs.view(-1, self.channels)[: 4 * count]

    def set_precision(self, dtype: torch.dtype) -> None:
        """Build the fused layers in this float type. Call it before `answers`."""
        self._dtype = dtype
        self._layers = self._chain()

    def _chain(self) -> Chain:
        """Rewrite `forward` as three plain layers, with the colours' standardisation folded in.

        `forward` adds the parent's vote to its output. Here four extra hidden units carry that vote
        through the ReLUs: the positive and the negative part of y and of x.
        """
        patch, parent, device = self.from_patch, self.from_parent, self.head.weight.device
        signs = torch.cat([torch.eye(2), -torch.eye(2)]).to(device)
        carried = pad(signs, (patch.in_features + VOTE.start, parent.in_features - VOTE.stop))
        restored = pad(signs.T, (0, 0, VOTE.start, self.channels - VOTE.stop)).repeat(4, 1)
        offsets = pad(self.child_offsets, (VOTE.start, self.channels - VOTE.stop)).flatten()
        colours = (patch.weight / SPREAD).to(self._dtype).float()
        first = torch.cat([torch.cat([colours, parent.weight], 1), carried])
        middle = pad(self.middle.weight, (0, 4, 0, 4))
        middle[-4:, -4:] = torch.eye(4, device=device)
        layers = (
            (first, pad(patch.bias - CENTRE * colours.sum(1), (0, 4))),
            (middle, pad(self.middle.bias, (0, 4))),
            (torch.cat([self.head.weight, restored], 1), self.head.bias - offsets),
        )
        chain = [SimpleNamespace(weight=w.to(self._dtype), bias=b) for w, b in layers]
        return Chain(chain, relu_last=False)
