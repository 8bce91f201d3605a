"""The white point and stain colours in use, which the user can override."""

from functools import partial

from qtpy.QtCore import QSignalBlocker
from qtpy.QtWidgets import QDoubleSpinBox, QVBoxLayout, QWidget

from napari_radhical.ihc.settings import DARKEST_DAB_OD, PALEST_FULL_DAB_OD, Stains
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.plugin.widgets.basics import (
    Slider,
    Swatch,
    Text,
    allow,
    button,
    caption,
    fill,
    row,
)

_COLOURS = ("white", "haematoxylin", "dab")


class StainBox(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._shown: Stains | None = None
        self.boxes: dict[str, list[QDoubleSpinBox]] = {}
        self._swatches = {name: Swatch() for name in _COLOURS}
        rows = []
        for name in _COLOURS:
            field = Stains.model_fields[name]
            limits = {"decimals": 0, "minimum": 20, "maximum": 255}
            if name != "white":
                limits = {"decimals": 2, "maximum": 1, "singleStep": 0.01}  # type: ignore[dict-item]
            boxes = [
                QDoubleSpinBox(keyboardTracking=False, toolTip=field.description, **limits)
                for _ in "rgb"
            ]
            for channel, box in enumerate(boxes):
                box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
                box.setStyleSheet("min-width: 30px; padding: 1px;")
                box.valueChanged.connect(workspace.guarded(partial(self._override, name, channel)))
            title = caption(str(field.title), 6)
            self.boxes[name] = boxes
            rows.append(row(self._swatches[name], title, *boxes))
        darkest = Stains.model_fields["darkest_dab"]
        self.darkest = Slider(darkest, (PALEST_FULL_DAB_OD, DARKEST_DAB_OD), self._override_darkest)
        self.origin = Text()
        self.estimate_button = button(
            "Use the estimate",
            "Go back to the colours measured on the counted cells.",
            lambda: workspace.change_settings(stains=None),
        )
        fill(QVBoxLayout(self), *rows, self.darkest, row(self.origin, self.estimate_button))

    def refresh(self, stains: Stains | None, is_override: bool) -> None:
        allow(self, None if stains else "Score the slide first: the colours come from its cells.")
        allow(self.estimate_button, None if is_override else "The estimate is in use.")
        self.origin.say("Set by you" if is_override else "Estimated" if stains else "Not known")
        if stains is None or stains == self._shown:
            return
        self._shown = stains
        self.darkest.show_value(stains.darkest_dab)
        for name, boxes in self.boxes.items():
            values = getattr(stains, name)
            for box, value in zip(boxes, values, strict=True):
                with QSignalBlocker(box):
                    box.setValue(value)
            rgb = values if name == "white" else [255 * 10 ** (-0.8 * value) for value in values]
            self._swatches[name].show_colour(map(round, rgb))

    def _override_darkest(self, density: float) -> None:
        if self._shown:
            self._workspace.change_settings(stains=self._shown.changed(darkest_dab=density))

    def _override(self, name: str, channel: int, value: float) -> None:
        if stains := self._shown:
            values = list(getattr(stains, name))
            values[channel] = value
            self._shown = None  # So that a refused value is put back.
            self._workspace.change_settings(stains={**dict(stains), name: values})
