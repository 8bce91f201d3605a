"""File > Open Sample. The slides are drawn on the spot, and say so in their names."""

import platformdirs

from napari_radhical.cases.sample import sample_case
from napari_radhical.plugin.io.cases import case_layers
from napari_radhical.plugin.kinds import PLUGIN, LayerData
from napari_radhical.plugin.layers.slides import slide_layer
from napari_radhical.slides.synthetic import draw_tissue

_SIZE_UM = (600, 800)


def synthetic_he() -> list[LayerData]:
    return [slide_layer(draw_tissue(_SIZE_UM).as_slide("Synthetic H&E"))]


def synthetic_case() -> list[LayerData]:
    """Its slides go in the user's cache, where a saved copy of the case finds them again."""
    return case_layers(sample_case(platformdirs.user_cache_path(PLUGIN) / "sample"))
