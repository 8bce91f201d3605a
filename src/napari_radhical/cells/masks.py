"""Nuclei as run-length masks, whose memory grows with the nuclei and not with the slide."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.arrays import first_child
from napari_radhical.geometry import Box, Indices, expand_ranges

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class RunLengthMasks:
    """The filled masks of many nuclei, as horizontal runs of pixels.

    Run `i` covers columns `left[i]` to `right[i]` of row `y[i]`, and belongs to nucleus number
    `owner[i]`. Runs are sorted by owner, row and column. Owners count from 0, with none missing.
    """

    owner: Indices
    y: Indices
    left: Indices
    right: Indices  # one past the run's last pixel
    confidence: NDArray[np.float32] | None = None  # per nucleus, where a model found them

    @classmethod
    def empty(cls) -> "RunLengthMasks":
        return cls(*np.empty((4, 0), np.int32))

    @classmethod
    def joined(cls, parts: "list[RunLengthMasks]") -> "RunLengthMasks":
        """The nuclei of all the parts, numbered in order. Their confidence is not kept."""
        if not parts:
            return cls.empty()
        firsts = np.cumsum([0, *map(len, parts)], dtype=np.int32)
        owner = np.concatenate(
            [part.owner + first for part, first in zip(parts, firsts, strict=False)]
        )
        return cls(
            owner, *(np.concatenate([getattr(p, n) for p in parts]) for n in ("y", "left", "right"))
        )

    @classmethod
    def from_labels(cls, labels: NDArray[np.integer]) -> "RunLengthMasks":
        """The nuclei of a label image, in the order of their ids."""
        padded = np.pad(labels, ((0, 0), (1, 1)))
        y, x = np.array(np.nonzero(padded[:, 1:] != padded[:, :-1]), np.int32)
        ids = padded[y, x + 1]
        starts = np.flatnonzero(ids)
        starts = starts[np.argsort(ids[starts], kind="stable")]
        return cls(ids[starts].astype(np.int32), y[starts], x[starts], x[starts + 1]).renumbered()

    def __len__(self) -> int:
        """The number of nuclei."""
        return int(self.owner[-1]) + 1 if len(self.owner) else 0

    @cached_property
    def first_runs(self) -> Indices:
        """The index of each nucleus's first run, followed by the total number of runs."""
        return np.searchsorted(self.owner, np.arange(len(self) + 1)).astype(np.int32)

    def runs(self, index: NDArray[np.bool_] | NDArray[np.integer]) -> "RunLengthMasks":
        """The selected runs. Owners keep their numbers, which may leave gaps; see `renumbered`."""
        return RunLengthMasks(
            self.owner[index], self.y[index], self.left[index], self.right[index], self.confidence
        )

    def renumbered(self) -> "RunLengthMasks":
        """The same runs, with their owners numbered from 0 again and no gaps."""
        is_new = np.diff(self.owner, prepend=self.owner[:1]) != 0
        confidence = None if self.confidence is None else self.confidence[np.unique(self.owner)]
        return RunLengthMasks(
            np.cumsum(is_new, dtype=np.int32), self.y, self.left, self.right, confidence
        )

    def only(self, wanted: NDArray[np.bool_]) -> "RunLengthMasks":
        """The nuclei for which `wanted` is true."""
        return self.runs(wanted[self.owner]).renumbered()

    def moved(self, to: Box) -> "RunLengthMasks":
        """The masks shifted by the top left corner of `to`: from a crop's pixels to the image's."""
        return replace(
            self, y=self.y + to.top, left=self.left + to.left, right=self.right + to.left
        )

    def pixels(self) -> tuple[Indices, Indices, Indices]:
        """The owner, row and column of every pixel of every nucleus."""
        lengths = self.right - self.left
        return self.owner.repeat(lengths), self.y.repeat(lengths), expand_ranges(self.left, lengths)

    def areas_px(self) -> NDArray[np.float64]:
        return self._total(self.right - self.left)

    def scaled(self, factor: float, bounds: Box) -> "RunLengthMasks":
        """The masks on a grid `factor` times finer, by nearest neighbour, clipped to `bounds`."""
        if factor == 1:
            return self
        masks = self.resampled(factor, bounds)
        return masks.runs(np.lexsort((masks.left, masks.y, masks.owner))).renumbered()

    def paint(self, canvas: NDArray[Any], box: Box, values: NDArray[Any], downsample: int) -> None:
        """Fill nucleus `i` with `values[i]` on `canvas`, in place.

        The canvas shows `box` of a grid that is `downsample` times coarser than the masks'.
        """
        near = box.scaled(downsample)
        visible = self.runs(
            (self.y >= near.top) & (self.y < near.bottom) & (self.left < near.right)
        )
        visible = visible.resampled(1 / downsample, box)
        lengths = visible.right - visible.left
        starts = (visible.y - box.top) * box.shape[1] + (visible.left - box.left)
        canvas.ravel()[expand_ranges(starts, lengths)] = np.repeat(values[visible.owner], lengths)

    def measure(self, mpp: float) -> Columns:
        """Each nucleus's centroid, area, axes, angle, confidence and bounding box, as columns.

        The axes are those of the ellipse with the same second moments. Centroids count from the
        slide's corner, so the first pixel's centre is (0.5, 0.5).
        """
        lengths = (self.right - self.left).astype(np.float64)
        area = self.areas_px()
        mid_x, mid_y = (self.left + self.right) / 2, self.y + 0.5
        x, y = self._total(lengths * mid_x) / area, self._total(lengths * mid_y) / area
        dx, dy = mid_x - x[self.owner], mid_y - y[self.owner]
        xx = self._total(lengths * (dx**2 + lengths**2 / 12)) / area
        yy = self._total(lengths * (dy**2 + 1 / 12)) / area
        xy = self._total(lengths * dx * dy) / area
        half_gap = np.hypot((xx - yy) / 2, xy)
        return {
            "x": x.round(2),
            "y": y.round(2),
            "area_um2": (area * mpp**2).round(2),
            "length_um": (4 * mpp * np.sqrt((xx + yy) / 2 + half_gap)).round(2),
            "width_um": (4 * mpp * np.sqrt((xx + yy) / 2 - half_gap)).round(2),
            "angle_deg": np.degrees(np.arctan2(2 * xy, xx - yy) / 2).round(1),
            "confidence": np.ones(len(self), np.float32)
            if self.confidence is None
            else self.confidence,
            **dict(zip(Box._fields, self.extents(), strict=True)),
        }

    def extents(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Each nucleus's top, left, bottom and right."""
        firsts, ends = self.first_runs[:-1], self.first_runs[1:]
        left = np.minimum.reduceat(self.left, firsts)
        right = np.maximum.reduceat(self.right, firsts)
        return self.y[firsts], left, self.y[ends - 1] + 1, right

    def resampled(self, factor: float, bounds: Box) -> "RunLengthMasks":
        """Like `scaled`, but unsorted, and a nucleus that vanishes keeps its number."""
        top, bottom = (first_child(y, factor).clip(*bounds[::2]) for y in (self.y, self.y + 1))
        left, right = (first_child(x, factor).clip(*bounds[1::2]) for x in (self.left, self.right))
        rows = np.where(right > left, bottom - top, 0)
        owner, left, right = (np.repeat(values, rows) for values in (self.owner, left, right))
        return RunLengthMasks(owner, expand_ranges(top, rows), left, right, self.confidence)

    def _total(self, per_run: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(self.owner, per_run, len(self)).astype(np.float64)
