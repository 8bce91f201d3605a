"""Scoring the images of a case."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_radhical.cases.case import Case, MarkerSlides
from napari_radhical.cases.entries import CaseImage
from napari_radhical.cases.storage import require_replaceable, result_tags
from napari_radhical.errors import CancelledError, RadhicalError
from napari_radhical.pipeline.analysing import analyse
from napari_radhical.pipeline.control import Control, with_client
from napari_radhical.pipeline.pixel_size import require_mpp
from napari_radhical.slides.opening import open_slide


def score_case(
    case: Case, control: Control | None = None, out: str | Path | None = None, client: Any = None
) -> None:
    """Score every image of a case that is new or out of date.

    An image that fails stops no other. The reason is kept in its `error`, and the report flags it.

    Parameters
    ----------
    case
        It gets the results.
    control, client
        As for `segment`.
    out
        The folder that the case will be saved in. With it, a run that is broken off can go on.

    Examples
    --------
    >>> case = Case()
    >>> case.add("ki67", "ki67.svs", all_cells=True)
    >>> score_case(case)
    >>> case.outdated()
    []
    """
    control = with_client(control, client)
    if out is not None:
        require_replaceable(case, Path(out))
    for _ in scored_images(case, control, None if out is None else Path(out)):
        pass
    case.learn_from_marks()


def scored_images(case: Case, control: Control, out: Path | None = None) -> Iterator[CaseImage]:
    """Score the outdated images one by one, and give each as soon as it is done."""
    outdated, started = case.outdated(), time.perf_counter()
    tags = {i: tag for slides in case.stains.values() for i, tag in result_tags(slides).items()}
    for done, (slides, image) in enumerate(outdated):
        part = replace(control.for_part(done, len(outdated), started), tag=tags[image])
        try:
            _score(image, slides, part, out)
        except CancelledError:
            raise
        except RadhicalError as error:
            image.error = str(error)
        yield image


def _score(image: CaseImage, slides: MarkerSlides, control: Control, out: Path | None) -> None:
    slide = open_slide(image.path, image.mpp)
    require_mpp(slide)
    if not image.is_slide(slide.record):
        if image.region.has_outlines:
            raise RadhicalError(
                f"{image.path}: another image has replaced the one that was outlined. "
                "Restore that one, or add the file to the case again."
            )
        image.imported = None
    wanted = image.inputs(slide.record, slides.marker, slides.settings)
    image.result = analyse(slide, wanted, control, out, image.result, image.imported)
    image.fingerprint, image.error = slide.fingerprint, None
