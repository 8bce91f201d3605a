"""Whether a slide is the one that a result of format 1 or 2 was made from.

Those hold no fingerprint, and any two fields from one camera can have the same size. But they do
hold nuclei, so a sample of those is looked for in the slide's pixels.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from napari_radhical.geometry import Box
from napari_radhical.ihc.stains import DENSITY, Floats
from napari_radhical.results.store import Store
from napari_radhical.slides.sampling import spread
from napari_radhical.slides.slide import Slide

_TILE_COUNT, _NUCLEI_PER_TILE = 3, 60
_MARGIN_PX = 3
# Colours were measured at about 0.5 µm, so those of level 0 differ from them a little.
_SAME_COLOUR_OD, _SAME_COLOUR_SHARE = 0.04, 0.1
_LEAST_SHARE_OF_SAME_COLOUR = 0.9
_LEAST_SHARE_DARKER = 0.7  # On another slide it is a half.


def shows_nuclei_of(slide: Slide, store: Store) -> bool:
    """A score's nuclei must have their stored colours; others must be darker than their rims."""
    if not (samples := list(_sampled(slide, store))):
        return True
    rows, inside, around = map(np.array, zip(*samples, strict=True))
    if (stored := store.columns.get("nucleus_rgb_od")) is None:
        return bool(np.mean(inside.sum(axis=1) > around.sum(axis=1)) >= _LEAST_SHARE_DARKER)
    differs = abs(inside - stored[rows]) > _SAME_COLOUR_OD + _SAME_COLOUR_SHARE * stored[rows]
    return bool(np.mean(~differs.any(axis=1)) >= _LEAST_SHARE_OF_SAME_COLOUR)


def _sampled(slide: Slide, store: Store) -> Iterator[tuple[int, Floats, Floats]]:
    """Some nuclei's rows, with the mean densities of red, green and blue inside and around each."""
    for tile, rows in spread(store.rows_near(slide.bounds), _TILE_COUNT):
        masks = store.masks(tile)
        for index in spread(list(range(len(masks))), _NUCLEI_PER_TILE):
            row = rows.start + index
            box = Box(*(int(store.columns[edge][row]) for edge in Box._fields)).grown(_MARGIN_PX)
            box = box.clipped(slide.bounds)
            is_inside: NDArray[np.bool_] = np.zeros(box.shape, bool)
            masks.runs(masks.owner == index).paint(is_inside, box, np.ones(index + 1, bool), 1)
            density = DENSITY[slide.read(box)]
            if not is_inside.all():
                yield row, density[is_inside].mean(axis=0), density[~is_inside].mean(axis=0)
