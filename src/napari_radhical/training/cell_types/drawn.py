"""Drawn tissue as training fields, so that the samples which need no slide are typed rightly."""

import numpy as np

from napari_radhical.cell_types.names import CELL_TYPES, TUMOUR
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.cell_types.fields import TypedField
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.data.pictures import FIELD_MPP

_SIDE_UM = 320
_FIRST_SEED = 1000  # far from the seeds of the samples and the tests
_STAINS = (
    Stain(),
    Stain(ihc=True),
    Stain(ihc=True, stained_share=0.7, nuclear_od=(0.2, 1.3)),
    Stain(ihc=True, stained_share=0.8, cytoplasm_od=0.15, membrane_od=0.8),
)


def drawn_fields(count: int) -> list[TypedField]:
    """Nests of round tumour cells among spindle cells, in H&E and in each pattern of IHC."""
    fields = []
    for index in range(count):
        stain = _STAINS[index % len(_STAINS)]
        drawn = draw_tissue((_SIDE_UM, _SIDE_UM), stain, FIELD_MPP, _FIRST_SEED + index)
        shapes = RunLengthMasks.from_labels(drawn.labels).measure(FIELD_MPP)
        in_nest = drawn.tumour[shapes["y"].astype(int), shapes["x"].astype(int)]
        types = np.where(in_nest, TUMOUR, CELL_TYPES.index("stroma"))
        targets = np.eye(len(CELL_TYPES), dtype=np.float32)[types]
        field = AnnotatedImage(
            f"drawn-{index}", "drawn", drawn.rgb, drawn.labels, FIELD_MPP, worth=0.3
        )
        fields.append(TypedField(field, "ihc" if stain.ihc else "he", shapes, targets, False))
    return fields
