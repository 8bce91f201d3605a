"""The parameters of scoring, and the file in which a lab keeps them."""

import json
import math
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_serializer, model_validator

from napari_radhical.clinical.markers import Marker
from napari_radhical.files import read_versioned_json, replacing
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.settings import Frozen, ModelName, Settings

PRESET_FORMAT_VERSION = 3
PALEST_FULL_DAB_OD, DARKEST_DAB_OD = 0.75, 2.0  # as scanners show full staining
Triple = tuple[float, float, float]
Brightness = Annotated[float, Field(ge=20, le=255)]
Density = Annotated[float, Field(gt=0, le=2)]


def _unit(vector: Triple) -> Triple:
    length = math.hypot(*vector)
    if min(vector) < 0 or not length:
        raise ValueError("a stain absorbs light: no value may be negative, nor all zero")
    if abs(length - 1) < 1e-3:
        return vector  # Unchanged, so that saving and loading give the same numbers.
    red, green, blue = (round(value / length, 4) for value in vector)
    return red, green, blue


StainVector = Annotated[Triple, AfterValidator(_unit)]


class Stains(Frozen):
    """The colours of bare glass and of the two stains, for use in place of a slide's estimate.

    The defaults are QuPath's.

    Examples
    --------
    >>> score("slide.svs", "er", stains=Stains(white=(240, 240, 240))).summary["stains"]["white"]
    [240.0, 240.0, 240.0]
    """

    white: tuple[Brightness, Brightness, Brightness] = Field(
        (255, 255, 255), title="White", description="Red, green and blue of bare glass."
    )
    haematoxylin: StainVector = Field(
        _unit((0.65, 0.70, 0.29)),
        title="Haematoxylin",
        description="How much red, green and blue the counterstain absorbs.",
    )
    dab: StainVector = Field(
        _unit((0.27, 0.57, 0.78)),
        title="Chromogen",
        description="How much red, green and blue the brown or red stain absorbs.",
    )

    darkest_dab: float = Field(
        DARKEST_DAB_OD,
        ge=PALEST_FULL_DAB_OD,
        le=DARKEST_DAB_OD,
        title="Darkest stain",
        description="How dark this scanner shows full staining. Ki67 is judged against it.",
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if math.dist(self.haematoxylin, self.dab) < 0.1:
            raise ValueError("haematoxylin and DAB are too alike to be told apart")
        return self


class Cutoffs(Frozen):
    """Optical densities of the chromogen, base 10. A cell reaches a grade at its cut-off.

    Examples
    --------
    >>> score("slide.svs", "er", cutoffs=Cutoffs(weak=0.15)).summary["settings"]["cutoffs"]["weak"]
    0.15
    """

    weak: Density = Field(0.2, title="Weak", description="A nucleus is positive from here.")
    moderate: Density = Field(0.4, title="Moderate", description="A nucleus is 2+ from here.")
    strong: Density = Field(0.6, title="Strong", description="A nucleus is 3+ from here.")
    ki67: Density = Field(
        0.25,
        title="Positive",
        description="A nucleus is positive from here, on a scale where the darkest stain is 2.",
    )
    membrane_faint: Density = Field(
        0.03,
        title="Faint",
        description="A stretch of membrane is stained from this density, not counting cytoplasm.",
    )
    membrane_intense: Density = Field(
        0.5, title="Intense", description="A membrane is intense from this density."
    )
    membrane_complete: float = Field(
        0.65,
        ge=0.4,
        le=1,
        title="Complete",
        description="A membrane is complete when this share of the cell's outline is stained.",
    )

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.weak <= self.moderate <= self.strong:
            raise ValueError("the cut-offs must rise from weak to moderate to strong")
        return self


GRADED = ("weak", "moderate", "strong")


def cutoffs_of(marker: Marker) -> tuple[str, ...]:
    """The names of the cut-offs that grade this marker's cells."""
    if marker.is_membranous:
        return "membrane_faint", "membrane_intense", "membrane_complete"
    return GRADED if marker.grades_intensity else ("ki67",)


class ScoreSettings(Settings):
    """How to find cells and grade them. Saved to a file, these are a lab's preset.

    Examples
    --------
    >>> ScoreSettings(cutoffs=Cutoffs(strong=0.7)).save("lab.json")
    >>> ScoreSettings.load("lab.json").cutoffs.strong
    0.7
    """

    model: ModelName = Field("ihc", description=Settings.model_fields["model"].description)
    cutoffs: Cutoffs = Cutoffs()
    stains: Stains | None = Field(None, description="Used in place of each slide's estimate.")

    classifier: TumourClassifier | None = Field(
        None, description="What marks on other slides have taught."
    )

    @field_serializer("device")
    def _any_device(self, device: str) -> str:
        """A device belongs to one computer, and stored settings travel."""
        return "auto"

    def save(self, path: str | Path) -> None:
        """As a lab preset. What a case learnt from one patient's marks is no part of that."""
        is_taught = self.classifier and self.classifier.case_marks_sha256
        kept = self.changed(classifier=None) if is_taught else self
        fields = {"format_version": PRESET_FORMAT_VERSION, **kept.model_dump()}
        with replacing(Path(path)) as scratch:
            scratch.write_text(json.dumps(fields, indent=2) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return read_versioned_json(path, PRESET_FORMAT_VERSION, "a lab preset", cls._from_preset)

    @classmethod
    def _from_preset(cls, fields: dict[str, object]) -> Self:
        return cls.model_validate({k: v for k, v in fields.items() if k != "format_version"})
