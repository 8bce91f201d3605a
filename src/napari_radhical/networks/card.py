"""What a model file says about itself. It needs no torch."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from napari_radhical.settings import Frozen, Preset, Thresholds

FORMAT_VERSION = 1
ANSWER_CHANNELS = 4  # two logits and a vote; see `outputs`


class DenseSpec(Frozen):
    """A U-Net's shape. Scales start at half the level's resolution, which quarters the work."""

    kind: Literal["dense"] = "dense"
    mpp: float = Field(gt=0)
    widths: tuple[int, ...] = Field(min_length=1, max_length=5)
    encoder_convs: tuple[int, ...]
    decoder_convs: tuple[int, ...] = ()
    channels: int = Field(ANSWER_CHANNELS, ge=ANSWER_CHANNELS)

    @model_validator(mode="after")
    def _one_count_per_scale(self) -> Self:
        if not len(self.widths) == len(self.encoder_convs) == len(self.decoder_convs) + 1:
            raise ValueError("each scale needs a count of convolutions")
        return self


class RefinerSpec(Frozen):
    """A perceptron that splits each pixel of the level above into four."""

    kind: Literal["refiner"] = "refiner"
    mpp: float = Field(gt=0)
    patch_px: int = Field(ge=2, multiple_of=2)
    hidden: int = Field(gt=0)
    channels: int = Field(ANSWER_CHANNELS, ge=ANSWER_CHANNELS)


LevelSpec = Annotated[DenseSpec | RefinerSpec, Field(discriminator="kind")]


class Card(Frozen):
    format_version: int = FORMAT_VERSION
    name: str
    levels: tuple[LevelSpec, ...] = Field(min_length=1)
    membranes: DenseSpec | None = None  # finds HER2 membranes; it is no level of the cascade
    presets: dict[Preset, Thresholds]
    training: dict[str, Any] = Field(default_factory=dict)
    tuning: dict[str, Any] = Field(default_factory=dict)

    @property
    def specs(self) -> tuple[LevelSpec, ...]:
        """Of every network in the file, in order."""
        return (*self.levels, self.membranes) if self.membranes else self.levels

    @model_validator(mode="after")
    def _levels_fit_together(self) -> Self:
        if self.levels[0].kind == "refiner":
            raise ValueError("the coarsest level has no level to refine")
        for parent, level in pairwise(self.levels):
            if level.mpp >= parent.mpp:
                raise ValueError("levels must run from coarse to fine")
            if level.kind == "refiner" and parent.mpp != 2 * level.mpp:
                raise ValueError("a refiner's pixels must be half the size of the level above")
        return self
