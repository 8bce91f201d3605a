"""Fits a model's levels to one slide: which of them run, at what scale, and on which image."""

import math
from dataclasses import dataclass

import numpy as np

from napari_radhical.arrays import Array, first_child
from napari_radhical.cascade.slices import ClassMap
from napari_radhical.errors import PixelSizeError
from napari_radhical.geometry import Box
from napari_radhical.networks.ladder import LadderNet
from napari_radhical.networks.model import Model, Network
from napari_radhical.slides.balancing import BalancedImage
from napari_radhical.slides.images import LazyImage
from napari_radhical.slides.slide import Slide

# A slide within this factor of a level's scale, or of a power of 2 times it, is not interpolated to
# match. Models are trained on a wider range of scales than that.
_SNAP_FACTOR = 1.12
# A level that would enlarge the scan by more than this has no new detail to see.
_LARGEST_ENLARGEMENT = 1.45
# Levels this fine or finer are reduced from the full-resolution image. In a file's own 1 µm level,
# JPEG smears a nucleus's colour over its neighbours, which doubled the false nuclei in loose
# collagen.
_COARSEST_DETAILED_MPP = 1.0


@dataclass(frozen=True, eq=False)
class Level:
    """One level of a model, with the slide at the scale that its network needs."""

    network: Network
    mpp: float  # nominal µm per pixel, from the model; the true size is within 12% of it
    downsample: float  # level-0 pixels of the slide per pixel
    image: LazyImage  # what its network sees
    bounds: Box
    has_boundary_class: bool  # whether it can call a pixel partly nucleus; the finest cannot

    @property
    def class_map(self) -> LazyImage | None:
        return (
            ClassMap.of(self.image, self.network) if isinstance(self.network, LadderNet) else None
        )


@dataclass(frozen=True, eq=False)
class Cascade:
    """A model fitted to a slide: the levels that the slide is fine enough for, coarsest first.

    The last of them decides every pixel that is still undecided.
    """

    slide: Slide
    model: Model
    levels: tuple[Level, ...]

    @classmethod
    def of(cls, slide: Slide, model: Model) -> "Cascade":
        mpp, specs = slide.analysable_mpp(), model.card.levels
        finest = snapped_downsample(specs[-1].mpp / mpp)
        levels = []
        for spec, network in zip(specs, model.networks, strict=False):
            # No coarser level can stand in for a LadderNet.
            if spec.mpp * _LARGEST_ENLARGEMENT >= mpp or spec.kind == "ladder":
                step = finest * spec.mpp / specs[-1].mpp
                seen = step * 2 / spec.step_px if spec.kind == "refiner" else step
                image = network_image(slide, spec.mpp, seen, model.card.white)
                bounds = slide.bounds.scaled(1 / step)
                levels.append(Level(network, spec.mpp, step, image, bounds, spec is not specs[-1]))
        if not levels:
            raise PixelSizeError(f"{slide.source}: too coarse for the model {model.card.name}.")
        return cls(slide, model, tuple(levels))

    def ratio(self, level: int) -> float:
        """How many pixels of `level` lie along one pixel of the level above; 1 for the coarsest."""
        return round(self.levels[max(level - 1, 0)].mpp / self.levels[level].mpp, 9)

    def descend(self, index: Array, start: int, stop: int) -> Array:
        """Map rows or columns of level `start` to their first descendants at the finer `stop`."""
        for level in range(start + 1, stop + 1):
            index = first_child(index, self.ratio(level))
        return index

    def box_at(self, tile: Box, level: int) -> Box:
        """A box of the coarsest level, as the pixels of `level` that descend from it."""
        edges = self.descend(np.array(tile, np.int32), 0, level)
        return Box(*edges.tolist()).clipped(self.levels[level].bounds)

    def tiles(self, side_um: float, area: Box | None = None) -> list[Box]:
        """Boxes of the coarsest level, on a fixed grid, that cover a level-0 area."""
        return self.split(
            (area or self.slide.bounds).scaled(1 / self.levels[0].downsample), side_um
        )

    def split(self, box: Box, side_um: float) -> list[Box]:
        """The tiles, of a fixed grid about `side_um` wide, that a coarsest-level box touches."""
        bounds = self.levels[0].bounds
        # Sides are multiples of 32 µm, so that the edges of small and large tiles line up.
        side_px = max(1, round(32 / self.levels[0].mpp)) * max(1, round(side_um / 32))
        return [cell.clipped(bounds) for cell in box.clipped(bounds).tiles(side_px, side_px)]

    def shares(self, computed_px: dict[Box, list[int]]) -> list[float]:
        """Per level, the share of these tiles' pixels that was computed."""
        return [
            sum(counts[level] for counts in computed_px.values())
            / max(1, sum(self.box_at(tile, level).area for tile in computed_px))
            for level in range(len(self.levels))
        ]

    def on_slide(self, tile: Box) -> Box:
        """A box of the coarsest level in level-0 pixels."""
        return tile.scaled(self.levels[0].downsample).clipped(self.slide.bounds)


def network_image(slide: Slide, mpp: float, downsample: float, white: int | None) -> LazyImage:
    """The slide as a network with pixels of about `mpp` sees it."""
    source = slide.unreduced if mpp <= _COARSEST_DETAILED_MPP else slide
    return BalancedImage.of(source.at(downsample), slide, white)


def snapped_downsample(exact: float) -> float:
    """The nearest power of two if that is close enough, since it needs no resampling."""
    snapped = 2.0 ** round(math.log2(exact))
    return snapped if 1 / _SNAP_FACTOR < snapped / exact < _SNAP_FACTOR else exact
