"""Which folder is a slide's. No slide's result replaces another's, or gets its corrections.

A folder's `.slide` file has a line for each thing that its slide is known by: the fingerprint of
its content, and the paths at which it was last seen. Each line also holds a tag, by which one slide
can have several folders, such as one for each marker of a case.
"""

import itertools
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_radhical.corrections.journal import JOURNAL_FILE
from napari_radhical.errors import RadhicalError
from napari_radhical.files import (
    LOCK_FILE,
    explained_write_errors,
    locked,
    relative_path,
    remove_scratch_files,
    replacing,
)
from napari_radhical.results.analysis import Analysis
from napari_radhical.results.reading import read_folder
from napari_radhical.results.staleness import is_of_slide
from napari_radhical.results.summary import SUMMARY_FILE
from napari_radhical.slides.fingerprints import fingerprint
from napari_radhical.slides.records import SlideRecord

OUTLINES_FILE = "outlines.geojson"  # what the viewer keeps of a slide that is in no case
_CLAIM_FILE = ".slide"
_BY_CONTENT = "sha256:"
# A folder is never named like a file that may be written beside it, such as case.json.
_FILE_SUFFIXES = (".json", ".csv", ".html", ".pdf", ".geojson")


@contextmanager
def result_folder(out: Path, slide: SlideRecord, tag: str = "") -> Iterator[Path]:
    """The slide's folder in `out`, locked. It is removed again if the block leaves it empty."""
    folder = claim_folder(out, slide, tag)
    is_empty = False
    try:
        with locked(folder):
            remove_scratch_files(folder)
            try:
                yield folder
            finally:
                is_empty = folder.is_dir() and _names_in(folder) <= {_CLAIM_FILE}
    finally:
        if is_empty:
            shutil.rmtree(folder, ignore_errors=True)


def find_folder(out: Path, slide: SlideRecord, tag: str = "") -> Path | None:
    """The folder that the slide already has in `out`."""
    return next((f for f in _existing(out, slide) if is_folder_of(f, slide, tag)), None)


def claim_folder(out: Path, slide: SlideRecord, tag: str = "") -> Path:
    """`out/name`, or `out/name-2` and so on when that belongs to another slide or to the user."""
    out = out.absolute()
    claims = [_content_claim(slide, tag), *_path_claims(out, slide, tag)]
    with explained_write_errors(out):
        out.mkdir(parents=True, exist_ok=True)
        own = find_folder(out, slide, tag)
        at_its_path = (f for f in _existing(out, slide) if {*claims[1:]} & {*_claims_in(f)})
        if (folder := next(at_its_path, own)) is None:
            return _new_folder(out, slide, claims)
        if _claims_in(folder) != claims:
            with locked(folder):
                if folder != own:
                    _hand_over(folder, own, slide)
                _write_claims(folder, claims)
    return folder


def _hand_over(folder: Path, own: Path | None, slide: SlideRecord) -> None:
    """A file has been overwritten, and its new content takes the folder that users look in.

    What people did on the old content moves to another folder, where its fingerprint finds it.
    """
    if own or _names_in(folder) & {JOURNAL_FILE, OUTLINES_FILE}:
        aside = _new_folder(folder.parent, slide, [])
        _move_content(folder, aside)
        old_claims = _claims_in(aside)
        _write_claims(aside, [line for line in old_claims if _BY_CONTENT in line] or old_claims)
        if own:
            with locked(own):
                _move_content(own, folder)
                _move_content(aside, own)
            aside.rmdir()


def is_folder_of(folder: Path, slide: SlideRecord, tag: str = "") -> bool:
    claims = _claims_in(folder)
    if slide.fingerprint and any(_BY_CONTENT in line for line in claims):
        return _content_claim(slide, tag) in claims
    # The folder or the record is of format 1 or 2, which had no fingerprints.
    is_at_its_path = bool({*_path_claims(folder.parent, slide, tag)} & {*claims})
    if slide.fingerprint and (folder / SUMMARY_FILE).exists():
        with suppress(RadhicalError):
            has_tag = any(line.endswith(f" {json.dumps(tag)}]") for line in claims)
            return has_tag and is_of_slide(read_folder(folder, Analysis), slide)
    return is_at_its_path


def _content_claim(slide: SlideRecord, tag: str) -> str:
    """An image in memory may have changed in place, so it always gets a folder of its own."""
    if slide.path is None:
        return json.dumps([_BY_CONTENT + uuid.uuid4().hex, tag])
    return json.dumps([slide.fingerprint and _BY_CONTENT + slide.fingerprint, tag])


def _path_claims(out: Path, slide: SlideRecord, tag: str) -> list[str]:
    """Either path will do: the results may have moved with the slide, or alone.

    A slide whose file has since been overwritten has no claim to that path any more.
    """
    with suppress(OSError):
        if slide.path and slide.fingerprint not in (None, fingerprint(Path(slide.path))):
            return []
    paths = [slide.path, relative_path(slide.path, out)] if slide.path else []
    return [json.dumps([path, tag]) for path in paths if path]


def _claims_in(folder: Path) -> list[str]:
    file = folder / _CLAIM_FILE
    return file.read_text(errors="replace").splitlines() if file.is_file() else []


def _write_claims(folder: Path, claims: list[str]) -> None:
    with replacing(folder / _CLAIM_FILE) as scratch:
        scratch.write_text("\n".join(claims))


def _candidates(out: Path, slide: SlideRecord) -> Iterator[Path]:
    name = Path(slide.name).name.strip(". ") or "slide"
    name += "_" * name.lower().endswith(_FILE_SUFFIXES)
    return (out / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))


def _existing(out: Path, slide: SlideRecord) -> Iterator[Path]:
    return itertools.takewhile(Path.exists, _candidates(out, slide))


def _new_folder(out: Path, slide: SlideRecord, claims: list[str]) -> Path:
    """The first that is free. Of two runs that start at once, the second joins the first."""
    for folder in _candidates(out, slide):
        with suppress(FileExistsError):
            folder.mkdir(exist_ok=True)
            if not _names_in(folder):
                with (folder / _CLAIM_FILE).open("x") as file:
                    file.write("\n".join(claims))
                break
        if claims and _claims_in(folder) == claims:
            break
    return folder


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} - {LOCK_FILE}


def _move_content(source: Path, target: Path) -> None:
    for name in _names_in(source):
        (source / name).replace(target / name)
