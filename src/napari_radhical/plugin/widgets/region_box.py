"""Drawing, picking and loading the regions that count."""

from functools import partial

from napari.layers import Shapes
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.widgets.basics import (
    Choice,
    allow,
    ask_for_file,
    button,
    caption,
    fill,
    row,
)

_TIPS = {
    "include": "Only cells whose centres lie inside these shapes count.",
    "exclude": "Cells inside these shapes never count.",
}


class RegionBox(QWidget):
    def __init__(self, context: PluginContext, include_title: str) -> None:
        super().__init__()
        self._context = context
        regions, workspace = context.regions, context.workspace
        self.layers = {role: Choice(tip, partial(regions.use, role)) for role, tip in _TIPS.items()}
        self.draw_buttons = {
            role: button("Draw", f"Drag around an area. {tip}", partial(regions.draw, role))
            for role, tip in _TIPS.items()
        }
        self.load_button = button(
            "Load…",
            "Regions or cells from QuPath, ImageScope or ASAP.",
            workspace.guarded(self._load),
        )
        titles = {"include": caption(include_title, 3.3), "exclude": caption("Exclude", 3.3)}
        rows = [row(titles[role], self.layers[role], self.draw_buttons[role]) for role in _TIPS]
        rows[1].layout().addWidget(self.load_button)
        fill(QVBoxLayout(self), *rows)
        for signal in (workspace.switched, workspace.layers_changed, regions.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _load(self) -> None:
        if path := ask_for_file(self, "Load annotations", "Annotations (*.geojson *.json *.xml)"):
            self._context.importer.load(path)

    def _refresh(self, *_: object) -> None:
        workspace = self._context.workspace
        state = workspace.current
        allow(self, None if state else "Open a slide first.")
        taken = [
            layer
            for other in workspace.states
            for role, layer in other.layers.items()
            if other is not state or role not in _TIPS
        ]
        shapes = [
            la for la in workspace.viewer.layers if isinstance(la, Shapes) and la not in taken
        ]
        for role, choice in self.layers.items():
            options = [("none", None), *((layer.name, layer) for layer in shapes)]
            choice.offer(options, state.layers.get(role) if state else None)
