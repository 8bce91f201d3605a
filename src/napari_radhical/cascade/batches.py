"""How much a network is given at once. It is halved whenever a device runs out of memory."""

import threading
from typing import NamedTuple

import torch

from napari_radhical.errors import RadhicalError


class Batch(NamedTuple):
    """The size of one call to each kind of network."""

    # The sides that a dense network's input may have. They are few, as each costs a compilation.
    block_sides_px: tuple[int, ...]
    refiner_rows: int  # parent pixels per call to a refiner
    patch_rows: int  # patches per call to a patch network


# On a CPU a block's activations should stay in the cache. A GPU takes a tile whole.
_CPU = Batch((32, 96, 176, 272, 544), 8192, 64)
_GPU = Batch((96, 272, 576, 1088), 1 << 20, 4096)
_shrunk: dict[torch.device, Batch] = {}
_lock = threading.Lock()


def batch_for(device: torch.device) -> Batch:
    return _shrunk.get(device) or (_CPU if device.type == "cpu" else _GPU)


def halve(failed: Batch, device: torch.device) -> None:
    """Shrink the device's batch size after `failed` ran out of memory.

    It shrinks only once, however many threads have just failed with that size.
    """
    if len(failed.block_sides_px) == 1:
        raise RadhicalError(
            f"The device {device} is out of memory, even for the smallest batch. "
            "Close other programs, or use --device cpu."
        )
    with _lock:
        if batch_for(device) == failed:
            rows = (max(1, count // 2) for count in (failed.refiner_rows, failed.patch_rows))
            _shrunk[device] = Batch(failed.block_sides_px[:-1], *rows)
    torch.cuda.empty_cache()
