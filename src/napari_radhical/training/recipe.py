"""What a training run is told, and the shape of each method's networks."""

from typing import Literal

from pydantic import Field

from napari_radhical.clinical.markers import ER, Marker
from napari_radhical.networks.card import (
    MEMBRANE,
    DenseSpec,
    IntensitySpec,
    LadderSpec,
    LevelSpec,
    Method,
    PatchSpec,
    RefinerSpec,
)
from napari_radhical.settings import Frozen

Stain = Literal["he", "ihc"]
DEFAULT_LEVELS: tuple[LevelSpec, ...] = (
    DenseSpec(mpp=4, widths=(16,), encoder_convs=(2,)),
    DenseSpec(
        mpp=1, widths=(32, 48, 96), encoder_convs=(2, 2, 1), decoder_convs=(2, 1), channels=16
    ),
    RefinerSpec(mpp=0.5, patch_px=6, hidden=48, channels=8),
    # With the colours of 0.5 µm it is as accurate, and a 40× scan need never be kept in memory.
    RefinerSpec(mpp=0.25, patch_px=3, colours="parent", hidden=24),
)
MEMBRANE_NETWORK = DenseSpec(mpp=0.5, widths=(16, 32), encoder_convs=(2, 2), decoder_convs=(1,))
IHC_WHITE = 240  # A pale counterstain is easily lost under a warm cast; H&E is not.
INTENSITY_NETWORK = IntensitySpec(mpp=0.5)
PAPER_LEVELS = (*(PatchSpec(mpp=mpp) for mpp in (2.5, 1, 0.5)), PatchSpec(mpp=0.25, class_count=2))
Selection = Literal["edge-aware", "plain"]


class Recipe(Frozen):
    method: Method = Field(
        "default",
        description="default; paper (RADHicaL as published); laddernet; or unet, its baseline.",
    )
    patches: Selection = Field(
        "edge-aware", description="For paper: plain leaves out the ring around each nucleus."
    )
    stain: Stain = Field(
        "he", description="he trains on the images as they are; ihc restains H&E images first."
    )
    steps: int = Field(3000, ge=1, description="Optimiser steps.")
    mosaic_side: int = Field(3, ge=1, le=32, description="A step sees this many crops, squared.")
    learning_rate: float = Field(0.004, gt=0, description="The peak of the schedule.")
    unaltered_share: float = Field(
        0, ge=0, le=1, description="Of the crops, which keep their own stain, light and focus."
    )
    weight_decay: float = Field(0.05, ge=0, description="The decay of the weights.")
    seed: int = Field(0, ge=0, description="For the initial weights, crops and augmentation.")
    levels: tuple[LevelSpec, ...] = DEFAULT_LEVELS


def ladder_classes(marker: Marker) -> tuple[str, ...]:
    """The classes that the IHC paper's network tells apart for this marker."""
    if marker.is_membranous:
        return "background", "nucleus", MEMBRANE
    return (
        "background",
        "negative",
        *(("weak", "strong") if marker.grades_intensity else ("positive",)),
    )


def membrane_class(classes: tuple[str, ...]) -> int | None:
    return classes.index(MEMBRANE) if MEMBRANE in classes else None


def recipe_for(method: Method, marker: Marker = ER) -> Recipe:
    """With the published optimiser's settings. `marker` gives a LadderNet its classes."""
    if method == "default":
        return Recipe()
    if method == "paper":
        return Recipe(method=method, levels=PAPER_LEVELS, learning_rate=0.001, weight_decay=0.004)
    ladder = LadderSpec(mpp=0.5, classes=ladder_classes(marker), plain=method == "unet")
    return Recipe(
        method=method,
        stain="ihc",
        levels=(DEFAULT_LEVELS[0], ladder),  # Our gate spares it the glass of a whole slide.
        mosaic_side=2,
        learning_rate=0.001,
        weight_decay=1e-5,
    )


# Small steps: a trained model has no batch norms left to steady large ones, and should not forget.
FINE_TUNING = Recipe(steps=600, mosaic_side=2, learning_rate=0.0003)
