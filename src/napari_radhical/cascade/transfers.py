"""Moving arrays between the computer's memory and the device that runs the networks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_radhical.arrays import Array, to_host

_threads = threading.local()


def keeps_pixels(device: torch.device) -> bool:
    """Whether the lists of pixels stay on this device too. If not, only networks run there."""
    return device.type == "cuda"


def upload(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """The values as a tensor on the device. A tensor is returned as it is.

    Copies to CUDA go through pinned memory, so that the thread can work on while they are made.
    """
    if isinstance(values, Tensor):
        return values
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def beside(like: Array, values: Array) -> Array:
    """`values` as the same kind of array as `like` (NumPy or torch), on the same device."""
    return upload(values, like.device) if isinstance(like, Tensor) else to_host(values)


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Run the block on a CUDA stream that belongs to this thread. Other devices need none.

    A thread then waits only for its own tile, and its copies overlap with other threads' work.
    """
    if device.type != "cuda":
        yield
        return
    streams = _threads.__dict__.setdefault("streams", {})
    if device not in streams:
        streams[device] = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    with torch.cuda.stream(streams[device]):
        yield
