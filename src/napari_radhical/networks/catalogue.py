"""Model files as they can be known without torch: where they are, their cards and their hashes."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import safetensors

from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.networks.card import FORMAT_VERSION, Card
from napari_radhical.networks.point_card import point_model_path, read_point_card
from napari_radhical.settings import Settings

WEIGHTS_DIR = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class ModelFile:
    """One file has one of these, for as long as it is unchanged."""

    path: Path
    card: Card
    sha256: str

    def __hash__(self) -> int:
        return hash(self.sha256)


@cache
def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(WEIGHTS_DIR.glob("*.safetensors"))}


def find_model(name_or_path: str | Path) -> ModelFile:
    path = bundled_models().get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise RadhicalError(
            f"{name_or_path}: no such model. Give the path of a model file, "
            f"or one of: {', '.join(bundled_models())}."
        )
    status = path.stat()
    return _read(path.absolute(), (status.st_mtime_ns, status.st_size))


def model_file_for(settings: Settings, marker: Marker | None = None) -> ModelFile:
    """The settings' model, or its bundled variant for this marker, such as `laddernet-her2`."""
    variant = f"{settings.model}-{marker.key}" if marker else ""
    return find_model(variant if variant in bundled_models() else settings.model)


def type_model_sha256(name_or_path: str) -> str:
    status = (path := point_model_path(name_or_path)).stat()
    return _type_model_sha256(path.absolute(), (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _type_model_sha256(path: Path, file_version: tuple[int, int]) -> str:
    return read_point_card(path)[1]


def damaged_model(path: Path) -> RadhicalError:
    return RadhicalError(
        f"{path}: this is not a napari-radhical model, or it is damaged. Copy it again."
    )


@lru_cache(maxsize=32)
def _read(path: Path, file_version: tuple[int, int]) -> ModelFile:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})["radhical"])
        if fields["format_version"] > FORMAT_VERSION:
            raise RadhicalError(
                f"{path}: this model is from a later version. Upgrade napari-radhical to use it."
            )
        fields.pop("replaces", None)  # Some cards of format 2 list hashes that nothing needs.
        card = Card.model_validate(fields)
        return ModelFile(path, card, hashlib.sha256(path.read_bytes()).hexdigest())
    except OSError as error:
        raise RadhicalError(f"{path}: cannot be read ({error.strerror or error}).") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged_model(path) from error
