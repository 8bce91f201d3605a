"""Which kind of our files a path is. It is light, as napari probes every dropped file with it."""

import re
from pathlib import Path
from typing import Any

from napari_radhical.slides.formats import ANNOTATION_SUFFIXES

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
