"""Whether a slide is the one that a result of format 1 or 2 was made from.

Those hold no fingerprint, and any two fields from one camera can have the same size. But they do
hold nuclei, so a sample of those is looked for in the slide's pixels.
"""

from collections.abc import Iterator

import numpy as np

from napari_radhical.geometry import Box
from napari_radhical.ihc.stains import DENSITY, Floats
from napari_radhical.results.store import Store
from napari_radhical.slides.sampling import spread
from napari_radhical.slides.slide import Slide

_TILE_COUNT, _NUCLEI_PER_TILE = 3, 60
# Colours were measured at about 0.5 µm, so those of level 0 differ from them a little.
_SAME_COLOUR_OD, _SAME_COLOUR_SHARE = 0.04, 0.1
_LEAST_SHARE_OF_SAME_COLOUR = 0.75
_SHIFT_UM = 2
_LEAST_SHARE_IN_PLACE = 0.85  # On real fields it is 0.95 or more, and by chance a half.


def shows_nuclei_of(slide: Slide, store: Store, mpp: float) -> bool:
    """A score's nuclei must have their stored colours.

    Other results hold no colours. Their masks must be darker in place than when shifted.
    """
    if not (samples := list(_sampled(slide, store, max(1, round(_SHIFT_UM / mpp))))):
        return True
    rows, densities = map(np.array, zip(*samples, strict=True))
    if (stored := store.columns.get("nucleus_rgb_od")) is None:
        is_in_place = densities.sum(axis=2)[:, 0] > densities.sum(axis=2)[:, 1:].mean(axis=1)
        return bool(is_in_place.mean() >= _LEAST_SHARE_IN_PLACE)
    allowed = _SAME_COLOUR_OD + _SAME_COLOUR_SHARE * stored[rows]
    differs = (abs(densities[:, 0] - stored[rows]) > allowed).any(axis=1)
    return bool(1 - differs.mean() >= _LEAST_SHARE_OF_SAME_COLOUR)


def _sampled(slide: Slide, store: Store, shift_px: int) -> Iterator[tuple[int, Floats]]:
    """Some nuclei's rows, each with the mean RGB density under its mask, then under four shifts."""
    shifts = shift_px * np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])
    for tile, rows in spread(store.rows_near(slide.bounds), _TILE_COUNT):
        masks = store.masks(tile)
        for index in spread(list(range(len(masks))), _NUCLEI_PER_TILE):
            _, y, x = masks.runs(masks.owner == index).pixels()
            box = Box.around(y, x).grown(shift_px)
            rgb = slide.read(box)[y - box.top + shifts[:, :1], x - box.left + shifts[:, 1:]]
            yield rows.start + index, DENSITY[rgb].mean(axis=1)
