"""What the file of a model of cell types says about itself. It needs no torch."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import safetensors
from pydantic import Field, model_validator

from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Frozen

FORMAT_VERSION = 1
CARD_KEY = "radhical_types"
# A folder of its own, so that none is offered as a model that finds nuclei.
_WEIGHTS_DIR = Path(__file__).parents[1] / "networks" / "weights" / "types"


class Layer(NamedTuple):
    """A 3×3 convolution of the network's trunk."""

    width: int
    stride: int
    is_read: bool  # whether the head sees its output


class TypeCard(Frozen):
    format_version: int = FORMAT_VERSION
    name: str
    layers: tuple[Layer, ...] = Field(min_length=1)
    highs: tuple[tuple[float, ...], ...]  # per layer and channel, what a byte of 255 stands for
    training: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_high_per_channel(self) -> Self:
        if list(map(len, self.highs)) != [layer.width for layer in self.layers]:
            raise ValueError("each channel needs a range")
        return self


def bundled_type_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_WEIGHTS_DIR.glob("*.safetensors"))}


def type_model_path(name_or_path: str | Path) -> Path:
    path = bundled_type_models().get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise RadhicalError(
            f"{name_or_path}: no such model of cell types. Give the path of a model file, "
            f"or one of: {', '.join(bundled_type_models())}."
        )
    return path


def damaged(path: Path) -> RadhicalError:
    return RadhicalError(
        f"{path}: this is not a model of cell types, or it is damaged. Copy it again."
    )


def read_type_card(name_or_path: str | Path = "types") -> tuple[TypeCard, str]:
    """The card of a bundled model or of a model file, and the file's SHA-256."""
    path = type_model_path(name_or_path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})[CARD_KEY])
        if fields["format_version"] > FORMAT_VERSION:
            raise RadhicalError(
                f"{path}: this model is from a later version. Upgrade napari-radhical to use it."
            )
        card = TypeCard.model_validate(fields)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path) from error
    return card, hashlib.sha256(path.read_bytes()).hexdigest()
