"""napari's reader. It is loaded to probe every dropped file, so the work is imported late."""

from collections.abc import Callable
from pathlib import Path

from napari_radhical.plugin.kinds import NO_LAYERS, LayerData, is_annotations, is_case, is_result
from napari_radhical.slides.formats import is_slide


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    tests = (is_slide, is_result, is_case, is_annotations)
    return read if isinstance(path, str) and any(test(Path(path)) for test in tests) else None


def read(path: str | Path, mpp: float | None = None) -> list[LayerData]:
    path = Path(path)
    if is_case(path):
        from napari_radhical.cases.storage import open_case
        from napari_radhical.plugin.io.cases import case_layers

        return case_layers(open_case(path)) or NO_LAYERS
    if is_annotations(path) and not is_result(path):
        from napari_radhical.plugin.io.annotations import annotation_layers

        return annotation_layers(path)

    from napari_radhical.plugin.layers.results import layers_at

    return layers_at(path, mpp)
