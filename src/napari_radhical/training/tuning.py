"""The RADHicaL paper's threshold search, for the fastest thresholds that stay accurate.

Accuracy is measured against the naive run, which computes every pixel of the finest level.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.engine import Observer, TileRun
from napari_radhical.cascade.inference import Memo
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.routing import CERTAIN, Probabilities
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Indices
from napari_radhical.networks.card import Card
from napari_radhical.networks.model import Model
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.execution import map_tiles
from napari_radhical.pipeline.jobs import TILE_UM
from napari_radhical.settings import Preset, Thresholds
from napari_radhical.training.curves import Curves
from napari_radhical.training.data.images import AnnotatedImage, middles
from napari_radhical.training.evaluation.metrics import Agreement, agreement

# Per preset: its loss as a multiple of the allowed one, and how many candidates it may try.
# Thorough stops early, to keep a margin for tissue unlike the fields that it was tuned on.
_PRESETS: dict[Preset, tuple[float, int]] = {
    "thorough": (0.25, 6),
    "balanced": (1, 10),
    "fast": (3, 14),
}
# Candidates, from the one that decides the fewest pixels early to the one that decides the most.
# They stop at 0.5, past which a level would decide against its own prediction.
_ACCEPTS = (1, 0.99, 0.98, 0.96, 0.93, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5)
_REJECTS = (0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.45, 0.5)
# The paper's networks train on as many boundary patches as nucleus ones, so they understate the
# probability of nucleus and need lower accept thresholds.
_PAPER_ACCEPTS = (*_ACCEPTS, 0.45, 0.4, 0.35, 0.3)
_LAST_LEVEL_CANDIDATES = {"final": (0.5, 0.45, 0.55, 0.4), "confidence": (0, 0.6, 0.65, 0.7)}
# A nucleus dropped by the first gate is lost for good, and unfamiliar tissue loses more.
_FIRST_GATE_WEIGHT = 0.5
_PAPER_FIELDS, _PAPER_SIDE_PX = 14, 384  # A naive run of that model takes a minute a megapixel.


class Trial(NamedTuple):
    """The accuracy of one set of thresholds, over all the tuning images."""

    nucleus_f: float
    pq: float | None  # over the exhaustively marked fields
    found: int

    def loss(self, naive: "Trial", holds_count: bool) -> float:
        """The largest relative loss against the naive run, in F-score, in PQ or in the count.

        The paper's F-score ignores false nuclei, so panoptic quality (PQ) must hold as well. A
        change in the count weighs half, and only if `holds_count`.
        """
        losses = [1 - self.nucleus_f / naive.nucleus_f]
        if holds_count:
            losses.append(abs(self.found / naive.found - 1) / 2)
        if self.pq is not None and naive.pq:
            losses.append(1 - self.pq / naive.pq)
        return max(losses)


class Step(NamedTuple):
    """One threshold to search: a level's `accept` or `reject`, with its candidate values."""

    level: int
    name: str
    values: Sequence[float]
    weight: float  # its share of the allowed loss, relative to the other steps


def _steps(card: Card, level_count: int) -> list[Step]:
    steps = []
    for level, below in enumerate(card.levels[1:level_count]):
        weight = 1 if level else _FIRST_GATE_WEIGHT
        steps.append(Step(level, "reject", _REJECTS, weight))
        if card.method == "paper":  # Accepting saves next to nothing before its last gate.
            is_last = level == level_count - 2
            steps.append(Step(level, "accept", _PAPER_ACCEPTS, weight if is_last else 0))
        # Where whole blocks are convolved, a few pixels accepted above them save nothing.
        elif below.kind not in ("dense", "ladder"):
            steps.append(Step(level, "accept", _ACCEPTS, weight))
    return steps


class FieldJudge:
    """Scores thresholds on one annotated image, reusing the networks' outputs between trials."""

    def __init__(self, field: AnnotatedImage, model: Model) -> None:
        self.field = field
        self.cascade = Cascade.of(field.as_slide(), model)
        self._memos: dict[object, Memo] = {}

    def judge(
        self,
        thresholds: Thresholds,
        check: Callable[[], None] = lambda: None,
        observe: Observer | None = None,
    ) -> Agreement:
        labels, count = np.zeros_like(self.field.labels), 0
        for tile in self.cascade.tiles(TILE_UM):
            memo = self._memos.setdefault(tile, {})
            masks = TileRun(self.cascade, tile, thresholds, memo, observe, check).nuclei()
            ids = np.arange(len(masks)) + count + 1
            masks.paint(labels, self.cascade.slide.bounds, ids, 1)
            count += len(masks)
        known = self.field.known
        return agreement(self.field.labels, labels if known is None else labels * known)

    def histograms(self, control: Control) -> NDArray[np.int64]:
        """Per level, two histograms of a naive run's probabilities: in marked nuclei, and all."""
        card, levels, truth = self.cascade.model.card, self.cascade.levels, self.field.labels
        counts = np.zeros((len(card.levels), 2, CERTAIN + 1), np.int64)

        def count(level: int, y: Indices, x: Indices, probabilities: Probabilities) -> None:
            place = (
                ((at + 0.5) * levels[level].downsample).astype(np.intp).clip(max=size - 1)
                for at, size in zip((y, x), truth.shape, strict=True)
            )
            values = (
                probabilities.doubled_share // 2
                if level == len(levels) - 1
                else probabilities.foreground
            )
            for row, some in enumerate((values[truth[tuple(place)] > 0], values)):
                counts[level, row] += np.bincount(some, minlength=CERTAIN + 1)

        self.judge(card.presets["balanced"].naive(), control.check, count)
        return counts


class Tuner:
    def __init__(
        self, model: Model, fields: Sequence[AnnotatedImage], control: Control | None = None
    ) -> None:
        self._model, self._control = model, control or Control()
        marked = [field for field in fields if field.labels.any()]
        if model.card.method == "paper":
            marked = middles(marked, _PAPER_FIELDS, _PAPER_SIDE_PX)
        self._judges = [FieldJudge(field, model) for field in marked]
        if not self._judges:
            raise RadhicalError("No nucleus is marked or reviewed to tune on. Check the masks.")
        self.trial = cache(self._trial)

    def tuned_card(self, allowed_loss: float, fixed: dict[str, float]) -> Card:
        """The model's card with newly tuned presets, and a record of their scores.

        The last level's `final` and `confidence` are chosen first, for the best PQ, unless `fixed`
        gives them. Then the gates are searched for each preset.
        """
        card = self._model.card
        naive = Thresholds(gates=card.presets["balanced"].naive().gates).changed(**fixed)
        for name in (name for name in _LAST_LEVEL_CANDIDATES if name not in fixed):
            options = [naive.changed(**{name: value}) for value in _LAST_LEVEL_CANDIDATES[name]]
            naive = max(options, key=lambda thresholds: round(self.trial(thresholds).pq or 0, 3))
        presets = {
            # The published model may try every candidate, as in the paper's own search.
            name: self.search(
                naive, allowed_loss * factor, None if card.method == "paper" else reach
            )
            for name, (factor, reach) in _PRESETS.items()
        }
        scores = {name: self.trial(t)._asdict() for name, t in [("naive", naive), *presets.items()]}
        record = {"allowed_loss": allowed_loss, "fields": len(self._judges), **scores}
        return card.changed(presets=presets, tuning=record)

    def search(self, naive: Thresholds, allowed: float, reach: int | None = None) -> Thresholds:
        """The fastest thresholds whose loss against `naive` is within the share `allowed`.

        They are bisected one at a time, from the coarsest level down, and each may add its share of
        the loss. `reach` limits each to its first, most cautious candidates.
        """
        card = self._model.card
        if not self.trial(naive).nucleus_f:
            raise RadhicalError(f"The model {card.name} finds no marked nucleus. Train it more.")
        steps = _steps(card, self._level_count)
        totals = np.cumsum([step.weight for step in steps])
        holds_count = card.method != "paper"  # `paper`'s naive count includes false specks.

        def loss(thresholds: Thresholds) -> float:
            return self.trial(thresholds).loss(self.trial(naive), holds_count)

        best = naive
        for (level, name, values, _), total in zip(steps, totals, strict=True):
            # A refiner's gate can only move an edge, not lose a nucleus, so `reach` is waived.
            tried = values[: None if card.levels[level].kind == "refiner" else reach]
            options = [best.with_gate(level, **{name: value}) for value in tried]
            best = options[bisect_left(options, allowed * total / totals[-1], 1, key=loss) - 1]
        return best

    def curves(self) -> list[Curves]:
        control, specs = self._control, self._model.card.levels[: self._level_count]
        total = np.sum(map_tiles(lambda judge: judge.histograms(control), self._judges, control), 0)
        return [Curves.of(spec.mpp, counts) for spec, counts in zip(specs, total, strict=False)]

    @property
    def _level_count(self) -> int:
        """How many of the model's levels run on the tuning images.

        On 20× images the finest level never runs, so the gate above it cannot be tuned.
        """
        return max(len(judge.cascade.levels) for judge in self._judges)

    def _trial(self, thresholds: Thresholds) -> Trial:
        judges, control = self._judges, self._control
        scores = map_tiles(lambda judge: judge.judge(thresholds, control.check), judges, control)
        pqs = [s.pq for s, judge in zip(scores, judges, strict=True) if judge.field.exhaustive]
        mean_f = float(np.mean([score.nucleus_f for score in scores]))
        return Trial(mean_f, float(np.mean(pqs)) if pqs else None, sum(s.found for s in scores))
