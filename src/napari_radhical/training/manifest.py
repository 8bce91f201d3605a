"""A data set's manifest.csv, as a spreadsheet saves it."""

import csv
import io
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, field_validator

from napari_radhical.errors import RadhicalError, explain
from napari_radhical.settings import Frozen
from napari_radhical.slides.formats import name_without_suffixes

Split = Literal["train", "validation", "test"]
_SPLIT_SPELLINGS = {"training": "train", "val": "validation", "valid": "validation"}


class Entry(Frozen):
    id: str
    mpp: float | None = Field(None, gt=0)
    patient: str | None = None
    split: Split = "train"
    exhaustive: bool = True

    @field_validator("id")
    @classmethod
    def _without_suffix(cls, value: str) -> str:
        return name_without_suffixes(Path(value))

    @field_validator("mpp", mode="before")
    @classmethod
    def _decimal_comma(cls, value: object) -> object:
        # No pixel size reaches a thousand, so a comma cannot be a separator of thousands.
        return value.replace(",", ".") if isinstance(value, str) else value

    @field_validator("split", mode="before")
    @classmethod
    def _any_spelling(cls, value: str) -> str:
        return _SPLIT_SPELLINGS.get(value.lower(), value.lower())


def read_manifest(path: Path) -> list[Entry]:
    entries: dict[str, Entry] = {}
    split_of_patient: dict[str, Split] = {}
    for line, row in _rows(path):
        try:
            entry = Entry.model_validate(row)
        except ValidationError as error:
            raise RadhicalError(f"{path}, line {line}: {explain(error)}.") from error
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


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Line numbers with the known columns' cells, from the row after the header on."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise RadhicalError(f"{path}: this is not UTF-8 text. Save it as CSV UTF-8.") from error
    tables = [
        [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=mark)]
        for mark in ",;\t"
    ]
    for table in tables:
        for start, names in enumerate(table, 1):
            if "id" in (header := [name.lower() for name in names]):
                numbered = enumerate(table[start:], start + 1)
                return [(n, _cells(path, n, header, row)) for n, row in numbered if any(row)]
    raise RadhicalError(f"{path}: it has no column named id, for the images' names. Add one.")


def _cells(path: Path, line: int, header: list[str], row: list[str]) -> dict[str, str]:
    if any(row[len(header) :]):
        raise RadhicalError(f"{path}, line {line}: it has more cells than the header. Check it.")
    cells = dict(zip(header, row, strict=False))
    if "split" in header:
        # A blank must be refused: it could put a validation field into training.
        cells.setdefault("split", "")
    return {k: v for k, v in cells.items() if k in Entry.model_fields and (v or k == "split")}
