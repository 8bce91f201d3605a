"""A LadderNet's class probabilities as a lazy image.

The network pads its input, so its output depends on where the input was cut. It therefore runs on
overlapping slices of one fixed grid, and every tile of the cascade reads the same values.
"""

import torch

from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.geometry import Box
from napari_radhical.networks.ladder import LadderNet
from napari_radhical.networks.outputs import standardise
from napari_radhical.slides.images import LazyImage, Rgb

_SLICE_PX, _OVERLAP_PX = 256, 16


class ClassMap(LazyImage):
    """An image with a channel for each class, which holds its probability as a byte."""

    def __init__(self, image: LazyImage, network: LadderNet) -> None:
        super().__init__(*image.bounds.shape, (_SLICE_PX, _SLICE_PX))
        self._image, self._network, self.channels = image, network, len(network.classes)

    @classmethod
    def of(cls, image: LazyImage, network: LadderNet) -> LazyImage:
        return image.derived.setdefault(network, cls(image, network))

    @torch.inference_mode()
    def _load(self, cell: Box) -> Rgb:
        seen = cell.grown(_OVERLAP_PX)
        rgb = torch.from_numpy(self._image.read(seen)).to(self._network.head.weight.device)
        logits = self._network(standardise(rgb)[None].permute(0, 3, 1, 2))[0][cell.within(seen)]
        probabilities: Rgb = (logits.softmax(-1) * CERTAIN).round_().byte().cpu().numpy()
        return probabilities
