"""Ki67's heat map and hotspots as layers."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.palette import HOTSPOT
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.plugin.kinds import LayerData
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace


def heat_layer(heat: NDArray[np.float32], scoring: Scoring) -> LayerData:
    options = {
        "name": "Ki67 heat map (%)",
        "colormap": "viridis",
        "contrast_limits": (0, max(20.0, float(np.nan_to_num(heat).max()))),
        "opacity": 0.65,
        "visible": False,
    }
    return heat, options | placement(scoring.mpp, scoring.density.bin_px), "image"


def show_hotspots(
    workspace: Workspace, state: SlideState, spots: tuple[Hotspot, ...], mpp: float
) -> None:
    """In place, since adding a layer would interrupt whatever the user is drawing."""
    if (layer := state.layers.get("hotspots")) is None:
        if not spots:
            return
        options = {"name": "Ki67 hotspots", "ndim": 2, "opacity": 0.7, **placement(mpp)}
        layer = workspace.put_layer(state, "hotspots", (None, options, "shapes"))
    layer.data = []
    if spots:
        corners = [np.reshape(spot.box, (2, 2)) - 0.5 for spot in spots]
        side_px = min(spot.box.shape[0] for spot in spots)
        layer.add_rectangles(
            corners, edge_width=side_px / 150, edge_color=HOTSPOT, face_color="transparent"
        )
        texts = [f"{rank}: {s.percent:.0f}%" for rank, s in enumerate(spots, 1)]
        layer.text = {"string": texts, "color": HOTSPOT, "anchor": "upper_left", "size": 13}
        layer.text.translation = (side_px / 12, side_px / 50)  # Inside, for a spot at the edge.
    layer.selected_data, layer.editable = set(), False
