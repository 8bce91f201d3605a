"""An IHC slide through the cascade, the measurements and the clinical rules."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_radhical.clinical.markers import Marker, marker_named
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.ihc.stains import estimate_stains
from napari_radhical.networks.model import model_for
from napari_radhical.pipeline.control import Control, controlled
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.jobs import Job, found_with
from napari_radhical.pipeline.runs import run
from napari_radhical.results.result import Result
from napari_radhical.results.saving import commit
from napari_radhical.slides.opening import as_slide
from napari_radhical.slides.regions import Region, read_tumour_region
from napari_radhical.slides.slide import Slide


def score(
    slide: Slide | str | Path,
    marker: str,
    out: str | Path | None = None,
    *,
    mpp: float | None = None,
    region: Region | str | Path | None = None,
    all_cells: bool = False,
    detections: Detections | str | Path | None = None,
    settings: ScoreSettings | None = None,
    control: Control | None = None,
    client: Any = None,
    **changes: Any,
) -> Result:
    """Grade the cells of an ER, PR, Ki67 or HER2 stain. The scores are in `result.summary`.

    A final status needs a tumour `region`, or `all_cells`: your word that all cells are tumour.
    The other arguments are those of `segment`.
    """
    if (known_marker := marker_named(marker)) is None:
        raise RadhicalError(f"{marker!r} is not a marker. Use er, pr, ki67 or her2.")
    settings = (settings or ScoreSettings()).changed(**changes)
    control, settings = controlled(control, client, settings)
    model_for(settings, known_marker)
    started = time.perf_counter()
    slide = as_slide(slide, mpp)
    job = Job.of(slide, settings, known_marker, Detections.given(detections, slide))
    stains = settings.stains or estimate_stains(slide)
    region = read_tumour_region(region) if isinstance(region, str | Path) else region
    with run(job, out, region or Region(), control) as result:
        return commit(result.scored(known_marker, stains, settings.cutoffs, all_cells), started)


def score_again(
    earlier: Result | None,
    slide: Slide,
    marker: Marker,
    region: Region,
    all_cells: bool,
    settings: ScoreSettings,
    control: Control,
    out: Path | None = None,
    detections: Detections | None = None,
) -> Result:
    """From the earlier result's nuclei, if these settings would find the same; or else anew."""
    if earlier is not None and found_with(earlier, settings) and earlier.mpp == slide.mpp:
        rescored = _rescore(earlier, slide, region, all_cells, settings, control)
        if rescored is not None:
            return rescored
    result = score(
        slide,
        marker,
        out,
        region=region,
        all_cells=all_cells,
        detections=detections,
        settings=settings,
        control=control,
    )
    return result if earlier is None else result.corrected(earlier.corrections).refreshed()


def _rescore(
    earlier: Result,
    slide: Slide,
    region: Region,
    all_cells: bool,
    settings: ScoreSettings,
    control: Control,
) -> Result | None:
    """Under another region, stains or cut-offs. Only area that is new goes through the networks.

    None if that would mix the nuclei of two releases of a model.
    """
    marker, started = earlier.summary["marker"], time.perf_counter()
    control, settings = controlled(control, None, settings)
    job = Job.of(slide, settings, marker)
    was_estimated = earlier.summary["settings"]["stains"] is None
    stains = settings.stains or (earlier.stains if was_estimated else estimate_stains(slide))
    if job.plan(region, earlier.store):
        if earlier.summary["model"]["sha256"] != job.cascade.model.sha256:
            return None
        with run(job, None, region, control, earlier.store) as wider:
            earlier = commit(wider, started).corrected(earlier.corrections)
    used = settings.model_dump(mode="json", include={"stains", "classifier"})
    result = replace(
        earlier, summary={**earlier.summary, "settings": earlier.summary["settings"] | used}
    )
    return result.within(region).scored(marker, stains, settings.cutoffs, all_cells)
