"""Cells, regions and hotspots as QuPath 0.5 to 0.7 imports them, written a tile at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray
from PIL import ImageColor
from shapely import affinity
from shapely.geometry import mapping

from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.cells.polygons import trace
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.grading import UNMEASURED
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.palette import (
    EXCLUDED,
    HOTSPOT,
    INCLUDED,
    NUCLEUS,
    TYPE_COLOURS,
    grade_colours,
)
from napari_radhical.results.analysis import Analysis
from napari_radhical.slides.annotations import HOTSPOT_CLASS, OUR_MEMBER, Origin
from napari_radhical.slides.regions import rectangle

FORMAT_VERSION = 2
# With QuPath's own names for grades, it works out the H-score and Allred score itself.
_GRADED = ("Negative", "1+", "2+", "3+", "Intense incomplete")
_TYPE_CLASSES = {"tumour": "Tumor", "immune": "Immune cells", "stroma": "Stroma"}
_MEASUREMENTS = {
    "id": "Cell id",
    "area_um2": "Nucleus: Area µm^2",
    "length_um": "Nucleus: Length µm",
    "width_um": "Nucleus: Width µm",
    "confidence": "Detection probability",
    "type_probability": "Type probability",
    "dab_od": "Nucleus: DAB OD mean",
    "haematoxylin_od": "Nucleus: Hematoxylin OD mean",
    "surround_dab_od": "Surround: DAB OD mean",
    "membrane_dab_od": "Membrane: DAB OD",
    "completeness": "Membrane: Completeness",
}


def write_geojson(result: Analysis, path: Path, origin: Origin = "bounds") -> None:
    corner = result.inputs.slide.origin
    shift = np.array(corner if origin == "plane" else (0, 0))
    about = {
        "format_version": FORMAT_VERSION,
        "origin": origin,
        "bounds_on_plane": corner,
        "complete": result.summary.complete,
    }
    with path.open("wb") as file:
        file.write(
            f'{{"type":"FeatureCollection","{OUR_MEMBER}":{_dumps(about)},"features":['.encode()
        )
        separator = b"\n"
        for text in _features(result, shift):
            file.writelines((separator, text))
            separator = b",\n"
        file.write(b"\n]}\n")


def _dumps(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _classification(name: str, colour: str) -> dict[str, Any]:
    return {"name": name, "color": ImageColor.getrgb(colour)}


def _features(result: Analysis, shift: NDArray[np.int64]) -> Iterator[bytes]:
    for area, properties in _annotations(result):
        geometry = mapping(affinity.translate(area, *shift))
        properties = {"objectType": "annotation", **properties}
        yield _dumps({"type": "Feature", "geometry": geometry, "properties": properties}).encode()
    codes, classes = _cell_classes(result)
    for rows, masks in result.masks():
        columns = {n: result.nuclei[n][rows] for n in _MEASUREMENTS if n in result.nuclei}
        if types := result.types:
            columns["type_probability"] = types.probability[rows]
        if scoring := result.scoring:
            span = slice(rows[0], rows[-1] + 1)
            measured = scoring.grader.measurements(scoring.cutoffs, span)
            columns |= {name: values[rows - rows[0]] for name, values in measured.items()}
        features = _joined(
            '{"type":"Feature","geometry":',
            _geometries(masks, shift),
            ',"properties":{"objectType":"detection","classification":',
            classes.take(codes[rows]),
            ',"measurements":{',
            _joined(*(_measurement(_MEASUREMENTS[n], v) for n, v in columns.items()), between=","),
            "}}}",
        )
        whole = pa.ListArray.from_arrays([0, len(features)], features)
        yield pc.binary_join(whole, ",\n")[0].as_buffer().to_pybytes()


def _annotations(result: Analysis) -> Iterator[tuple[shapely.Geometry, dict[str, Any]]]:
    included = _classification("Tumor" if result.scoring else "Region*", INCLUDED)
    ignored, region = _classification("Ignore*", EXCLUDED), result.region
    for index, (area, name) in enumerate(region.named()):
        classification = included if index < len(region.include) else ignored
        yield area, {"classification": classification} | ({"name": name} if name else {})
    for box in result.unread:
        yield rectangle(box), {"classification": ignored, "name": "Unread"}
    for rank, spot in enumerate(result.summary.hotspots, 1):
        yield _boxed(spot, f"Ki67 hotspot {rank}", {"Positive %": spot.percent})
    for rank, focus in enumerate(result.summary.foci, 1):
        yield _boxed(focus, f"HER2 3+ focus {rank}", {"3+ cells": focus.positive})


def _boxed(
    spot: Hotspot, name: str, measurements: dict[str, float]
) -> tuple[shapely.Geometry, dict[str, Any]]:
    return rectangle(spot.box), {
        "classification": _classification(HOTSPOT_CLASS, HOTSPOT),
        "name": name,
        "measurements": measurements | {"Cells": spot.cells},
    }


def _cell_classes(result: Analysis) -> tuple[NDArray[np.integer], pa.Array]:
    """A code for each cell, and the JSON of each code's classification."""
    scoring, types = result.scoring, result.types
    by_type = [_classification(_TYPE_CLASSES[name], TYPE_COLOURS[name]) for name in CELL_TYPES]
    codes: NDArray[np.integer]
    if scoring:
        codes, classes = scoring.grades, _grade_classes(scoring.marker, "Tumor: " if types else "")
        if types:
            is_other_type = (codes >= UNMEASURED) & ~types.is_tumour
            codes, classes = (
                np.where(is_other_type, len(classes) + types.codes, codes),
                classes + by_type,
            )
    else:
        given = result.provenance.imported_classes or ("",)
        codes = result.nuclei.get("imported_class", np.zeros(result.nuclei.count, np.uint8))
        classes = [_classification(name or "Nucleus", NUCLEUS) for name in given]
        if types:  # A class that was imported is kept.
            codes, classes = (
                np.where(codes == 0, len(classes) + types.codes.astype(np.intp), codes),
                classes + by_type,
            )
    return codes, pa.array([_dumps(classification) for classification in classes])


def _grade_classes(marker: Marker, prefix: str) -> list[dict[str, Any]]:
    """By grade. QuPath reads `Tumor: Positive` as a class derived from Tumor."""
    names, colours = (
        ("Negative", "Positive") if len(marker.grades) == 2 else _GRADED,
        grade_colours(marker),
    )
    return [
        _classification(
            prefix + names[grade] if grade < len(names) else "Other",
            colours.get(grade, ("", EXCLUDED))[1],
        )
        for grade in range(max(colours) + 1)
    ]


def _joined(*parts: str | pa.Array, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(*parts, between, null_handling="skip")


def _measurement(name: str, values: NDArray[Any]) -> pa.Array:
    """Null where there is no value: QuPath refuses a file that holds NaN."""
    numbers = pa.array(values.astype(np.float64).round(4), mask=~np.isfinite(values))
    return pc.binary_join_element_wise(_dumps(name), numbers.cast(pa.string()), ":")


def _geometries(masks: RunLengthMasks, shift: NDArray[np.int64]) -> pa.Array:
    rings = trace(masks)
    rings = rings._replace(xy=rings.xy + shift)
    points = _joined(*(pa.array(axis).cast(pa.string()) for axis in rings.xy.T), between=",")
    texts = pc.binary_join(pa.ListArray.from_arrays(rings.starts, points), "],[")
    shells = texts.take(np.searchsorted(rings.owner, np.arange(len(masks))))
    simple = _joined('{"type":"Polygon","coordinates":[[[', shells, "]]]}")
    has_more = np.bincount(rings.owner) > 1  # a hole or a second part, which is rare
    others = [_dumps(mapping(rings.geometry(owner))) for owner in np.flatnonzero(has_more).tolist()]
    return pc.replace_with_mask(simple, pa.array(has_more), pa.array(others, pa.string()))
