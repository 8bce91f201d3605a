"""Every parameter of an analysis, declared once for the panel, the command line and Python."""

import os
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from napari_radhical.errors import RadhicalError, explain

Probability = Annotated[float, Field(ge=0, le=1)]
ModelName = Annotated[
    str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)
]
Preset = Literal["fast", "balanced", "thorough"]


class Frozen(BaseModel):
    """A validated value that workers can share."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **changes: Any) -> Self:
        """A copy with some fields replaced, and checked again."""
        try:
            return self.model_validate({**dict(self), **changes})
        except ValidationError as error:
            raise RadhicalError(f"Invalid setting. {explain(error)}.") from error


class Gate(Frozen):
    """The two thresholds of one level. The defaults pass every pixel on."""

    accept: Probability = Field(
        1.0,
        title="Nucleus above",
        description="A pixel is nucleus, with no closer look, when its blue value is above this. "
        "Lower is faster; higher is more careful.",
    )
    reject: Probability = Field(
        0.0,
        title="Empty below",
        description="A pixel is empty, with no closer look, when blue plus green is below this. "
        "Higher is faster; lower misses fewer nuclei.",
    )


class Thresholds(Frozen):
    """The thresholds of a model's levels, for use in place of one of its presets.

    `gates` has one for each level but the finest, coarse first. `final` and `confidence` belong to
    the finest, which decides every pixel that reaches it.

    Examples
    --------
    >>> own = load_model("he").card.presets["balanced"].changed(final=0.6)
    >>> segment("slide.svs", thresholds=own).summary["settings"]["thresholds"]["final"]
    0.6
    """

    gates: tuple[Gate, ...]
    final: Probability = Field(
        0.5,
        title="Nucleus above",
        description="At the last level a pixel is nucleus when its probability is above this. "
        "Lower gives more and larger nuclei.",
    )

    confidence: Probability = Field(
        0.0,
        title="Keep if sure",
        description="A nucleus is dropped when its pixels' mean probability is below this. "
        "Higher gives fewer false nuclei; lower keeps pale ones.",
    )

    def naive(self) -> Self:
        """Thresholds that pass every pixel on to the finest level."""
        return self.changed(gates=(Gate(),) * len(self.gates))

    def with_gate(self, level: int, **changes: float) -> Self:
        gates = list(self.gates)
        gates[level] = gates[level].changed(**changes)
        return self.changed(gates=gates)


class Settings(Frozen):
    """How to find nuclei. Settings never change; `changed` gives a checked copy.

    Examples
    --------
    >>> Settings(model="ihc").changed(preset="fast").preset
    'fast'
    """

    model: ModelName = Field(
        "he", description="A bundled model's name, or the path of a model file."
    )
    type_model: ModelName | None = Field(
        "types",
        description="The model of cell types: types, or the path of a model file.",
    )
    preset: Preset = Field("balanced", description="Which of the model's tuned thresholds to use.")
    thresholds: Thresholds | None = Field(None, description="Used in place of the preset.")
    naive: bool = Field(False, description="Compute every pixel of the finest level (slow).")
    device: str = Field("auto", description="auto (the best present), cpu, cuda, cuda:N or mps.")
    full_precision: bool = Field(
        False,
        description="Use 32-bit arithmetic even where fewer bits are faster, to compare machines.",
    )

    def for_nuclei(self) -> "Settings":
        """Without what a subclass adds for scoring."""
        return Settings(**{name: getattr(self, name) for name in Settings.model_fields})
