"""From what is wanted to a result, computing only what no earlier result can supply."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.stains import estimate_stains
from napari_radhical.pipeline.control import Control, controlled
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.jobs import Job
from napari_radhical.pipeline.runs import run
from napari_radhical.results.folders import result_folder
from napari_radhical.results.record import Inputs
from napari_radhical.results.result import Result, open_result
from napari_radhical.results.saving import commit
from napari_radhical.results.staleness import Staleness, staleness
from napari_radhical.scratch import new_scratch
from napari_radhical.slides.opening import require_unchanged
from napari_radhical.slides.slide import Slide


def analyse(
    slide: Slide,
    wanted: Inputs,
    control: Control,
    out: Path | None = None,
    earlier: Result | None = None,
    imported: Detections | Result | None = None,
    started: float | None = None,
) -> Result:
    """A result that is current for `wanted`, stored in `out` if that is given.

    The nuclei of `earlier`, or else of the slide's result in `out`, are kept if they still stand;
    then only new area goes through the networks. The corrections of `earlier` are kept too.
    `imported` has the nuclei that `wanted` asks for in place of the model's.
    """
    started = started or time.perf_counter()
    control, settings = controlled(control, None, wanted.settings)
    wanted = replace(wanted, settings=settings)
    slide.analysable_mpp()
    require_unchanged(slide)
    if earlier is not None and staleness(earlier, wanted) is Staleness.SLIDE:
        earlier = None
    kept = _if_its_nuclei_stand(earlier, wanted)
    if out is None and kept is not None and _covers(kept, slide, wanted):
        return _regraded(kept, slide, wanted)

    scratch = new_scratch() if out is None else None
    parent = Path(scratch.name if scratch else str(out))
    with result_folder(parent, slide.record, control.tag) as folder:
        kept = _if_its_nuclei_stand(_whole_result_in(folder), wanted) if kept is None else kept
        is_covered = kept is not None and _covers(kept, slide, wanted)
        if kept is not None and is_covered:
            result = _regraded(kept, slide, wanted)
        else:
            if isinstance(imported, Result):
                imported = Detections.stored_in(imported)
            job = Job.of(slide, wanted.settings, wanted.marker, imported)
            stains = _stains(slide, wanted, kept)
            # The nuclei of two releases of a model are never mixed.
            is_same = kept is not None and kept.provenance.model.sha256 == job.cascade.model.sha256
            done = kept.store if kept is not None and is_same else None
            result = run(job, wanted, stains, folder, scratch, control, done)
        if earlier is not None and scratch is None:
            result = result.corrected(earlier.corrections)
        result, has_changed = commit(result, folder, started, has_new_tiles=not is_covered)
    if earlier is not None and scratch:  # They go on in their own journal, which will last.
        return result.corrected(earlier.corrections)
    return result if has_changed else replace(result, was_finished=True)


def _if_its_nuclei_stand(result: Result | None, wanted: Inputs) -> Result | None:
    return result if result is not None and staleness(result, wanted) <= Staleness.GRADES else None


def _whole_result_in(folder: Path) -> Result | None:
    with suppress(RadhicalError):
        stored = open_result(folder)
        return stored if stored.store.is_whole() else None
    return None


def _covers(result: Result, slide: Slide, wanted: Inputs) -> bool:
    """Whether the result has every tile that the wanted region needs."""
    if result.region == wanted.region:
        return True
    return not Job.of(slide, wanted.settings, wanted.marker).plan(wanted.region, result.store)


def _regraded(result: Result, slide: Slide, wanted: Inputs) -> Result:
    """The same nuclei, counted and graded as wanted."""
    settings = wanted.settings.changed(**dict(result.inputs.settings.for_nuclei()))
    inputs, stains = replace(wanted, settings=settings), _stains(slide, wanted, result)
    return Result(inputs, result.provenance, result.nuclei, stains)


def _stains(slide: Slide, wanted: Inputs, earlier: Result | None) -> Stains | None:
    if wanted.marker is None:
        return None
    if wanted.settings.stains:
        return wanted.settings.stains
    was_estimated = earlier is not None and earlier.inputs.settings.stains is None
    return earlier.stains if earlier is not None and was_estimated else estimate_stains(slide)
