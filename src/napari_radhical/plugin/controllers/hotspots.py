"""Ki67's heat map and hotspots, and HER2's foci, as layers."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.palette import HOTSPOT
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.plugin.kinds import LayerData
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace

_FOCUS_EDGE_UM = 6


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
    workspace: Workspace, state: SlideState, spots: tuple[Hotspot, ...], scoring: Scoring
) -> None:
    """In place, since adding a layer would interrupt whatever the user is drawing."""
    are_foci = scoring.marker.is_membranous
    if (layer := state.layers.get("hotspots")) is None:
        if not spots:
            return
        name = "HER2 3+ foci" if are_foci else "Ki67 hotspots"
        options = {"name": name, "ndim": 2, "opacity": 0.7, **placement(scoring.mpp)}
        layer = workspace.put_layer(state, "hotspots", (None, options, "shapes"))
    layer.data = []
    if spots:
        corners = [np.reshape(spot.box, (2, 2)) - 0.5 for spot in spots]
        side_px = min(spot.box.shape[0] for spot in spots)
        edge_px = _FOCUS_EDGE_UM / scoring.mpp if are_foci else side_px / 150
        layer.add_rectangles(
            corners, edge_width=edge_px, edge_color=HOTSPOT, face_color="transparent"
        )
        texts = ["3+" if are_foci else f"{n}: {s.percent:.0f}%" for n, s in enumerate(spots, 1)]
        layer.text = {"string": texts, "color": HOTSPOT, "anchor": "upper_left", "size": 13}
        layer.text.translation = (side_px / 12, side_px / 50)  # Inside, for a spot at the edge.
    layer.selected_data, layer.editable = set(), False
