"""The Shapes layers that say which part of a slide counts."""

from typing import Any

import numpy as np
from qtpy.QtCore import QObject, Signal

from napari_radhical.ihc.palette import EXCLUDED, INCLUDED, UNREAD
from napari_radhical.plugin.layers.shapes import as_vertices
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.plugin.state.slide import Layer, SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.slides.regions import Region

REGION_ROLES = ("include", "exclude")
_STYLES = {
    "include": ("Include", INCLUDED),
    "exclude": ("Exclude", EXCLUDED),
    "ruler": ("Ruler", "#0050ff"),
    "stroke": ("Stroke", "#0050ff"),
    "reviewed": ("Reviewed", "#7a4fd0"),
    "unread": ("Unread", UNREAD),
}
_EDGE_SCREEN_PX = 2.5
_MARK_EDGE_UM = 1.0


class Regions(QObject):
    changed = Signal(object)  # state

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        workspace.layer_lost.connect(self._on_layer_lost)

    def draw(self, role: str, mode: str = "add_polygon_lasso") -> None:
        """Hand the user the drawing tool on the layer of this role."""
        if state := self._workspace.current:
            layer = self._layer(state, role)
            layer.visible, layer.current_edge_width = True, self._edge_width()
            self._workspace.viewer.layers.selection.active = layer
            layer.mode = mode

    def use(self, role: str, layer: Layer | None) -> None:
        """Take any Shapes layer for a role, or none."""
        if state := self._workspace.current:
            for other in REGION_ROLES:
                if other == role or state.layers.get(other) is layer:
                    state.layers.pop(other, None)
            if layer is not None:
                state.layers[role] = layer
                layer.events.data.connect(self._on_edited)
            self.changed.emit(state)

    def add(self, state: SlideState, region: Region) -> None:
        named, included = region.named(), len(region.include)
        for role, some in zip(REGION_ROLES, (named[:included], named[included:]), strict=True):
            if some:
                layer, (vertices, names) = self._layer(state, role), as_vertices(some)
                earlier = list(layer.features.get("class", [""] * layer.nshapes))
                with layer.events.data.blocker(self._on_edited):
                    layer.add_polygons(vertices, edge_width=self._edge_width())
                layer.selected_data = set()
                if any(names):
                    layer.features = {"class": earlier + names}
                    layer.feature_defaults = {"class": ""}
                    layer.text = {"string": "{class}", "color": _STYLES[role][1]}
        self.changed.emit(state)

    def show_marked_areas(self) -> None:
        """What has been reviewed, and what could not be read."""
        if (state := self._workspace.current) is None:
            return
        if (result := state.segmentation if state.result is None else state.result) is None:
            return
        for role, boxes in (("reviewed", result.corrections.reviewed), ("unread", result.unread)):
            if len(boxes) != (state.layers[role].nshapes if role in state.layers else 0):
                layer = self._layer(state, role)
                layer.data = []
                layer.add_rectangles(
                    [np.reshape(box, (2, 2)) - 0.5 for box in boxes],
                    edge_width=_MARK_EDGE_UM / result.mpp,
                    face_color=f"{UNREAD}70" if role == "unread" else "transparent",
                )
                layer.selected_data, layer.editable = set(), False

    def _layer(self, state: SlideState, role: str) -> Layer:
        if role not in state.layers:
            name, colour = _STYLES[role]
            options = {"name": name, "ndim": 2, "opacity": 1.0, **placement(state.slide.mpp)}
            layer = self._workspace.put_layer(state, role, (None, options, "shapes"))
            layer.current_edge_color, layer.current_face_color = colour, "transparent"
            layer.events.data.connect(self._on_edited)
        return state.layers[role]

    def _edge_width(self) -> float:
        view = self._workspace.view()
        return max(1.0, _EDGE_SCREEN_PX * view.screen_px) if view else 1.0

    def _on_edited(self, event: Any) -> None:
        if str(getattr(event, "action", "changed")).endswith("ed"):  # not "adding" and the like
            for state in self._workspace.states:
                if any(state.layers.get(role) is event.source for role in REGION_ROLES):
                    self.changed.emit(state)

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if role in REGION_ROLES:
            self.changed.emit(state)
