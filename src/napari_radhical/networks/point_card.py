"""What the file of a point model says about itself. It needs no torch.

A point model answers a question about given places in a slide: a nucleus's type, where its stain
lies, or what spoils the tissue there.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import safetensors
from pydantic import Field, model_validator

from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Frozen

FORMAT_VERSION = 2
CARD_KEY = "radhical_types"
Kind = Literal["types", "stain", "quality"]  # Each is also the name of its bundled model.
_SUBJECTS: dict[Kind, str] = {"types": "cell types", "stain": "stain", "quality": "quality"}
_FORMAT_1_WHITE = 240
# A folder of its own, so that none is offered as a model that finds nuclei.
_WEIGHTS_DIR = Path(__file__).parent / "weights" / "points"


class Layer(NamedTuple):
    """A 3×3 convolution of the network's trunk."""

    width: int
    stride: int
    is_read: bool  # whether the head sees its output


class PointCard(Frozen):
    format_version: int = FORMAT_VERSION
    name: str
    kind: Kind = "types"
    white: int | None = Field(None, gt=0, le=255)  # Each slide's glass is brought to this grey.
    layers: tuple[Layer, ...] = Field(min_length=1)
    highs: tuple[tuple[float, ...], ...]  # per layer and channel, what a byte of 255 stands for
    training: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_high_per_channel(self) -> Self:
        if list(map(len, self.highs)) != [layer.width for layer in self.layers]:
            raise ValueError("each channel needs a range")
        return self


def bundled_type_models() -> dict[str, Path]:
    return {"types": point_model_path("types")}


def point_model_path(name_or_path: str | Path, kind: Kind = "types") -> Path:
    path = _WEIGHTS_DIR / f"{kind}.safetensors" if name_or_path == kind else Path(name_or_path)
    if not path.is_file():
        raise RadhicalError(
            f"{name_or_path}: no such model of {_SUBJECTS[kind]}. Give the path of a model file, "
            f"or one of: {kind}."
        )
    return path


def damaged(path: Path, kind: Kind) -> RadhicalError:
    return RadhicalError(
        f"{path}: this is not a model of {_SUBJECTS[kind]}, or it is damaged. Copy it again."
    )


def read_point_card(name_or_path: str | Path, kind: Kind = "types") -> tuple[PointCard, str]:
    """The card of a bundled model or of a model file, and the file's SHA-256."""
    path = point_model_path(name_or_path, kind)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})[CARD_KEY])
        if fields["format_version"] > FORMAT_VERSION:
            raise RadhicalError(
                f"{path}: this model is from a later version. Upgrade napari-radhical to use it."
            )
        if fields["format_version"] == 1:
            fields["white"] = _FORMAT_1_WHITE
        card = PointCard.model_validate(fields)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, kind) from error
    if card.kind != kind:
        raise damaged(path, kind)
    return card, hashlib.sha256(path.read_bytes()).hexdigest()
