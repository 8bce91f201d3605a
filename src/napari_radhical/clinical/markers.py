"""The four markers, and how people spell them."""

import re
from typing import Literal

Marker = Literal["er", "pr", "ki67", "her2"]
MARKER_NAMES: dict[Marker, str] = {"er": "ER", "pr": "PR", "ki67": "Ki67", "her2": "HER2"}
_GAP = r"[\W_]?"
_SPELLINGS: dict[Marker, str] = {
    "er": rf"er|erα|esr1|o?estrogen(?:{_GAP}receptor)?",
    "pr": rf"pg?r|progesterone(?:{_GAP}receptor)?",
    "ki67": rf"ki{_GAP}67|mib{_GAP}1",
    "her2": rf"her{_GAP}2(?:{_GAP}neu)?|c?{_GAP}erb{_GAP}b{_GAP}2",
}


def marker_named(text: str) -> Marker | None:
    name = text.strip().lower()
    return next((m for m, pattern in _SPELLINGS.items() if re.fullmatch(pattern, name)), None)


def marker_in(file_name: str) -> Marker | None:
    """The one marker that a name mentions as a word, if there is exactly one."""
    found = [
        marker
        for marker, pattern in _SPELLINGS.items()
        if re.search(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", file_name.lower())
    ]
    return found[0] if len(found) == 1 else None
