"""Shows which cells are taken for tumour, and carries out what the user says of that."""

from functools import partial

import shapely
from qtpy.QtCore import QObject, QTimer, Signal

from napari_radhical.cell_types.tumour_map import Composition, TumourMap
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.controllers.corrector import Corrector
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.kinds import LayerData
from napari_radhical.plugin.layers.tumour import map_layer, marks_layer, types_layer
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.settings import Settings
from napari_radhical.slides.regions import Region

NOT_INVASIVE = "Not invasive"
_SETTLE_MS = 150
_MAP_FROM_UM = 2.0  # per screen pixel: from here on, single cells are hard to make out
_MAP_OPACITY = 0.6


class TumourController(QObject):
    updated = Signal()

    def __init__(
        self,
        workspace: Workspace,
        regions: Regions,
        segmenter: Segmenter,
        scorer: Scorer,
        corrector: Corrector,
    ) -> None:
        super().__init__()
        self._workspace, self._regions, self._corrector = workspace, regions, corrector
        self._segmenter, self._scorer = segmenter, scorer
        self.shows_types, self.shows_map, self._pins_map = False, True, False
        self.composition: Composition | None = None  # of the current result, once it has caught up
        self._painted: tuple[object, ...] = ()
        self.background = Background()
        self.background.failed.connect(workspace.say)
        self._settle = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settle.timeout.connect(self._paint)
        for signal in (scorer.updated, segmenter.updated, workspace.switched):
            signal.connect(self._follow)
        workspace.viewer.scene.camera.events.zoom.connect(self._fade_map)
        workspace.layer_lost.connect(self._on_layer_lost)

    @property
    def busy(self) -> bool:
        return bool(self._settle.isActive() or self.background.busy)

    def show_types(self, is_on: bool) -> None:
        self.shows_types = is_on
        self._paint()

    def show_map(self, is_on: bool) -> None:
        self.shows_map = is_on
        self._paint()

    def pin_map(self, is_on: bool) -> None:
        """Show the map at any zoom, for a tool that acts on it."""
        if is_on != self._pins_map:
            self._pins_map = is_on
            self._paint()

    def add_types(self) -> None:
        """To a result of an earlier release, which has none. Its nuclei stay as they are."""
        state, result = self._target()
        self._workspace.change_settings(type_model=Settings().type_model)
        if state.marker is None:
            self._segmenter.run(state, result.region)

    def confirm(self) -> None:
        self._corrector.apply(lambda editor: editor.result.confirmation())

    def outline_tumour(self) -> None:
        """Turn the map into outlines, which can then be edited like any that were drawn."""
        state, result = self._target()
        if not (outlines := _map_of(result).outlines()):
            raise RadhicalError("The map shows no tumour to outline.")
        self._regions.add(state, Region(tuple(outlines)))

    def toggle_nest(self, x: float, y: float) -> None:
        """Exclude the duct or nest at a point; or, if it was excluded this way, count it again."""
        state, result = self._target()
        include, exclude = state.region.by_role()
        point = shapely.Point(x, y)
        kept = [
            (a, name) for a, name in exclude if not (name == NOT_INVASIVE and a.intersects(point))
        ]
        if len(kept) == len(exclude):
            if (nest := _map_of(result).nest_at(x, y)) is None:
                raise RadhicalError("The map shows no tumour here.")
            kept.append((nest, NOT_INVASIVE))
        self._regions.change(state, Region.from_named(include, kept))
        if state.marker is None:  # A score follows its outlines unasked, but found nuclei do not.
            self._segmenter.run(state, Region.from_named(result.region.by_role()[0], kept))

    def _target(self) -> tuple[SlideState, Result]:
        state = self._workspace.current
        if state is None or state.result is None:
            raise RadhicalError("Find or score this slide's nuclei first.")
        return state, state.result

    def _source(self) -> tuple[object, ...]:
        """All that the layers show. A cut-off is no part of it, so its slider repaints nothing."""
        state = self._workspace.current
        if state is None or (result := state.result) is None:
            return (state,)
        return state, result.corrections, result.region, result.classifier, result.store

    def _follow(self) -> None:
        if self._source() != self._painted:
            self._settle.start()

    def _paint(self) -> None:
        self._settle.stop()
        self._painted, self.composition = self._source(), None
        self.background.cancel()
        if state := self._workspace.current:
            result = state.result
            is_typed = result is not None and result.types is not None
            wanted = {
                "types": is_typed and self.shows_types,
                "map": is_typed and (self.shows_map or self._pins_map),
                "marks": result is not None
                and any(map(len, result.nuclei.marks("tumour").values())),
            }
            self._workspace.drop_layers(state, [role for role in wanted if not wanted[role]])
            if result is not None:
                if wanted["types"]:
                    self._workspace.put_layer(state, "types", types_layer(result))
                if wanted["marks"]:
                    self._put_marks(state, result)
                if is_typed:
                    done = partial(self._put_map, state, wanted["map"])
                    self.background.start(lambda *_: _worked_out(result), done)
        self.updated.emit()

    def _put_marks(self, state: SlideState, result: Result) -> None:
        layer = self._workspace.put_layer(state, "marks", layer_data := marks_layer(result))
        for name in ("size", "symbol", "border_color", "face_color"):
            setattr(layer, name, layer_data[1][name])
        layer.selected_data, layer.editable = set(), False

    def _put_map(
        self, state: SlideState, is_wanted: bool, found: tuple[LayerData, Composition | None]
    ) -> None:
        if state is self._workspace.current and self._painted == self._source():
            layer_data, self.composition = found
            if is_wanted:
                self._workspace.put_layer(state, "map", layer_data).editable = False
                self._fade_map()
            self.updated.emit()

    def _fade_map(self, _: object = None) -> None:
        state = self._workspace.current
        if state and "map" in state.layers:
            is_far = 1 / self._workspace.viewer.scene.camera.zoom >= _MAP_FROM_UM
            if state.layers["map"].opacity != (
                opacity := _MAP_OPACITY * (is_far or self._pins_map)
            ):
                state.layers["map"].opacity = opacity

    def _on_layer_lost(self, state: SlideState, role: str) -> None:
        if role == "types":
            self.shows_types = False
        self.updated.emit()


def _map_of(result: Result) -> TumourMap:
    if result.tumour_map is None:
        raise RadhicalError("These nuclei have no types yet. Press Find tumour cells.")
    return result.tumour_map


def _worked_out(result: Result) -> tuple[LayerData, Composition | None]:
    """What is too slow for the GUI thread on a whole slide."""
    return map_layer(_map_of(result)), result.composition
