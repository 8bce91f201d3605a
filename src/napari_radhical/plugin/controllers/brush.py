"""napari's brush, eraser and fill on a whole slide, through a window that follows the view."""

from typing import Any

import numpy as np
from napari.layers import Labels
from numpy.typing import NDArray
from qtpy.QtCore import QObject, QTimer

from napari_radhical.corrections.edits import Edit
from napari_radhical.editing.editor import Editor
from napari_radhical.editing.membranes import paint_membranes
from napari_radhical.geometry import Box
from napari_radhical.plugin.controllers.corrector import Corrector
from napari_radhical.plugin.layers.palette import label_colours
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace

_LARGEST_VIEW_PX, _MARGIN_PX = 2600, 96
_BRUSH_UM = {False: 3.0, True: 1.2}


class WindowLabels(Labels):
    """Its own history would replay a stroke in whatever place the window has moved to."""

    on_undo: Any = None
    on_redo: Any = None

    def undo(self) -> None:
        self.on_undo()

    def redo(self) -> None:
        self.on_redo()


class Brush(QObject):
    """The layer numbers its nuclei from 1, so any other label is a new nucleus."""

    def __init__(self, workspace: Workspace, corrector: Corrector) -> None:
        super().__init__()
        self._workspace, self._corrector = workspace, corrector
        self._state: SlideState | None = None
        self._on_membranes = False
        self._window: Box | None = None
        self._shown: tuple[object, Box] | None = None
        self._ids = np.zeros(1, np.int64)  # by label
        self._checked_out = np.zeros((2, 2), np.int32)
        self._commit_soon = QTimer(self, singleShot=True, interval=0)
        self._commit_soon.timeout.connect(workspace.guarded(self._commit))
        self._follow_soon = QTimer(self, singleShot=True, interval=80)
        self._follow_soon.timeout.connect(self._follow)
        camera = workspace.viewer.scene.camera.events
        for event in (camera.center, camera.zoom):
            event.connect(self._on_view_changed)

    @property
    def busy(self) -> bool:
        return bool(self._commit_soon.isActive() or self._follow_soon.isActive())

    @property
    def layer(self) -> Any:
        return self._state.layers.get("brush") if self._state else None

    def start(self, state: SlideState, on_membranes: bool) -> None:
        self._state, self._on_membranes, self._window = state, on_membranes, None
        self._shown = None
        name = "Paint membranes" if on_membranes else "Paint nuclei"
        layer = WindowLabels(
            np.zeros((2, 2), np.int32), name=name, opacity=0.6, **placement(state.slide.mpp)
        )
        if on_membranes:
            layer.colormap = label_colours({1: "#00d0ff"})
        layer.on_undo, layer.on_redo = map(
            self._workspace.guarded, (self._corrector.undo, self._corrector.redo)
        )
        layer.brush_size = max(2, round(_BRUSH_UM[on_membranes] / state.slide.analysable_mpp()))
        layer.mouse_drag_callbacks.insert(0, self._pick_label)
        layer.events.paint.connect(self._on_painted)
        self._workspace.insert_layer(state, "brush", layer)
        self._workspace.viewer.layers.selection.active = layer
        self._follow()

    def stop(self) -> None:
        if self._state:
            if self._state is self._workspace.current:
                self._workspace.reported(self._commit)()
            state, self._state = self._state, None
            self._workspace.drop_layers(state, ["brush"])

    def reload(self) -> None:
        state, window = self._state, self._window
        if self.layer is None or state is None or window is None or state.result is None:
            return
        if self._shown == (state.result, window):
            return
        has_moved = self._shown is None or self._shown[1] != window
        self._shown = state.result, window
        if has_moved:
            self._ids = np.zeros(1, np.int64)
        if self._on_membranes and state.images:
            labels = (state.images.membranes(window, 1) > 0).astype(np.int32)
        else:
            labels = self._numbered(state.result.labels(window))
        self._checked_out, mode = labels, self.layer.mode
        if has_moved:
            place = placement(state.slide.mpp, 1, window)
            self._workspace.put_layer(state, "brush", (labels.copy(), place, "labels"))
            self.layer.mode = mode
        elif len(stale := np.flatnonzero(labels != self.layer.data)):
            # Far quicker than a new image, which napari would colour whole.
            self.layer.data_setitem(np.unravel_index(stale, labels.shape), labels.flat[stale])

    def _numbered(self, ids: NDArray[np.uint32]) -> NDArray[np.int32]:
        """Nuclei keep their labels, and so their colours, until the window moves."""
        table = np.full(max(int(ids.max()), self._ids.max()) + 1, -1, np.int32)
        table[self._ids] = np.arange(len(self._ids))
        labels = table.take(ids)
        is_new = labels < 0
        new_ids, places = np.unique(ids[is_new], return_inverse=True)
        labels[is_new] = len(self._ids) + places
        self._ids = np.append(self._ids, new_ids)
        return labels

    def _on_view_changed(self, _: object) -> None:
        if self._state:
            self._follow_soon.start()

    def _on_painted(self, _: object) -> None:
        self._commit_soon.start()

    def _follow(self) -> None:
        view = self._workspace.view()
        if self.layer is None or self._state is None or view is None:
            return
        if max(view.box.shape) > _LARGEST_VIEW_PX:
            self.layer.editable = False
            self._workspace.say("Zoom in to paint.")
            return
        if (
            self._window is None
            or view.box.clipped(self._window) != view.box
            or self._window.area > 6 * view.box.grown(_MARGIN_PX).area
        ):
            self._workspace.reported(self._commit)()
            was_off = self._window is None or not self.layer.editable
            self._window = view.box.grown(_MARGIN_PX).clipped(self._state.slide.bounds)
            self.reload()
        else:
            was_off = not self.layer.editable
        if was_off:
            self._workspace.say("")
            self.layer.editable, self.layer.mode = True, "paint"

    def _pick_label(self, layer: Any, event: Any) -> None:
        """A stroke that starts on a nucleus grows it; one that starts elsewhere is a new one."""
        if self._on_membranes:
            layer.selected_label = 1
        elif layer.mode == "paint" and layer.selected_label:
            layer.selected_label = int(
                layer.get_value(event.position, world=True) or len(self._ids)
            )

    def _commit(self) -> None:
        window = self._window
        if (
            self.layer is None
            or window is None
            or np.array_equal(self.layer.data, self._checked_out)
        ):
            return
        painted, before = np.asarray(self.layer.data), self._checked_out

        def make(editor: Editor) -> Edit | None:
            if self._on_membranes:
                return paint_membranes(
                    editor, window, (painted > 0) & (before == 0), (painted == 0) & (before > 0)
                )
            changed = painted != before
            box = Box.around(*(np.flatnonzero(changed.any(a)).astype(np.int32) for a in (1, 0)))
            place = box.within(Box(0, 0, *window.shape))
            labels, known = painted[place].astype(np.int64), len(self._ids)
            ids = np.where(
                labels < known,
                self._ids[labels.clip(max=known - 1)],
                labels + editor.result.nuclei.count,
            )
            moved = Box(*(edge + origin for edge, origin in zip(box, window[:2] * 2, strict=True)))
            return editor.paint(moved, np.where(changed[place], ids, editor.result.labels(moved)))

        try:
            self._corrector.apply(make)
        finally:
            if not np.array_equal(self.layer.data, self._checked_out):
                self._shown = None
                self.reload()  # What was refused must not stay on screen as if kept.
