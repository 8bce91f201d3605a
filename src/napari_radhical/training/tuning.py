"""The paper's threshold search: the least work that keeps the naive run's accuracy."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from napari_radhical.analysis.execution import map_tiles
from napari_radhical.analysis.jobs import TILE_UM
from napari_radhical.cascade.answers import Memo
from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.levels import Cascade
from napari_radhical.errors import RadhicalError
from napari_radhical.networks.card import Card
from napari_radhical.networks.model import Model
from napari_radhical.settings import Preset, Thresholds
from napari_radhical.training.crops import CropSource
from napari_radhical.training.fields import Field
from napari_radhical.training.imaging import photograph
from napari_radhical.training.metrics import Agreement, agreement
from napari_radhical.training.restaining import random_staining, restain

# Per preset: its loss as a multiple of the allowed one, and how many candidates it may try.
# Thorough stops early, to keep a margin for tissue unlike the fields that it was tuned on.
_PRESETS: dict[Preset, tuple[float, int]] = {
    "thorough": (0.25, 6),
    "balanced": (1, 10),
    "fast": (3, 14),
}
# From cautious to bold, and never past the point where the network believes the opposite.
_CANDIDATES = {
    "accept": [1, 0.99, 0.98, 0.96, 0.93, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5],
    "reject": [0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5],
}
_LAST_LEVEL_CANDIDATES = {"final": (0.5, 0.45, 0.55, 0.4), "confidence": (0, 0.6, 0.65, 0.7)}
# A nucleus dropped by the first gate is lost for good, and unfamiliar tissue loses more.
_FIRST_GATE_WEIGHT = 0.5


class Trial(NamedTuple):
    nucleus_f: float
    pq: float | None  # over the exhaustively marked fields
    found: int

    def loss(self, naive: "Trial") -> float:
        """The F-score ignores false nuclei, so PQ and the count must hold as well."""
        losses = [1 - self.nucleus_f / naive.nucleus_f, abs(self.found / naive.found - 1) / 2]
        if self.pq is not None and naive.pq:
            losses.append(1 - self.pq / naive.pq)
        return max(losses)


class FieldJudge:
    """Segments one field again and again, keeping what the dense levels computed."""

    def __init__(self, field: Field, model: Model) -> None:
        self.field = field
        self._cascade = Cascade.of(field.as_slide(), model)
        self._memos: dict[object, Memo] = {}

    def judge(self, thresholds: Thresholds) -> Agreement:
        labels, count = np.zeros_like(self.field.labels), 0
        for tile in self._cascade.tiles(TILE_UM):
            memo = self._memos.setdefault(tile, {})
            outlines = TileRun(self._cascade, tile, thresholds, memo).nuclei()
            ids = np.arange(len(outlines)) + count + 1
            outlines.paint(labels, self._cascade.slide.bounds, ids, 1)
            count += len(outlines)
        known = self.field.known
        return agreement(self.field.labels, labels if known is None else labels * known)


def tune(
    model: Model,
    fields: Sequence[Field],
    allowed_loss: float = 0.01,
    on_trial: Callable[[], None] = lambda: None,
    fixed: dict[str, float] | None = None,
) -> Card:
    """The model's card with new presets. Balanced loses at most `allowed_loss` on these fields.

    The last level's thresholds are those with the best PQ, unless they are `fixed`.
    A model that learnt from restained fields is tuned on restained fields.
    """
    if model.card.training.get("stain") == "ihc":
        fields = restained_fields(fields)
    judges = [FieldJudge(field, model) for field in fields if field.labels.any()]
    if not judges:
        raise RadhicalError("The masks mark no nucleus to tune on. Check that they are not blank.")

    @cache
    def trial(thresholds: Thresholds) -> Trial:
        scores = map_tiles(lambda judge: judge.judge(thresholds), judges)
        pqs = [s.pq for s, judge in zip(scores, judges, strict=True) if judge.field.exhaustive]
        on_trial()
        mean_f = float(np.mean([score.nucleus_f for score in scores]))
        return Trial(mean_f, float(np.mean(pqs)) if pqs else None, sum(s.found for s in scores))

    naive = Thresholds(gates=model.card.presets["balanced"].naive().gates)
    for name, values in _LAST_LEVEL_CANDIDATES.items():
        options = [naive.changed(**{name: value}) for value in values]
        naive = max(options, key=lambda thresholds: round(trial(thresholds).pq or 0, 3))
    naive = naive.changed(**(fixed or {}))
    if not trial(naive).nucleus_f:
        raise RadhicalError(f"The model {model.card.name} finds no marked nucleus. Train it more.")
    presets = {
        name: _search(
            model, naive, allowed_loss * factor, reach, lambda t: trial(t).loss(trial(naive))
        )
        for name, (factor, reach) in _PRESETS.items()
    }
    scores = {name: trial(t)._asdict() for name, t in [("naive", naive), *presets.items()]}
    record = {"allowed_loss": allowed_loss, "fields": len(judges), **scores}
    return model.card.changed(presets=presets, tuning=record)


def restained_fields(fields: Sequence[Field]) -> list[Field]:
    source, restained = CropSource(fields, torch.device("cpu")), []
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for index, field in enumerate(fields):
            crops = source.whole(index)
            rgb = photograph(restain(crops, random_staining(crops))[0], crops)
            rgb = torch.nn.functional.interpolate(rgb, field.labels.shape, mode="area")
            restained.append(
                replace(field, image=rgb[0].permute(1, 2, 0).byte().contiguous().numpy())
            )
    return restained


def _search(
    model: Model, naive: Thresholds, allowed: float, reach: int, loss: Callable[[Thresholds], float]
) -> Thresholds:
    """Level by level, the boldest value of each threshold within its share of the loss."""
    steps = [
        (level, name)
        for level, below in enumerate(model.card.levels[1:])
        for name in ("reject", "accept")
        # A dense level convolves whole blocks, so a few pixels accepted above it save nothing.
        if name == "reject" or below.kind != "dense"
    ]
    weights = np.cumsum([1.0 if level else _FIRST_GATE_WEIGHT for level, _ in steps])
    best = naive
    for (level, name), weight in zip(steps, weights, strict=True):
        options = [best.with_gate(level, **{name: value}) for value in _CANDIDATES[name][:reach]]
        budget = allowed * weight / weights[-1]
        best = options[bisect_left(options, budget, lo=1, key=loss) - 1]
    return best
