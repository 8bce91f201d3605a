"""HER2 membranes: a network tells them from brown cytoplasm, and rays give each cell its own."""

import numpy as np
import torch
from numpy.typing import NDArray

from napari_radhical.cascade.inference import convolve
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.ihc.membranes import (
    BEYOND_NUCLEUS_UM,
    RADIUS_STEPS_PER_UM,
    RIDGE_STEPS_PER_OD,
    SECTORS,
    edge_radii_um,
    ray_angles,
)
from napari_radhical.ihc.stains import DENSITY
from napari_radhical.measuring.classes import MembraneMask
from napari_radhical.measuring.nuclei import Sampler
from napari_radhical.networks.card import MEMBRANE
from napari_radhical.networks.dense import DenseNetwork
from napari_radhical.networks.outputs import MEMBRANE_UNIT_OD, SOME
from napari_radhical.slides.balancing import BalancedImage
from napari_radhical.slides.images import LazyImage, Rgb

_RAYS_PER_SECTOR = 2
_CHUNK_PX = 256
_CELLS_AT_ONCE = 1024


class MembraneMap(LazyImage):
    """The network's estimate of the membranes' density, in `RIDGE_STEPS_PER_OD`."""

    channels = 1

    def __init__(self, image: LazyImage, network: DenseNetwork, device: torch.device) -> None:
        super().__init__(*image.bounds.shape, (_CHUNK_PX, _CHUNK_PX))
        self._image, self._network, self._device = image, network, device
        y, x = np.indices(self.chunk_shape, np.int32)
        self._rows = network.rows(y, x, _CHUNK_PX)

    @torch.inference_mode()
    def _load(self, cell: Box) -> Rgb:
        logits = convolve(self._image, self._network, cell, self._device)[:, SOME].float()
        steps = torch.nn.functional.softplus(logits) * (MEMBRANE_UNIT_OD * RIDGE_STEPS_PER_OD)
        density: Rgb = steps.round_().clamp_(max=255).byte().cpu().numpy()[self._rows][..., None]
        return density


class MembraneMeasurer:
    def __init__(self, cascade: Cascade) -> None:
        model, network = cascade.model, cascade.model.membrane_network
        self.map: LazyImage
        if network and model.card.membranes:
            self._colours = Sampler.of(cascade, model.card.membranes.mpp)
            seen = BalancedImage.of(self._colours.image, cascade.slide, model.card.white)
            self.map = MembraneMap(seen, network, model.device)
        elif MEMBRANE in model.card.classes and (classes := cascade.levels[-1].class_map):
            self._colours = Sampler.of(cascade, cascade.levels[-1].mpp)
            self.map = MembraneMask(classes)
        else:
            raise RadhicalError(
                f"The model {model.card.name} cannot find membranes. Score HER2 with the model "
                "ihc or laddernet, or one trained like them."
            )

    def __call__(self, masks: RunLengthMasks, shapes: Columns) -> Columns:
        """Per sector, the membrane's density and distance; per cell, the colour on its crests.

        A sector off the slide is taken to be like the one opposite. The colour is NaN for a cell
        with under half of its outline on the slide.
        """
        if not len(masks):
            sectors = np.empty((0, SECTORS), np.uint8)
            colours = np.empty((0, 3), np.float32)
            return {"membrane_rgb_od": colours, "ridges": sectors, "radii": sectors}
        parts = [
            self._measure({name: v[start : start + _CELLS_AT_ONCE] for name, v in shapes.items()})
            for start in range(0, len(masks), _CELLS_AT_ONCE)
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _measure(self, shapes: Columns) -> Columns:
        angles = ray_angles(SECTORS * _RAYS_PER_SECTOR)
        y, x = self._colours.ray_points(shapes, angles, BEYOND_NUCLEUS_UM)
        on_slide = self.map.bounds.holds(y, x)
        density = self.map.pixels(y, x)[..., 0] * on_slide
        crest = density.argmax(axis=2)[..., None]
        ridges = _along(density, crest).reshape(-1, SECTORS, _RAYS_PER_SECTOR).mean(axis=2)

        firsts = np.s_[:, ::_RAYS_PER_SECTOR]
        colours = DENSITY[self._colours.image.pixels(*(_along(at, crest)[firsts] for at in (y, x)))]
        is_read = _along(on_slide.view(np.uint8), crest)[firsts] > 0
        best_half = np.argsort(np.where(is_read, ridges, -1), axis=1, kind="stable")[
            :, SECTORS // 2 :, None
        ]
        colour = np.take_along_axis(colours, best_half, axis=1).mean(axis=1)
        is_seen = on_slide[..., len(BEYOND_NUCLEUS_UM) // 3][firsts]
        colour[is_seen.mean(axis=1) < 0.5] = np.nan
        ridges = np.where(is_seen, ridges, np.roll(ridges, SECTORS // 2, axis=1))
        radii_um = edge_radii_um(shapes, angles) + BEYOND_NUCLEUS_UM[crest[..., 0]]
        return {
            "membrane_rgb_od": colour,
            "ridges": ridges.astype(np.uint8),
            "radii": (radii_um[firsts] * RADIUS_STEPS_PER_UM).clip(0, 255).astype(np.uint8),
        }


def _along(values: NDArray[np.integer], step: NDArray[np.intp]) -> NDArray[np.int32]:
    return np.take_along_axis(values, step, axis=2)[..., 0].astype(np.int32)
