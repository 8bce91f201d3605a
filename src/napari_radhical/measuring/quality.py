"""What spoils each small square of a slide: pen, ink, a fold, a hair, debris or graphics."""

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.geometry import Box
from napari_radhical.measuring.points import PointReader, read_mirrored
from napari_radhical.quality.names import ARTEFACTS

_SQUARE_PX = 8  # of the model's image, so about 16 µm
# Leaving out good tissue is a fault too, so a square needs strong evidence in and around it.
_LEAST_PROBABILITY = 0.7
_REACH_SQUARES = 2
# Of those within reach. A clump of black nuclei can look like a spot of ink, or a short fold.
_FEWEST_SQUARES = np.array([{"ink": 7, "fold": 5}.get(name, 2) for name in ARTEFACTS])
_STROKES = [ARTEFACTS.index("pen"), ARTEFACTS.index("hair")]
_GLASS_CONTRAST, _DIMMEST_GLASS = 12, 150


class QualityMeasurer(PointReader):
    """Its squares lie on one lattice, which starts at the slide's corner."""

    @property
    def square_px(self) -> float:
        """The side of a square, in level-0 pixels."""
        return _SQUARE_PX * self.downsample

    def artefacts(self, squares: Box) -> NDArray[np.uint8]:
        """For each of these squares, a place in `quality.names.ARTEFACTS`."""
        wider = squares.grown(_REACH_SQUARES + 1).clipped(self.image.bounds.scaled(1 / _SQUARE_PX))
        codes = np.zeros(squares.shape, np.uint8)
        if not (on_slide := squares.clipped(wider)).area:
            return codes
        rows, columns = np.nonzero(~self._is_bare_glass(wider))
        y, x = (rows + wider.top + 0.5, columns + wider.left + 0.5)
        logits, _ = self.read(y * self.square_px, x * self.square_px)
        chances = np.zeros((*wider.shape, logits.shape[1] - 1), np.float32)
        chances[rows, columns] = logits.softmax(1)[:, 1:].numpy()
        size = (2 * _REACH_SQUARES + 1,) * 2
        around = cv2.boxFilter(chances, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
        kinds = around.argmax(axis=2) + 1
        is_spoilt = chances.sum(axis=2) > _LEAST_PROBABILITY
        is_spoilt &= around.sum(axis=2) > _FEWEST_SQUARES[kinds]
        found = (kinds * is_spoilt).astype(np.uint8)
        # A stroke's soft edge tints the nuclei in the squares beside it too.
        rim = cv2.dilate(found * np.isin(found, _STROKES), np.ones((3, 3), np.uint8))
        codes[on_slide.within(squares)] = np.where(found, found, rim)[on_slide.within(wider)]
        return codes

    def _is_bare_glass(self, squares: Box) -> NDArray[np.bool_]:
        """Bright and even, as seen at half the model's resolution, which is cheaper to read."""
        side_px, image = _SQUARE_PX // 2, self.slide.at(2 * self.downsample)
        rgb = read_mirrored(image, squares.grown(1).scaled(side_px))
        darkest = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
        # A square and its eight neighbours, from the corner of the first.
        window, corners = np.ones((3 * side_px,) * 2, np.uint8), slice(0, -2 * side_px, side_px)
        low, high = (
            extreme(darkest, window, anchor=(0, 0))[corners, corners]
            for extreme in (cv2.erode, cv2.dilate)
        )
        return np.asarray((high - low < _GLASS_CONTRAST) & (low > _DIMMEST_GLASS))
