"""Splits a mask into nuclei by a watershed, for the models that predict no centre votes.

The mask is opened to drop specks, cut at its waists by a watershed on the distance to its edge, and
closed to fill notches.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.pixels import Pixels
from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.cells.tidying import SMALLEST_NUCLEUS_UM2, fill_holes, keep_largest_parts
from napari_radhical.geometry import Box, expand_ranges

_SHALLOWEST_WAIST_UM = 0.4
_SPECK_UM = 0.5


class Splitter:
    """Paints the accepted pixels into a mask, and splits the mask into nuclei.

    It is the counterpart of `CentreVotes`. A tile owns the nuclei whose centroids lie in it.
    """

    def __init__(self, cascade: Cascade, window: Box) -> None:
        self._cascade, self._last = cascade, len(cascade.levels) - 1
        self._window = cascade.box_at(window, self._last)
        self._shares = np.zeros(self._window.shape, np.int16)

    def cast(self, level: int, pixels: Pixels, doubled_share: NDArray[np.int16]) -> None:
        y, x, _ = pixels
        (top, bottom), (left, right) = (
            [np.minimum(self._cascade.descend(at + end, level, self._last), size) for end in (0, 1)]
            for at, size in ((y, self._window.bottom), (x, self._window.right))
        )
        owner = np.repeat(np.arange(len(y), dtype=np.int32), bottom - top)
        pieces = RunLengthMasks(owner, expand_ranges(top, bottom - top), left[owner], right[owner])
        pieces.paint(self._shares, self._window, doubled_share, 1)

    def nuclei_centred_in(self, tile: Box, least_confidence: float) -> RunLengthMasks:
        grid = self._cascade.levels[-1]
        if not self._shares.any():
            return RunLengthMasks.empty()
        labels = _separate(self._shares > 0, grid.mpp)
        area, share_sum = (np.bincount(labels.ravel(), w)[1:] for w in (None, self._shares.ravel()))
        confidence = (
            (share_sum[area > 0] / area[area > 0] / (2 * CERTAIN)).round(3).astype(np.float32)
        )
        found = fill_holes(
            keep_largest_parts(RunLengthMasks.from_labels(labels).moved(self._window))
        )
        if not len(found):
            return found
        shapes = found.measure(grid.mpp)
        is_kept = self._cascade.box_at(tile, self._last).holds(shapes["y"], shapes["x"])
        is_kept &= (shapes["area_um2"] >= SMALLEST_NUCLEUS_UM2) & (confidence >= least_confidence)
        kept = replace(found, confidence=confidence).only(is_kept)
        return kept.scaled(grid.downsample, self._cascade.slide.bounds)


def _separate(mask: NDArray[np.bool_], mpp: float) -> NDArray[np.int32]:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_SPECK_UM / mpp) + 1,) * 2)
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc)
    depth = cv2.distanceTransform(opened, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * np.float32(mpp)
    depth = depth.clip(max=SMALLEST_NUCLEUS_UM2 * 10)  # It is infinite where all is nucleus.
    peaks = local_maxima(reconstruction(depth - _SHALLOWEST_WAIST_UM, depth)) & (opened > 0)
    labels = watershed(-depth, cv2.connectedComponents(peaks.view(np.uint8))[1], mask=opened)
    # Closed after the split, so that a seam between two nuclei is shared out and not bridged.
    notches = cv2.morphologyEx(opened, cv2.MORPH_CLOSE, disc) > opened
    nearby = cv2.dilate(labels.astype(np.float32), disc)
    return np.where(notches, nearby, labels).astype(np.int32)
