"""Files with their suggested markers, for the user to confirm."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.clinical.markers import MARKERS, Marker
from napari_radhical.plugin.widgets.basics import Choice, Text, button, column, fill, heading, row


class FileSorter(QWidget):
    def __init__(self, add: Callable[[dict[Path, Marker]], None]) -> None:
        super().__init__()
        self._add = add
        self._markers: dict[Path, Marker | None] = {}
        self.choices: dict[Path, Choice] = {}
        self._rows = QWidget()
        self.confirm_button = button(
            "Add these", "Add the files that have a marker.", self._confirm
        )
        buttons = row(self.confirm_button, button("Cancel", "Add none.", self.hide))
        fill(QVBoxLayout(self), heading("Check each file's marker"), buttons, self._rows)
        self.hide()

    def offer(self, suggestions: dict[Path, Marker | None]) -> None:
        self._markers = dict(suggestions)
        options = [("Leave out", None), *((marker.name, marker) for marker in MARKERS)]
        self.choices = {
            path: Choice("This file's stain.", partial(self._markers.__setitem__, path))
            for path in suggestions
        }
        for path, choice in self.choices.items():
            choice.offer(options, suggestions[path])
        self._rows.hide()
        self._rows.deleteLater()
        self._rows = column(
            *(row(Text(f"{p.parent.name}/ {p.name}"), c) for p, c in self.choices.items())
        )
        self.layout().addWidget(self._rows)
        self.show()

    def _confirm(self) -> None:
        self.hide()
        self._add({path: marker for path, marker in self._markers.items() if marker})
