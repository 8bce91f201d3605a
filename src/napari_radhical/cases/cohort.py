"""Many cases from one table, with a row for each slide or folder of fields."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from napari_radhical.cases.case import Case
from napari_radhical.cases.duplicates import Use, clashes
from napari_radhical.clinical.her2 import Ish
from napari_radhical.clinical.markers import Marker, as_marker
from napari_radhical.clinical.withholding import as_check
from napari_radhical.errors import RadhicalError
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.fingerprints import fingerprint
from napari_radhical.slides.formats import slides_at
from napari_radhical.slides.regions import as_region, read_region
from napari_radhical.spreadsheets import Row, decimal, read_rows

_ISH_SPELLINGS: dict[str, Ish | None] = {
    **dict.fromkeys(("positive", "pos", "+", "amplified"), "positive"),
    **dict.fromkeys(("negative", "neg", "-", "not amplified", "non-amplified"), "negative"),
    **dict.fromkeys(("", "na", "n/a", "not done", "pending")),
}
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclass
class CohortCase:
    """A case of the table. Its slides are not opened until it is its turn."""

    template: Case  # all of it but its images
    folder_name: str
    problems: list[str] = field(default_factory=list)  # bad rows; such a case is not run
    images: list[tuple[Marker, Path, dict[str, Any]]] = field(default_factory=list)
    confirm_despite: list[str] = field(default_factory=list)
    shared: set[str | None] = field(default_factory=set)  # fingerprints that another case has too

    def case(self) -> Case:
        case = self.template.snapshot()
        for marker, path, options in self.images:
            case.add(marker, path, **options)
        self.mark_shared_images(case)
        return case

    def mark_shared_images(self, case: Case) -> None:
        for _, image in case.images():
            image.is_in_other_case = image.fingerprint in self.shared

    def uses(self) -> Iterator[Use]:
        for _, path, options in self.images:
            for file in slides_at(path):
                with suppress(OSError):  # Scoring it will say what is wrong.
                    region = as_region(options.get("region")).for_scoring
                    yield Use(self.template.name, fingerprint(file), region)


def read_cohort(
    table: Path, template: Case, defaults: dict[str, Any], origin: Origin | None = None
) -> list[CohortCase]:
    """Each case starts as a copy of `template`; `defaults` fill in where a row is silent."""
    cases: dict[str, CohortCase] = {}
    taken = {"cohort.csv"}
    for row in read_rows(table, ("case", "marker", "path")):
        name = row.cells["case"]
        if name not in cases:
            case = template.snapshot()
            case.name = name
            cases[name] = CohortCase(case, _folder_name(name, taken))
        try:
            _add_row(cases[name], row, table.parent, defaults, origin)
        except RadhicalError as error:
            cases[name].problems.append(f"{table}, line {row.line}: {error}")
    if not cases:
        raise RadhicalError(f"{table}: it has no row under its header.")
    for name, content, _ in clashes(use for entry in cases.values() for use in entry.uses()):
        cases[name].shared.add(content)
    return list(cases.values())


def _add_row(
    entry: CohortCase, row: Row, base: Path, defaults: dict[str, Any], origin: Origin | None
) -> None:
    case, cells, options = entry.template, row.cells, dict(defaults)
    if row.is_too_long:
        raise RadhicalError("it has more cells than the header. Check it.")
    if blank := [name for name in ("case", "marker", "path") if not cells[name]]:
        raise RadhicalError(f"the {blank[0]} is empty. Fill it in.")
    marker = as_marker(cells["marker"])
    if cells.get("mpp"):
        is_number = re.fullmatch(r"\d*\.?\d+(e-?\d+)?", decimal(cells["mpp"]), re.IGNORECASE)
        if not (is_number and 0 < float(decimal(cells["mpp"])) < math.inf):
            raise RadhicalError(f"{cells['mpp']!r} is not a pixel size. Give µm, such as 0.25.")
        options["mpp"] = float(decimal(cells["mpp"]))
    if cells.get("region"):
        options["region"] = read_region(_path(cells["region"], base), origin)
    if (ish_text := cells.get("ish", "").lower()) not in _ISH_SPELLINGS:
        raise RadhicalError(f"{cells['ish']!r} is not an ISH result. Use positive or negative.")
    if ish := _ISH_SPELLINGS[ish_text]:
        if case.ish not in (None, ish):
            raise RadhicalError(f"ISH is {ish} here, but {case.ish} elsewhere. Correct one.")
        case.ish = ish
    entry.confirm_despite += map(as_check, cells.get("confirm_despite", "").lower().split())
    if not (path := _path(cells["path"], base)).exists():
        raise RadhicalError(f"{path}: there is no such file. Check the path.")
    if not slides_at(path):
        raise RadhicalError(f"{path}: this folder holds no slide or image.")
    entry.images.append((marker, path, options))


def _path(text: str, base: Path) -> Path:
    """Relative to the table, with either kind of slash."""
    return base / Path(PureWindowsPath(text).as_posix()).expanduser()


def _folder_name(name: str, taken: set[str]) -> str:
    """Valid everywhere, and distinct even on disks that ignore case."""
    safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ")[:60] or "case"
    safe = f"_{safe}" if _RESERVED_ON_WINDOWS.fullmatch(safe) else safe
    folder, number = safe, 1
    while folder.casefold() in taken:
        number += 1
        folder = f"{safe}-{number}"
    taken.add(folder.casefold())
    return folder
