"""What a training run is told, and the shape of the default cascade."""

from typing import Literal

from pydantic import Field

from napari_radhical.networks.card import DenseSpec, LevelSpec, RefinerSpec
from napari_radhical.settings import Frozen

Stain = Literal["he", "ihc"]
DEFAULT_LEVELS: tuple[LevelSpec, ...] = (
    DenseSpec(mpp=4, widths=(16,), encoder_convs=(2,)),
    DenseSpec(
        mpp=1, widths=(32, 48, 96), encoder_convs=(2, 2, 1), decoder_convs=(2, 1), channels=16
    ),
    RefinerSpec(mpp=0.5, patch_px=6, hidden=48, channels=8),
    RefinerSpec(mpp=0.25, patch_px=4, hidden=24),
)
MEMBRANE_NETWORK = DenseSpec(mpp=0.5, widths=(16, 32), encoder_convs=(2, 2), decoder_convs=(1,))


class Recipe(Frozen):
    stain: Stain = Field(
        "he", description="he trains on the images as they are; ihc restains H&E images first."
    )
    steps: int = Field(3000, ge=1, description="Optimiser steps.")
    mosaic_side: int = Field(3, ge=1, le=32, description="A step sees this many crops, squared.")
    learning_rate: float = Field(0.004, gt=0, description="The peak of the schedule.")
    weight_decay: float = Field(0.05, ge=0, description="AdamW's decay of the weights.")
    seed: int = Field(0, ge=0, description="For the initial weights, crops and augmentation.")
    levels: tuple[LevelSpec, ...] = DEFAULT_LEVELS


# Small steps: a trained model has no batch norms left to steady large ones, and should not forget.
FINE_TUNING = Recipe(steps=600, mosaic_side=2, learning_rate=0.0003)
