"""From what is wanted to a result, computing only what no earlier result can supply."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_radhical.corrections.edits import Corrections
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.settings import Stains
from napari_radhical.ihc.stain_estimate import GAP_COLUMN
from napari_radhical.pipeline.control import Control, split_devices
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.jobs import Job, Typist
from napari_radhical.pipeline.retyping import retyped
from napari_radhical.pipeline.runs import run
from napari_radhical.results.folders import result_folder
from napari_radhical.results.grading import stains_of
from napari_radhical.results.record import Inputs
from napari_radhical.results.result import Result, open_result
from napari_radhical.results.saving import commit
from napari_radhical.results.staleness import Staleness, staleness
from napari_radhical.scratch import Scratch, new_scratch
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
    control, settings = split_devices(control, wanted.settings)
    wanted = replace(wanted, settings=settings)
    slide.analysable_mpp()
    require_unchanged(slide)
    if earlier is not None and staleness(earlier, wanted) is Staleness.SLIDE:
        earlier = None
    kept = _if_its_nuclei_stand(earlier, wanted)
    if out is None and kept is not None and _needs_no_network(kept, slide, wanted):
        return _usable(_regraded(kept, wanted))

    scratch = new_scratch() if out is None else None
    with result_folder(
        Path(scratch.name if scratch else str(out)), slide.record, control.tag
    ) as folder:
        kept = _if_its_nuclei_stand(_whole_result_in(folder), wanted) if kept is None else kept
        result = _completed(kept, slide, wanted, imported, folder, scratch, control)
        has_new_tiles = kept is None or result.store is not kept.store
        if earlier is not None and scratch is None:
            result = result.corrected(earlier.corrections)
        elif scratch:
            result = result.corrected(Corrections())
        result, has_changed = commit(_usable(result), folder, started, has_new_tiles)
    if earlier is not None and scratch:  # They go on in their own journal, which will last.
        return result.corrected(earlier.corrections)
    return result if has_changed else replace(result, was_finished=True)


def _completed(
    kept: Result | None,
    slide: Slide,
    wanted: Inputs,
    imported: Detections | Result | None,
    folder: Path,
    scratch: Scratch | None,
    control: Control,
) -> Result:
    """From nuclei that still stand, if there are any, with whatever they lack."""
    if kept is not None and _covers(kept, slide, wanted):
        if staleness(kept, wanted) is Staleness.TYPES:
            kept = retyped(kept, Typist.of(slide, wanted.settings), folder, scratch, control)
        return _regraded(kept, wanted)
    if isinstance(imported, Result):
        imported = Detections.stored_in(imported)
    job = Job.of(slide, wanted.settings, wanted.marker, imported)
    done = kept.store if kept is not None and _can_extend(job, kept) else None
    found = run(job, wanted, folder, scratch, control, done)
    return replace(found, stains=stains_of(found.store, wanted)) if wanted.marker else found


def _can_extend(job: Job, kept: Result) -> bool:
    is_measured_alike = job.marker is None or GAP_COLUMN in kept.store.columns
    is_seen_alike = kept.provenance.icc_profile_applied == job.cascade.slide.is_profiled
    return is_measured_alike and is_seen_alike and job.can_extend(kept.provenance)


def _usable(result: Result) -> Result:
    """A classifier that the user gave is never passed over in silence."""
    given = result.inputs.settings.classifier
    if given and not (given.case_marks_sha256 or result.can_use(given)):
        raise RadhicalError(
            f"{result.inputs.slide.source}: the tumour classifier was learnt on another model of "
            "cell types. Use that model, or mark the cells again."
        )
    return result


def _needs_no_network(result: Result, slide: Slide, wanted: Inputs) -> bool:
    return staleness(result, wanted) <= Staleness.GRADES and _covers(result, slide, wanted)


def _if_its_nuclei_stand(result: Result | None, wanted: Inputs) -> Result | None:
    return result if result is not None and staleness(result, wanted) <= Staleness.TYPES else None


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


def _regraded(result: Result, wanted: Inputs) -> Result:
    """The same nuclei, counted and graded as wanted."""
    found_with = result.inputs.settings.for_nuclei().changed(type_model=wanted.settings.type_model)
    settings = wanted.settings.changed(**dict(found_with))
    inputs, stains = replace(wanted, settings=settings), _stains(result, wanted)
    return Result(inputs, result.provenance, result.nuclei, stains)


def _stains(result: Result, wanted: Inputs) -> Stains | None:
    """An estimate stands while the region does. So does one that an older release made."""
    if wanted.marker is None:
        return None
    is_estimate_wanted = result.inputs.settings.stains is None and wanted.settings.stains is None
    stands = result.region == wanted.region or GAP_COLUMN not in result.store.columns
    return result.stains if is_estimate_wanted and stands else stains_of(result.store, wanted)
