"""File > Open Sample. The slides are drawn on the spot, and say so in their names."""

from napari_radhical.plugin.reader import LayerData
from napari_radhical.plugin.slide_layers import slide_layer
from napari_radhical.slides.synthetic import Stain, draw_tissue

_SIZE_UM = (600, 800)


def synthetic_he() -> list[LayerData]:
    return [slide_layer(draw_tissue(_SIZE_UM).as_slide("Synthetic H&E"))]


def synthetic_ki67() -> list[LayerData]:
    stain = Stain(ihc=True, stained_share=0.25, nuclear_od=(0.3, 1.2))
    return [slide_layer(draw_tissue(_SIZE_UM, stain).as_slide("Synthetic Ki67"))]
