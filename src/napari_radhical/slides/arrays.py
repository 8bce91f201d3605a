"""Wraps NumPy, Dask or Zarr arrays as the levels of a slide."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_radhical.errors import SlideError
from napari_radhical.geometry import Box
from napari_radhical.slides.slide import Slide
from napari_radhical.slides.stored import Samples, StoredLevel, as_pyramid

_USUAL_CHUNK_PX, _CHUNK_RANGE_PX = 512, range(128, 2049)


def chunk_shape_near(native: Sequence[int]) -> tuple[int, int]:
    """The chunk shape to read in: the store's own, unless that is very small or large.

    Reading by the store's own chunks means that none is decoded twice.
    """
    height, width = (side if side in _CHUNK_RANGE_PX else _USUAL_CHUNK_PX for side in native)
    return height, width


class ArrayLevel(StoredLevel):
    """A pyramid level that is read from an array.

    `axes` has a letter for each of the array's axes: y, x, c for colour, or any other. Of another
    axis, only the first plane is read.
    """

    def __init__(self, array: Any, axes: str) -> None:
        native = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or array.shape
        shape, chunk = ([sizes[axes.index(a)] for a in "yx"] for sizes in (array.shape, native))
        super().__init__(shape[0], shape[1], chunk_shape_near(chunk))
        self._array, self._axes = array, axes

    def samples(self, cell: Box) -> Samples | None:
        top, left, bottom, right = cell.clipped(self.bounds)
        spans = {"y": slice(top, bottom), "x": slice(left, right), "c": slice(0, 4)}
        values = np.asarray(self._array[tuple(spans.get(axis, 0) for axis in self._axes)])
        kept = [axis for axis in self._axes if axis in spans]
        ordered = values.transpose([kept.index(axis) for axis in "yxc" if axis in kept])
        return np.ascontiguousarray(np.atleast_3d(ordered))


def slide_of_arrays(arrays: Sequence[Any], mpp: float | None, name: str) -> Slide:
    """A slide whose levels are these (rows, columns, 3 or 4) arrays, finest first."""
    shape = tuple(arrays[0].shape)
    if shape[2:] not in ((3,), (4,)) or 0 in shape:
        raise SlideError(f"{name}: expected one plane of RGB, but its shape is {shape}.")
    levels = as_pyramid([ArrayLevel(a, "yxc") for a in arrays], arrays[0].dtype != np.uint8)
    return Slide(name, tuple(levels), mpp, "array", has_gaps=shape[2] == 4)
