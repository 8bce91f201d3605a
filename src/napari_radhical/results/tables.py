"""Between NumPy and Arrow by their buffers: the usual calls spend 0.3 s importing pandas."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns
from napari_radhical.geometry import Indices


def open_for_arrow(path: Path, mode: str) -> pa.OSFile:
    """By the name's bytes, since Arrow refuses a name that is not UTF-8 if it is given as text."""
    return pa.OSFile(os.fsencode(path), mode)


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Numbers, or rows of numbers as lists of one length."""
    flat = np.ascontiguousarray(values).ravel()
    kind = pa.from_numpy_dtype(flat.dtype)
    array = pa.Array.from_buffers(kind, len(flat), [None, pa.py_buffer(flat)])
    if values.ndim == 1:
        return array
    return pa.Array.from_buffers(
        pa.list_(kind, values.shape[1]), len(values), [None], children=[array]
    )


def to_lists(values: NDArray[Any], offsets: Indices) -> pa.Array:
    items, buffers = to_arrow(values), [None, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])


def to_table(columns: Columns) -> pa.Table:
    return pa.Table.from_arrays([to_arrow(values) for values in columns.values()], list(columns))


def to_numpy(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_fixed_size_list(array.type):
        return to_numpy(array.flatten()).reshape(-1, array.type.list_size)
    return np.from_dlpack(array)


def to_names(codes: NDArray[np.unsignedinteger], names: list[str]) -> pa.Array:
    """The name of each code."""
    offsets = np.cumsum([0, *(len(name.encode()) for name in names)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer("".join(names).encode())]
    dictionary = pa.Array.from_buffers(pa.string(), len(names), buffers)
    return pa.DictionaryArray.from_arrays(to_arrow(codes), dictionary).dictionary_decode()
