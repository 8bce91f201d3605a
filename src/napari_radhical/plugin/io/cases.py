"""A case that napari itself was asked to open."""

import napari
from qtpy.QtCore import QTimer

from napari_radhical.cases.case import Case
from napari_radhical.plugin.kinds import PLUGIN, LayerData
from napari_radhical.plugin.layers.slides import slide_layer
from napari_radhical.slides.opening import open_slide


def case_layers(case: Case) -> list[LayerData]:
    """napari wants a layer back, so it gets the first slide until the Case panel takes over."""
    present = [image for _, image in case.images() if image.path.exists() and not image.is_replaced]
    slides = [open_slide(image.path, image.mpp) for image in present[:1]]

    def hand_over() -> None:
        panel = viewer.window.add_plugin_dock_widget(PLUGIN, "Case", tabify=True)[1]
        for state in [s for s in panel.workspace.states if s.slide in slides]:
            panel.workspace.close(state)
        panel.workspace.guarded(panel.take)(case)

    if viewer := napari.current_viewer():
        QTimer.singleShot(0, hand_over)
    return [slide_layer(slide) for slide in slides]
