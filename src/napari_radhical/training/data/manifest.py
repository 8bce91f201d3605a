"""Reads a data set's manifest.csv, however a spreadsheet program saved it."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, field_validator

from napari_radhical.errors import RadhicalError, explain
from napari_radhical.settings import Frozen
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.spreadsheets import Row, decimal, read_rows

Split = Literal["train", "validation", "test"]
_SPLIT_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation"}


class Entry(Frozen):
    id: str
    mpp: float | None = Field(None, gt=0)
    patient: str | None = None
    split: Split = "train"
    exhaustive: bool = True
    score: str | None = None  # a pathologist's: a percentage, or HER2's 0 to 3+

    @field_validator("id")
    @classmethod
    def _without_suffix(cls, value: str) -> str:
        return name_without_suffixes(Path(value))

    @field_validator("mpp", mode="before")
    @classmethod
    def _decimal_comma(cls, value: object) -> object:
        return decimal(value) if isinstance(value, str) else value

    @field_validator("split", mode="before")
    @classmethod
    def _any_spelling(cls, value: str) -> str:
        return _SPLIT_SPELLINGS.get(value.lower(), value.lower())


def read_manifest(path: Path) -> list[Entry]:
    entries: dict[str, Entry] = {}
    split_of_patient: dict[str, Split] = {}
    for row in read_rows(path, ["id"]):
        line, entry = row.line, _entry(path, row)
        if entries.setdefault(entry.id, entry) != entry:
            raise RadhicalError(f"{path}, line {line}: {entry.id} is listed twice. Keep one row.")
        patient = entry.patient and entry.patient.casefold()
        if patient and split_of_patient.setdefault(patient, entry.split) != entry.split:
            raise RadhicalError(
                f"{path}, line {line}: the patient {entry.patient} is in two splits, "
                "which would flatter the validation. Put each patient in one."
            )
        entries[entry.id] = entry
    return list(entries.values())


def _entry(path: Path, row: Row) -> Entry:
    if row.is_too_long:
        raise RadhicalError(f"{path}, line {row.line}: it has more cells than the header.")
    # A blank split must be refused: it could put a validation field into training.
    cells = {k: v for k, v in row.cells.items() if k in Entry.model_fields and (v or k == "split")}
    try:
        return Entry.model_validate(cells)
    except ValidationError as error:
        raise RadhicalError(f"{path}, line {row.line}: {explain(error)}.") from error
