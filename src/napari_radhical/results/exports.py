"""Results in the formats that other programs read."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pyarrow.csv
import pyarrow.parquet
import tifffile

from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing
from napari_radhical.geometry import Box
from napari_radhical.results.analysis import Analysis
from napari_radhical.results.geojson import write_geojson
from napari_radhical.results.tables import open_for_arrow
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.pyramids import halving_downsamples

EXPORT_FILES = {"labels": "labels.ome.tif", "geojson": "cells.geojson", "parquet": "cells.parquet"}
_TIFF_TILE_PX = 512


def write_cells_csv(result: Analysis, path: Path) -> None:
    cells = result.table(for_spreadsheets=True).drop_columns(list(Box._fields))
    quoting = "needed" if {"imported_class", "network_class"} & {*cells.column_names} else "none"
    with path.open("wb") as file:
        file.write(",".join(cells.column_names).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
        pyarrow.csv.write_csv(cells, file, options)


def write_label_tiff(result: Analysis, path: Path) -> None:
    """A pyramid of instance ids, streamed tile by tile. Reduced levels never mix two ids."""
    side = _TIFF_TILE_PX
    blank = imagecodecs.deflate_encode(np.zeros((side, side), np.uint32).tobytes())

    def encoded_tiles(downsample: int) -> Iterator[bytes]:
        for box in result.bounds.scaled(1 / downsample).tiles(side, side):
            if result.nuclei.may_touch(box.scaled(downsample)):
                labels = result.labels(box, downsample)
                if labels.any():
                    yield bytes(imagecodecs.deflate_encode(labels.tobytes(), 1))
                    continue
            yield bytes(blank)

    steps = halving_downsamples(result.bounds)
    metadata = {"axes": "YX", "PhysicalSizeX": result.mpp, "PhysicalSizeY": result.mpp}
    with tifffile.TiffWriter(path, bigtiff=result.bounds.area > 2**29, ome=True) as file:
        for step in steps:
            role: dict[str, Any] = (
                {"subifds": len(steps) - 1, "metadata": metadata}
                if step == 1
                else {"subfiletype": 1}
            )
            file.write(
                encoded_tiles(step),
                shape=result.bounds.scaled(1 / step).shape,
                dtype=np.uint32,
                tile=(side, side),
                compression="zlib",
                photometric="minisblack",
                **role,
            )


def write(result: Analysis, path: Path, origin: Origin = "bounds") -> None:
    """In the format that the path's suffix names."""
    suffix = path.suffix.lower()
    with replacing(path) as scratch:
        if suffix in (".geojson", ".json"):
            write_geojson(result, scratch, origin)
        elif suffix in (".tif", ".tiff"):
            write_label_tiff(result, scratch)
        elif suffix == ".parquet":
            with open_for_arrow(scratch, "wb") as file:
                pyarrow.parquet.write_table(result.cells, file)
        elif suffix == ".csv":
            write_cells_csv(result, scratch)
        else:
            raise RadhicalError(f"{path}: end its name in .geojson, .ome.tif, .csv or .parquet.")


def check_kinds(kinds: Iterable[str]) -> None:
    if unknown := [kind for kind in kinds if kind not in (*EXPORT_FILES, "csv")]:
        raise RadhicalError(f"{unknown[0]!r} cannot be exported. Use: {', '.join(EXPORT_FILES)}.")


def export(result: Analysis, kinds: tuple[str, ...], origin: Origin) -> None:
    for kind in kinds:
        if kind in EXPORT_FILES:  # cells.csv is there already.
            write(result, result.folder / EXPORT_FILES[kind], origin)
