"""A new model from what people have reviewed and corrected."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.corrections.edits import masks_of
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.networks.model import Model, load_model
from napari_radhical.results.result import Result, open_result
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.regions import Region
from napari_radhical.slides.sampling import spread
from napari_radhical.slides.slide import Slide
from napari_radhical.training.data.crops import trusted_pixels
from napari_radhical.training.data.images import AnnotatedImage, numbered_from_one
from napari_radhical.training.loop import train
from napari_radhical.training.recipe import FINE_TUNING, Recipe
from napari_radhical.training.tuning import FieldJudge

_FIELD_UM = 256
_CONTEXT_UM = 24
_HELD_BACK_EVERY = 4
_SMALLEST_REVIEW_UM2 = 2500
_MOST_IMPORTED_FIELDS = 100


class Gain(NamedTuple):
    """PQ on fields that the fine-tuning did not see."""

    before: float
    after: float
    nuclei: int

    def text(self) -> str:
        scores = f"{self.before:.3f} before, {self.after:.3f} after"
        return f"Quality (PQ) on {self.nuclei} held-back nuclei: {scores}."


def read_corrected_fields(folder: Path) -> list[AnnotatedImage]:
    result = open_result(folder)
    if (path := result.slide_path()) is None:
        raise RadhicalError(f"{folder}: its slide is no longer at {result.inputs.slide.source}.")
    return corrected_fields(result, open_slide(path, result.mpp))


def corrected_fields(result: Result, slide: Slide) -> list[AnnotatedImage]:
    """Reviewed areas whole; elsewhere only the pixels that a person drew or deleted."""
    cells, side = result.nuclei, round(_FIELD_UM / result.mpp)
    reviewed = result.corrections.reviewed
    removed = [anchor for edit in result.corrections.active for anchor in edit.deleted]
    drawn = len(result.store) + np.flatnonzero(cells.present[len(result.store) :])
    spots = [(a.y, a.x) for a in removed] + [(cells["y"][row], cells["x"][row]) for row in drawn]
    context = round(_CONTEXT_UM / result.mpp)
    boxes = [*reviewed, *(Box.pixel(y, x).grown(context) for y, x in spots)]
    by_tile: dict[Box, list[Box]] = {}
    for box in boxes:
        for tile in box.clipped(result.bounds).tiles(side, side):
            by_tile.setdefault(tile, []).append(box.clipped(tile).clipped(result.bounds))
    fields = []
    for parts in by_tile.values():
        core = Box.enclosing(parts)
        box = core.grown(context).clipped(result.bounds)  # The networks need to see around it.
        ids, is_known = _truth(result, box)
        is_known &= core.holds(*np.ogrid[box.top : box.bottom, box.left : box.right])
        if is_known.any():
            labels = numbered_from_one(ids * is_known)
            fields.append(replace(_field(result, slide, box, labels), known=is_known))
    return fields + (_imported_fields(result, slide, by_tile) if result.is_imported else [])


def _field(result: Result, slide: Slide, box: Box, labels: NDArray[np.int32]) -> AnnotatedImage:
    name = f"{slide.name} at {box.left}, {box.top}"
    return AnnotatedImage(name, str(result.folder), slide.read(box), labels, result.mpp)


def _imported_fields(result: Result, slide: Slide, taken: Collection[Box]) -> list[AnnotatedImage]:
    """Imported nuclei are the truth, but nothing says that they are all the nuclei there."""
    side, cells = round(_FIELD_UM / result.mpp), result.nuclei
    places = np.column_stack([cells[axis][result.in_region] // side for axis in "yx"])
    tiles = [Box.pixel(*place).scaled(side) for place in np.unique(places, axis=0)]
    fields = []
    for tile in spread([tile for tile in tiles if tile not in taken], _MOST_IMPORTED_FIELDS):
        box = tile.clipped(result.bounds)
        labels = numbered_from_one(result.labels(box))
        if labels.any() and not any(box.clipped(unread).area for unread in result.unread):
            field = replace(_field(result, slide, box, labels), exhaustive=False)
            fields.append(replace(field, known=trusted_pixels(field)))
    return fields


def _truth(result: Result, box: Box) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Labels, and where they are known. They come from the edits alone, never from a later run."""
    cells = result.nuclei
    ids, known = np.zeros(box.shape, np.int64), np.zeros(box.shape, np.uint8)
    next_id = cells.count + 1
    for edit in result.corrections.active:
        if edit.reviewed and (shared := edit.reviewed.clipped(box)).area:
            y, x = np.indices(shared.shape).reshape(2, -1)
            shown = Region.from_geojson(edit.region or []).holds(
                x + shared.left + 0.5, y + shared.top + 0.5
            )
            known[shared.within(box)] |= shown.reshape(shared.shape)
            ids[shared.within(box)] = 0
            masks_of(list(edit.vouched)).paint(ids, box, np.arange(len(edit.vouched)) + next_id, 1)
            next_id += len(edit.vouched)
        for x0, y0, length, width, angle_deg in edit.removed:
            place = int(y0) - box.top, int(x0) - box.left
            if 0 <= place[0] < box.shape[0] and 0 <= place[1] < box.shape[1]:
                ids[ids == ids[place]] = 0
                if edit.deleted:
                    cv2.ellipse(
                        known, ((x0 - box.left, y0 - box.top), (length, width), angle_deg), (1,), -1
                    )
    drawn = cells.draw_over(np.zeros(box.shape, np.int64), box, 1)
    return np.where(drawn > 0, drawn, ids), (known > 0) | (drawn > 0)


def is_reviewed(field: AnnotatedImage) -> bool:
    """Whether enough of it is known to judge a model by."""
    if field.known is None or not field.labels.any():
        return field.exhaustive and bool(field.labels.any())
    return bool(field.known.sum() * field.mpp**2 >= _SMALLEST_REVIEW_UM2)


def hold_back(
    fields: Sequence[AnnotatedImage],
) -> tuple[list[AnnotatedImage], list[AnnotatedImage]]:
    """Fields to learn from, and about a quarter of the reviewed area to judge by."""
    reviewed = list(filter(is_reviewed, fields))
    if not reviewed:
        raise RadhicalError("Mark an area with nuclei as reviewed first: the gain is judged there.")
    others = [field for field in fields if field not in reviewed]
    if len(reviewed) >= _HELD_BACK_EVERY:
        held = reviewed[1::_HELD_BACK_EVERY]
        return [field for field in fields if field not in held], held
    held = []
    for field in reviewed:
        height, width = field.labels.shape
        cut = int(np.percentile(np.nonzero(field.labels)[1], 75))
        others.append(field.part(Box(0, 0, height, cut)))
        held.append(field.part(Box(0, cut, height, width)))
    return others, [field for field in held if field.labels.any()]


def fine_tune(
    start: Model,
    fields: Sequence[AnnotatedImage],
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
