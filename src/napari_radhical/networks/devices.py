"""Choosing where the networks run."""

import torch

from napari_radhical.errors import RadhicalError


def available_devices() -> list[str]:
    """Best first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(name: str = "auto") -> torch.device:
    available = available_devices()
    chosen = {"auto": available[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in available:
        raise RadhicalError(
            f"The device {name!r} is not available here. Use auto, or: {', '.join(available)}."
        )
    return torch.device(chosen)
