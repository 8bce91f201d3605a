"""The inputs of `segment` and `score` as the items of a batch."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import typer

from napari_radhical.cli.batch import Batch, Item, Outcome
from napari_radhical.clinical.assessment import unread_text
from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.cluster import connected
from napari_radhical.pipeline.control import Control
from napari_radhical.results.exports import EXPORT_FILES
from napari_radhical.results.result import Result
from napari_radhical.results.saving import save_as
from napari_radhical.results.staleness import is_of_earlier_model
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.fingerprints import fingerprint
from napari_radhical.slides.formats import name_without_suffixes, slides_at

_SMALL_BYTES = 16 * 2**20


def analyse_inputs(
    inputs: list[Path],
    analyse: Callable[[Path, Control], Result],
    exports: list[str],
    origin: Origin | None,
    scheduler: str | None,
) -> None:
    def work(path: Path, tag: str, control: Control) -> Outcome:
        if not slides_at(path):
            raise RadhicalError(f"{path}: this folder holds no slide or image.")
        result = analyse(path, replace(control, tag=tag))
        export(result, exports, origin)
        return _outcome(path, result)

    paths = list(dict.fromkeys(path for given in inputs for path in slides_at(given) or [given]))
    names = Counter(name_without_suffixes(path).casefold() for path in paths)
    tags = _tags_of_copies([p for p in paths if names[name_without_suffixes(p).casefold()] > 1])
    items = [
        Item(
            str(p),
            partial(work, p, tags.get(p, "")),
            _is_small(p),
            names[name_without_suffixes(p).casefold()] > 1,
        )
        for p in paths
    ]
    with connected(scheduler) as client:
        if any(outcome.errors for outcome in Batch(items, client).run()):
            raise typer.Exit(1)


def confirmed(result: Result, despite: list[str]) -> Result:
    """With the user's word against these checks, stored beside its corrections."""
    vouched = result.confirmed_despite(*despite)
    if vouched is result:
        return result
    return save_as(replace(vouched, was_finished=False), result.folder)


def export(result: Result, kinds: list[str], origin: Origin | None) -> None:
    """A stale export never stays in a folder, so one that is there need not be made again."""
    present = {kind for kind, name in EXPORT_FILES.items() if (result.folder / name).exists()}
    is_shifted = any(result.inputs.slide.origin)
    missing = [k for k in kinds if k not in present or (k == "geojson" and is_shifted)]
    result.export(*missing, origin=origin or "bounds")


def _tags_of_copies(namesakes: list[Path]) -> dict[Path, str]:
    """Each input gets a folder of its own, even one with the name and content of another."""
    seen: Counter[tuple[str, str]] = Counter()
    tags = {}
    for path in namesakes:
        with suppress(OSError):
            seen[key := (name_without_suffixes(path).casefold(), fingerprint(path))] += 1
            tags[path] = f"copy {seen[key]}" if seen[key] > 1 else ""
    return tags


def _is_small(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() and path.stat().st_size < _SMALL_BYTES
    return False


def _outcome(path: Path, result: Result) -> Outcome:
    summary, provenance = result.summary, result.provenance
    found = f"{summary.cells:,} nuclei"
    if summary.assessment:
        counted = f"{summary.assessment.stained.total:,} of {summary.cells:,} cells counted"
        found = f"{summary.assessment.headline()}, {counted}"
    took = "finished earlier" if result.was_finished else f"{summary.seconds:.1f} s"
    notes = [provenance.note] if provenance.note else []
    if assessment := summary.assessment:
        notes += assessment.withholding_flags.values()
        notes += [f"if it is right, add --confirm-despite {c.flag}" for c in assessment.unconfirmed]
        notes += [flag.replace("_", " ") for flag in assessment.call_flags]
    if is_of_earlier_model(result):
        notes.append(f"nuclei of release {provenance.version}; another --out finds them anew")
    text = f"{found}, {took}: {result.folder}" + "".join(f" ({note})" for note in notes)
    if not summary.complete:
        cause = next(record.unread_because for record in result.store.records if record.unread)
        problem = f"{path}: {unread_text(result.unread_mm2)} ({cause}) Copy or scan it again."
        return Outcome("incomplete", text, [problem])
    return Outcome("skipped" if result.was_finished else "done", text)
