"""The model's nuclei with the corrections applied. The model's own arrays are never copied."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.corrections.edits import Anchor, Corrections, Drawn, MarkKind, outlines_of
from napari_radhical.geometry import Box
from napari_radhical.results.store import Store

Rows = NDArray[np.intp]
_SAME_PLACE_PX = 0.02


class Nuclei(Mapping[str, NDArray[Any]]):
    """Columns by name. Rows are the model's nuclei, then all ever drawn; the id is row + 1."""

    def __init__(self, store: Store, corrections: Corrections, mpp: float) -> None:
        self.store, self.corrections, self.mpp = store, corrections, mpp
        self.drawn = [one for edit in corrections.edits for one in edit.drawn]
        self.count = len(store) + len(self.drawn)
        self._joined: Columns = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if not self.drawn:
            return self.store.columns[name]
        if name not in self._joined:
            self._joined[name] = np.concatenate(
                [self.store.columns[name], self.drawn_columns[name]]
            )
        return self._joined[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.store.columns)

    def __len__(self) -> int:
        return len(self.store.columns)

    @cached_property
    def drawn_columns(self) -> Columns:
        """Like the store's. What a drawn nucleus was not measured for is NaN or 0."""
        rows = [self._drawn_row(one) for one in self.drawn]
        columns = {"id": np.arange(len(self.store) + 1, self.count + 1, dtype=np.uint32)}
        for name, like in self.store.columns.items():
            if name != "id":
                columns[name] = np.array([row[name] for row in rows], like.dtype).reshape(
                    -1, *like.shape[1:]
                )
        return columns

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        present = np.ones(self.count, bool)
        alive = {one.key for edit in self.corrections.active for one in edit.drawn}
        alive -= {key for edit in self.corrections.active for key in edit.erased}
        present[len(self.store) :] = [one.key in alive for one in self.drawn]
        for edit in self.corrections.active:
            if edit.removed:
                present[self._model_rows(("removed", edit.key), edit.removed)] = False
        for one in (one for one in self.drawn if one.key in alive):
            under = self.store.remember(("under", one.key), partial(self._rows_under, one))
            present[under] = False
        return present

    def marks(self, kind: MarkKind) -> dict[str, Rows]:
        """The rows with each value of one kind of mark. A later mark replaces an earlier one."""
        edits = [e for e in self.corrections.active if e.mark and e.mark[0] == kind]
        if not edits:
            return {}
        values = list(dict.fromkeys(e.mark[1] for e in edits if e.mark))
        codes = np.full(self.count, -1, np.int8)
        for edit in edits:
            assert edit.mark
            codes[self._model_rows(("marked", edit.key), edit.marked)] = values.index(edit.mark[1])
            if self.drawn:
                codes[len(self.store) + _held(edit.marked, self._drawn_xy, exact_only=False)] = (
                    values.index(edit.mark[1])
                )
        return {
            value: np.flatnonzero((codes == i) & self.present)
            for i, value in enumerate(values)
            if value
        }

    def ids(self, box: Box, downsample: int = 1) -> NDArray[np.uint32]:
        ids = self.store.ids(box, downsample, self.mpp)
        if not self.corrections.edits:
            return np.require(ids, requirements="W")
        return self.draw_over(
            np.where(np.append(False, self.present).take(ids), ids, np.uint32(0)), box, downsample
        )

    def draw_over(
        self, canvas: NDArray[Any], box: Box, downsample: int, by_id: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Paint the drawn nuclei, with their ids or with what a table gives for those."""
        ids, outlines = self.drawn_outlines
        outlines.paint(canvas, box, ids if by_id is None else by_id[ids], downsample)
        return canvas

    def may_touch(self, area: Box) -> bool:
        is_near = area.meets(*(self.drawn_columns[edge] for edge in Box._fields))
        return bool(is_near.any() or self.store.rows_near(area))

    def rows_near(self, area: Box) -> Rows:
        """The nuclei that are present and whose centres are in a level-0 area."""
        rows = np.append(self._candidates(area), np.arange(len(self.store), self.count))
        return rows[self.present[rows] & area.holds(self["y"][rows], self["x"][rows])]

    @cached_property
    def drawn_outlines(self) -> tuple[NDArray[np.uint32], RunLengthMasks]:
        alive = np.flatnonzero(self.present[len(self.store) :])
        parts = [self._drawn_row(self.drawn[index])["outlines"] for index in alive]
        return (alive + len(self.store) + 1).astype(np.uint32), RunLengthMasks.joined(parts)

    @cached_property
    def _drawn_xy(self) -> NDArray[np.float64]:
        return np.column_stack([self.drawn_columns[axis] for axis in "xy"])

    def _drawn_row(self, drawn: Drawn) -> dict[str, Any]:
        def measure() -> dict[str, Any]:
            outlines = outlines_of([drawn])
            row: dict[str, Any] = {"outlines": outlines}
            for name, like in self.store.columns.items():
                blank = np.full(like.shape[1:], np.nan if like.dtype.kind == "f" else 0)
                row[name] = np.array(drawn.measured.get(name, blank), float).reshape(like.shape[1:])
            return row | {name: values[0] for name, values in outlines.measure(self.mpp).items()}

        return self.store.remember(("drawn", drawn.key), measure)

    def _candidates(self, area: Box) -> Rows:
        spans = [np.arange(rows.start, rows.stop) for _, rows in self.store.rows_near(area)]
        return np.concatenate([np.empty(0, np.intp), *spans])

    def _model_rows(self, key: tuple[str, str], anchors: tuple[Anchor, ...]) -> Rows:
        def find() -> Rows:
            x, y, length, *_ = np.array(anchors).T
            area = Box.around(y.astype(np.int32), x.astype(np.int32)).grown(int(length.max()) + 1)
            rows = self._candidates(area)
            xy = np.column_stack([self.store.columns[axis][rows] for axis in "xy"])
            return rows[_held(anchors, xy, exact_only=True)]

        return self.store.remember(key, find)

    def _rows_under(self, drawn: Drawn) -> Rows:
        """A rerun may find the very nucleus that someone drew; it must not count twice."""
        runs = self._drawn_row(drawn)["outlines"]
        box = Box(
            int(runs.y.min()), int(runs.left.min()), int(runs.y.max()) + 1, int(runs.right.max())
        )
        rows = self._candidates(box)
        y, x = (self.store.columns[axis][rows].astype(np.int32) for axis in "yx")
        near = box.holds(y, x)
        mask = np.zeros(box.shape, bool)
        runs.paint(mask, box, np.ones(1, bool), 1)
        return rows[near][mask[y[near] - box.top, x[near] - box.left]]


def _held(anchors: tuple[Anchor, ...], xy: NDArray[np.float64], exact_only: bool) -> Rows:
    """The points in the anchors' ellipses; with `exact_only`, just the centre if that is one."""
    table = np.array(anchors)
    near = np.flatnonzero(
        (
            (xy >= table[:, :2].min(0) - table[:, 2].max())
            & (xy <= table[:, :2].max(0) + table[:, 2].max())
        ).all(1)
    )
    if not len(near):
        return near
    tree = KDTree(xy[near])
    distance, nearest = tree.query(table[:, :2])
    is_exact = distance < _SAME_PLACE_PX
    found = [nearest[is_exact]]
    for x, y, length, width, angle_deg in table[~is_exact] if exact_only else table:
        around = np.array(tree.query_ball_point((x, y), length / 2), np.intp)
        turned = (xy[near[around]] - (x, y)) @ (1, 1j) * np.exp(-1j * np.radians(angle_deg))
        found.append(around[np.hypot(turned.real / length, turned.imag / width) <= 0.5])
    return near.take(np.concatenate(found).astype(np.intp))
