"""napari's reader. It is loaded to probe every dropped file, so the work is imported late."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_radhical.slides.formats import is_slide_file

PLUGIN = "napari-radhical"
LayerData = tuple[Any, dict[str, Any], str]


def is_result(path: Path) -> bool:
    folder = path.parent if path.name == "summary.json" else path
    return (folder / "summary.json").is_file() and (folder / "cells.csv").is_file()


def is_case(path: Path) -> bool:
    return (path if path.name == "case.json" else path / "case.json").is_file()


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    if isinstance(path, str) and any(
        test(Path(path)) for test in (is_slide_file, is_result, is_case)
    ):
        return read
    return None


def read(path: str | Path, mpp: float | None = None) -> list[LayerData]:
    from napari_radhical.plugin.slide_layers import slide_layer
    from napari_radhical.slides.opening import open_slide

    if is_case(Path(path)):
        from napari_radhical.cases.storage import open_case
        from napari_radhical.plugin.case_layers import case_layers

        return case_layers(open_case(path)) or [(None,)]  # type: ignore[list-item]  # napari's "no layers"
    if not (is_result(Path(path)) or Path(path).is_dir()):
        return [slide_layer(open_slide(path, mpp))]

    from napari_radhical.plugin.result_layers import stored_result_layers

    return stored_result_layers(Path(path))
