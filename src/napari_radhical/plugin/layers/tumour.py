"""Cell types, the tumour map and people's marks as napari layers."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.cell_types.tumour_map import TumourMap
from napari_radhical.geometry import Box
from napari_radhical.ihc.palette import TUMOUR_MAP, TYPE_COLOURS
from napari_radhical.plugin.kinds import LayerData
from napari_radhical.plugin.layers.palette import label_colours
from napari_radhical.plugin.layers.results import labels_layer
from napari_radhical.plugin.layers.slides import placement
from napari_radhical.results.cell_types import marked_rows
from napari_radhical.results.result import Result

_MARK_UM = 15
_MARK_COLOURS = (TYPE_COLOURS["tumour"], "#0040ff")


def types_layer(result: Result) -> LayerData:
    """Its labels are 1 for tumour, 2 for immune and 3 for stromal cells."""
    assert result.types
    by_id = np.append([0], (result.types.codes + 1) * result.in_region).astype(np.uint8)

    def read(box: Box, downsample: int) -> NDArray[np.uint8]:
        return by_id.take(result.nuclei.ids(box, downsample))

    colours = label_colours({code: TYPE_COLOURS[name] for code, name in enumerate(CELL_TYPES, 1)})
    return labels_layer(result, read, lambda: result, "Cell types", colormap=colours)


def map_layer(tumour: TumourMap) -> LayerData:
    colours = label_colours({1: TUMOUR_MAP})
    options = {"name": "Tumour map", "colormap": colours, **placement(tumour.mpp, tumour.bin_px)}
    return tumour.nests.astype(np.uint8), options, "labels"


def marks_layer(result: Result) -> LayerData:
    """A ring around each cell that is marked as tumour, and a square around each marked as not."""
    rows = marked_rows(result.nuclei)
    counts, every = list(map(len, rows)), np.concatenate(rows)
    options = {
        "name": "Tumour marks",
        "size": _MARK_UM / result.mpp,
        "symbol": np.repeat(["disc", "square"], counts).tolist(),
        "border_color": np.repeat(_MARK_COLOURS, counts).tolist(),
        "border_width": 0.12,
        "face_color": "transparent",
        "ndim": 2,
        **placement(result.mpp),
    }
    return np.column_stack([result.nuclei[axis][every] - 0.5 for axis in "yx"]), options, "points"
