"""Presents images that are read box by box as the lazy arrays that a viewer needs."""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.geometry import Box

if TYPE_CHECKING:
    from dask.array import Array

_COARSEST_SIDE_PX = 1200
_CHUNK_PX = 512


@dataclass(frozen=True)
class BoxArray:
    """An array whose first two axes are computed on demand. It can be sliced, not written."""

    read: Callable[[Box], NDArray[Any]]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    source: Callable[[], Any] | None = None  # gives the result that it shows, for exporting

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> Any:
        keys = [*(key if isinstance(key, tuple) else (key,)), slice(None), slice(None)]
        spans, picks = [], []
        for size, axis_key in zip(self.shape[:2], keys, strict=False):
            wanted = range(size)[slice(None) if axis_key is ... else axis_key]
            span = range(wanted, wanted + 1) if isinstance(wanted, int) else wanted
            spans.append((min(span[0], span[-1]), max(span[0], span[-1]) + 1) if span else (0, 0))
            picks.append(0 if isinstance(wanted, int) else slice(None, None, wanted.step))
        (top, bottom), (left, right) = spans
        return self.read(Box(top, left, bottom, right))[(*picks, *keys[2:-2])]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def as_dask(self) -> "Array":
        import dask.array

        chunks = (_CHUNK_PX, _CHUNK_PX, *self.shape[2:])
        meta = np.empty((0,) * self.ndim, self.dtype)
        name = f"radhical-{uuid.uuid4().hex}"
        return dask.array.from_array(self, chunks, name=name, meta=meta, fancy=False)


def halving_downsamples(bounds: Box) -> list[int]:
    """The downsamples 1, 2, 4 and so on, until the image is about one screenful.

    Steps of 2 keep a viewer's reads small; with steps of 4 one view can need 20 megapixels.
    """
    halvings = max(0, math.ceil(math.log2(max(bounds.shape) / _COARSEST_SIDE_PX)))
    return [2**count for count in range(halvings + 1)]


def rgb_pyramid(
    bounds: Box, reader_at: Callable[[int], Callable[[Box], NDArray[Any]]]
) -> "list[Array]":
    """Lazy RGB images that halve in size. `reader_at` gives the reader of each downsample."""
    return [
        BoxArray(reader_at(step), (*bounds.scaled(1 / step).shape, 3), np.dtype(np.uint8)).as_dask()
        for step in halving_downsamples(bounds)
    ]
