"""A slide, or a region of it, through a model and into a result."""

import time
from pathlib import Path
from typing import Any

from napari_radhical.analysis.execution import Control
from napari_radhical.analysis.jobs import Job
from napari_radhical.networks.model import model_for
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
    settings: Settings | None = None,
    control: Control | None = None,
    **changes: Any,
) -> Result:
    """Find the nuclei of a slide, or those whose centres lie in `region`.

    The result is stored in `out/<name of the slide>/`, or else in a temporary folder.
    Other keywords change fields of `settings`, as in `segment(slide, preset="thorough")`.
    """
    settings = (settings or Settings()).changed(**changes)
    model_for(settings)
    started = time.perf_counter()
    job = Job.of(as_slide(slide, mpp), settings)
    region = read_region(region) if isinstance(region, str | Path) else region
    with job.run(out, region or Region(), control or Control()) as result:
        return commit(result, started)
