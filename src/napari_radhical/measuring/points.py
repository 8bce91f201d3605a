"""A point model's features at places in a slide. Each depends only on the tissue nearby."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_radhical.cascade.covering import cover
from napari_radhical.cascade.levels import network_image, snapped_downsample
from napari_radhical.geometry import Box
from napari_radhical.networks.point_model import DARKNESS_BYTES, PointModel
from napari_radhical.networks.point_network import interpolated
from napari_radhical.slides.images import LazyImage, Rgb
from napari_radhical.slides.slide import Slide

_CELL_PX = 32
# Few sizes of block, because each new one costs the convolutions a new plan.
_SIDES_PX = (32, 96, 160, 256, 384, 512)


@dataclass(frozen=True, eq=False)
class PointReader:
    """It is safe to call from several threads."""

    model: PointModel
    slide: Slide
    image: LazyImage
    downsample: float  # level-0 pixels of the slide per pixel of `image`

    @classmethod
    def of(cls, slide: Slide, model: PointModel) -> Self:
        # On the cascade's own grid, whose chunks are decoded already.
        step = snapped_downsample(model.network.mpp / slide.analysable_mpp())
        image = network_image(slide, model.network.mpp, step, model.card.white)
        return cls(model, slide, image, step)

    @torch.inference_mode()
    def read(
        self, y: NDArray[np.floating], x: NDArray[np.floating], shapes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs and the features, with a row for each point. Those are in level-0 pixels."""
        head = self.model.network.head
        features = torch.empty(len(x), head.to_logits.in_features)
        if len(features):
            # With the centre of the first pixel at 0.
            rows, columns = (np.maximum(at / self.downsample - 0.5, 0) for at in (y, x))
            for block, some in self._blocks(rows, columns):
                seen = self._seen(block, rows[some] - block.top, columns[some] - block.left)
                features[some] = head(seen, None if shapes is None else shapes[some])
        return head.to_logits(features), features

    def _blocks(
        self, y: NDArray[np.float64], x: NDArray[np.float64]
    ) -> Iterator[tuple[Box, NDArray[np.intp]]]:
        """Boxes of the image that hold all of these points, each with those that it answers for."""
        rows, columns = ((at // _CELL_PX).astype(np.int32) for at in (y, x))
        grid = Box.around(rows, columns)
        rows, columns = rows - grid.top, columns - grid.left
        asked = np.zeros(grid.shape, np.bool_)
        asked[rows, columns] = True
        for cells in cover(asked, _CELL_PX, _SIDES_PX, self.model.network.reaches_px[-1]):
            top, left = (grid.top + cells.top) * _CELL_PX, (grid.left + cells.left) * _CELL_PX
            height, width = (
                next(side for side in _SIDES_PX if side >= count * _CELL_PX)
                for count in cells.shape
            )
            block = Box(top, left, top + height, left + width)
            yield block, np.flatnonzero(cells.holds(rows, columns))

    def _seen(self, block: Box, y: NDArray[np.float64], x: NDArray[np.float64]) -> Tensor:
        """What the head reads at points of a block. No layer is padded, so blocks leave no mark."""
        model, network = self.model, self.model.network
        margin_px = network.reaches_px[-1]
        window = block.grown(margin_px)
        window = window._replace(bottom=window.bottom + 1, right=window.right + 1)
        rgb = read_mirrored(self.image, window)
        maps = torch.from_numpy(cv2.LUT(rgb, DARKNESS_BYTES))[None].permute(0, 3, 1, 2)
        maps = maps / 255 if model.byte_steps is None else maps
        places, first_image = torch.from_numpy(np.stack([y, x])), torch.zeros((), dtype=torch.long)
        seen = []
        for index, layer in enumerate(network.layers):
            maps = model.convolutions[index](maps)
            if layer.is_read:
                left_of_margin_px = margin_px - network.reaches_px[index]
                row, column = (places + left_of_margin_px) / network.strides_px[index]
                values = interpolated(maps, first_image, row, column)
                seen.append(values * model.byte_steps[index] if model.byte_steps else values)
        return torch.cat(seen, 1)


def read_mirrored(image: LazyImage, box: Box) -> Rgb:
    """A field's tissue goes on past its edge, so its mirror image is a better guess than glass."""
    # The last row and column of a reduced image may be partly the white beyond it.
    shape = [max(1, size - 1) for size in image.bounds.shape]
    if box.clipped(Box(0, 0, *shape)) == box:
        return image.read(box)
    rows, columns = (
        np.minimum(at % (2 * size), (-1 - at) % (2 * size))
        for at, size in zip(
            (np.arange(box.top, box.bottom), np.arange(box.left, box.right)), shape, strict=True
        )
    )
    inside = Box.around(rows, columns)
    return image.read(inside).take(rows - inside.top, 0).take(columns - inside.left, 1)
