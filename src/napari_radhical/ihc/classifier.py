"""A linear classifier of tumour cells, small enough to learn from a few marks at every click."""

import json
from pathlib import Path
from typing import Self

from pydantic import Field

from napari_radhical.files import read_versioned_json, replacing
from napari_radhical.settings import Frozen

FORMAT_VERSION = 1
FEATURE_COUNT = 14


class TumourClassifier(Frozen):
    """A cell is tumour when its features, weighted, and the bias add up to more than 0."""

    format_version: int = FORMAT_VERSION
    weights: tuple[float, ...] = Field(min_length=FEATURE_COUNT, max_length=FEATURE_COUNT)
    bias: float

    def save(self, path: str | Path) -> None:
        with replacing(Path(path)) as scratch:
            scratch.write_text(json.dumps(self.model_dump(), indent=2) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return read_versioned_json(path, FORMAT_VERSION, "a tumour classifier", cls.model_validate)
