"""A LadderNet's objective: the IHC paper's loss on class masks, given or made by restaining."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import (
    avg_pool2d,
    binary_cross_entropy_with_logits,
    max_pool2d,
    one_hot,
    pad,
)

from napari_radhical.ihc.settings import Cutoffs, Stains
from napari_radhical.ihc.stains import unmixing
from napari_radhical.networks.card import MEMBRANE, Card, LadderSpec
from napari_radhical.networks.devices import half_precision
from napari_radhical.networks.ladder import LadderNet
from napari_radhical.networks.model import Network
from napari_radhical.networks.outputs import standardise
from napari_radhical.networks.patch import IntensityNetwork
from napari_radhical.training.augmentation.appearance import photograph
from napari_radhical.training.augmentation.restaining import (
    MEMBRANOUS,
    NUCLEAR,
    Staining,
    random_staining,
    restain,
    territory_borders,
)
from napari_radhical.training.data.crops import CROP_MPP, Crops, CropSource
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.objectives.losses import cascade_loss
from napari_radhical.training.objectives.targets import level_batches, mosaic
from napari_radhical.training.recipe import Recipe

_CROP_PX, _ZOOM = 256, (0.72, 1.75)
_FAINTEST_NUCLEUS_OD, _FAINTEST_MEMBRANE_OD = 0.12, 0.05
_TVERSKY_WEIGHTS, _GAMMA = ((0.7, 0.3), (0.3, 0.7)), 0.75
_INTENSITY_PATCHES, _FEWEST_MEMBRANE_PX = 24, 20


def ladder_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy and two focal Tversky terms. Rows of `truth` that are all 0 are unknown."""
    known = truth.sum(1, keepdim=True)
    total = -(truth * logits.log_softmax(1)).sum() / known.sum().clamp(min=1)
    found = logits.softmax(1) * known
    hits = (found * truth).sum(0)
    false, missed = found.sum(0) - hits, truth.sum(0) - hits
    for alpha, beta in _TVERSKY_WEIGHTS:
        index = (hits + 1) / (hits + alpha * false + beta * missed + 1)
        total = total + ((1 - index).clamp(min=1e-4) ** _GAMMA).mean()
    return total


def restained_classes(
    crops: Crops, staining: Staining, membranes: Tensor, classes: tuple[str, ...]
) -> Tensor:
    """The class mask of restained crops, as each pixel's index in `classes`."""
    is_nucleus = crops.distance_um < 0
    if MEMBRANE in classes:
        crest = (0.45 * crops.per_nucleus(staining.membrane_dab)).clamp(min=_FAINTEST_MEMBRANE_OD)
        return torch.where(is_nucleus, 1, 2 * (membranes > crest))
    dab = crops.per_nucleus(staining.nuclear_dab)
    grade = 1 + (dab >= _FAINTEST_NUCLEUS_OD).long() + (dab >= Cutoffs().strong).long()
    return grade.clamp(max=len(classes) - 1) * is_nucleus


class SemanticObjective:
    def __init__(
        self, fields: Sequence[AnnotatedImage], recipe: Recipe, card: Card, device: torch.device
    ) -> None:
        spec = card.levels[-1]
        assert isinstance(spec, LadderSpec)
        self._source, self._recipe = CropSource(fields, device), recipe
        self._spec, self._mpps = spec, [level.mpp for level in card.levels]
        self._to_dab = torch.from_numpy(unmixing(Stains())[:, 1]).to(device).view(3, 1, 1)

    def loss(self, networks: Sequence[Network]) -> Tensor:
        names, factor = self._spec.classes, round(self._spec.mpp / CROP_MPP)
        with torch.no_grad():
            crops = self._source.random(self._recipe.mosaic_side**2, _CROP_PX, _ZOOM)
            od, classes = crops.od, crops.classes
            if classes is None:
                staining = random_staining(crops, MEMBRANOUS if MEMBRANE in names else NUCLEAR)
                od, membranes = restain(crops, staining)
                classes = restained_classes(crops, staining, membranes, names)
            # A seam of background between touching nuclei gives the watershed a place to cut.
            seams = (max_pool2d(territory_borders(crops), 3, 1, 1) > 0) & (crops.distance_um < 0)
            truth = one_hot((classes * ~seams)[:, 0], len(names)).permute(0, 3, 1, 2) * crops.known
            truth = mosaic(avg_pool2d(truth.float(), factor))
            *gates, batch = level_batches(crops, photograph(od, crops), self._mpps)
            image = standardise(batch.rgb).contiguous(memory_format=torch.channels_last)
        ladder = networks[len(gates)]
        assert isinstance(ladder, LadderNet)
        with half_precision(image.device):
            logits = ladder(image).flatten(0, 2).float()
        loss = cascade_loss(networks, gates) + ladder_loss(logits, truth[0].flatten(1).T)
        if isinstance(intensity := networks[-1], IntensityNetwork):
            dab = mosaic(avg_pool2d((od * self._to_dab).sum(1, keepdim=True), factor))
            loss = loss + _intensity_loss(intensity, image, truth, dab)
        return loss


def _intensity_loss(network: IntensityNetwork, image: Tensor, truth: Tensor, dab: Tensor) -> Tensor:
    """The intensity network's loss, on patches around some random nucleus pixels.

    A patch is truly intense if the mean DAB density of its membranes reaches the usual cut-off.
    """
    side, nucleus, membrane = network.patch_px, truth[0, 1], truth[:, 2:]
    places = (torch.rand_like(nucleus) * nucleus).flatten().topk(_INTENSITY_PATCHES).indices
    planes = pad(torch.cat([image, membrane, membrane * dab], 1)[0], (side // 2,) * 4)
    windows = planes.unfold(1, side, 1).unfold(2, side, 1).permute(1, 2, 0, 3, 4)
    patches = windows[places // nucleus.shape[1], places % nucleus.shape[1]]
    area, density = patches[:, 3:].sum((2, 3)).T
    is_intense = density >= Cutoffs().membrane_intense * area
    weights = (area >= _FEWEST_MEMBRANE_PX).float()
    return binary_cross_entropy_with_logits(network(patches[:, :3]), is_intense.float(), weights)
