"""Where a slide's corrections are kept when its result has no folder yet."""

from collections.abc import Iterator
from pathlib import Path

import platformdirs

from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.files import explained_write_errors
from napari_radhical.plugin.io.reader import PLUGIN
from napari_radhical.results.result import Result
from napari_radhical.results.saving import claim_folder, find_folder

_BESIDE_SLIDE = "radhical"


def _places(result: Result) -> Iterator[Path]:
    if path := result.summary["slide"]["path"]:
        yield Path(path).parent / _BESIDE_SLIDE
    yield platformdirs.user_data_path(PLUGIN) / "corrections"


def find_journal(result: Result) -> Journal | None:
    """The one that a result's corrections came from, or that earlier work on its slide left."""
    slide = result.summary["slide"]
    if result.corrections.edits and result.corrections.source:
        return Journal(Path(result.corrections.source).parent, slide)
    if result.scratch is None:
        return Journal(result.folder, slide)
    folders = (find_folder(place, slide) for place in _places(result))
    journals = (Journal(folder, slide) for folder in folders if folder)
    return next((journal for journal in journals if journal.path.exists()), None)


def new_journal(result: Result) -> tuple[Journal, str]:
    """Beside the slide, or else in the user's own data folder; and what to tell the user."""
    refusals = ""
    for place in _places(result):
        try:
            with explained_write_errors(place):
                place.mkdir(parents=True, exist_ok=True)
                journal = Journal(
                    claim_folder(place, result.summary["slide"]), result.summary["slide"]
                )
            journal.write()
        except RadhicalError:
            refusals += f"{place} cannot be written to. "
        else:
            return journal, f"{refusals}Corrections are saved in {journal.path.parent}"
    raise RadhicalError(f"{refusals}Save the result in a writable folder, then correct it.")


def with_earlier_corrections(result: Result) -> Result:
    journal = find_journal(result)
    return result.corrected(journal.read()) if journal else result
