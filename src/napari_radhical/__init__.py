"""Nuclei and IHC scores from whole slides. Names load on first use, so this import is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from napari_radhical.cases.case import Case
    from napari_radhical.cases.running import score_case
    from napari_radhical.cases.storage import open_case, save_case
    from napari_radhical.cases.typed import subtype
    from napari_radhical.errors import RadhicalError
    from napari_radhical.ihc.classifier import TumourClassifier
    from napari_radhical.ihc.settings import Cutoffs, ScoreSettings, Stains
    from napari_radhical.networks.model import load_model
    from napari_radhical.pipeline.control import Control
    from napari_radhical.pipeline.scoring import score
    from napari_radhical.pipeline.segmenting import segment
    from napari_radhical.report.files import write_report
    from napari_radhical.results.result import Result, open_result
    from napari_radhical.settings import Settings, Thresholds
    from napari_radhical.slides.formats import slides_at
    from napari_radhical.slides.opening import open_slide
    from napari_radhical.slides.regions import Region, read_region
    from napari_radhical.slides.slide import Slide

__version__ = "0.2.0"
__all__ = [
    "Case",
    "Control",
    "Cutoffs",
    "RadhicalError",
    "Region",
    "Result",
    "ScoreSettings",
    "Settings",
    "Slide",
    "Stains",
    "Thresholds",
    "TumourClassifier",
    "load_model",
    "open_case",
    "open_result",
    "open_slide",
    "read_region",
    "save_case",
    "score",
    "score_case",
    "segment",
    "slides_at",
    "subtype",
    "write_report",
]

_MODULES = {
    "RadhicalError": "errors",
    "Region": "slides.regions",
    "Result": "results.result",
    "Settings": "settings",
    "Slide": "slides.slide",
    "Thresholds": "settings",
    "load_model": "networks.model",
    "open_result": "results.result",
    "slides_at": "slides.formats",
    "open_slide": "slides.opening",
    "read_region": "slides.regions",
    "score": "pipeline.scoring",
    "Cutoffs": "ihc.settings",
    "ScoreSettings": "ihc.settings",
    "Stains": "ihc.settings",
    "Control": "pipeline.control",
    "subtype": "cases.typed",
    "Case": "cases.case",
    "score_case": "cases.running",
    "open_case": "cases.storage",
    "save_case": "cases.storage",
    "write_report": "report.files",
    "TumourClassifier": "ihc.classifier",
    "segment": "pipeline.segmenting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
