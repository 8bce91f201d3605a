"""Many cases from one table, with a row for each slide or folder of fields."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from napari_radhical.cases.case import Case
from napari_radhical.clinical.her2 import Ish
from napari_radhical.clinical.markers import as_marker
from napari_radhical.errors import RadhicalError
from napari_radhical.slides.annotations import Origin
from napari_radhical.slides.regions import read_region
from napari_radhical.spreadsheets import Row, decimal, read_rows

_ISH_SPELLINGS: dict[str, Ish | None] = {
    **dict.fromkeys(("positive", "pos", "+", "amplified"), "positive"),
    **dict.fromkeys(("negative", "neg", "-", "not amplified", "non-amplified"), "negative"),
    **dict.fromkeys(("", "na", "n/a", "not done", "pending")),
}
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclass
class CohortCase:
    case: Case
    folder_name: str
    problems: list[str] = field(default_factory=list)  # bad rows; such a case is not run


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
            _add_row(cases[name].case, row, table.parent, defaults, origin)
        except RadhicalError as error:
            cases[name].problems.append(f"{table}, line {row.line}: {error}")
    if not cases:
        raise RadhicalError(f"{table}: it has no row under its header.")
    return list(cases.values())


def _add_row(
    case: Case, row: Row, base: Path, defaults: dict[str, Any], origin: Origin | None
) -> None:
    cells, options = row.cells, dict(defaults)
    if row.is_too_long:
        raise RadhicalError("it has more cells than the header. Check it.")
    if blank := [name for name in ("case", "marker", "path") if not cells[name]]:
        raise RadhicalError(f"the {blank[0]} is empty. Fill it in.")
    marker = as_marker(cells["marker"])
    if cells.get("mpp"):
        if not re.fullmatch(r"\d*\.?\d+(e-?\d+)?", decimal(cells["mpp"]), re.IGNORECASE):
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
    if not (path := _path(cells["path"], base)).exists():
        raise RadhicalError(f"{path}: there is no such file. Check the path.")
    case.add(marker, path, **options)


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
