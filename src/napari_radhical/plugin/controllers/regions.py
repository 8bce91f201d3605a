"""The Shapes layers that say which part of a slide counts."""

from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.ihc.palette import EXCLUDED, INCLUDED, UNREAD
from napari_radhical.plugin.layers.shapes import areas_of, as_vertices
from napari_radhical.plugin.layers.slides import HANDLE_KEY, placement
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
    """A slide's region is drawn into these layers, and read back whenever the user edits one."""

    changed = Signal(object)  # state

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        workspace.opened.connect(self._show)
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
                self._listen_to(layer)
            self._read_layers(state)

    def add(self, state: SlideState, region: Region) -> None:
        if region.has_outlines:
            self.change(state, state.region.joined(region))

    def change(self, state: SlideState, region: Region) -> None:
        self.restore(state, region)
        self.changed.emit(state)

    def restore(self, state: SlideState, region: Region) -> None:
        state.entry.region = region
        self._show(state)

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
            self._listen_to(layer)
        return state.layers[role]

    def _edge_width(self) -> float:
        view = self._workspace.view()
        return max(1.0, _EDGE_SCREEN_PX * view.screen_px) if view else 1.0

    def _show(self, state: SlideState) -> None:
        for role, named in zip(REGION_ROLES, state.region.by_role(), strict=True):
            if not named and not (role in state.layers and state.layers[role].nshapes):
                continue
            if role in state.layers and HANDLE_KEY not in state.layers[role].metadata:
                del state.layers[role]  # The user's own layer is never drawn over.
            layer, (vertices, names) = self._layer(state, role), as_vertices(named)
            with layer.events.data.blocker(self._on_edited):
                layer.data = []
                if vertices:
                    layer.add_polygons(vertices, edge_width=self._edge_width())
            layer.selected_data = set()
            if any(names):
                layer.features, layer.feature_defaults = {"class": names}, {"class": ""}
                layer.text = {"string": "{class}", "color": _STYLES[role][1]}

    def _read_layers(self, state: SlideState) -> None:
        if state in self._workspace.states:
            include, exclude = (
                areas_of(state.layers[role], state.layers["slide"]) if role in state.layers else []
                for role in REGION_ROLES
            )
            state.entry.region = Region.from_named(include, exclude)
            self.changed.emit(state)

    def _listen_to(self, layer: Layer) -> None:
        for event in (layer.events.data, layer.events.affine):
            event.connect(self._on_edited)

    def _on_edited(self, event: Any) -> None:
        if str(getattr(event, "action", "changed")).endswith("ed"):  # not "adding" and the like
            for state in self._workspace.states:
                if any(state.layers.get(role) is event.source for role in REGION_ROLES):
                    self._read_layers(state)

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        # Not at once: when all layers are being closed, the outlines go just before their slide.
        if role in REGION_ROLES:
            QTimer.singleShot(0, lambda: self._read_layers(state))
