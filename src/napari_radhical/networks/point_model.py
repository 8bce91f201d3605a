"""A point model: its network and its card, stored together in one safetensors file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from napari_radhical.files import replacing
from napari_radhical.networks import integer
from napari_radhical.networks.fused import Chain
from napari_radhical.networks.integer import Coding, IntegerLayer
from napari_radhical.networks.model import weights_sha256
from napari_radhical.networks.point_card import (
    CARD_KEY,
    Kind,
    PointCard,
    damaged,
    point_model_path,
    read_point_card,
)
from napari_radhical.networks.point_network import PointNetwork, darkness

DARKNESS_BYTES = np.asarray((255 * darkness(torch.arange(256.0))).round().numpy(), np.uint8)


@dataclass(frozen=True, eq=False)
class PointModel:
    """Ready to run, on the CPU."""

    card: PointCard
    network: PointNetwork
    sha256: str
    convolutions: Sequence[Callable[[Tensor], Tensor]]
    byte_steps: Sequence[Tensor] | None  # of each layer's channels, if the trunk works in bytes

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def arithmetic(self) -> str:
        return "cpu float32" if self.byte_steps is None else "cpu int8"


def save_point_model(card: PointCard, network: PointNetwork, path: Path) -> None:
    weights = {
        name: value.float().cpu().contiguous() for name, value in network.state_dict().items()
    }
    with replacing(path) as scratch:
        metadata = {CARD_KEY: card.model_dump_json(), "sha256": weights_sha256(weights)}
        scratch.write_bytes(safetensors.torch.save(weights, metadata))


def load_point_model(
    kind: Kind, path: str | Path | None = None, full_precision: bool = False
) -> PointModel:
    """The bundled model of a kind, or a file of that kind. Loading the same one again is free."""
    status = (file := point_model_path(path or kind, kind)).stat()
    return _load(file.absolute(), kind, (status.st_mtime_ns, status.st_size), full_precision)


def load_type_model(name_or_path: str | Path = "types", full_precision: bool = False) -> PointModel:
    return load_point_model("types", name_or_path, full_precision)


@lru_cache(maxsize=8)
def _load(
    path: Path, kind: Kind, file_version: tuple[int, int], full_precision: bool
) -> PointModel:
    card, sha256 = read_point_card(path, kind)
    try:
        network = _network(path, card)
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError) as error:
        raise damaged(path, kind) from error
    convs = [unit.conv for unit in network.trunk]
    if full_precision or not integer.is_supported():
        chains = [Chain([conv], relu_last=True) for conv in convs]
        return PointModel(card, network, sha256, chains, None)
    highs = [torch.ones(3), *map(torch.tensor, card.highs)]
    codings = [Coding.spanning(0 * high, high) for high in highs]
    layers = list(map(IntegerLayer, convs, codings, codings[1:]))
    return PointModel(card, network, sha256, layers, [coding.step for coding in codings[1:]])


def _network(path: Path, card: PointCard) -> PointNetwork:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    weights = safetensors.torch.load_file(path)
    if metadata["sha256"] != weights_sha256(weights):
        raise ValueError("the weights have changed")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("a weight is not a number")
    network = PointNetwork(card.layers, card.kind)
    network.load_state_dict(weights)
    return network.eval().requires_grad_(False)
