"""Networks that classify a whole patch at once."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from napari_radhical.networks.card import ANSWER_CHANNELS, IntensitySpec, PatchSpec

NONE, WHOLE, BOUNDARY = range(3)  # no, all or part nucleus: the paper's n, p and c
_INITIAL_SPREADS = (0.0001, 0.01, 0.01, 0.1, 0.1)  # Caffe's initial std, for input to 255


class PatchNetwork(nn.Module):
    """The RADHicaL paper's 32×32 AlexNet. It classes the pixel at (16, 16)."""

    patch_px = 32
    mean_rgb: Tensor

    def __init__(self, spec: PatchSpec) -> None:
        super().__init__()
        # Caffe's pools round up, and so reach past the far edge only.
        self.body = nn.Sequential(
            *(nn.Conv2d(3, 32, 5, padding=2), nn.MaxPool2d(3, 2, ceil_mode=True), nn.ReLU(True)),
            *(nn.Conv2d(32, 32, 5, padding=2), nn.ReLU(True), nn.AvgPool2d(3, 2, ceil_mode=True)),
            *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(True), nn.AvgPool2d(3, 2, ceil_mode=True)),
        )
        self.head = nn.Sequential(nn.Linear(64 * 4 * 4, 64), nn.Linear(64, spec.class_count))
        layers = [m for m in self.modules() if isinstance(m, nn.Conv2d | nn.Linear)]
        for layer, spread in zip(layers, _INITIAL_SPREADS, strict=True):
            nn.init.normal_(layer.weight, std=spread)
        self.register_buffer("mean_rgb", torch.zeros(3))

    def forward(self, patches: Tensor) -> Tensor:
        """From (n, 32, 32, 3) colours of 0 to 255, a logit for each patch and class."""
        x = (patches - self.mean_rgb).permute(0, 3, 1, 2)
        features = self.body(x.to(next(self.body.parameters()).dtype))
        logits: Tensor = self.head(features.permute(0, 2, 3, 1).flatten(1).float())
        return logits

    def answers(self, patches: Tensor) -> Tensor:
        """The logits in the channels that `networks.outputs` describes, with votes of zero."""
        logits = self(patches)
        some = logits[:, WHOLE:].logsumexp(1) - logits[:, NONE]
        return pad(
            torch.stack([some, logits[:, WHOLE] - logits[:, -1]], 1), (0, ANSWER_CHANNELS - 2)
        )

    def set_precision(self, dtype: torch.dtype) -> None:
        self.body.to(dtype)


class IntensityNetwork(nn.Module):
    """The IHC paper's shallow CNN: whether the membranes around a nucleus are intense."""

    def __init__(self, spec: IntensitySpec) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 16, 5, 2), nn.ReLU(True), nn.Conv2d(16, 32, 3, 2), nn.ReLU(True)
        )
        self.head = nn.Linear(64, 1)
        self.patch_px = spec.patch_px

    def forward(self, patches: Tensor) -> Tensor:
        """From standardised (n, 3, side, side) patches, the logit that each is intense."""
        features = self.body(patches)
        logits: Tensor = self.head(torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1))
        return logits[:, 0]

    def set_precision(self, dtype: torch.dtype) -> None:
        """Do nothing: this network is too small to gain from half precision."""
