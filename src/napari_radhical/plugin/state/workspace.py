"""The slides open in one viewer, which of them is shown, and their layers."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer as NapariLayer
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.cases.case import MarkerSlides
from napari_radhical.cases.entries import CaseImage, SharedSettings, SlideEntry
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.plugin.kinds import LayerData
from napari_radhical.plugin.layers.external import is_external_image, slide_of_layer
from napari_radhical.plugin.layers.results import layers_at
from napari_radhical.plugin.layers.slides import HANDLE_KEY, Handle, placement, slide_layer
from napari_radhical.plugin.state.autosave import Journals, is_autosave
from napari_radhical.plugin.state.slide import Layer, SlideState
from napari_radhical.preview.frames import View
from napari_radhical.results.saving import temporary_copy
from napari_radhical.slides.slide import Slide
from napari_radhical.text import as_unicode

# From the bottom of the layer list to its top.
ROLES = (
    *("slide", "overlay", "heat", "preview", "nuclei", "classes", "grades", "membranes"),
    *(
        "types",
        "map",
        "quality",
        "marks",
        "hotspots",
        "reviewed",
        "unread",
        "include",
        "exclude",
        "ruler",
        "brush",
        "stroke",
    ),
)
DRAWN_ROLES = ("include", "exclude", "ruler")


class Workspace(QObject):
    """All slides lie at the origin, so only the current one's layers are visible."""

    opened = Signal(object)  # state: a slide has joined, perhaps with a result
    switched = Signal()  # another slide, or none, or another pixel size
    settings_changed = Signal()
    layer_lost = Signal(object, str)  # state, role: the user deleted it
    layers_changed = Signal()
    pointed = Signal(object)  # the pointer, in the viewer's coordinates
    message = Signal(str)

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.viewer = viewer
        self.states: list[SlideState] = []
        self.current: SlideState | None = None
        self._next_settings = ScoreSettings(model="he")
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.cursor.events.position.connect(self._on_pointed)

    def adopt_open_layers(self) -> None:
        for layer in list(self.viewer.layers):
            self._adopt(layer)
        self._adopt_lone_image()

    def external_images(self) -> list[Layer]:
        return [layer for layer in self.viewer.layers if is_external_image(layer)]

    def pick(self, choice: "SlideState | Layer") -> None:
        """A slide; or another plugin's image, which moves to the origin like every slide."""
        if isinstance(choice, SlideState):
            self.switch_to(choice)
            return
        slide = slide_of_layer(choice)
        for name, value in placement(slide.mpp).items():
            setattr(choice, name, value)
        choice.metadata[HANDLE_KEY], choice.visible = Handle(slide), True
        self._adopt(choice)

    def _adopt_lone_image(self) -> None:
        """Unasked only where that can disturb no other layer."""
        if len(self.viewer.layers) == len(images := self.external_images()) == 1:
            self.reported(self.pick)(images[0])

    def open(self, path: Path, mpp: float | None = None) -> SlideState | None:
        """A slide or a result, always through our own reader."""
        self.add(layers_at(path, mpp))
        return self.current

    def open_image(
        self, slide: Slide, slides: MarkerSlides, image: CaseImage, journals: Journals
    ) -> None:
        """An image of a case. What is done to it here is done to the case."""
        layer = NapariLayer.create(*slide_layer(slide))
        self.states.append(
            SlideState(slide, image, slides, {"slide": layer}, slides.marker, journals)
        )
        self.viewer.add_layer(layer)
        self._introduce(self.states[-1])

    def say(self, text: str) -> None:
        """Show a message in every panel; or, with no text, clear it."""
        self.message.emit(as_unicode(text))

    def add(self, layers: list[LayerData]) -> None:
        for layer_data in (layer for layer in layers if layer[0] is not None):
            self.viewer.add_layer(NapariLayer.create(*layer_data))

    def close(self, state: SlideState) -> None:
        """Remove a slide with all its layers, the drawn ones too."""
        self.drop_layers(state, ROLES[1:])
        if "slide" in state.layers:
            self.viewer.layers.remove(state.layers["slide"])

    def switch_to(self, state: SlideState | None) -> None:
        if state is self.current:
            return
        self.current = state
        for other in self.states:
            if other is not state:
                other.hidden += [layer for layer in other.layers.values() if layer.visible]
                for layer in other.hidden:
                    layer.visible = False
        if state:
            self._look_at(state, state.slide.bounds)
            for layer in state.hidden:
                layer.visible = True
            state.hidden.clear()
        self._update_scale_bar()
        self.switched.emit()

    def change_settings(self, **changes: Any) -> None:
        """For the current slide; slides opened later start from the same cut-offs."""
        if self.current:
            try:
                self.current.change_settings(**changes)
                cutoffs = self.current.settings.cutoffs
                self._next_settings = self._next_settings.changed(cutoffs=cutoffs)
            finally:  # Also after a refusal, so that the controls go back.
                self.settings_changed.emit()

    def set_marker(self, state: SlideState, marker: Marker | None) -> None:
        """Either of the usual models gives way to the one that suits the stain."""
        state.marker, usual = marker, "ihc" if marker else "he"
        if state.settings.model in {"he", "ihc"} - {usual}:
            state.change_settings(model=usual, thresholds=None)
        self.settings_changed.emit()

    def use_lab_preset(self, preset: ScoreSettings) -> None:
        """For the current slide, and for every slide opened later."""
        preset = preset.changed(device=self._next_settings.device)
        self.change_settings(**dict(preset))
        self._next_settings = preset

    def set_mpp(self, mpp: float) -> None:
        state = self.current
        if state is None or mpp == state.slide.mpp:
            return
        view, old = self.view(), state.slide.mpp or 1.0
        state.entry.mpp = mpp
        state.segmentation = state.entry.result = state.images = state.estimated_stains = None
        self.drop_layers(state, (r for r in ROLES[1:] if r not in DRAWN_ROLES))
        for layer in state.layers.values():
            layer.translate = np.asarray(layer.translate) * mpp / old
            layer.scale = np.asarray(layer.scale) * mpp / old
            layer.units = placement(mpp)["units"]
        self._look_at(state, view.box if view else state.slide.bounds)
        self._update_scale_bar()
        self.switched.emit()

    def view(self) -> View | None:
        """The part of the current slide that is on screen."""
        if self.current is None or self.viewer.dims.ndisplay != 2:
            return None
        camera = self.viewer.scene.camera
        centre = np.array(camera.center[-2:])
        reach = np.array(self.viewer.canvas.size) / camera.zoom / 2
        (top, left), (bottom, right) = (self.current.to_pixels(centre + s * reach) for s in (-1, 1))
        box = Box(int(top), int(left), int(bottom) + 1, int(right) + 1)
        box = box.clipped(self.current.slide.bounds)
        screen_px = (bottom - top) / max(1, self.viewer.canvas.size[0])
        return View(box, screen_px) if box.area and screen_px > 0 else None

    def look_at(self, box: Box) -> None:
        if self.current:
            self._look_at(self.current, box)

    def put_layer(self, state: SlideState, role: str, layer_data: LayerData) -> Layer:
        """Update the layer that has this role, or add it without disturbing the selection."""
        data, options, _ = layer_data
        if (layer := state.layers.get(role)) is not None:
            for name in ("scale", "translate"):
                if tuple(getattr(layer, name)) != options[name]:
                    setattr(layer, name, options[name])
            layer.data = data
            return layer
        return self.insert_layer(state, role, NapariLayer.create(*layer_data))

    def insert_layer(self, state: SlideState, role: str, layer: Layer) -> Layer:
        state.layers[role] = layer
        layer.metadata.setdefault(HANDLE_KEY, None)
        if state is not self.current and layer.visible:
            layer.visible = False
            state.hidden.append(layer)
        layers = self.viewer.layers
        below = [state.layers[r] for r in ROLES[: ROLES.index(role)] if r in state.layers]
        selected = layers.selection.active
        mode = selected.mode if selected is not None else None
        layers.insert(max(layers.index(other) for other in below) + 1, layer)
        if selected is not None:
            layers.selection.active, selected.mode = selected, mode
        return layer

    def drop_layers(self, state: SlideState, roles: Iterable[str]) -> None:
        for role in list(roles):
            if (layer := state.layers.pop(role, None)) is not None and layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def reveal(self, state: SlideState, role: str) -> None:
        if state is self.current and role in state.layers and not state.layers[role].visible:
            state.layers[role].visible = True

    def guarded(self, action: Callable[..., object]) -> Callable[..., None]:
        """An action of the user's: it clears the last message, and its refusal becomes the next."""

        def attempt(*arguments: Any) -> None:
            self.say("")
            self.reported(action)(*arguments)

        return attempt

    def reported(self, action: Callable[..., object]) -> Callable[..., None]:
        def attempt(*arguments: Any) -> None:
            try:
                action(*arguments)
            except RadhicalError as error:
                self.say(str(error))

        return attempt

    def _look_at(self, state: SlideState, box: Box) -> None:
        layer, camera = state.layers["slide"], self.viewer.scene.camera
        start, stop = (
            np.array(layer.data_to_world(np.array(at) - 0.5)) for at in (box[:2], box[2:])
        )
        camera.center = (0, *(start + stop) / 2)
        camera.zoom = float(min(np.array(self.viewer.canvas.size) / (stop - start)))

    def _update_scale_bar(self) -> None:
        """One slide in plain pixels switches units off for the whole viewer."""
        known = bool(self.states) and all(state.slide.mpp for state in self.states)
        scale_bar = self.viewer.canvas.overlays.scale_bar
        scale_bar.visible, scale_bar.box = known, True

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)
        if is_external_image(event.value):  # Later, when napari has finished adding it.
            QTimer.singleShot(0, self._adopt_lone_image)
        self.layers_changed.emit()

    def _on_pointed(self, event: Any) -> None:
        self.pointed.emit(self.viewer.cursor.position)

    def _adopt(self, layer: Layer) -> None:
        handle = layer.metadata.get(HANDLE_KEY)
        if not isinstance(handle, Handle):
            return
        state = next((s for s in self.states if s.slide.levels is handle.slide.levels), None)
        if state is None and handle.role == "slide":
            self.states.append(self._new_state(handle, layer))
            self._introduce(self.states[-1])
        elif state is not None and handle.role not in state.layers:
            state.layers[handle.role] = layer

    def _new_state(self, handle: Handle, layer: Layer) -> SlideState:
        """With the settings and outlines of the result that it was opened for, if there is one."""
        result, entry = handle.result, SlideEntry()
        settings = self._next_settings if result is None else result.inputs.settings
        entry.stains, shared = (
            settings.stains,
            SharedSettings(settings=settings.changed(stains=None, device="auto")),
        )
        state = SlideState(handle.slide, entry, shared, {"slide": layer})
        if result is not None:
            if is_autosave(result.folder, result.inputs.slide):  # The next run will replace it.
                result = temporary_copy(result)
            entry.imported = result if result.is_imported else None
            if result.inputs.marker:
                state.marker, entry.result = result.inputs.marker, result
                entry.region, entry.all_cells = result.region, result.inputs.all_cells
            else:
                state.segmentation = result
        return state

    def _introduce(self, state: SlideState) -> None:
        self.switch_to(state)
        self.opened.emit(state)
        if problem := state.model_problem():
            self.say(problem)

    def _on_removed(self, event: Any) -> None:
        for state in list(self.states):
            for role in [role for role, layer in state.layers.items() if layer is event.value]:
                del state.layers[role]
                if role == "slide":
                    self._close(state)
                self.layer_lost.emit(state, role)
        self.layers_changed.emit()

    def _close(self, state: SlideState) -> None:
        """What the user drew stays in the viewer; what we can compute again goes."""
        self.states.remove(state)
        # Not at once: napari may be midway through removing these very layers.
        computed = [role for role in ROLES if role not in DRAWN_ROLES]
        QTimer.singleShot(0, lambda: self.drop_layers(state, computed))
        if state is self.current:
            self.switch_to(self.states[-1] if self.states else None)
        else:
            self._update_scale_bar()
            self.switched.emit()
