"""What the mouse does in the Correct panel."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Edit, judging
from napari_radhical.editing.editor import Editor
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.controllers.brush import Brush
from napari_radhical.plugin.controllers.corrector import Corrector
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.controllers.tumour import TumourController
from napari_radhical.plugin.layers.shapes import in_slide_pixels
from napari_radhical.plugin.state.workspace import Workspace


class Tool(NamedTuple):
    title: str
    key: str  # with Shift
    tip: str
    takes_many: bool = False
    needs_marker: bool = False


TOOLS = {
    "look": Tool("Look", "Q", "Pan and zoom, changing nothing."),
    "add": Tool("Add", "A", "Click a missed nucleus."),
    "delete": Tool("Delete", "D", "Click what is not a nucleus.", True),
    "merge": Tool("Merge", "M", "Click two parts of one nucleus."),
    "split": Tool("Split", "S", "Drag across nuclei that were taken for one."),
    "brush": Tool("Paint", "B", "napari's brush, eraser and fill, on nuclei."),
    "exclude": Tool("Exclude", "X", "Click a cell out of the score, or back in.", True, True),
    "grade": Tool("Set grade", "G", "Click cells to give them the grade below.", True, True),
    "tumour": Tool("Tumour", "T", "Click tumour cells that the model missed.", True),
    "not_tumour": Tool("Not tumour", "N", "Click cells that were wrongly taken for tumour.", True),
    "duct": Tool(
        "Exclude a duct", "U", "Click in situ or normal ducts on the map. Again, to undo."
    ),
    "membrane": Tool(
        "Paint membrane", "E", "napari's brush and eraser, on HER2 membranes.", False, True
    ),
    "usable": Tool("Usable", "W", "Drag around an area that the quality map wrongly leaves out."),
    "unusable": Tool("Unusable", "K", "Drag around an area that is spoilt, to leave it out."),
}
AREA_TOOLS = ("usable", "unusable")
_CLICK_SLACK_PX = 4


class Tools(QObject):
    changed = Signal()

    def __init__(
        self, workspace: Workspace, regions: Regions, corrector: Corrector, tumour: TumourController
    ) -> None:
        super().__init__()
        self._workspace, self._regions, self._corrector = workspace, regions, corrector
        self._tumour = tumour
        self.brush = Brush(workspace, corrector)
        self.name, self.with_lasso, self.grade = "look", False, ""
        self._first_to_merge: tuple[float, float] | None = None
        workspace.viewer.mouse_drag_callbacks.append(self._on_press)
        workspace.switched.connect(self._put_down)
        workspace.layer_lost.connect(self._on_layer_lost)

    def obstacle(self, name: str) -> str | None:
        state = self._workspace.current
        if name != "look" and (state is None or state.result is None):
            return "Find or score nuclei first."
        if state and name == "membrane" and not (state.marker and state.marker.is_membranous):
            return "Score the slide as HER2 first."
        if name in ("tumour", "not_tumour", "duct") and state and not state.settings.type_model:
            return "Press Find tumour cells first: these have no types."
        is_unscored = state and TOOLS[name].needs_marker and not state.marker
        return "Score the slide in the IHC panel first." if is_unscored else None

    def allows(self, name: str) -> bool:
        return not self.obstacle(name)

    def choose(self, name: str, with_lasso: bool | None = None) -> None:
        if not self.allows(name):
            return
        self.brush.stop()
        self.name, self._first_to_merge = name, None
        self._tumour.pin_map(name == "duct")
        self.with_lasso = self.with_lasso if with_lasso is None else with_lasso
        for other in self._workspace.states:
            self._workspace.drop_layers(other, ["stroke"])
        if (state := self._workspace.current) and name != "look":
            if name in ("brush", "membrane"):
                self.brush.start(state, name == "membrane")
            elif self._is_stroking:
                self._regions.draw("stroke", "add_path" if name == "split" else "add_polygon_lasso")
                state.layers["stroke"].events.data.connect(self._on_stroke)
            else:
                self._workspace.viewer.layers.selection.active = state.layers["slide"]
        self.changed.emit()

    def grade_for(self, marker: Marker | None) -> str:
        """What Set grade gives: the chosen grade if the marker has it, or "" for as measured."""
        return self.grade if marker and self.grade in marker.grades else ""

    def set_grade(self, grade: str) -> None:
        self.grade = grade

    def click(self, x: float, y: float) -> None:
        def make(editor: Editor) -> Edit | None:
            if self.name == "add":
                return editor.add(x, y)
            if (row := editor.row_at(x, y)) is None:
                raise RadhicalError("There is no nucleus here.")
            if self.name != "merge":
                return self._act_on(editor, [row])
            # A place, not a row: the nuclei may have been found anew between the clicks.
            first, self._first_to_merge = self._first_to_merge, None
            if first and (other := editor.row_at(*first)) is not None:
                return editor.merge(other, row)
            self._first_to_merge = x, y
            self._workspace.say("Now click the nucleus to merge it with.")
            return None

        if self.name == "duct":
            self._tumour.toggle_nest(x, y)
        else:
            self._corrector.apply(make)

    @property
    def _is_stroking(self) -> bool:
        return self.name in ("split", *AREA_TOOLS) or (
            self.with_lasso and TOOLS[self.name].takes_many
        )

    def _act_on(self, editor: Editor, rows: list[int]) -> Edit:
        if not rows:
            raise RadhicalError("There is no nucleus there.")
        if self.name == "delete":
            return editor.delete(rows)
        if self.name == "exclude":
            excluded = editor.result.nuclei.marks("excluded").get("yes", ())
            return editor.mark(rows, "excluded", "" if set(rows) <= set(excluded) else "yes")
        if self.name == "grade":
            return editor.mark(rows, "grade", self.grade_for(editor.result.inputs.marker))
        return editor.mark(rows, "tumour", "yes" if self.name == "tumour" else "no")

    def _on_press(self, viewer: Any, event: Any) -> Iterator[None]:
        """A click acts; a drag is left to pan."""
        state, active = self._workspace.current, viewer.layers.selection.active
        is_drawing = active is not None and active.mode != "pan_zoom"
        if (
            state is None
            or event.button != 1
            or is_drawing
            or self._is_stroking
            or self.name in ("look", "brush", "membrane")
        ):
            return
        pressed_at, (y, x) = event.pos, state.to_pixels(event.position)
        yield
        while event.type == "mouse_move":
            yield
        if max(abs(event.pos[axis] - pressed_at[axis]) for axis in (0, 1)) <= _CLICK_SLACK_PX:
            self._workspace.guarded(self.click)(x, y)

    def _on_stroke(self, event: Any) -> None:
        if str(event.action) == "added":  # Later, when napari has finished with the shape.
            QTimer.singleShot(0, self._workspace.guarded(self._use_stroke))

    def _use_stroke(self) -> None:
        state = self._workspace.current
        layer = state.layers.get("stroke") if state else None
        if state is None or layer is None or not layer.data:
            return
        points, mode = in_slide_pixels(layer.data[-1], layer, state.layers["slide"]), layer.mode
        layer.data = []
        layer.mode = mode
        if self.name == "split":
            self._corrector.apply(lambda editor: editor.split(points))
        elif self.name in AREA_TOOLS:
            self._corrector.apply(
                lambda _: judging(points, self.name == "usable", state.slide.bounds)
            )
        else:
            self._corrector.apply(lambda editor: self._act_on(editor, editor.rows_in(points)))

    def _put_down(self) -> None:
        self.choose("look")

    def _on_layer_lost(self, state: object, role: str) -> None:
        if role in ("brush", "stroke"):
            QTimer.singleShot(0, self._put_down)
