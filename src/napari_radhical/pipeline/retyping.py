"""Giving stored nuclei the types of another model, or their first, without finding them anew."""

import hashlib
from pathlib import Path

from napari_radhical.cell_types.calls import TYPE_COLUMNS
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.execution import map_tiles
from napari_radhical.pipeline.jobs import Typist
from napari_radhical.pipeline.runs import new_store
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.result import Result
from napari_radhical.results.store import Store, write_index, write_tile
from napari_radhical.scratch import Scratch
from napari_radhical.slides.images import short_lived_chunks


def retyped(
    result: Result, typist: Typist | None, folder: Path, scratch: Scratch | None, control: Control
) -> Result:
    """With a new store in a locked result folder. Its nuclei keep their ids and measurements."""
    store, record = result.store, typist.record if typist else None
    kept = [name for name in store.columns if name not in ("id", *TYPE_COLUMNS)]

    def columns_of(masks: RunLengthMasks, rows: slice) -> Columns:
        columns = {name: store.columns[name][rows] for name in kept}
        with short_lived_chunks():
            return columns | (typist(masks, columns) if typist else {})

    def rewrite(tile: tuple[int, slice]) -> None:
        number, rows = tile
        masks = store.masks(number)
        write_tile(target, store.records[number], masks, columns_of(masks, rows))

    key = hashlib.sha256(repr((store.folder.name, record)).encode()).hexdigest()[:16]
    with new_store(folder, key) as target:
        map_tiles(rewrite, store.rows_near(result.bounds), control)
        write_index(target, store.records, columns_of(RunLengthMasks.empty(), slice(0)))
    nuclei = Nuclei(Store(target, scratch), result.corrections, result.mpp)
    return Result(
        result.inputs, result.provenance.changed(type_model=record), nuclei, result.stains
    )
