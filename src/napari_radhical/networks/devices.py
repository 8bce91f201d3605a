"""Choosing where the networks run."""

import torch

from napari_radhical.errors import RadhicalError


def available_devices() -> list[str]:
    """The names of the devices that torch can use here, fastest first."""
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


def cpu_has(feature: str) -> bool:
    """Whether the CPU has an instruction set, such as `avx2`.

    An older torch cannot tell. Then the answer is no, which leads to full precision and is safe.
    """
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get(feature))


def fastest_dtype(device: torch.device) -> torch.dtype:
    """The float type to run networks in: a 16-bit one only where the hardware is built for it.

    There, half precision doubles the speed of convolution.
    """
    if device.type == "cpu":
        return torch.bfloat16 if cpu_has("avx512_bf16") else torch.float32
    return torch.float16 if device.type == "cuda" else torch.float32


def half_precision(device: torch.device) -> torch.autocast:
    """An autocast context for training: bfloat16 where that is fast, and otherwise no change.

    Unlike float16, bfloat16 needs no scaling of the loss.
    """
    is_fast = fastest_dtype(device) != torch.float32
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, is_fast)
