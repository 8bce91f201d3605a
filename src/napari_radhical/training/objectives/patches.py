"""The RADHicaL paper's training patches: chosen once per level, then mirrored and rotated."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn.functional import cross_entropy

from napari_radhical.ihc.stains import DENSITY
from napari_radhical.networks.card import Card, PatchSpec
from napari_radhical.networks.devices import half_precision
from napari_radhical.networks.model import Network
from napari_radhical.networks.patch import BOUNDARY, NONE, WHOLE, PatchNetwork
from napari_radhical.slides.images import WHITE
from napari_radhical.training.augmentation.appearance import HE_VECTORS
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.recipe import Recipe

Mask = NDArray[np.bool_]
_BATCH = 128
_PER_KIND_AND_FIELD = 8000
_RING_UM = 1.0
_HALF = PatchNetwork.patch_px // 2


def sure_negatives(field: AnnotatedImage) -> tuple[Mask, Mask]:
    """Two masks of pixels that are surely background: rings around the nuclei, and the stroma.

    In a partly annotated image, both leave out whatever is dark enough to be an unmarked nucleus.
    """
    marked = field.labels > 0
    ring = ~marked & marked.any() & (distance_transform_edt(~marked) * field.mpp <= _RING_UM)
    if field.known is not None:
        return ring & field.known, ~marked & field.known
    if field.exhaustive:
        return ring, ~marked
    if not marked.any():
        return marked, marked
    unmixed = (DENSITY[field.image] @ np.linalg.inv(HE_VECTORS)[:, 0]).astype(np.float32)
    haematoxylin = cv2.GaussianBlur(unmixed, (0, 0), 0.75 / field.mpp)
    palest, typical = np.percentile(haematoxylin[marked], (5, 40))
    # What is dark beyond the ring may be a nucleus, and may reach through the ring.
    suspect = ~marked & ~ring & (haematoxylin > (palest + typical) / 2)
    is_clear = distance_transform_edt(~suspect) * field.mpp > 1.5 * _RING_UM
    is_clear |= ~suspect.any()
    return ring & is_clear, ~marked & is_clear & (haematoxylin < 0.8 * palest)


def _choices(
    field: AnnotatedImage, negatives: tuple[Mask, Mask], spec: PatchSpec, edge_aware: bool
) -> tuple[NDArray[np.uint8], list[tuple[int, Mask]]]:
    """The image at a level's scale, and for each kind of patch its class and possible centres."""
    size = [max(1, round(side * field.mpp / spec.mpp)) for side in field.labels.shape[::-1]]

    def reduced(image: NDArray[np.generic]) -> NDArray[np.float32]:
        return np.asarray(cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA))

    coverage, ring, stroma = map(reduced, (field.labels > 0, *negatives))
    if spec.class_count == 2:
        kinds = [(WHOLE, coverage > 0.5), (NONE, stroma > 0.5), (NONE, ring > 0.5)]
    else:
        is_cut = (coverage > 0.001) & (coverage < 0.999)
        near = (coverage < 0.001) & (ring > 0) & (np.maximum(ring, stroma) > 0.999)
        kinds = [
            (WHOLE, coverage > 0.999),
            (NONE, stroma > 0.999),
            (BOUNDARY, is_cut),
            (NONE, near),
        ]
    return reduced(field.image).round().astype(np.uint8), kinds if edge_aware else kinds[:-1]


class PatchSource:
    """Draws random training patches for one level, equally often from each kind.

    The kinds are nucleus, stroma, boundary (if the level has that class) and, with edge-aware
    selection, background right beside a nucleus.
    """

    def __init__(
        self,
        fields: Sequence[AnnotatedImage],
        negatives: Sequence[tuple[Mask, Mask]],
        spec: PatchSpec,
        recipe: Recipe,
    ) -> None:
        random, images, rows, start = np.random.default_rng(recipe.seed), [], [], 0
        for field, sure in zip(fields, negatives, strict=True):
            rgb, kinds = _choices(field, sure, spec, recipe.patches == "edge-aware")
            padded = np.pad(rgb, ((_HALF, _HALF), (_HALF, _HALF), (0, 0)), constant_values=WHITE)
            width = padded.shape[1]
            most = _PER_KIND_AND_FIELD // (1 if field.labels.any() else 10)  # Glass is easy.
            for kind, (label, mask) in enumerate(kinds):
                y, x = random.permutation(np.argwhere(mask))[:most].T + _HALF
                rows.append(
                    np.stack(np.broadcast_arrays(start + y * width + x, width, label, kind))
                )
            images.append(padded.reshape(-1, 3))
            start += len(images[-1])
        self.colours = torch.from_numpy(np.concatenate(images))
        self._table = torch.from_numpy(np.concatenate(rows, axis=1))
        kinds_present = sorted(set(self._table[3].tolist()))
        self._members = [(self._table[3] == kind).nonzero()[:, 0] for kind in kinds_present]

    def random(self) -> tuple[Tensor, Tensor]:
        """(n, 32, 32, 3) patches, and their classes."""
        count = -(-_BATCH // len(self._members))
        chosen = torch.cat([rows[torch.randint(len(rows), (count,))] for rows in self._members])
        centre, width, label, _ = self._table[:, chosen[:_BATCH], None, None]
        steps = torch.arange(-_HALF, _HALF)
        down, across, is_turned = torch.randint(2, (3, _BATCH, 1, 1))
        down, across = (2 * down - 1) * width, 2 * across - 1
        down, across = down.where(is_turned == 0, across), across.where(is_turned == 0, down)
        return self.colours[centre + steps[:, None] * down + steps * across], label.flatten()


class PatchObjective:
    def __init__(
        self, fields: Sequence[AnnotatedImage], recipe: Recipe, card: Card, device: torch.device
    ) -> None:
        negatives = [sure_negatives(field) for field in fields]
        specs = [spec for spec in card.levels if spec.kind == "patch"]
        self._sources = [PatchSource(fields, negatives, spec, recipe) for spec in specs]
        means = [field.image.mean(axis=(0, 1)) for field in fields]
        self._mean_rgb = torch.tensor(np.mean(means, axis=0), dtype=torch.float32, device=device)

    def loss(self, networks: Sequence[Network]) -> Tensor:
        losses = []
        for network, source in zip(networks, self._sources, strict=True):
            assert isinstance(network, PatchNetwork)
            if not network.mean_rgb.any():
                network.mean_rgb.copy_(self._mean_rgb)
            patches, labels = (part.to(self._mean_rgb.device) for part in source.random())
            with half_precision(patches.device):
                losses.append(cross_entropy(network(patches).float(), labels))
        return torch.stack(losses).sum()
