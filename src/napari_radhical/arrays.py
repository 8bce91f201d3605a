"""Array operations that work alike on NumPy arrays (faster on a CPU) and torch tensors (a GPU).

The engine keeps to calls that both libraries spell alike. Those that differ are here. torch is
imported only when one of its tensors is met, so code that reads results never loads it.
"""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any


def _is_tensor(array: Array) -> bool:
    return not isinstance(array, np.ndarray | np.generic)


def namespace(array: Array) -> Any:
    """The library that an array belongs to: `numpy` or `torch`."""
    return import_module("torch") if _is_tensor(array) else np


def to_host(array: Array) -> NDArray[Any]:
    """The values as a NumPy array, copied from the GPU if they are there."""
    return array.cpu().numpy() if _is_tensor(array) else np.asarray(array)


def cast(array: Array, dtype: str) -> Array:
    xp = namespace(array)
    return xp.asarray(array, dtype=getattr(xp, dtype), device=array.device)


def arange(like: Array, count: int) -> Array:
    """The integers 0 to `count - 1`, in the same library and on the same device as `like`."""
    xp = namespace(like)
    return xp.arange(count, dtype=xp.int32, device=like.device)


def nonzero(mask: Array) -> Array:
    """The indices of the true entries of the flattened mask."""
    return mask.ravel().nonzero()[:, 0] if _is_tensor(mask) else np.flatnonzero(mask)


def add_at(totals: Array, index: Array, amount: int) -> None:
    """Add `amount` to `totals` at each index, once for each time that the index occurs."""
    if _is_tensor(totals):
        totals.index_add_(0, index, totals.new_full((1,), amount).expand(len(index)))
    else:
        np.add.at(totals, index, totals.dtype.type(amount))


def in_order(values: Array) -> Array:
    return values.sort().values if _is_tensor(values) else np.sort(values)


def first_child(index: Array, ratio: float) -> Array:
    """On a grid `ratio` times finer, the first pixel whose centre is in or past pixel `index`."""
    if ratio == int(ratio):
        return index * int(ratio)
    return cast(namespace(index).ceil(cast(index, "float64") * ratio - 0.5), "int32")
