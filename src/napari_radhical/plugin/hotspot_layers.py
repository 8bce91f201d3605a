"""Ki67's heat map and hotspots as layers."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.plugin.reader import LayerData
from napari_radhical.plugin.slide_layers import placement

_HOTSPOT_COLOUR = "#b0003a"


def heat_layer(heat: NDArray[np.float32], scoring: Scoring) -> LayerData:
    options = {
        "name": "Ki67 heat map (%)",
        "colormap": "viridis",
        "contrast_limits": (0, max(20.0, float(np.nan_to_num(heat).max()))),
        "opacity": 0.65,
        "visible": False,
    }
    return heat, options | placement(scoring.mpp, scoring.density.bin_px), "image"


def hotspot_layer(hotspots: list[Hotspot], scoring: Scoring) -> LayerData:
    texts = [f"{rank}: {100 * s.positive / s.cells:.0f}%" for rank, s in enumerate(hotspots, 1)]
    options = {
        "name": "Ki67 hotspots",
        "shape_type": "rectangle",
        "face_color": "transparent",
        "edge_color": _HOTSPOT_COLOUR,
        "edge_width": min(spot.box.shape[0] for spot in hotspots) / 120,
        "opacity": 1.0,
        "text": {"string": texts, "color": _HOTSPOT_COLOUR, "anchor": "upper_left", "size": 13},
    }
    corners = [np.reshape(spot.box, (2, 2)) - 0.5 for spot in hotspots]
    return corners, options | placement(scoring.mpp), "shapes"
