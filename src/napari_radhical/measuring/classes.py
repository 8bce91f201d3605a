"""What a LadderNet says of each nucleus, and of the membrane around it."""

import numpy as np
import torch
from numpy.typing import NDArray

from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import FAINT, INTENSE
from napari_radhical.measuring.nuclei import Sampler
from napari_radhical.networks.outputs import standardise
from napari_radhical.networks.patch import IntensityNetwork
from napari_radhical.slides.images import LazyImage, Rgb

_CELLS_AT_ONCE = 256


class MembraneMask(LazyImage):
    """The darkest ridge that there can be wherever the last class, membrane, is the likeliest."""

    channels = 1

    def __init__(self, classes: LazyImage) -> None:
        super().__init__(*classes.bounds.shape, classes.chunk_shape)
        self._classes = classes

    def _load(self, cell: Box) -> Rgb:
        likeliest = self._classes.read(cell).argmax(axis=2, keepdims=True)
        return np.asarray((likeliest == self._classes.channels - 1) * np.uint8(CERTAIN))


def class_nuclei(cascade: Cascade, masks: RunLengthMasks, shapes: Columns) -> Columns:
    """The likeliest of the model's classes, the background aside, over each nucleus's pixels."""
    if not len(masks):
        return {"network_class": np.empty(0, np.uint8)}
    level = cascade.levels[-1]
    assert level.class_map
    owner, y, x = masks.resampled(1 / level.downsample, level.bounds).pixels()
    sums = [np.bincount(owner, p, len(masks)) for p in level.class_map.pixels(y, x).T[1:]]
    return {"network_class": (np.argmax(sums, axis=0) + 1).astype(np.uint8)}


@torch.inference_mode()
def class_membranes(cascade: Cascade, masks: RunLengthMasks, shapes: Columns) -> Columns:
    network, spec = cascade.model.networks[-1], cascade.model.card.intensity
    assert isinstance(network, IntensityNetwork)
    assert spec
    sampler, side = Sampler.of(cascade, spec.mpp), spec.patch_px
    y, x = ((shapes[axis] / sampler.downsample).astype(np.int32) - side // 2 for axis in "yx")
    calls: NDArray[np.uint8] = np.empty(len(y), np.uint8)
    for start in range(0, len(y), _CELLS_AT_ONCE):
        some = slice(start, start + _CELLS_AT_ONCE)
        rgb = torch.from_numpy(sampler.image.patches(y[some], x[some], side))
        patches = standardise(rgb.to(cascade.model.device)).view(-1, side, side, 3)
        calls[some] = np.where(network(patches.permute(0, 3, 1, 2)).cpu() > 0, INTENSE, FAINT)
    return {"network_intensity": calls}
