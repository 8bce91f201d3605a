"""The types of a slide's nuclei."""

import numpy as np
import torch

from napari_radhical.cell_types.names import FEATURE_COLUMNS, PROBABILITY_COLUMNS
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.measuring.points import PointReader
from napari_radhical.networks.point_network import SHAPE_COLUMNS


class TypeMeasurer(PointReader):
    """Adds `PROBABILITY_COLUMNS` and `FEATURE_COLUMNS`, from x, y and `SHAPE_COLUMNS` alone."""

    def __call__(self, outlines: RunLengthMasks, columns: Columns) -> Columns:
        shapes = np.column_stack([columns[name] for name in SHAPE_COLUMNS]).astype(np.float32)
        logits, features = self.read(columns["y"], columns["x"], torch.from_numpy(shapes))
        values = torch.cat([logits.softmax(1).T, features.T]).contiguous().numpy()
        return dict(zip((*PROBABILITY_COLUMNS, *FEATURE_COLUMNS), values, strict=True))
