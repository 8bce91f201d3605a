"""The inputs of `segment` and `score` as the items of a batch."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import typer

from napari_radhical.cli.batch import Batch, Item, Outcome
from napari_radhical.clinical.assessment import Assessment, unread_text
from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.cluster import connected
from napari_radhical.pipeline.control import Control
from napari_radhical.results.exports import EXPORT_FILES
from napari_radhical.results.result import Result
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.formats import name_without_suffixes, slides_at

_SMALL_BYTES = 16 * 2**20


def analyse_inputs(
    inputs: list[Path],
    analyse: Callable[[Path, Control], Result],
    exports: list[str],
    origin: Origin | None,
    scheduler: str | None,
) -> None:
    def work(path: Path, control: Control) -> Outcome:
        if not slides_at(path):
            raise RadhicalError(f"{path}: this folder holds no slide or image.")
        result = analyse(path, control)
        export(result, exports, origin)
        return _outcome(path, result)

    paths = list(dict.fromkeys(path for given in inputs for path in slides_at(given) or [given]))
    names = Counter(name_without_suffixes(path).casefold() for path in paths)
    items = [
        Item(str(p), partial(work, p), _is_small(p), names[name_without_suffixes(p).casefold()] > 1)
        for p in paths
    ]
    with connected(scheduler) as client:
        if any(outcome.errors for outcome in Batch(items, client).run()):
            raise typer.Exit(1)


def export(result: Result, kinds: list[str], origin: Origin | None) -> None:
    """A stale export never stays in a folder, so one that is there need not be made again."""
    present = {kind for kind, name in EXPORT_FILES.items() if (result.folder / name).exists()}
    is_shifted = any(result.summary["slide"].get("origin", ()))
    missing = [k for k in kinds if k not in present or (k == "geojson" and is_shifted)]
    result.export(*missing, origin=origin or "bounds")


def _is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size < _SMALL_BYTES


def _outcome(path: Path, result: Result) -> Outcome:
    summary = result.summary
    found = f"{len(result):,} nuclei"
    if result.scoring:
        found = f"{Assessment.from_json(summary).headline()}, {len(result):,} cells"
    took = "finished earlier" if result.was_finished else f"{summary['seconds']:.1f} s"
    text = f"{found}, {took}: {result.folder}" + (
        f" ({summary['note']})" if "note" in summary else ""
    )
    if not summary["complete"]:
        cause = next(record.unread_because for record in result.store.records if record.unread)
        problem = f"{path}: {unread_text(result.unread_mm2)} ({cause}) Copy or scan it again."
        return Outcome("incomplete", text, [problem])
    return Outcome("skipped" if result.was_finished else "done", text)
