"""The model's nuclei with the corrections applied. The model's own arrays are never copied."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.corrections.edits import Anchor, Corrections, MarkKind
from napari_radhical.geometry import Box
from napari_radhical.results.drawn import DrawnNuclei
from napari_radhical.results.store import Rows, Store

Table = NDArray[np.float64]
_SAME_PLACE_PX = 0.02


class Nuclei(Mapping[str, NDArray[Any]]):
    """A table of nuclei, as a mapping from each column's name to its values.

    The rows are the model's nuclei, and then every nucleus that was ever drawn. A row's id is its
    number plus 1. Deleting a nucleus keeps its row, and only clears it in `present`.
    """

    def __init__(self, store: Store, corrections: Corrections, mpp: float) -> None:
        self.store, self.corrections, self.mpp = store, corrections, mpp
        self._drawn = [one for edit in corrections.edits for one in edit.drawn]
        self.count = len(store) + len(self._drawn)
        self._joined: Columns = {}
        self._marks: dict[MarkKind, dict[str, Rows]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if not self._drawn:
            return self.store.columns[name]
        if name not in self._joined:
            parts = self.store.columns[name], self.drawn.columns[name]
            self._joined[name] = np.concatenate(parts)
        return self._joined[name]

    def __contains__(self, name: object) -> bool:
        return name in self.store.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.store.columns)

    def __len__(self) -> int:
        return len(self.store.columns)

    @cached_property
    def drawn(self) -> DrawnNuclei:
        return DrawnNuclei.of(self._drawn, self.store, self.mpp)

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """Per row, whether the nucleus is there after the corrections."""
        present, active = np.ones(self.count, bool), self.corrections.active
        if removed := [self._located(edit.key, edit.removed)[1] for edit in active if edit.removed]:
            present[np.concatenate(removed)] = False
        if self._drawn:
            alive = {one.key for edit in active for one in edit.drawn}
            alive -= {key for edit in active for key in edit.erased}
            is_alive = np.array([key in alive for key in self.drawn.keys])
            present[len(self.store) :] = is_alive
            drawn_rows, model_rows = self.drawn.covering.T
            present[model_rows[is_alive[drawn_rows]]] = False
        return present

    def marks(self, kind: MarkKind) -> dict[str, Rows]:
        """The rows with each value of one kind of mark. A later mark replaces an earlier one."""
        if kind not in self._marks:
            self._marks[kind] = self._replay_marks(kind)
        return self._marks[kind]

    def ids(self, box: Box, downsample: int = 1) -> NDArray[np.uint32]:
        """The label image of a box of the grid that is `downsample` times coarser than level 0."""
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
        ids, masks = self.drawn_masks
        masks.paint(canvas, box, ids if by_id is None else by_id[ids], downsample)
        return canvas

    def may_touch(self, area: Box) -> bool:
        is_near = area.meets(*(self.drawn.columns[edge] for edge in Box._fields))
        return bool(is_near.any() or self.store.rows_near(area))

    def rows_near(self, area: Box) -> Rows:
        """The nuclei that are present and whose centres are in a level-0 area."""
        drawn_rows = np.arange(len(self.store), self.count)
        rows = np.append(self.store.rows_of_tiles_near(area), drawn_rows)
        return rows[self.present[rows] & area.holds(self["y"][rows], self["x"][rows])]

    @cached_property
    def drawn_masks(self) -> tuple[NDArray[np.uint32], RunLengthMasks]:
        """The ids and masks of the drawn nuclei that are present."""
        is_alive = self.present[len(self.store) :]
        return self.drawn.columns["id"][is_alive], self.drawn.masks.only(is_alive)

    def _replay_marks(self, kind: MarkKind) -> dict[str, Rows]:
        given = [
            (edit.mark[1], *self._located(f"mark {edit.key}", edit.marked))
            for edit in self.corrections.active
            if edit.mark and edit.mark[0] == kind and edit.marked
        ]
        if not given:
            return {}
        texts, anchors, model_rows = zip(*given, strict=True)
        values, codes = np.unique(texts, return_inverse=True)
        by_row = np.full(self.count, -1, np.int8)
        by_row[np.concatenate(model_rows)] = np.repeat(codes, list(map(len, model_rows)))
        if self._drawn:  # A mark is at a place, so it stays on a nucleus that is drawn anew there.
            xy = np.column_stack([self.drawn.columns[axis] for axis in "xy"])
            anchor, drawn_rows = _in_ellipses(np.concatenate(anchors), xy)
            by_row[len(self.store) + drawn_rows] = np.repeat(codes, list(map(len, anchors)))[anchor]
        return {
            str(value): np.flatnonzero((by_row == code) & self.present)
            for code, value in enumerate(values)
            if value
        }

    def _located(self, key: str, anchors: tuple[Anchor, ...]) -> tuple[Table, Rows]:
        """An edit's anchors as a table, and the rows of the model's nuclei that they stand for."""
        return self.store.memo.remember(key, lambda: _locate(np.array(anchors), self.store))


def _locate(anchors: Table, store: Store) -> tuple[Table, Rows]:
    """An anchor stands for the nucleus at its very centre; after a rerun, for those inside it."""
    x, y, length, *_ = anchors.T
    area = Box.around(y.astype(np.int32), x.astype(np.int32)).grown(int(length.max()) + 1)
    rows = store.rows_of_tiles_near(area)
    rows = rows[area.holds(store.columns["y"][rows], store.columns["x"][rows])]
    xy = np.column_stack([store.columns[axis][rows] for axis in "xy"])
    anchor, point = _in_ellipses(anchors, xy)
    is_exact = np.hypot(*(xy[point] - anchors[anchor, :2]).T) < _SAME_PLACE_PX
    return anchors, rows[point[is_exact | ~np.isin(anchor, anchor[is_exact])]]


def _in_ellipses(anchors: Table, xy: Table) -> tuple[Rows, Rows]:
    """Each pair of an anchor and a point inside its ellipse, in the order of the anchors."""
    near = KDTree(xy).query_ball_point(anchors[:, :2], anchors[:, 2] / 2)
    anchor = np.repeat(np.arange(len(anchors)), list(map(len, near)))
    point = np.fromiter(chain.from_iterable(near), np.intp, len(anchor))
    x, y, length, width, angle_deg = anchors[anchor].T
    turned = (xy[point, 0] - x + 1j * (xy[point, 1] - y)) * np.exp(-1j * np.radians(angle_deg))
    is_inside = np.hypot(turned.real / length, turned.imag / width) <= 0.5
    return anchor[is_inside], point[is_inside]
