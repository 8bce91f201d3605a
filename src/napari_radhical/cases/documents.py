"""case.json: a case to its fields and back, and hashes of what a case says."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_radhical.cases.case import Case, MarkerSlides
from napari_radhical.cases.entries import CaseImage
from napari_radhical.errors import RadhicalError
from napari_radhical.files import relative_path
from napari_radhical.results.result import open_result
from napari_radhical.slides.opening import record_of
from napari_radhical.slides.regions import Region, as_region

FORMAT_VERSION = 3
REGIONS_FOLDER = "regions"
_OWN_FIELDS = ("name", "ish", "rules", "comment")


def region_file(region: Region) -> str | None:
    """Outlines can run to megabytes, so each region is written once, in a file of its own."""
    return f"{REGIONS_FOLDER}/{region.sha256[:16]}.geojson" if region.has_outlines else None


def to_document(case: Case, folder: Path) -> dict[str, Any]:
    """For a folder that holds the case's results and regions already."""

    def entry(image: CaseImage) -> dict[str, Any]:
        return {
            "path": str(image.path),
            "relative_path": relative_path(image.path, folder),
            **_said_of(image),
            "error": image.error,
            "result": None if image.result is None else image.result.folder.name,
        }

    stains = {
        key: _said_of_marker(slides)
        | {"images": list(map(entry, slides.images)), "removed": list(map(entry, slides.removed))}
        for key, slides in case.stains.items()
    }
    own = case.model_dump(include={*_OWN_FIELDS, "saved_by_hand"})
    return {"format_version": FORMAT_VERSION, **own, "stains": stains}


def from_document(document: dict[str, Any], folder: Path) -> Case:
    """Of any version."""
    case = Case(**{name: document[name] for name in (*_OWN_FIELDS, "saved_by_hand")})
    for key, fields in document["stains"].items():
        slides = case.stains[key]
        for name in ("settings", "control", "override"):
            setattr(slides, name, fields[name])
        slides.images = [_image(entry, folder) for entry in fields["images"]]
        slides.removed = [_image(entry, folder) for entry in fields.get("removed", ())]
        if document["format_version"] == 1 and slides.images:
            # It had no cell types, and of stain colours only the images' own were used.
            slides.settings = slides.settings.changed(type_model=None, stains=None)
    return case


def entries_sha256(case: Case) -> str:
    """Changes when a person changes anything in the case, but not when it is merely scored."""
    return _sha256(case, with_results=False)


def content_sha256(case: Case) -> str:
    """Changes whenever its report would. Where the files lie is no part of it."""
    return _sha256(case, with_results=True)


def _sha256(case: Case, with_results: bool) -> str:
    said: list[Any] = [getattr(case, name) for name in _OWN_FIELDS]
    for slides in case.stains.values():
        said.append(_said_of_marker(slides))
        for image in slides.images:
            corrections = None if image.result is None else image.result.corrections.sha256
            said += [image.name, _said_of(image), corrections]
        if with_results:
            said += [None if r is None else r.store.folder.name for _, r in slides.results()]
    return hashlib.sha256(json.dumps(said).encode()).hexdigest()


def _said_of_marker(slides: MarkerSlides) -> dict[str, Any]:
    return slides.model_dump(mode="json", include={"settings", "control", "override"})


def _said_of(image: CaseImage) -> dict[str, Any]:
    fields = image.model_dump(mode="json", include={"fingerprint", "mpp", "all_cells", "stains"})
    fields |= {"is_in_other_case": True} if image.is_in_other_case else {}
    return fields | {"region": region_file(image.region)}


def _image(entry: dict[str, Any], folder: Path) -> CaseImage:
    given = ("path", "fingerprint", "mpp", "all_cells", "stains", "is_in_other_case", "error")
    image = CaseImage(**{name: entry[name] for name in given if name in entry})
    region = entry["region"]  # In version 1 it is the GeoJSON itself.
    image.region = as_region(
        folder / REGIONS_FOLDER / Path(region).name if isinstance(region, str) else region
    )
    if name := entry["result"]:
        try:
            image.result = open_result(folder / Path(name).name)
            image.imported = image.result if image.result.is_imported else None
        except RadhicalError as error:
            image.error = str(error)
    _find_file(
        image, [Path(os.path.normpath(folder / (entry["relative_path"] or image.path))), image.path]
    )
    return image


def _find_file(image: CaseImage, places: list[Path]) -> None:
    """By its content: another patient's file can have the same name in the same relative place."""
    for place in places:
        with suppress(RadhicalError):
            if image.is_slide(slide := record_of(place)):
                image.path, image.fingerprint = place, slide.fingerprint
                return
    if not image.path.exists() and places[0].exists():
        image.path = places[0]  # So that it shows as replaced, rather than as missing.
