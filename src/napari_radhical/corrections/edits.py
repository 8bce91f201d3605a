"""One undoable step. It names the model's nuclei by place, since a rerun renumbers them."""

import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.settings import Frozen

MarkKind = Literal["excluded", "grade", "tumour"]


def new_key() -> str:
    return uuid.uuid4().hex


class Anchor(NamedTuple):
    """The ellipse of a nucleus, in level-0 pixels."""

    x: float
    y: float
    length: float
    width: float
    angle_deg: float


def anchors_of(
    columns: Mapping[str, NDArray[Any]], rows: list[int], mpp: float
) -> tuple[Anchor, ...]:
    names = {"x": 1, "y": 1, "length_um": mpp, "width_um": mpp, "angle_deg": 1}
    table = np.column_stack([columns[name][rows] / unit for name, unit in names.items()])
    return tuple(Anchor(*values) for values in table.round(2).tolist())


class Drawn(Frozen):
    """A nucleus whose outline is a person's."""

    key: str = Field(default_factory=new_key)
    runs: tuple[tuple[int, int, int], ...] = Field(min_length=1)  # row, first column, end column
    # Its colours, so that a result opens without its slide. None where they could not be read.
    measured: dict[str, tuple[float | None, ...]] = Field(default_factory=dict)


def masks_of(drawn: list[Drawn]) -> RunLengthMasks:
    if not drawn:
        return RunLengthMasks.empty()
    owner = np.repeat(np.arange(len(drawn), dtype=np.int32), [len(one.runs) for one in drawn])
    return RunLengthMasks(owner, *np.array([run for one in drawn for run in one.runs], np.int32).T)


class JudgedArea(Frozen):
    """A person's word against the quality map."""

    outline: tuple[tuple[float, float], ...] = Field(min_length=3)  # (x, y) in level-0 pixels
    is_usable: bool


class Edit(Frozen):
    """What one click or stroke did: nuclei removed, drawn or marked, or an area judged."""

    key: str = Field(default_factory=new_key)
    title: str
    active: bool = True  # False once undone
    removed: tuple[Anchor, ...] = ()  # of the model's nuclei
    erased: tuple[str, ...] = ()  # keys of drawn nuclei
    drawn: tuple[Drawn, ...] = ()
    marked: tuple[Anchor, ...] = ()
    mark: tuple[MarkKind, str] | None = None  # "yes", "no", a class, or "" to clear it
    reviewed: Box | None = None
    # The model's nuclei there, as they were seen: the truth for training, whatever runs later.
    vouched: tuple[Drawn, ...] = ()
    region: dict[str, Any] | None = None  # outside which no nucleus was shown to be reviewed
    # What a person vouched for: a hash of the tumour cells' source, or a check that was overruled.
    confirmed: str | None = None
    area: JudgedArea | None = None

    @property
    def deleted(self) -> tuple[Anchor, ...]:
        """The removed nuclei that were said to be none, rather than being drawn anew."""
        return () if self.drawn else self.removed


def judging(outline: ArrayLike, is_usable: bool, bounds: Box) -> Edit:
    """The edit that calls an area of a slide usable, or unusable."""
    try:
        area = JudgedArea(outline=np.asarray(outline, float).round(1).tolist(), is_usable=is_usable)
    except (TypeError, ValueError) as error:
        raise RadhicalError("An outline needs three or more (x, y) corners.") from error
    x, y = np.array(area.outline).T
    if x.max() < 0 or y.max() < 0 or x.min() >= bounds.right or y.min() >= bounds.bottom:
        raise RadhicalError("That outline lies off the slide.")
    return Edit(title="Usable" if is_usable else "Unusable", area=area)


@dataclass(frozen=True, eq=False)
class Corrections:
    """Every edit in order, undone ones too, and the journal that they came from."""

    edits: tuple[Edit, ...] = ()
    source: str | None = None

    @cached_property
    def active(self) -> list[Edit]:
        return [edit for edit in self.edits if edit.active]

    @cached_property
    def count(self) -> int:
        """Of the active edits that change a cell. Reviewing and confirming change none."""
        return sum(not (edit.reviewed or edit.confirmed) for edit in self.active)

    @cached_property
    def sha256(self) -> str | None:
        """Changes with each edit, undo and redo. None while no edit is active."""
        keys = " ".join(edit.key for edit in self.active)
        return hashlib.sha256(keys.encode()).hexdigest() if keys else None

    @cached_property
    def reviewed(self) -> list[Box]:
        return [edit.reviewed for edit in self.active if edit.reviewed]

    @property
    def tumour_mark_keys(self) -> list[str]:
        return [edit.key for edit in self.active if edit.mark and edit.mark[0] == "tumour"]

    @cached_property
    def confirmed(self) -> set[str]:
        return {edit.confirmed for edit in self.active if edit.confirmed}
