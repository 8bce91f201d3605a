"""A case's folder: case.json, its regions, and a result folder for each scored image."""

import hashlib
import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from napari_radhical.cases.case import Case, MarkerSlides, StoredAs
from napari_radhical.cases.documents import (
    FORMAT_VERSION,
    REGIONS_FOLDER,
    content_sha256,
    from_document,
    region_file,
    to_document,
)
from napari_radhical.cases.entries import CaseImage
from napari_radhical.cases.report_files import (
    reported_content,
    require_same_patient,
    supersede_report,
)
from napari_radhical.errors import RadhicalError
from napari_radhical.files import (
    json_fields_in,
    locked,
    read_versioned_json,
    remove_scratch_files,
    replacing,
)
from napari_radhical.results.saving import save_in
from napari_radhical.results.staleness import is_of_slide
from napari_radhical.slides.opening import record_of

CASE_FILE = "case.json"


def save_case(case: Case, folder: str | Path) -> None:
    """Store a case, with its results and corrections, so that `open_case` gives it back.

    A report in the folder that no longer shows the case is moved into `superseded`.

    Raises
    ------
    RadhicalError
        If the folder holds another patient's report, or work from the viewer that would be lost.

    Examples
    --------
    >>> case = Case(name="B-101", ish="negative")
    >>> save_case(case, "B-101")
    >>> open_case("B-101").ish
    'negative'
    """
    folder = Path(folder).absolute()
    with locked(folder):
        require_replaceable(case, folder)
        remove_scratch_files(folder)
        content = content_sha256(case)
        was_saved = case.stored_as and (case.folder, case.stored_as.content_sha256) == (
            folder,
            content,
        )
        if reported_content(folder) != content and not (was_saved and not reported_content(folder)):
            supersede_report(folder)
        # case.json goes last, so that it never names what is not there.
        region_files = _store_regions(case, folder)
        for slides in case.stains.values():
            _store_results(slides, folder)
        text = (json.dumps(to_document(case, folder), indent=2) + "\n").encode()
        if _file_sha256(folder) != hashlib.sha256(text).hexdigest():
            with replacing(folder / CASE_FILE) as scratch:
                scratch.write_bytes(text)
        case.stored_as = StoredAs(folder, hashlib.sha256(text).hexdigest(), content)
        for unused in set(folder.glob(f"{REGIONS_FOLDER}/{'?' * 16}.geojson")) - region_files:
            with suppress(OSError):
                unused.unlink()


def open_case(path: str | Path) -> Case:
    """Open a saved case. Its slides are found beside it as they were, or at their old paths.

    Parameters
    ----------
    path
        The case's folder, or the case.json in it.

    Examples
    --------
    >>> save_case(Case(name="B-102"), "B-102")
    >>> open_case("B-102/case.json").name
    'B-102'
    """
    path = Path(path).absolute()
    folder = path.parent if path.name == CASE_FILE and not path.is_dir() else path
    file_sha256 = _file_sha256(folder)
    case = read_versioned_json(
        folder / CASE_FILE, FORMAT_VERSION, "a case", lambda fields: from_document(fields, folder)
    )
    case.stored_as = StoredAs(folder, file_sha256, content_sha256(case))
    return case


def holds_reviewed_case(folder: Path) -> bool:
    """Whether the case there has been changed in the viewer."""
    return bool(json_fields_in(folder / CASE_FILE).get("saved_by_hand"))


def require_replaceable(case: Case, folder: Path) -> None:
    """Refuse to write over what a person did, unless this case was opened from just that."""
    is_own = case.stored_as is not None and case.stored_as.file_sha256 == _file_sha256(folder)
    if holds_reviewed_case(folder) and not is_own:
        if case.folder == folder.absolute():
            raise RadhicalError(
                f"{folder}: another window has changed this case since it was opened."
            )
        raise RadhicalError(
            f"{folder}: it holds a case saved from the viewer. Choose another folder."
        )
    require_same_patient(case, folder)


def result_tags(slides: MarkerSlides) -> dict[CaseImage, str]:
    """What keeps the images' result folders apart, even for two copies of one file."""
    seen: Counter[tuple[str, str | None]] = Counter()
    tags = {}
    for image in (*slides.images, *slides.removed):
        seen[key := (image.name, image.fingerprint)] += 1
        suffix = f" {seen[key]}" if seen[key] > 1 else ""
        tags[image] = slides.marker.key + suffix
    return tags


def relocate(case: Case, image: CaseImage, path: Path) -> None:
    """Point an image at its new place, and find the other missing ones that moved with it."""
    old_folder = image.path.parent
    _move(image, path)
    for _, other in case.images():
        if not other.path.exists() or other.is_replaced:
            with suppress(RadhicalError, ValueError):
                _move(other, path.parent / os.path.relpath(other.path, old_folder))


def _move(image: CaseImage, path: Path) -> None:
    if not image.is_slide(slide := record_of(path)):
        raise RadhicalError(f"{path}: this is not the file that was added as {image.name}.")
    image.path, image.fingerprint, image.error = path.resolve(), slide.fingerprint, None


def _store_regions(case: Case, folder: Path) -> set[Path]:
    images = (i for slides in case.stains.values() for i in (*slides.images, *slides.removed))
    regions = {folder / name: i.region for i in images if (name := region_file(i.region))}
    for path, region in regions.items():
        if not path.exists():
            with replacing(path) as scratch:
                scratch.write_text(region.geojson)
    return set(regions)


def _store_results(slides: MarkerSlides, folder: Path) -> None:
    for image, tag in result_tags(slides).items():
        if (result := image.graded(slides.settings)) is None:
            continue
        is_kept = result.folder.parent == folder and (image in slides.removed or image.is_replaced)
        if is_kept:  # It is history, and its folder may be about to pass to the file's new content.
            continue
        with suppress(RadhicalError):
            if is_of_slide(result, slide := record_of(image.path)):
                result = result.with_slide(slide)
        image.result = save_in(result, folder, tag)
        if (
            image.imported is not None
            and image.imported.inputs.detections_sha256 == result.inputs.detections_sha256
        ):
            image.imported = image.result


def _file_sha256(folder: Path) -> str:
    with suppress(OSError):
        return hashlib.sha256((folder / CASE_FILE).read_bytes()).hexdigest()
    return ""
