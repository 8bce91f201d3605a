"""Results in the formats that other programs read."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import pyarrow.csv
import tifffile

from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing
from napari_radhical.results.result import Result

_TIFF_TILE_PX = 512
_NOT_IN_CSV = ("top", "left", "bottom", "right")


def write_cells_csv(result: Result, path: Path) -> None:
    cells = result.cells
    names = [name for name in cells.column_names if name not in _NOT_IN_CSV]
    with path.open("wb") as file:
        file.write(",".join(names).encode() + b"\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(cells.select(names), file, options)


def write_label_tiff(result: Result, path: Path) -> None:
    """Instance ids at the size of level 0, streamed tile by tile."""
    side = _TIFF_TILE_PX
    blank = imagecodecs.deflate_encode(np.zeros((side, side), np.uint32).tobytes())

    def encoded_tiles() -> Iterator[bytes]:
        for box in result.bounds.tiles(side, side):
            labels = result.labels(box) if result.columns.may_touch(box) else np.zeros(1, np.uint32)
            yield bytes(imagecodecs.deflate_encode(labels.tobytes(), 1) if labels.any() else blank)

    tifffile.imwrite(
        path,
        encoded_tiles(),
        shape=result.bounds.shape,
        dtype=np.uint32,
        tile=(side, side),
        compression="zlib",
        photometric="minisblack",
        bigtiff=result.bounds.area > 2**30,
        ome=True,
        metadata={"axes": "YX", "PhysicalSizeX": result.mpp, "PhysicalSizeY": result.mpp},
    )


class Exporter(NamedTuple):
    file_name: str
    write: Callable[[Result, Path], None]


EXPORTERS = {"labels": Exporter("labels.ome.tif", write_label_tiff)}


def check_kinds(kinds: Iterable[str]) -> None:
    if unknown := [kind for kind in kinds if kind not in EXPORTERS]:
        raise RadhicalError(f"{unknown[0]!r} cannot be exported. Use: {', '.join(EXPORTERS)}.")


def export(result: Result, kinds: tuple[str, ...]) -> None:
    check_kinds(kinds)
    for kind in kinds:
        with replacing(result.folder / EXPORTERS[kind].file_name) as scratch:
            EXPORTERS[kind].write(result, scratch)
