"""A result folder's corrections.sqlite: a row per edit, written the moment that it is made.

SQLite makes each write atomic whenever the process dies, and lets several windows add rows.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import ValidationError

from napari_radhical.corrections.edits import Corrections, Edit
from napari_radhical.errors import RadhicalError
from napari_radhical.slides.records import SlideRecord

FORMAT_VERSION = 3
JOURNAL_FILE = "corrections.sqlite"
_TABLES = """
    CREATE TABLE IF NOT EXISTS about (format_version INTEGER, slide TEXT);
    CREATE TABLE IF NOT EXISTS edits (
        number INTEGER PRIMARY KEY, key TEXT UNIQUE, active INTEGER, body TEXT
    )
"""


class Journal:
    """Edits that could not be written stay in `unsaved`, and go with the next write."""

    def __init__(self, folder: Path, slide: SlideRecord) -> None:
        self.path = folder.resolve() / JOURNAL_FILE
        self._slide = json.dumps(slide.size)
        self._known: dict[str, Edit] = {}
        self.unsaved: dict[str, Edit] = {}

    def read(self, parsed: Iterable[Edit] = ()) -> Corrections:
        """Every edit, other windows' too. Those that are given as `parsed` are not parsed again."""
        if self.path.exists():
            with self._connection("read") as database:
                if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'edits'").fetchone():
                    self._read_rows(database, {edit.key: edit for edit in parsed} or self._known)
        return self.remembered()

    def remembered(self) -> Corrections:
        """The edits as they were last read or written, without reading the file."""
        return Corrections(tuple((self._known | self.unsaved).values()), str(self.path))

    def write(self, edits: Iterable[Edit] = ()) -> None:
        """Add edits, or change whether they are active."""
        self.unsaved |= {edit.key: edit for edit in edits}
        with self._connection("written") as database:
            database.execute("BEGIN IMMEDIATE")
            for statement in _TABLES.split(";"):
                database.execute(statement)
            if not self._check_about(database):
                database.execute("INSERT INTO about VALUES (?, ?)", (FORMAT_VERSION, self._slide))
            database.execute("UPDATE about SET format_version = ?", (FORMAT_VERSION,))
            database.executemany(
                "INSERT INTO edits (key, active, body) VALUES (?, ?, ?) "
                "ON CONFLICT (key) DO UPDATE SET active = excluded.active",
                [
                    (e.key, e.active, e.model_dump_json(exclude={"active"}, exclude_none=True))
                    for e in self.unsaved.values()
                ],
            )
            database.commit()
        self._known |= self.unsaved
        self.unsaved = {}

    def _read_rows(self, database: sqlite3.Connection, parsed: dict[str, Edit]) -> None:
        self._check_about(database)
        edits = {}
        for key, active in database.execute(
            "SELECT key, active FROM edits ORDER BY number"
        ).fetchall():
            if (edit := parsed.get(key)) is None:
                [body] = database.execute("SELECT body FROM edits WHERE key = ?", (key,)).fetchone()
                edit = Edit.model_validate_json(body)
            edits[key] = (
                edit if edit.active == active else edit.model_copy(update={"active": bool(active)})
            )
        self._known = edits

    def _check_about(self, database: sqlite3.Connection) -> bool:
        about = database.execute("SELECT format_version, slide FROM about").fetchone()
        if about and about[0] > FORMAT_VERSION:
            raise RadhicalError(
                f"{self.path}: it is from a later version. Upgrade napari-radhical."
            )
        if about and about[1] != self._slide:
            raise RadhicalError(
                f"{self.path}: these corrections are of another slide that had this path. "
                "Move that result's folder away, or choose another."
            )
        return bool(about)

    @contextmanager
    def _connection(self, verb: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=10, isolation_level=None)) as database:
                yield database
        except (sqlite3.Error, ValidationError) as error:
            raise RadhicalError(
                f"{self.path}: the corrections cannot be {verb} ({error})."
            ) from error
