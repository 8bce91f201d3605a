"""What a model file says about itself. It needs no torch."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from napari_radhical.errors import RadhicalError
from napari_radhical.settings import Frozen, Preset, Settings, Thresholds

FORMAT_VERSION = 2
MEMBRANE = "membrane"  # the one class, beside the background, that is no nucleus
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
    patch_px: int = Field(ge=1)
    colours: Literal["own", "parent"] = "own"  # the level whose pixels the patch is made of
    hidden: int = Field(gt=0)
    channels: int = Field(ANSWER_CHANNELS, ge=ANSWER_CHANNELS)

    @property
    def step_px(self) -> int:
        """From one parent's patch to the next one's."""
        return 2 if self.colours == "own" else 1

    @model_validator(mode="after")
    def _centred(self) -> Self:
        if (self.patch_px - self.step_px) % 2:
            raise ValueError("a patch of its own colours has an even side; of its parent's, an odd")
        return self


class PatchSpec(Frozen):
    """The RADHicaL paper's network, run on one patch per pixel."""

    kind: Literal["patch"] = "patch"
    mpp: float = Field(gt=0)
    class_count: Literal[2, 3] = 3


class LadderSpec(Frozen):
    """The IHC paper's network. A `plain` one is a single U-Net with the usual skips alone."""

    kind: Literal["ladder"] = "ladder"
    mpp: float = Field(gt=0)
    classes: tuple[str, ...] = Field(min_length=2)  # the background first
    widths: tuple[int, ...] = Field((16, 32, 64, 128), min_length=2, max_length=5)
    plain: bool = False


class IntensitySpec(Frozen):
    kind: Literal["intensity"] = "intensity"
    mpp: float = Field(gt=0)
    patch_px: int = Field(40, ge=16, multiple_of=2)


LevelSpec = Annotated[DenseSpec | RefinerSpec | PatchSpec | LadderSpec, Field(discriminator="kind")]
# By layer, the lowest and the highest activation of each channel.
Ranges = dict[str, tuple[tuple[float, ...], tuple[float, ...]]]
Method = Literal["default", "paper", "laddernet", "unet"]


class Card(Frozen):
    """A model's networks, its tuned thresholds, and how it was trained."""

    format_version: int = FORMAT_VERSION
    name: str
    levels: tuple[LevelSpec, ...] = Field(min_length=1)
    membranes: DenseSpec | None = None  # finds HER2 membranes; it is no level of the cascade
    intensity: IntensitySpec | None = None  # calls a LadderNet's membranes faint or intense
    white: int | None = Field(None, gt=0, le=255)  # Each slide's glass is brought to this grey.
    presets: dict[Preset, Thresholds]
    training: dict[str, Any] = Field(default_factory=dict)
    ranges: dict[int, Ranges] = Field(default_factory=dict, repr=False)  # by network
    tuning: dict[str, Any] = Field(default_factory=dict)

    @property
    def specs(self) -> tuple[LevelSpec | IntensitySpec, ...]:
        """Of every network in the file, in order."""
        extras: list[DenseSpec | IntensitySpec | None] = [self.membranes, self.intensity]
        return (*self.levels, *(spec for spec in extras if spec))

    @property
    def method(self) -> Method:
        last = self.levels[-1]
        if last.kind == "ladder":
            return "unet" if last.plain else "laddernet"
        return "paper" if last.kind == "patch" else "default"

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that the last level tells apart, if it is a LadderNet."""
        last = self.levels[-1]
        return last.classes if last.kind == "ladder" else ()

    def thresholds_for(self, settings: Settings) -> Thresholds:
        """Those that the settings ask of this model: their own, or else their preset's."""
        thresholds = settings.thresholds or self.presets[settings.preset]
        gate_count = len(self.levels) - 1
        if len(thresholds.gates) != gate_count:
            raise RadhicalError(
                f"The model {self.name} needs thresholds for {gate_count} levels, "
                f"not {len(thresholds.gates)}. Use one of its presets."
            )
        return thresholds.naive() if settings.naive else thresholds

    @model_validator(mode="after")
    def _levels_fit_together(self) -> Self:
        if self.levels[0].kind == "refiner":
            raise ValueError("the coarsest level has no level to refine")
        for parent, level in pairwise(self.levels):
            if level.mpp >= parent.mpp:
                raise ValueError("levels must run from coarse to fine")
            if level.kind == "refiner" and parent.kind not in ("dense", "refiner"):
                raise ValueError("a refiner needs the features of the level above")
            if level.kind == "refiner" and parent.mpp != 2 * level.mpp:
                raise ValueError("a refiner's pixels must be half the size of the level above")
        return self
