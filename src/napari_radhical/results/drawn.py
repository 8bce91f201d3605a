"""The nuclei that people have drawn, as a table like that of the model's nuclei."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cell_types.calls import TYPE_COLUMNS
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.corrections.edits import Drawn, masks_of
from napari_radhical.geometry import Box
from napari_radhical.results.store import Rows, Store


@dataclass(frozen=True, eq=False)
class DrawnNuclei:
    """Every nucleus that was ever drawn, in order, whether or not it has since been erased."""

    keys: list[str]
    masks: RunLengthMasks
    columns: Columns  # What a nucleus was not measured for is NaN or 0.
    # Pairs of a drawn nucleus and one of the model's that is centred under it. A rerun may find
    # the very nucleus that someone drew, which must not count twice.
    covering: NDArray[np.intp]

    @classmethod
    def of(cls, drawn: list[Drawn], store: Store, mpp: float) -> "DrawnNuclei":
        """Nuclei are only ever added, so the last table is extended rather than made again."""
        if not drawn:
            return cls._measured([], 0, store, mpp)
        last = store.memo.remember("drawn", lambda: [cls._measured([], 0, store, mpp)])
        known = last[0]
        if [one.key for one in drawn[: len(known)]] != known.keys:
            known = cls._measured([], 0, store, mpp)
        if len(drawn) > len(known):
            known = known._joined(cls._measured(drawn[len(known) :], len(known), store, mpp))
        last[0] = known
        return known

    def __len__(self) -> int:
        return len(self.keys)

    def _joined(self, later: "DrawnNuclei") -> "DrawnNuclei":
        return DrawnNuclei(
            self.keys + later.keys,
            RunLengthMasks.joined([self.masks, later.masks]),
            {name: np.concatenate([v, later.columns[name]]) for name, v in self.columns.items()},
            np.concatenate([self.covering, later.covering]),
        )

    @classmethod
    def _measured(cls, drawn: list[Drawn], first: int, store: Store, mpp: float) -> "DrawnNuclei":
        masks = masks_of(drawn)
        shapes = masks.measure(mpp) | {"id": np.arange(len(drawn)) + len(store) + first + 1}
        columns = {}
        for name, like in store.columns.items():
            values = shapes.get(name)
            if values is None:
                blank = np.full(like.shape[1:], np.nan if like.dtype.kind == "f" else 0).ravel()
                values = np.array([one.measured.get(name, blank) for one in drawn], float)
            columns[name] = values.astype(like.dtype).reshape(-1, *like.shape[1:])
        _borrow_missing_types(columns, store)
        pairs = [
            (number, row)
            for number, one in enumerate(drawn, first)
            for row in _rows_under(masks_of([one]), store)
        ]
        covering = np.array(pairs, np.intp).reshape(-1, 2)
        return cls([one.key for one in drawn], masks, columns, covering)


def _borrow_missing_types(columns: Columns, store: Store) -> None:
    """A nucleus that was drawn before its result had types takes those of the nearest other one."""
    if TYPE_COLUMNS[0] in columns and len(store):
        for row in np.flatnonzero(np.isnan(columns[TYPE_COLUMNS[0]])):
            near = store.rows_of_tiles_near(Box.pixel(columns["y"][row], columns["x"][row]))
            near = near if len(near) else np.arange(len(store))
            gaps = (store.columns[axis][near] - columns[axis][row] for axis in "xy")
            nearest = near[np.hypot(*gaps).argmin()]
            for name in TYPE_COLUMNS:
                columns[name][row] = store.columns[name][nearest]


def _rows_under(mask: RunLengthMasks, store: Store) -> Rows:
    box = Box(*(int(edge[0]) for edge in mask.extents()))
    rows = store.rows_of_tiles_near(box)
    y, x = (store.columns[axis][rows].astype(np.int32) for axis in "yx")
    is_near = box.holds(y, x)
    pixels = np.zeros(box.shape, bool)
    mask.paint(pixels, box, np.ones(1, bool), 1)
    return rows[is_near][pixels[y[is_near] - box.top, x[is_near] - box.left]]
