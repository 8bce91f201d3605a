"""One engine for two kinds of array: NumPy's on a CPU, where they are faster, and torch's on a GPU.

The engine keeps to calls that both libraries spell alike. Those that differ are here.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = Any
_threads = threading.local()


def keeps_pixels(device: torch.device) -> bool:
    """Whether the whole cascade runs there, or only its networks."""
    return device.type == "cuda"


def namespace(array: Array) -> Any:
    return torch if isinstance(array, Tensor) else np


def upload(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """From pinned memory, so that the thread can decode on while the copy is under way."""
    if isinstance(values, Tensor):
        return values
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_host(array: Array) -> NDArray[Any]:
    return array.cpu().numpy() if isinstance(array, Tensor) else np.asarray(array)


def beside(like: Array, values: Array) -> Array:
    """As the same kind of array as `like`, in the same place."""
    return upload(values, like.device) if isinstance(like, Tensor) else to_host(values)


def cast(array: Array, dtype: str) -> Array:
    xp = namespace(array)
    return xp.asarray(array, dtype=getattr(xp, dtype), device=array.device)


def arange(like: Array, count: int) -> Array:
    xp = namespace(like)
    return xp.arange(count, dtype=xp.int32, device=like.device)


def nonzero(mask: Array) -> Array:
    return mask.ravel().nonzero()[:, 0] if isinstance(mask, Tensor) else np.flatnonzero(mask)


def add_at(totals: Array, index: Array, amount: int) -> None:
    """Each time that an index occurs."""
    if isinstance(totals, Tensor):
        totals.index_add_(0, index, totals.new_full((1,), amount).expand(len(index)))
    else:
        np.add.at(totals, index, totals.dtype.type(amount))


def in_order(values: Array) -> Array:
    return values.sort().values if isinstance(values, Tensor) else np.sort(values)


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """A thread that waits for its tile then waits for no other's, and copies overlap with work."""
    if device.type != "cuda":
        yield
        return
    streams = _threads.__dict__.setdefault("streams", {})
    if device not in streams:
        streams[device] = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    with torch.cuda.stream(streams[device]):
        yield
