"""The per-pixel network of the fine levels."""

import torch
from torch import Tensor, nn

from napari_radhical.networks.card import RefinerSpec
from napari_radhical.networks.outputs import VOTE, VOTE_UNIT_UM


class Refiner(nn.Module):
    """Answers for a pixel's 2×2 children from that pixel's outputs and the colours around them."""

    child_offsets: Tensor

    def __init__(self, spec: RefinerSpec, parent_channels: int) -> None:
        super().__init__()
        self.from_patch = nn.Linear(3 * spec.patch_px**2, spec.hidden)
        self.from_parent = nn.Linear(parent_channels, spec.hidden, bias=False)
        self.middle = nn.Linear(spec.hidden, spec.hidden)
        self.head = nn.Linear(spec.hidden, 4 * spec.channels)
        self.patch_px = spec.patch_px
        self.margin_px = spec.patch_px // 2 - 1
        self.channels = spec.channels
        corners = torch.tensor([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        self.register_buffer("child_offsets", corners * spec.mpp / 2 / VOTE_UNIT_UM)

    def forward(self, patches: Tensor, parents: Tensor) -> Tensor:
        """(n, patch × patch × 3) and (n, parent channels) to (n, 4, channels), children by row."""
        hidden = self.from_patch(patches).add_(self.from_parent(parents)).relu_()
        outputs: Tensor = self.head(self.middle(hidden).relu_()).view(-1, 4, self.channels)
        outputs[..., VOTE] += parents[:, None, VOTE] - self.child_offsets
        return outputs
