"""The markers that can be scored. All that differs between two of them is declared here."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from napari_radhical.clinical.her2 import MembraneCounts, her2_status
from napari_radhical.clinical.ki67 import ki67_band
from napari_radhical.clinical.receptors import NuclearCounts, er_status, pr_status
from napari_radhical.errors import RadhicalError

Compartment = Literal["nucleus", "membrane"]


@dataclass(frozen=True)
class Marker:
    """A stain's target: where in the cell it is looked for, and how it is scored."""

    key: str  # in files, options and the keys of `Case.stains`
    name: str  # as people read it
    compartment: Compartment
    grades: tuple[str, ...] = field(repr=False)  # a cell's classes, the unstained one first
    # The status for a percentage of stained nuclei or, on a membrane, for a score from 0 to 3+.
    rule: Callable[[Any], str] = field(repr=False)
    spelling: str = field(repr=False)  # a regular expression for its names, in lower case
    has_hotspots: bool = False
    needs_internal_control: bool = False  # when 10% of cells or fewer are stained

    @property
    def is_membranous(self) -> bool:
        return self.compartment == "membrane"

    @property
    def grades_intensity(self) -> bool:
        """Whether a stained nucleus is weak, moderate or strong, rather than only positive."""
        return self.grades == NuclearCounts._fields


_GAP = r"[\W_]?"
ER = Marker(
    key="er",
    name="ER",
    compartment="nucleus",
    grades=NuclearCounts._fields,
    rule=er_status,
    spelling=rf"er|erα|esr1|o?estrogen(?:{_GAP}receptor)?",
    needs_internal_control=True,
)
PR = Marker(
    key="pr",
    name="PR",
    compartment="nucleus",
    grades=NuclearCounts._fields,
    rule=pr_status,
    spelling=rf"pg?r|progesterone(?:{_GAP}receptor)?",
    needs_internal_control=True,
)
KI67 = Marker(
    key="ki67",
    name="Ki67",
    compartment="nucleus",
    grades=("negative", "positive"),
    rule=ki67_band,
    spelling=rf"ki{_GAP}67|mib{_GAP}1",
    has_hotspots=True,
)
HER2 = Marker(
    key="her2",
    name="HER2",
    compartment="membrane",
    grades=MembraneCounts._fields,
    rule=her2_status,
    spelling=rf"her{_GAP}2(?:{_GAP}neu)?|c?{_GAP}erb{_GAP}b{_GAP}2",
)
MARKERS = (ER, PR, KI67, HER2)


def marker_named(text: str) -> Marker | None:
    """The marker that this is one of the usual spellings of, such as `PgR` or `Ki-67`."""
    name = text.strip().lower()
    return next((marker for marker in MARKERS if re.fullmatch(marker.spelling, name)), None)


def as_marker(given: Marker | str) -> Marker:
    """Like `marker_named`, but a name that is no marker's is an error."""
    if marker := given if isinstance(given, Marker) else marker_named(str(given)):
        return marker
    known = ", ".join(marker.name for marker in MARKERS)
    raise RadhicalError(f"{given!r} is not a marker. Use one of: {known}.")


def marker_in(file_name: str) -> Marker | None:
    """The one marker that a file's name mentions as a word, if there is exactly one."""
    found = [
        marker
        for marker in MARKERS
        if re.search(rf"(?<![^\W\d_])(?:{marker.spelling})(?![^\W\d_])", file_name.lower())
    ]
    return found[0] if len(found) == 1 else None
