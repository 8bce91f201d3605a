"""Live frames as two layers the size of the screen: the overlay, and the nuclei in view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.levels import Cascade
from napari_radhical.ihc.palette import NUCLEUS
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.plugin.layers.palette import grade_colormap, label_colours
from napari_radhical.plugin.layers.results import draw_membranes, grade_table
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.preview import overlays
from napari_radhical.preview.frames import Frame
from napari_radhical.preview.overlays import ProbabilityMap

_BLANKS = {"overlay": np.zeros((2, 2, 4), np.uint8), "preview": np.zeros((2, 2), np.uint8)}
_STYLES: dict[str, dict[str, Any]] = {
    "overlay": {
        "name": "Cascade overlay",
        "rgb": True,
        "opacity": 0.6,
        "contrast_limits": (0, 255),
    },
    "preview": {"name": "Nuclei in view", "opacity": 0.8},
}


class LivePainter:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._painted: dict[str, tuple[Any, ...]] = {}
        self._maps: tuple[ProbabilityMap, ...] = ()

    def prepare(self, state: SlideState, with_overlay: bool) -> bool:
        """Whether the layers are ready. Adding one is slow, so a call adds one at most."""
        for role in ["overlay"] * with_overlay + ["preview"]:
            if role not in state.layers:
                self._put(state, role, None, _BLANKS[role])
                return False
        return True

    def overlay(
        self, state: SlideState, frame: Frame | None, level: int | None, probabilities: bool
    ) -> None:
        # By identity, which `_maps` keeps valid: a finer level's arrival need not repaint this one.
        maps = frame.maps[: level + 1] if frame and level is not None else ()
        painted = [id(values) for values in maps], probabilities, state.thresholds
        if not self._needs_paint(state, "overlay", *painted):
            return
        self._maps = maps
        if frame is None or level is None or (thresholds := state.thresholds) is None:
            rgba = _BLANKS["overlay"]
        elif probabilities:
            rgba = overlays.probabilities(frame.maps[level])
        else:
            level_count = len(Cascade.of(state.slide, state.model).levels)
            rgba = overlays.decisions(maps, thresholds, level_count)
        self._put(state, "overlay", frame, rgba)

    def nuclei(self, state: SlideState, frame: Frame | None, scoring: Scoring | None) -> None:
        """Filled by grade if there is a `scoring`, or else outlined."""
        marker, cutoffs = (scoring.marker, scoring.cutoffs) if scoring else (None, None)
        frame = frame if frame and frame.ids is not None else None
        if not self._needs_paint(
            state,
            "preview",
            frame,
            marker,
            cutoffs,
            state.stains,
            state.entry.all_cells,
            state.settings.classifier,
        ):
            return
        if frame is None or frame.ids is None:
            labels = _BLANKS["preview"]
        elif scoring:
            labels = grade_table(scoring.grades).take(frame.ids)
            if scoring.marker.is_membranous:
                rows = np.arange(len(scoring.grades))
                draw_membranes(labels, frame.box, frame.downsample, scoring, rows)
        else:
            labels = _edges(frame.ids)
        layer = self._put(state, "preview", frame, labels)
        if layer.metadata.get("marker", "unset") != marker:
            layer.metadata["marker"] = marker
            layer.colormap = grade_colormap(marker) if marker else label_colours({1: NUCLEUS})

    def _needs_paint(self, state: SlideState, role: str, *painted: Any) -> bool:
        """Remembers what each layer shows, so that a slider repaints only what it changes."""
        shown, self._painted[role] = self._painted.get(role), (state.layers.get(role), *painted)
        return role in state.layers and shown != self._painted[role]

    def _put(
        self, state: SlideState, role: str, frame: Frame | None, data: NDArray[np.uint8]
    ) -> Any:
        grid = (frame.downsample, frame.box) if frame else (1, None)
        options = _STYLES[role] | placement(state.slide.mpp, *grid)
        kind = "image" if data.ndim == 3 else "labels"
        layer = self._workspace.put_layer(state, role, (data, options, kind))
        if kind == "labels":
            layer.editable = False  # The next frame would wipe any paint away.
        return layer


def _edges(ids: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Drawn here, as napari's own contours cost five times as much."""
    differs = np.zeros(ids.shape, bool)
    differs[1:] = ids[1:] != ids[:-1]
    differs[:, 1:] |= ids[:, 1:] != ids[:, :-1]
    return differs.view(np.uint8)
