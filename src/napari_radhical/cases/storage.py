"""A case's folder: case.json, and a result folder for each scored image."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_radhical.cases.case import FORMAT_VERSION, Case, CaseImage, Stain
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.files import read_versioned_json, relative_path, replacing
from napari_radhical.results.result import open_result
from napari_radhical.results.saving import save_copy
from napari_radhical.slides.formats import size_in_bytes
from napari_radhical.slides.opening import open_slide

CASE_FILE = "case.json"


def save_case(case: Case, folder: str | Path) -> None:
    """Results first and case.json last, so that it never names what is not there."""
    folder = Path(folder).absolute()
    document = case.model_dump(mode="json")
    for marker, stain in case.stains.items():
        for image, entry in zip(stain.images, document["stains"][marker]["images"], strict=True):
            _store_result(image, marker, stain, folder)
            entry["relative_path"] = relative_path(image.path, folder)
            entry["result"] = None if image.result is None else image.result.folder.name
    with replacing(folder / CASE_FILE) as scratch:
        scratch.write_text(json.dumps(document, indent=2) + "\n")
    case.folder = folder


def _store_result(image: CaseImage, marker: Marker, stain: Stain, folder: Path) -> None:
    if (result := image.result) is None:
        return
    stains, all_cells = result.stains, result.summary["all_cells"]
    graded = result.scored(marker, stains, stain.settings.cutoffs, all_cells)
    with suppress(RadhicalError):
        if result.folder.parent == folder and (
            json.loads(json.dumps(graded.summary)) == open_result(result.folder).summary
        ):
            return
    graded.summary["slide"] = {**graded.summary["slide"], "path": str(image.path.resolve())}
    image.result = save_copy(graded, folder, marker)


def open_case(path: str | Path) -> Case:
    """A case's folder, or its case.json. Slides that are missing can be relocated."""
    folder = (Path(path).parent if Path(path).name == CASE_FILE else Path(path)).absolute()

    def build(document: dict[str, Any]) -> Case:
        for stain in document["stains"].values():
            for entry in stain["images"]:
                _resolve(entry, folder)
        return Case(**document, folder=folder)

    return read_versioned_json(folder / CASE_FILE, FORMAT_VERSION, "a case", build)


def _resolve(entry: dict[str, Any], folder: Path) -> None:
    if name := entry.pop("result"):
        try:
            entry["result"] = open_result(folder / Path(name).name)
        except RadhicalError as error:
            entry["error"] = str(error)
    beside = folder / (entry.pop("relative_path") or entry["path"])
    result = entry.get("result")
    for place in (beside, Path(entry["path"])):
        # Another patient's file can have the same name in the same relative place.
        if place.exists() and (
            result is None or size_in_bytes(place) == result.summary["slide"]["bytes"]
        ):
            entry["path"] = os.path.normpath(place)
            return


def relocate(case: Case, image: CaseImage, path: Path) -> None:
    """Point an image at its new place, and find the other missing ones that moved with it."""
    old_folder = image.path.parent
    _move(image, path)
    for _, other in case.images():
        if not other.path.exists():
            with suppress(RadhicalError, ValueError):
                _move(other, path.parent / os.path.relpath(other.path, old_folder))


def _move(image: CaseImage, path: Path) -> None:
    slide = open_slide(path)
    if image.result is not None:
        known = image.result.summary["slide"]
        if (slide.width, slide.height, size_in_bytes(path)) != (
            known["width"],
            known["height"],
            known["bytes"],
        ):
            raise RadhicalError(f"{path}: this is not the file that was scored as {image.name}.")
    image.path, image.error = path.resolve(), None
