"""A new model from what people have reviewed and corrected."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.networks.model import Model, load_model
from napari_radhical.results.result import Result, open_result
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.slide import Slide
from napari_radhical.training.fields import Field
from napari_radhical.training.loop import train
from napari_radhical.training.recipe import FINE_TUNING, Recipe
from napari_radhical.training.tuning import FieldJudge

_FIELD_UM = 256
_CONTEXT_UM = 24
_HELD_BACK_EVERY = 4


class Gain(NamedTuple):
    """PQ on fields that the fine-tuning did not see."""

    before: float
    after: float
    nuclei: int

    def text(self) -> str:
        scores = f"{self.before:.3f} before, {self.after:.3f} after"
        return f"Quality (PQ) on {self.nuclei} held-back nuclei: {scores}."


def read_corrected_fields(folder: Path) -> list[Field]:
    result = open_result(folder)
    if (path := result.slide_path()) is None:
        raise RadhicalError(
            f"{folder}: its slide is no longer at {result.summary['slide']['path']}."
        )
    return corrected_fields(result, open_slide(path, result.mpp))


def corrected_fields(result: Result, slide: Slide) -> list[Field]:
    """Reviewed areas whole; elsewhere only the pixels that a person drew or deleted."""
    cells, side = result.columns, round(_FIELD_UM / result.mpp)
    reviewed = result.corrections.reviewed
    removed = [
        anchor
        for edit in result.corrections.active
        if edit.title == "Delete"
        for anchor in edit.removed
    ]
    drawn = len(result.store) + np.flatnonzero(cells.present[len(result.store) :])
    spots = [(a.y, a.x) for a in removed] + [(cells["y"][row], cells["x"][row]) for row in drawn]
    context = round(_CONTEXT_UM / result.mpp)
    boxes = [
        *reviewed,
        *(Box(int(y), int(x), int(y) + 1, int(x) + 1).grown(context) for y, x in spots),
    ]
    by_tile: dict[Box, list[Box]] = {}
    for box in boxes:
        for tile in box.clipped(result.bounds).tiles(side, side):
            by_tile.setdefault(tile, []).append(box.clipped(tile).clipped(result.bounds))
    fields = []
    for parts in by_tile.values():
        box = Box(*np.min(parts, axis=0)[:2].tolist(), *np.max(parts, axis=0)[2:].tolist())
        ids, known = cells.ids(box), np.zeros(box.shape, np.uint8)
        for x, y, length, width, angle_deg in removed:
            cv2.ellipse(known, ((x - box.left, y - box.top), (length, width), angle_deg), (1,), -1)
        is_known = ((known > 0) & (ids == 0)) | (ids > len(result.store)) | _reviewed(result, box)
        if is_known.any():
            labels = np.unique(np.append(0, ids * is_known), return_inverse=True)[1][1:].reshape(
                box.shape
            )
            name = f"{slide.name} at {box.left}, {box.top}"
            fields.append(
                Field(
                    name,
                    str(result.folder),
                    slide.read(box),
                    labels.astype(np.int32),
                    result.mpp,
                    known=is_known,
                )
            )
    return fields


def _reviewed(result: Result, box: Box) -> NDArray[np.bool_]:
    """Only inside the result's region: outside it, no nucleus was shown to be reviewed."""
    mask = np.zeros(box.shape, bool)
    for area in result.corrections.reviewed:
        if (shared := area.clipped(box)).area:
            mask[shared.within(box)] = True
    if result.summary["region"]:
        y, x = np.nonzero(mask)
        mask[y, x] = result.region.holds(x + box.left + 0.5, y + box.top + 0.5)
    return mask


def hold_back(fields: Sequence[Field]) -> tuple[list[Field], list[Field]]:
    """Fields to learn from, and about a quarter of the reviewed area to judge by."""
    reviewed = [
        f
        for f in fields
        if f.labels.any() and (f.exhaustive if f.known is None else f.known.mean() > 0.5)
    ]
    if not reviewed:
        raise RadhicalError("Mark an area with nuclei as reviewed first: the gain is judged there.")
    others = [field for field in fields if field not in reviewed]
    if len(reviewed) >= _HELD_BACK_EVERY:
        held = reviewed[1::_HELD_BACK_EVERY]
        return [field for field in fields if field not in held], held
    halves = [
        (_columns(f, slice(None, cut)), _columns(f, slice(cut, None)))
        for f in reviewed
        for cut in [f.labels.shape[1] * 3 // 4]
    ]
    return others + [first for first, _ in halves], [
        last for _, last in halves if last.labels.any()
    ]


def _columns(field: Field, part: slice) -> Field:
    image, labels = field.image[:, part].copy(), field.labels[:, part].copy()
    return replace(
        field,
        image=image,
        labels=labels,
        known=None if field.known is None else field.known[:, part],
    )


def fine_tune(
    start: Model,
    fields: Sequence[Field],
    out: Path,
    recipe: Recipe = FINE_TUNING,
    device: str = "auto",
    on_progress: Callable[[int, float], None] = lambda step, loss: None,
) -> Gain:
    learnt, held = hold_back(fields)
    if not held:
        raise RadhicalError("Too few nuclei are reviewed to judge by. Review a larger area.")
    train(learnt, out, recipe, device, on_progress, start)
    before, after = (
        float(
            np.mean([FieldJudge(f, model).judge(model.card.presets["balanced"]).pq for f in held])
        )
        for model in (start, load_model(out, device, full_precision=True))
    )
    return Gain(before, after, sum(len(np.unique(field.labels)) - 1 for field in held))
