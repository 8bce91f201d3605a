"""Where the viewer keeps work that the user has not given a folder."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import platformdirs

from napari_radhical.cases.storage import CASE_FILE
from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import RadhicalError
from napari_radhical.files import json_fields_in, locked, replacing
from napari_radhical.plugin.kinds import PLUGIN
from napari_radhical.results.folders import claim_folder, find_folder, is_folder_of
from napari_radhical.results.result import Result
from napari_radhical.slides.records import SlideRecord

_BESIDE_SLIDE = "radhical"


class Journals:
    """Finds and makes the journal of a slide that is in no case. A case has its own kind."""

    def find(self, result: Result) -> Journal | None:
        """The one that a result's corrections came from, or that earlier work on its slide left."""
        slide = result.inputs.slide
        if result.corrections.edits and result.corrections.source:
            return Journal(Path(result.corrections.source).parent, slide)
        if result.store.scratch is None:
            return Journal(result.folder, slide)
        journal = Journal(folder, slide) if (folder := find_autosave(slide)) else None
        return journal if journal and journal.path.exists() else None

    def make(self, result: Result) -> tuple[Journal, str]:
        """A new one, and what to tell the user about where it is."""
        folder, refusals = claim_autosave(result.inputs.slide)
        return Journal(folder, result.inputs.slide), f"{refusals}Corrections are saved in {folder}"


def find_autosave(slide: SlideRecord) -> Path | None:
    """The folder of earlier work on this slide, even if the slide has been moved or renamed."""
    with suppress(OSError):
        found = (folder for place in _places(slide) if (folder := find_folder(place, slide)))
        if folder := next(found, None):
            return folder
        folder = Path(_index_file(slide).read_text("utf-8", "surrogateescape"))
        return folder if is_folder_of(folder, slide) else None
    return None


def claim_autosave(slide: SlideRecord) -> tuple[Path, str]:
    """Beside the slide, or else in the user's data folder; and which places were refused."""
    refusals, earlier = "", find_autosave(slide)
    for place in (*([None] if earlier else []), *_places(slide)):
        try:
            folder = earlier if place is None and earlier else claim_folder(Path(str(place)), slide)
            with locked(folder):  # This also shows that it can be written to.
                _remember(slide, folder)
        except RadhicalError:
            refusals += f"{place or earlier} cannot be written to. "
        else:
            return folder, refusals
    raise RadhicalError(f"{refusals}Save the result in a writable folder, then go on.")


def is_autosave(folder: Path, slide: SlideRecord) -> bool:
    found = find_autosave(slide)
    is_in_place = folder.resolve().parent in (place.resolve() for place in _places(slide))
    return is_in_place or (found is not None and found.resolve() == folder.resolve())


def _places(slide: SlideRecord) -> Iterator[Path]:
    if slide.path:
        yield Path(slide.path).parent / _BESIDE_SLIDE
    yield platformdirs.user_data_path(PLUGIN) / "corrections"


def _index_file(slide: SlideRecord) -> Path:
    return platformdirs.user_data_path(PLUGIN) / "slides" / str(slide.fingerprint)


def _remember(slide: SlideRecord, folder: Path) -> None:
    if slide.path:
        with suppress(RadhicalError), replacing(_index_file(slide)) as scratch:
            scratch.write_text(str(folder), "utf-8", "surrogateescape")


class Draft(NamedTuple):
    """A case that was worked on but never given a folder."""

    folder: Path
    title: str


def new_draft_folder() -> Path:
    return _drafts_folder() / f"{datetime.now():%Y-%m-%d %H-%M-%S} {uuid.uuid4().hex[:4]}"


def is_draft(folder: Path) -> bool:
    return folder.parent == _drafts_folder()


def drafts() -> list[Draft]:
    """The one that was changed last comes first."""
    found = []
    for file in _drafts_folder().glob(f"*/{CASE_FILE}"):
        with suppress(OSError):
            changed = datetime.fromtimestamp(file.stat().st_mtime)
            name = json_fields_in(file).get("name") or "Unnamed case"
            found.append((changed, Draft(file.parent, f"{name}, {changed:%Y-%m-%d %H:%M}")))
    return [draft for _, draft in sorted(found, reverse=True)]


def _drafts_folder() -> Path:
    return platformdirs.user_data_path(PLUGIN).absolute() / "drafts"
