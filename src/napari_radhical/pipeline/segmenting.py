"""A slide, or a region of it, through a model and into a result."""

import time
from pathlib import Path
from typing import Any

from napari_radhical.networks.model import model_for
from napari_radhical.pipeline.control import Control, controlled
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.jobs import Job
from napari_radhical.pipeline.runs import run
from napari_radhical.results.result import Result
from napari_radhical.results.saving import commit
from napari_radhical.settings import Settings
from napari_radhical.slides.opening import as_slide
from napari_radhical.slides.regions import Region, read_region
from napari_radhical.slides.slide import Slide


def segment(
    slide: Slide | str | Path,
    out: str | Path | None = None,
    *,
    mpp: float | None = None,
    region: Region | str | Path | None = None,
    detections: Detections | str | Path | None = None,
    settings: Settings | None = None,
    control: Control | None = None,
    client: Any = None,
    **changes: Any,
) -> Result:
    """Find the nuclei of a slide, or those whose centres lie in `region`.

    The result is stored in `out/<name of the slide>/`, or else in a temporary folder. With
    `detections`, a file from QuPath, those are the nuclei. `client` is one of dask.distributed.
    Other keywords change fields of `settings`, as in `segment(slide, preset="thorough")`.
    """
    control, settings = controlled(control, client, (settings or Settings()).changed(**changes))
    model_for(settings)
    started = time.perf_counter()
    slide = as_slide(slide, mpp)
    job = Job.of(slide, settings, None, Detections.given(detections, slide))
    region = read_region(region) if isinstance(region, str | Path) else region
    with run(job, out, region or Region(), control) as result:
        return commit(result, started)
