"""Scoring the images of a case."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_radhical.cases.case import Case, CaseImage
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import CancelledError, RadhicalError
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.scoring import score_again
from napari_radhical.results.result import Result
from napari_radhical.slides.opening import open_slide


def score_image(
    image: CaseImage,
    marker: Marker,
    settings: ScoreSettings,
    control: Control,
    out: Path | None = None,
) -> Result | RadhicalError:
    """Its result, or why there is none: one bad image must not stop the others."""
    settings, region = settings.changed(stains=image.stains), image.outlines()
    try:
        slide = open_slide(image.path, image.mpp)
        tagged = replace(control, tag=marker)
        return score_again(
            image.result, slide, marker, region, image.all_cells, settings, tagged, out
        )
    except CancelledError:
        raise
    except RadhicalError as error:
        return error


def record(image: CaseImage, outcome: Result | RadhicalError) -> None:
    if isinstance(outcome, Result):
        image.result, image.error = outcome, None
    else:
        image.result, image.error = None, str(outcome)


def score_case(
    case: Case, control: Control | None = None, out: str | Path | None = None, client: Any = None
) -> None:
    """Score every image that is new or out of date. A failure is kept in its image's `error`.

    With `out`, the folder that the case will be saved in, a run that is broken off can go on.
    """
    control = replace(control or Control(), client=client or (control and control.client))
    outdated, started = case.outdated(), time.perf_counter()
    folder = None if out is None else Path(out).absolute()
    for done, (marker, image) in enumerate(outdated):
        part = control.for_part(done, len(outdated), started)
        record(image, score_image(image, marker, case.stains[marker].settings, part, folder))
