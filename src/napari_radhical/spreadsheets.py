"""CSV as spreadsheets save it, and CSV that is safe to open in one."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from napari_radhical.errors import RadhicalError
from napari_radhical.files import replacing


class Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by lower-case column name, trimmed
    is_too_long: bool  # as when a decimal comma has split a number


def read_rows(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows that are not empty, after the first one that has the required column names."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [_table(text, mark) for mark in ",;\t"]
    except OSError as error:
        raise RadhicalError(f"{path}: cannot be read ({error.strerror}). Check it.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise RadhicalError(f"{path}: this is not UTF-8 text. Save it as CSV UTF-8.") from error
    for table in tables:
        for start, (_, names) in enumerate(table, 1):
            header = [name.lower() for name in names]
            if set(required) <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise RadhicalError(f"{path}: two columns are named {twice[0]}. Remove one.")
                return [_row(line, header, cells) for line, cells in table[start:] if any(cells)]
    raise RadhicalError(f"{path}: its header needs the columns {', '.join(required)}. Add them.")


def _table(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]


def _row(line: int, header: list[str], cells: list[str]) -> Row:
    padded = cells + [""] * len(header)
    return Row(line, dict(zip(header, padded, strict=False)), any(cells[len(header) :]))


def decimal(text: str) -> str:
    """For sizes and percentages, which never reach a thousand: a comma is a decimal mark."""
    return text.replace(",", ".")


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """With a byte order mark, which Excel needs for UTF-8, and with no cell that is a formula."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({name: inert(value) for name, value in row.items()} for row in rows)


def inert(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
