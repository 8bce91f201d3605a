"""Nuclei on disk: one Parquet file per tile, and one table of them all.

Label images are drawn from the stored runs when asked for, so nothing slide-sized is ever written.
"""

import json
import shutil
import threading
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from cachetools import LRUCache, cachedmethod
from numpy.typing import NDArray

from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.errors import RadhicalError
from napari_radhical.files import explained_write_errors, replacing
from napari_radhical.geometry import Box, expand_ranges
from napari_radhical.quality.lattice import Run
from napari_radhical.results.memo import Memo
from napari_radhical.results.tables import open_for_arrow, to_lists, to_numpy, to_table
from napari_radhical.scratch import Scratch
from napari_radhical.slides.regions import Region

Rows = NDArray[np.intp]
STORE_PREFIX = "nuclei-"
_INDEX_FILE = "tiles.json"
_RUN_COLUMNS = ("run_y", "run_left", "run_right")
_CACHED_RUNS, _CACHED_PX = 8_000_000, 24_000_000
# From this pixel size on a nucleus is a few pixels wide, and a square from the table will do.
_SQUARES_FROM_MPP = 1.9


class TileRecord(NamedTuple):
    tile: Box  # in pixels of the coarsest level
    computed_px: list[int]  # per level
    nuclei: int = 0
    extent: Box = Box(0, 0, 0, 0)  # of its nuclei, in level-0 pixels
    unread: tuple[Box, ...] = ()  # the slide's damaged tiles that it met
    unread_because: str = ""
    arithmetic: str = ""
    artefacts: tuple[Run, ...] = ()  # on the quality map's lattice
    square_px: float = 0  # the side of its squares, or 0 if artefacts were not looked for

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "TileRecord":
        boxes: dict[str, Any] = {name: Box(*fields[name]) for name in ("tile", "extent")}
        boxes["unread"] = tuple(Box(*box) for box in fields.get("unread", ()))
        boxes["artefacts"] = tuple(map(tuple, fields.get("artefacts", ())))
        return cls(**fields | boxes)

    def path(self, folder: Path) -> Path:
        return folder / "tile-{}-{}-{}-{}.parquet".format(*self.tile)


def write_tile(
    folder: Path, record: TileRecord, masks: RunLengthMasks, columns: Columns
) -> TileRecord:
    """Its nuclei, and then the record that says that it is finished."""
    if len(masks):
        top, left, bottom, right = (columns[edge] for edge in Box._fields)
        extent = Box(int(top.min()), int(left.min()), int(bottom.max()), int(right.max()))
        record = record._replace(nuclei=len(masks), extent=extent)
        table = to_table(columns)
        runs = (masks.y, masks.left, masks.right)
        for column, values in zip(_RUN_COLUMNS, runs, strict=True):
            table = table.append_column(column, to_lists(values, masks.first_runs))
        encodings = {f"{column}.list.element": "DELTA_BINARY_PACKED" for column in _RUN_COLUMNS}
        with replacing(record.path(folder)) as scratch, open_for_arrow(scratch, "wb") as file:
            pq.write_table(table, file, use_dictionary=False, column_encoding=encodings)
    with replacing(record.path(folder).with_suffix(".json")) as scratch:
        scratch.write_text(json.dumps(record._asdict()))
    return record


def finished_tiles(folder: Path, wanted: Collection[Box]) -> dict[Box, TileRecord]:
    """Those that are whole on disk. One that met a damaged part of the slide is tried again."""
    found: list[TileRecord] = []
    for path in (folder / _INDEX_FILE, *folder.glob("tile-*.json")):
        with suppress(OSError, ValueError):
            fields = json.loads(path.read_bytes())
            found += map(TileRecord.from_json, fields if isinstance(fields, list) else [fields])
    records, wanted = {}, set(wanted)
    for record in (record for record in found if record.tile in wanted and not record.unread):
        with suppress(OSError, pa.ArrowException):
            if not record.nuclei or _row_count(record.path(folder)) == record.nuclei:
                records[record.tile] = record
    return records


def _row_count(path: Path) -> int:
    with open_for_arrow(path, "rb") as file:
        return int(pq.read_metadata(file).num_rows)


def write_index(folder: Path, records: Sequence[TileRecord], no_cells: Columns) -> None:
    """Number the tiles' nuclei from 1, in the order given. `no_cells` names the columns."""
    schema = to_table({"id": np.empty(0, np.uint32), **no_cells}).schema
    with (
        replacing(folder / "cells.parquet") as scratch,
        open_for_arrow(scratch, "wb") as sink,
        pq.ParquetWriter(sink, schema, use_dictionary=False) as writer,
    ):
        next_id = 1
        for record in (record for record in records if record.nuclei):
            with open_for_arrow(record.path(folder), "rb") as file:
                table = pq.ParquetFile(file).read(list(no_cells), use_threads=False)
            ids = to_table({"id": np.arange(next_id, next_id + record.nuclei, dtype=np.uint32)})
            writer.write_table(table.add_column(0, "id", ids[0]))
            next_id += record.nuclei
    with replacing(folder / _INDEX_FILE) as scratch:
        scratch.write_text(json.dumps([record._asdict() for record in records]))
    for path in folder.glob("tile-*.json"):
        path.unlink(missing_ok=True)


class Store:
    """Every nucleus of the tiles that were computed. Row `i` of `columns` has the id `i + 1`."""

    def __init__(self, folder: Path, scratch: Scratch | None = None) -> None:
        self.folder = folder
        self.scratch = scratch  # A temporary folder lasts for as long as its store is in use.
        self.records = list(
            map(TileRecord.from_json, json.loads((folder / _INDEX_FILE).read_bytes()))
        )
        self._first_rows = np.cumsum([0, *(record.nuclei for record in self.records)])
        self._extents = np.array([record.extent for record in self.records]).reshape(-1, 4)
        self._masks: LRUCache[int, RunLengthMasks] = LRUCache(_CACHED_RUNS, lambda o: len(o.owner))
        self._images: LRUCache[Hashable, NDArray[np.uint32]] = LRUCache(
            _CACHED_PX, lambda image: image.size + 1024
        )
        self._lock = threading.Lock()
        self.memo = Memo()

    def __len__(self) -> int:
        return int(self._first_rows[-1])

    @cached_property
    def columns(self) -> Columns:
        # One at a time, so that a million cells are never in memory twice.
        with self._opened(self.folder / "cells.parquet") as file:
            return {name: to_numpy(file.read([name])[name]) for name in file.schema_arrow.names}

    def in_region(self, region: Region) -> NDArray[np.bool_]:
        return self.memo.latest(
            "inside", region, lambda: region.holds(self.columns["x"], self.columns["y"])
        )

    def is_whole(self) -> bool:
        """Whether all of its files can be read, and none of its tiles met damage on the slide."""
        with suppress(RadhicalError):
            finished = finished_tiles(self.folder, [record.tile for record in self.records])
            return len(finished) == len(self.records) and len(self.columns["id"]) == len(self)
        return False

    def copy_to(self, folder: Path) -> None:
        """The index goes last, so that a copy that was broken off is never taken for whole."""
        with explained_write_errors(folder):
            (folder / _INDEX_FILE).unlink(missing_ok=True)
        for file in (*self.folder.glob("[!.]*.parquet"), self.folder / _INDEX_FILE):
            with replacing(folder / file.name) as scratch:
                shutil.copyfile(file, scratch)

    def is_copied_in(self, folder: Path) -> bool:
        with suppress(OSError, ValueError):
            return Store(folder).records == self.records
        return False

    def rows_near(self, area: Box) -> list[tuple[int, slice]]:
        """The tiles with nuclei in a level-0 area: their numbers, and their rows of `columns`."""
        near = area.meets(*self._extents.T)
        return [(t, slice(*self._first_rows[t : t + 2])) for t in np.flatnonzero(near).tolist()]

    def rows_of_tiles_near(self, area: Box) -> Rows:
        spans = [np.arange(rows.start, rows.stop) for _, rows in self.rows_near(area)]
        return np.concatenate([np.empty(0, np.intp), *spans])

    def masks(self, tile: int) -> RunLengthMasks:
        with self._lock:
            if (masks := self._masks.get(tile)) is None:
                with self._opened(self.records[tile].path(self.folder)) as file:
                    table = file.read(_RUN_COLUMNS)
                lists = [table[name].combine_chunks() for name in _RUN_COLUMNS]
                owner = to_numpy(lists[0].value_parent_indices()).astype(np.int32)
                masks = RunLengthMasks(owner, *(to_numpy(runs.flatten()) for runs in lists))
                self._masks[tile] = masks
            return masks

    @cachedmethod(lambda self: self._images, lock=lambda self: self._lock)
    def ids(self, box: Box, downsample: int, mpp: float) -> NDArray[np.uint32]:
        """The label image of a box of the grid that is `downsample` times coarser than level 0.

        Read-only if it is kept: each edit and each step of a slider asks for the same ones.
        """
        canvas = np.zeros(box.shape, np.uint32)
        for tile, rows in self.rows_near(box.scaled(downsample)):
            ids = self.columns["id"][rows]
            if downsample > 1 and downsample * mpp >= _SQUARES_FROM_MPP:
                self._squares(rows, downsample, mpp).paint(canvas, box, ids, 1)
            else:
                self.masks(tile).paint(canvas, box, ids, downsample)
        canvas.flags.writeable = canvas.size > _CACHED_PX
        return canvas

    def _squares(self, rows: slice, downsample: int, mpp: float) -> RunLengthMasks:
        sides_px = np.sqrt(self.columns["area_um2"][rows]) / (mpp * downsample)
        sides = np.rint(sides_px).clip(min=1).astype(np.int32)
        top, left = (
            np.rint(self.columns[axis][rows] / downsample - sides / 2).astype(np.int32)
            for axis in "yx"
        )
        owner = np.repeat(np.arange(len(sides), dtype=np.int32), sides)
        return RunLengthMasks(owner, expand_ranges(top, sides), left[owner], (left + sides)[owner])

    @contextmanager
    def _opened(self, path: Path) -> Iterator[pq.ParquetFile]:
        try:
            with open_for_arrow(path, "rb") as file:
                yield pq.ParquetFile(file)
        except (OSError, pa.ArrowException) as error:
            raise RadhicalError(
                f"{path}: this part of the result is missing or damaged, or a later run "
                "replaced it. Open the result again, or run the analysis again."
            ) from error
