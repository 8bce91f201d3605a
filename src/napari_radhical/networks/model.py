"""A model: one network per level and a card, stored together in one safetensors file."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from napari_radhical.clinical.markers import Marker
from napari_radhical.files import replacing
from napari_radhical.networks import integer
from napari_radhical.networks.card import Card
from napari_radhical.networks.catalogue import ModelFile, damaged_model, find_model, model_file_for
from napari_radhical.networks.dense import DenseNetwork
from napari_radhical.networks.devices import choose_device, fastest_dtype
from napari_radhical.networks.ladder import LadderNet
from napari_radhical.networks.patch import IntensityNetwork, PatchNetwork
from napari_radhical.networks.refiner import Refiner
from napari_radhical.settings import Settings

Network = DenseNetwork | Refiner | PatchNetwork | LadderNet | IntensityNetwork
_NETWORK_OF_KIND: dict[str, Callable[[Any], Network]] = {
    "dense": DenseNetwork,
    "patch": PatchNetwork,
    "ladder": LadderNet,
    "intensity": IntensityNetwork,
}


@dataclass(frozen=True, eq=False)
class Model:
    """Networks that are ready to run, in the order of `card.specs`."""

    card: Card
    networks: tuple[Network, ...]
    device: torch.device
    arithmetic: str
    sha256: str

    @property
    def membrane_network(self) -> DenseNetwork | None:
        last = self.networks[-1]
        return last if self.card.membranes and isinstance(last, DenseNetwork) else None


def build_networks(card: Card) -> tuple[Network, ...]:
    networks: list[Network] = []
    for spec in card.specs:
        if spec.kind == "refiner":
            assert isinstance(networks[-1], DenseNetwork | Refiner)
            networks.append(Refiner(spec, networks[-1].channels))
        else:
            networks.append(_NETWORK_OF_KIND[spec.kind](spec))
    return tuple(networks)


def save_model(card: Card, networks: tuple[Network, ...], path: Path) -> None:
    weights = {
        k: v.cpu().float().contiguous() for k, v in nn.ModuleList(networks).state_dict().items()
    }
    with replacing(path) as scratch:
        metadata = {"radhical": card.model_dump_json(), "sha256": weights_sha256(weights)}
        scratch.write_bytes(safetensors.torch.save(weights, metadata))


def weights_sha256(weights: dict[str, torch.Tensor]) -> str:
    """safetensors has no checksum, and a model with a few bytes changed would still run."""
    return hashlib.sha256(
        b"".join(weights[n].numpy().tobytes() for n in sorted(weights))
    ).hexdigest()


def load_model(
    name_or_path: str | Path = "he", device: str = "auto", full_precision: bool = False
) -> Model:
    """Load a model's networks. Loading the same one again is free.

    Parameters
    ----------
    name_or_path
        A bundled model's name, or the path of a model file.
    device
        `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
    full_precision
        Use 32-bit arithmetic even where fewer bits are faster.

    Examples
    --------
    >>> [level.mpp for level in load_model("he").card.levels]
    [4.0, 1.0, 0.5, 0.25]
    """
    return _load(find_model(name_or_path), choose_device(device), full_precision)


def model_for(settings: Settings, marker: Marker | None = None) -> Model:
    file = model_file_for(settings, marker)
    return _load(file, choose_device(settings.device), settings.full_precision)


@lru_cache(maxsize=8)
def _load(file: ModelFile, device: torch.device, full_precision: bool) -> Model:
    card = file.card
    try:
        with safetensors.safe_open(file.path, "pt") as opened:
            metadata = opened.metadata() or {}
        networks = build_networks(card)
        together = nn.ModuleList(networks)
        weights = safetensors.torch.load_file(file.path)
        if metadata.get("sha256", (digest := weights_sha256(weights))) != digest:
            raise ValueError("the weights have changed")
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("a weight is not a number")
        together.load_state_dict(weights)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged_model(file.path) from error
    prepare(together, device).eval().requires_grad_(False)
    dtype = torch.float32 if full_precision else fastest_dtype(device)
    in_bytes = (
        card.ranges and device.type == "cpu" and not full_precision and integer.is_supported()
    )
    for number, network in enumerate(networks):
        if in_bytes and number in card.ranges and isinstance(network, DenseNetwork):
            network.shortcut = integer.IntegerNetwork(network, card.ranges[number], dtype)
        network.set_precision(dtype)
    if device.type == "cuda":  # Tiles run on streams that would not wait for these weights.
        torch.cuda.synchronize(device)
    arithmetic = f"{device.type} {'int8' if in_bytes else str(dtype).removeprefix('torch.')}"
    return Model(card, networks, device, arithmetic, file.sha256)


def prepare(networks: nn.ModuleList, device: torch.device) -> nn.ModuleList:
    """Move to the device, in the memory layout that convolves fastest."""
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return networks
