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
    """Whether the whole cascade runs there, or only its networks."""
    return device.type == "cuda"


def upload(values: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """From pinned memory, so that the thread can decode on while the copy is under way."""
    if isinstance(values, Tensor):
        return values
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def beside(like: Array, values: Array) -> Array:
    """As the same kind of array as `like`, in the same place."""
    return upload(values, like.device) if isinstance(like, Tensor) else to_host(values)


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
