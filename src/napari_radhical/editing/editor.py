"""What a click, a stroke or a brush means, as an edit. Points are level-0 (x, y)."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from napari_radhical.cascade.engine import TileRun
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.corrections.edits import Drawn, Edit, MarkKind, anchors_of
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.pipeline.jobs import Job
from napari_radhical.results.result import Result

Mask = NDArray[np.bool_]
_REACH_UM = 20
_DISC_RADIUS_UM = 3.5
_WIDEST_GAP_UM = 8
_SMALLEST_UM2, _LARGEST_UM2 = 1, 5000
_EAGER_THRESHOLD = 0.3


@dataclass(frozen=True)
class Editor:
    """Makes edits for a result, and stores nothing.

    `make_job` is called only when a nucleus is
    drawn and must be measured, so the other edits need no model.
    """

    result: Result
    make_job: Callable[[], Job]

    @cached_property
    def job(self) -> Job:
        return self.make_job()

    def row_at(self, x: float, y: float) -> int | None:
        cell_id = int(self.result.labels(Box.pixel(y, x)).item())
        return cell_id - 1 if cell_id else None

    def rows_in(self, stroke: ArrayLike) -> list[int]:
        """The cells that a stroke touches, and those centred inside it."""
        points, cells = np.asarray(stroke, float), self.result.nuclei
        line = shapely.LineString(np.vstack([points, points[-1:]]))
        box = Box.around(*points.astype(np.int32).T[::-1]).grown(self._px(_REACH_UM))
        rows = cells.rows_near(box)
        rows = rows[self.result.in_region[rows]]
        x, y = cells["x"][rows], cells["y"][rows]
        shapely.prepare(line)
        chosen = shapely.dwithin(
            line, shapely.points(x, y), cells["width_um"][rows] / 2 / cells.mpp
        )
        if len(points) >= 3:
            chosen |= shapely.contains_xy(shapely.make_valid(shapely.Polygon(points)), x, y)
        return [int(row) for row in rows[chosen]]

    def add(self, x: float, y: float) -> Edit:
        """Outlined by the model at its most eager, or as a disc where it sees nothing."""
        if self.row_at(x, y) is not None:
            raise RadhicalError("There is a nucleus here already.")
        if not self.result.region.on(self.result.bounds).contains(shapely.Point(x, y)):
            raise RadhicalError("This is outside the area that was analysed.")
        box = Box.pixel(y, x).grown(self._px(_REACH_UM)).clipped(self.result.bounds)
        cascade, place = self.job.cascade, (int(y) - box.top, int(x) - box.left)
        eager = self.job.thresholds.naive().changed(final=_EAGER_THRESHOLD, confidence=0)
        found = TileRun(cascade, box.scaled(1 / cascade.levels[0].downsample), eager).nuclei()
        seen = np.zeros(box.shape, np.int32)
        found.paint(seen, box, np.arange(1, len(found) + 1), 1)
        is_free = self.result.nuclei.ids(box) == 0
        mask = (seen == seen[place]) & is_free
        if not seen[place] or mask.sum() < 0.5 * (seen == seen[place]).sum():
            down, across = np.indices(box.shape)
            mask = (
                np.hypot(down - place[0], across - place[1]) <= self._px(_DISC_RADIUS_UM)
            ) & is_free
        parts = ndimage.label(mask)[0]
        return self.replace("Add", [], [parts == parts[place]], box)

    def delete(self, rows: list[int]) -> Edit:
        return self.replace("Delete", rows, [], self.result.bounds)

    def mark(self, rows: list[int], kind: MarkKind, value: str) -> Edit:
        anchors = anchors_of(self.result.nuclei, rows, self.result.mpp)
        return Edit(title=f"Mark {kind}", marked=anchors, mark=(kind, value))

    def review(self, area: Box) -> Edit:
        ids = self.result.labels(area)
        seen = RunLengthMasks.from_labels(ids * (ids <= len(self.result.store)))
        runs = np.column_stack([seen.y + area.top, seen.left + area.left, seen.right + area.left])
        vouched = [
            Drawn(runs=runs[start:stop].tolist()) for start, stop in pairwise(seen.first_runs)
        ]
        return Edit(
            title="Review",
            reviewed=area,
            vouched=tuple(vouched),
            region=self.result.region.to_geojson() if self.result.region.has_outlines else None,
        )

    def merge(self, first: int, second: int) -> Edit:
        if first == second:
            raise RadhicalError("Click a second nucleus to merge it with.")
        box = self.box_of([first, second])
        if max(box.shape) > self._px(5 * _REACH_UM):
            raise RadhicalError("These nuclei are too far apart to be one.")
        ids = self.result.nuclei.ids(box)
        to_first, to_second = (
            ndimage.distance_transform_edt(ids != row + 1) for row in (first, second)
        )
        if (gap_px := (to_first + to_second).min()) > self._px(_WIDEST_GAP_UM):
            raise RadhicalError("These nuclei are too far apart to be one.")
        bridge = (to_first + to_second <= gap_px + self._px(1) + 1) & (ids == 0)
        return self.replace(
            "Merge", [first, second], [(to_first == 0) | (to_second == 0) | bridge], box
        )

    def split(self, stroke: ArrayLike) -> Edit:
        """Every nucleus that the stroke crosses from side to side."""
        points = np.asarray(stroke, float)
        box = Box.around(*points.astype(np.int32).T[::-1]).grown(self._px(3 * _REACH_UM))
        if box.area > 4096**2:
            raise RadhicalError("That stroke is too long. Zoom in, and draw across one nucleus.")
        ids, cut = self.result.labels(box), np.zeros(box.shape, np.uint8)
        cv2.polylines(cut, [np.floor(points - (box.left, box.top)).astype(np.int32)], False, (1,))
        rows, masks = [], []
        for cell_id in np.unique(ids[(cut > 0) & (ids > 0)]):
            parts = ndimage.label((ids == cell_id) & (cut == 0))[0]
            parts[(np.bincount(parts.ravel()) * self.result.mpp**2 < _SMALLEST_UM2)[parts]] = 0
            if len(kept := np.unique(parts)[1:]) > 1:
                nearest = parts[
                    tuple(
                        ndimage.distance_transform_edt(
                            parts == 0, return_distances=False, return_indices=True
                        )
                    )
                ]
                rows.append(int(cell_id) - 1)
                masks += [(nearest == part) & (ids == cell_id) for part in kept]
        if not rows:
            raise RadhicalError("Draw the stroke right across a nucleus.")
        return self.replace("Split", rows, masks, box)

    def paint(self, window: Box, painted: NDArray[np.integer]) -> Edit | None:
        """From a window of `result.labels()` after painting; any id not in use is a new nucleus."""
        cells, before = self.result.nuclei, self.result.labels(window)
        if not (changed := painted != before).any():
            return None
        old = set(np.unique(before).tolist())
        touched = np.setdiff1d(np.union1d(painted[changed], before[changed]), [0]).tolist()
        rows = [cell_id - 1 for cell_id in touched if cell_id in old]
        stroke = Box.around(
            *(
                at.astype(np.int32) + origin
                for at, origin in zip(np.nonzero(changed), window, strict=False)
            )
        )
        # Whole nuclei, even where they reach out of the window.
        box = self.box_of(rows, stroke)
        ids, shared = cells.ids(box).astype(np.int64), box.clipped(window)
        new = (
            np.where(np.isin(painted[shared.within(window)], [0, *old]), 1, -1)
            * painted[shared.within(window)]
        )
        ids[shared.within(box)] = np.where(
            changed[shared.within(window)], new, ids[shared.within(box)]
        )
        masks: list[Mask] = []
        for cell_id in touched:
            parts, count = ndimage.label(
                ids == (cell_id if cell_id in old else -cell_id), np.ones((3, 3))
            )
            masks += [parts == part for part in range(1, count + 1)]
        return self.replace("Paint", rows, masks, box)

    def box_of(self, rows: list[int], *more: Box) -> Box:
        cells = self.result.nuclei
        boxes = (Box(*(int(cells[edge][row]) for edge in Box._fields)) for row in rows)
        return Box.enclosing([*more, *boxes])

    def replace(
        self,
        title: str,
        rows: list[int],
        masks: Iterable[Mask],
        box: Box,
        given: Columns | None = None,
    ) -> Edit:
        """Take some nuclei away, and draw others. `given` outranks what is measured."""
        cells, first_drawn = self.result.nuclei, len(self.result.store)
        drawn = []
        for mask in masks:
            if (area_um2 := mask.sum() * cells.mpp**2) > _LARGEST_UM2:
                raise RadhicalError("That is far too large for a nucleus, so it was not kept.")
            if area_um2 >= _SMALLEST_UM2:
                drawn.append(
                    self._drawn(RunLengthMasks.from_labels(mask.view(np.uint8)), box, given or {})
                )
        return Edit(
            title=title,
            removed=anchors_of(cells, [row for row in rows if row < first_drawn], cells.mpp),
            erased=tuple(cells.drawn.keys[row - first_drawn] for row in rows if row >= first_drawn),
            drawn=tuple(drawn),
        )

    def _drawn(self, local: RunLengthMasks, box: Box, given: Columns) -> Drawn:
        masks = local.moved(box)
        shapes = masks.measure(self.result.mpp)
        measured = {
            name: tuple(None if math.isnan(v) else round(v, 5) for v in values[0].ravel().tolist())
            for name, values in (self.job.columns(masks) | given).items()
            if name not in shapes
        }
        return Drawn(
            runs=np.column_stack([masks.y, masks.left, masks.right]).tolist(),
            measured=measured,
        )

    def _px(self, length_um: float) -> int:
        return round(length_um / self.result.mpp)
