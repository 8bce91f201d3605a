"""Cross-validation in which no patient is on both sides of a split."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.evaluation.judging import Figures, evaluate_fields

Trainer = Callable[[Sequence[AnnotatedImage], Path], None]


def held_out_by_fold(
    fields: Sequence[AnnotatedImage], count: int | None
) -> list[list[AnnotatedImage]]:
    """Split the images into `count` folds by patient, or into one fold for each patient.

    Blank images with no patient are in no fold, so every fold's model trains on them.
    """
    by_patient: defaultdict[str, list[AnnotatedImage]] = defaultdict(list)
    for field in (field for field in fields if field.patient or field.labels.any()):
        if not field.patient:
            raise RadhicalError(
                f"{field.folder}: folds are split by patient, and {field.name} has none. "
                "Fill in a column patient in manifest.csv."
            )
        by_patient[field.patient.casefold()].append(field)
    if not 2 <= (count := count or len(by_patient)) <= len(by_patient):
        raise RadhicalError(
            f"{len(by_patient)} patients make no {count} folds. It takes 2 or more."
        )
    folds: list[list[AnnotatedImage]] = [[] for _ in range(count)]
    for own in sorted(by_patient.values(), key=len, reverse=True):
        min(folds, key=len).extend(own)
    return folds


def cross_validate(
    fields: Sequence[AnnotatedImage],
    folds: list[list[AnnotatedImage]],
    train: Trainer,
    folder: Path,
    settings: ScoreSettings,
    marker: Marker | None,
    restain: bool,
) -> Figures:
    """Train a model without each fold, judge it on that fold, and give all figures and means.

    Each fold's model is kept in `folder`, so an interrupted run resumes where it stopped.
    """
    figures = []
    for number, held in enumerate(folds, 1):
        if not (model := folder / f"fold-{number}.safetensors").exists():
            train([field for field in fields if field not in held], model)
        found = evaluate_fields(held, settings.changed(model=str(model)), marker, restain)
        figures.append({"patients": sorted({str(field.patient) for field in held}), **found})
    return {"mean": _mean(figures), "folds": figures}


def _mean(figures: list[dict[str, Any]]) -> dict[str, Any]:
    means: dict[str, Any] = {}
    for name in dict.fromkeys(name for fold in figures for name in fold):
        values = [fold[name] for fold in figures if fold.get(name) is not None]
        if values and isinstance(values[0], dict):
            means[name] = _mean(values)
        elif values and name != "patients":
            means[name] = round(float(np.mean(values)), 4)
    return means
