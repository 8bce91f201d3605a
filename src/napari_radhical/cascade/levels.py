"""A model's levels laid over one slide."""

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

# Models learn at a wider range of scales than this, so such slides need no resampling.
_SNAP_FACTOR = 1.12
# A level that would enlarge the scan by more than this has no new detail to see.
_LARGEST_ENLARGEMENT = 1.45
# Up to here levels are made from level 0. In a file's own 1 µm level, JPEG smears a nucleus's
# colour over its neighbours, which doubled the false nuclei in loose collagen.
_COARSEST_DETAILED_MPP = 1.0


@dataclass(frozen=True, eq=False)
class Level:
    network: Network
    mpp: float  # as the model names it; within 12% of the truth
    downsample: float  # level-0 pixels of the slide per pixel
    image: LazyImage  # what its network sees
    bounds: Box
    has_boundary_class: bool

    @property
    def class_map(self) -> LazyImage | None:
        return (
            ClassMap.of(self.image, self.network) if isinstance(self.network, LadderNet) else None
        )


@dataclass(frozen=True, eq=False)
class Cascade:
    """The levels that a slide is fine enough for, coarse first. The last one decides."""

    slide: Slide
    model: Model
    levels: tuple[Level, ...]

    @classmethod
    def of(cls, slide: Slide, model: Model) -> "Cascade":
        mpp, specs = slide.analysable_mpp(), model.card.levels
        exact = specs[-1].mpp / mpp
        snapped = 2.0 ** round(math.log2(exact))
        finest = snapped if 1 / _SNAP_FACTOR < snapped / exact < _SNAP_FACTOR else exact
        levels = []
        for spec, network in zip(specs, model.networks, strict=False):
            # No coarser level can stand in for a LadderNet.
            if spec.mpp * _LARGEST_ENLARGEMENT >= mpp or spec.kind == "ladder":
                step = finest * spec.mpp / specs[-1].mpp
                seen = step * 2 / spec.step_px if spec.kind == "refiner" else step
                image = (slide.unreduced if spec.mpp <= _COARSEST_DETAILED_MPP else slide).at(seen)
                image = BalancedImage.of(image, slide, model.card.white)
                bounds = slide.bounds.scaled(1 / step)
                levels.append(Level(network, spec.mpp, step, image, bounds, spec is not specs[-1]))
        if not levels:
            raise PixelSizeError(f"{slide.source}: too coarse for the model {model.card.name}.")
        return cls(slide, model, tuple(levels))

    def ratio(self, level: int) -> float:
        """Pixels of `level` along one pixel of the level above; 1 for the coarsest."""
        return round(self.levels[max(level - 1, 0)].mpp / self.levels[level].mpp, 9)

    def descend(self, index: Array, start: int, stop: int) -> Array:
        """The first descendant at level `stop` of rows or columns of level `start`."""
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
        """The cells of that grid which a box of the coarsest level touches."""
        bounds = self.levels[0].bounds
        # Sides that are multiples of 32 µm give grids that nest.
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
