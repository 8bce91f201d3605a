"""A model of cell types: its network and its card, stored together in one safetensors file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from napari_radhical.cell_types.card import (
    CARD_KEY,
    TypeCard,
    damaged,
    read_type_card,
    type_model_path,
)
from napari_radhical.files import replacing
from napari_radhical.networks import integer
from napari_radhical.networks.fused import Chain
from napari_radhical.networks.integer import Coding, IntegerLayer
from napari_radhical.networks.model import weights_sha256
from napari_radhical.networks.type_network import TypeNetwork, darkness

DARKNESS_BYTES = np.asarray((255 * darkness(torch.arange(256.0))).round().numpy(), np.uint8)


@dataclass(frozen=True, eq=False)
class TypeModel:
    """Ready to run, on the CPU."""

    card: TypeCard
    network: TypeNetwork
    sha256: str
    convolutions: Sequence[Callable[[Tensor], Tensor]]
    byte_steps: Sequence[Tensor] | None  # of each layer's channels, if the trunk works in bytes

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def arithmetic(self) -> str:
        return "cpu float32" if self.byte_steps is None else "cpu int8"


def save_type_model(card: TypeCard, network: TypeNetwork, path: Path) -> None:
    weights = {name: value.float().contiguous() for name, value in network.state_dict().items()}
    with replacing(path) as scratch:
        metadata = {CARD_KEY: card.model_dump_json(), "sha256": weights_sha256(weights)}
        scratch.write_bytes(safetensors.torch.save(weights, metadata))


def load_type_model(name_or_path: str | Path = "types", full_precision: bool = False) -> TypeModel:
    """A bundled model by name, or a model file. Loading the same one again is free."""
    path = type_model_path(name_or_path)
    status = path.stat()
    return _load(path.absolute(), (status.st_mtime_ns, status.st_size), full_precision)


@lru_cache(maxsize=4)
def _load(path: Path, file_version: tuple[int, int], full_precision: bool) -> TypeModel:
    card, sha256 = read_type_card(path)
    try:
        network = _network(path, card)
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise damaged(path) from error
    convs = [unit.conv for unit in network.trunk]
    if full_precision or not integer.is_supported():
        chains = [Chain([conv], relu_last=True) for conv in convs]
        return TypeModel(card, network, sha256, chains, None)
    highs = [torch.ones(3), *map(torch.tensor, card.highs)]
    codings = [Coding.spanning(0 * high, high) for high in highs]
    layers = list(map(IntegerLayer, convs, codings, codings[1:]))
    return TypeModel(card, network, sha256, layers, [coding.step for coding in codings[1:]])


def _network(path: Path, card: TypeCard) -> TypeNetwork:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    weights = safetensors.torch.load_file(path)
    if metadata["sha256"] != weights_sha256(weights):
        raise ValueError("the weights have changed")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("a weight is not a number")
    network = TypeNetwork(card.layers)
    network.load_state_dict(weights)
    return network.eval().requires_grad_(False)
