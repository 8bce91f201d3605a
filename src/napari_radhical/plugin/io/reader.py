"""napari's reader. It is loaded to probe every dropped file, so the work is imported late."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_radhical.slides.formats import ANNOTATION_SUFFIXES, is_slide

PLUGIN = "napari-radhical"
LayerData = tuple[Any, dict[str, Any], str]
NO_LAYERS: list[Any] = [(None,)]  # napari's way to say that a reader succeeded all the same
_ANNOTATION_MARKS = re.compile(rb'"(Feature|Polygon|MultiPolygon)|<(ASAP_)?Annotations')


def is_result(path: Path) -> bool:
    """Or the folder of a run that was broken off, so that opening it says so."""
    folder = path.parent if path.name == "summary.json" else path
    return (folder / "cells.csv").is_file() or any(folder.glob("nuclei-*/tile*"))


def is_case(path: Path) -> bool:
    return (path if path.name == "case.json" else path / "case.json").is_file()


def is_annotations(path: Path) -> bool:
    """Other plugins' JSON and XML is left to them."""
    if path.suffix.lower() not in ANNOTATION_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".geojson" or bool(_ANNOTATION_MARKS.search(file.read(4096)))


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    tests = (is_slide, is_result, is_case, is_annotations)
    return read if isinstance(path, str) and any(test(Path(path)) for test in tests) else None


def read(path: str | Path, mpp: float | None = None) -> list[LayerData]:
    path = Path(path)
    if is_case(path):
        from napari_radhical.cases.storage import open_case
        from napari_radhical.plugin.io.cases import case_layers

        return case_layers(open_case(path)) or NO_LAYERS
    if is_result(path):
        from napari_radhical.plugin.layers.results import stored_result_layers

        return stored_result_layers(path)
    if is_annotations(path):
        from napari_radhical.plugin.io.annotations import annotation_layers

        return annotation_layers(path)

    from napari_radhical.plugin.layers.slides import slide_layer
    from napari_radhical.slides.opening import open_slide

    return [slide_layer(open_slide(path, mpp))]
