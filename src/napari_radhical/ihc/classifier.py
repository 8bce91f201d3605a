"""What marks have taught about which cells are tumour, as a file that other slides can use."""

import json
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from napari_radhical.cell_types.names import FEATURE_COUNT
from napari_radhical.files import read_versioned_json, replacing
from napari_radhical.settings import Frozen

FORMAT_VERSION = 2
SHAPE_FEATURE_COUNT = 14


class TumourClassifier(Frozen):
    """What marked cells have taught. The Correct panel saves one, and `score` takes it.

    It is a correction to a model of cell types: its weights, times that model's features of a cell,
    and its bias are added to the log odds of tumour. One of format 1 names no model. It decides
    alone, from 14 features of the cells' shapes and neighbourhoods.

    Examples
    --------
    >>> result = score("slide.svs", "er").marked(tumour=[1, 2], other=[3])
    >>> result.classifier.save("tumour.json")
    >>> again = score("er.svs", "er", classifier=TumourClassifier.load("tumour.json"))
    """

    format_version: int = FORMAT_VERSION
    weights: tuple[float, ...]
    bias: float
    type_model_sha256: str | None = Field(None, description="Of the model that it corrects.")
    case_marks_sha256: str | None = Field(None, description="If a case learnt it from its images.")

    @model_validator(mode="after")
    def _has_a_weight_for_each_feature(self) -> Self:
        count = FEATURE_COUNT if self.type_model_sha256 else SHAPE_FEATURE_COUNT
        if len(self.weights) != count:
            raise ValueError(f"it needs {count} weights")
        return self

    def save(self, path: str | Path) -> None:
        fields = self.model_dump(exclude={"case_marks_sha256"}, exclude_none=True)
        with replacing(Path(path)) as scratch:
            scratch.write_text(json.dumps(fields, indent=2) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return read_versioned_json(path, FORMAT_VERSION, "a tumour classifier", cls.model_validate)
