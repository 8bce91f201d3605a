"""Where each cell's stain lies, and how sharp the tissue looks around it."""

import numpy as np

from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.measuring.points import PointReader
from napari_radhical.networks.point_network import STAIN_OUTPUTS


class StainMeasurer(PointReader):
    """It needs no outlines, only the columns x and y."""

    def __call__(self, outlines: RunLengthMasks, columns: Columns) -> Columns:
        outputs, _ = self.read(columns["y"], columns["x"])
        objects, patterns, blur_um = outputs.split_with_sizes(STAIN_OUTPUTS, dim=1)
        _, stained, no_nucleus = objects.softmax(1).T.half().contiguous().numpy()
        return {
            "p_nuclear_stain": stained,
            "p_not_nucleus": no_nucleus,
            "stain_pattern": patterns.argmax(1).numpy().astype(np.uint8),
            "blur_um": blur_um[:, 0].clamp(min=0).half().numpy(),
        }
