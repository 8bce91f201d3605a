"""An estimate of a slide's pixel size, from how large its cells look. It is only ever offered."""

import math
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cascade.levels import Cascade
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.errors import PixelSizeError, RadhicalError
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.networks.model import model_for
from napari_radhical.quality.scale import log2_size_error
from napari_radhical.slides.opening import as_slide
from napari_radhical.slides.sampling import require_brightfield, spread, tissue_share
from napari_radhical.slides.slide import Slide

_CANDIDATES_MPP = (0.125, 0.25, 0.5, 1.0)
_PATCH_UM, _PATCHES, _PLACES = 128, 4, 64


class _Trial(NamedTuple):
    mpp: float
    log2_error: float
    nuclei: int


def estimate_mpp(slide: Slide | str | Path) -> float | None:
    """The size of a pixel in µm, as the nuclei suggest it; or None if they do not.

    Nuclei differ between tumours, so it is rough. It is used only if you pass it on as `mpp`.

    Examples
    --------
    >>> 0.35 < estimate_mpp("slide.svs") < 0.7
    True
    """
    opened = as_slide(slide, None)
    require_brightfield(opened)
    trials = [trial for mpp in _CANDIDATES_MPP if (trial := _tried(opened.with_mpp(mpp)))]
    crossings = [(a, b) for a, b in pairwise(trials) if a.log2_error >= 0 > b.log2_error]
    if not crossings:  # It may lie just past the last size at which nuclei are found.
        near = min(trials, key=lambda trial: abs(trial.log2_error), default=None)
        return (
            _rounded(near.mpp * 2**near.log2_error) if near and abs(near.log2_error) < 0.5 else None
        )
    below, above = max(crossings, key=lambda pair: min(trial.nuclei for trial in pair))
    way = below.log2_error / (below.log2_error - above.log2_error)
    return _rounded(below.mpp * (above.mpp / below.mpp) ** way)


def require_mpp(slide: Slide) -> None:
    """Refuse a slide that cannot be analysed. If it lacks a pixel size, offer the estimate."""
    try:
        slide.analysable_mpp()
    except PixelSizeError as error:
        estimate = None
        with suppress(RadhicalError):
            estimate = estimate_mpp(slide) if slide.mpp is None else None
        if estimate is None:
            raise
        offer = f"Its nuclei suggest about {estimate:g}; to accept that, give --mpp {estimate:g}."
        raise PixelSizeError(f"{error} {offer}") from error


def _tried(slide: Slide) -> _Trial | None:
    """At the slide's pixel size, on the patches with the most tissue."""
    settings, mpp = ScoreSettings(device="cpu"), slide.analysable_mpp()
    cascade = Cascade.of(slide, model_for(settings))
    thresholds = cascade.model.card.thresholds_for(settings)
    places = spread(cascade.tiles(_PATCH_UM), _PLACES)
    boxes = list(map(cascade.on_slide, places))
    tissue_px = tissue_share(slide, boxes) * [box.area for box in boxes]
    runs = (TileRun(cascade, places[at], thresholds) for at in np.argsort(-tissue_px)[:_PATCHES])
    masks = RunLengthMasks.joined([RunLengthMasks.empty(), *(run.nuclei() for run in runs)])
    shapes = masks.measure(mpp)
    error = log2_size_error(shapes["x"], shapes["y"], shapes["area_um2"], mpp)
    return None if error is None else _Trial(mpp, error, len(masks))


def _rounded(mpp: float) -> float:
    return round(mpp, 1 - math.floor(math.log10(mpp)))
