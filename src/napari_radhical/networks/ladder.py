"""The IHC paper's improved LadderNet, and the plain U-Net that it is compared with."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from napari_radhical.networks.card import LadderSpec

_DROPOUT = 0.1


def _unit(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.ReLU(True), nn.BatchNorm2d(conv.out_channels))


class _Block(nn.Module):
    def __init__(self, entry: nn.Conv2d, is_residual: bool) -> None:
        super().__init__()
        width = entry.out_channels
        self.entry = _unit(entry)
        self.convs = nn.Sequential(*(_unit(nn.Conv2d(width, width, 3, 1, 1)) for _ in range(2)))
        self._is_residual = is_residual

    def forward(self, x: Tensor, beside: Tensor | None = None) -> Tensor:
        x = self.entry(x) if beside is None else self.entry(x) + beside
        convolved: Tensor = self.convs(x)
        return convolved + x if self._is_residual else convolved


class _UNet(nn.Module):
    def __init__(self, inputs: int, widths: tuple[int, ...], is_plain: bool) -> None:
        super().__init__()
        entries = [nn.Conv2d(inputs, widths[0], 3, 1, 1)]
        entries += [nn.Conv2d(fine, deep, 3, 2, 1) for fine, deep in pairwise(widths)]
        self.encoders = nn.ModuleList(_Block(entry, not is_plain) for entry in entries)
        self.lifts = nn.ModuleList(
            _unit(nn.ConvTranspose2d(deep, fine, 2, 2)) for fine, deep in pairwise(widths)
        )
        self.decoders = nn.ModuleList(
            _Block(nn.Conv2d(2 * own + (0 if is_plain else finer + deeper), own, 1), not is_plain)
            for finer, own, deeper in zip((0, *widths), widths, widths[1:], strict=False)
        )
        self.dropout = nn.Dropout2d(_DROPOUT)
        self._is_plain = is_plain

    def forward(self, x: Tensor, rungs: list[Tensor] | None) -> list[Tensor]:
        """The decoder's features at each scale, finest first.

        `rungs` are the same from the U-Net before, and are added into this one's encoder.
        """
        encoded = []
        for level, encoder in enumerate(self.encoders):
            encoded.append(x := encoder(x, rungs[level] if rungs else None))
        decoded = [x]
        for level in reversed(range(len(self.decoders))):
            parts = [encoded[level], self.lifts[level](decoded[0])]
            if not self._is_plain:
                parts.append(interpolate(encoded[level + 1], scale_factor=2))
                parts += [max_pool2d(encoded[level - 1], 2)] if level else []
            decoded.insert(0, self.decoders[level](self.dropout(torch.cat(parts, 1))))
        return decoded


class LadderNet(nn.Module):
    """Two U-Nets in series, joined at every scale, that give each pixel a class.

    Its convolutions pad, so an output depends on where the input was cut. `ClassMap` therefore runs
    it on a fixed grid of slices.
    """

    def __init__(self, spec: LadderSpec) -> None:
        super().__init__()
        inputs = [3] if spec.plain else [3, spec.widths[0]]
        self.unets = nn.ModuleList(_UNet(count, spec.widths, spec.plain) for count in inputs)
        self.head = nn.Linear(spec.widths[0], len(spec.classes))
        self.classes = spec.classes

    def forward(self, x: Tensor) -> Tensor:
        """(n, 3, rows, columns), standardised, to (n, rows, columns, classes) logits."""
        x, rungs = x.to(next(self.unets.parameters()).dtype), None
        for unet in self.unets:
            rungs = unet(x, rungs)
            x = rungs[0]
        logits: Tensor = self.head(x.permute(0, 2, 3, 1).float())
        return logits

    def set_precision(self, dtype: torch.dtype) -> None:
        for module in self.unets.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.to(dtype)
