"""The one place that decides whether a result is what would be computed now."""

from contextlib import suppress
from enum import IntEnum

from napari_radhical.errors import RadhicalError
from napari_radhical.networks.catalogue import bundled_models, model_file_for, type_model_sha256
from napari_radhical.networks.point_card import bundled_type_models
from napari_radhical.results.analysis import Analysis
from napari_radhical.results.recognition import shows_nuclei_of
from napari_radhical.results.record import Inputs
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.records import SlideRecord


class Staleness(IntEnum):
    """How much of a result no longer holds. Each value includes those before it."""

    CURRENT = 0
    GRADES = 1  # Its nuclei stand, but are to be counted or graded differently.
    TYPES = 2  # Its nuclei stand, but are to be typed by another model, or for the first time.
    NUCLEI = 3  # Other nuclei would be found, or measured otherwise. Its corrections still apply.
    SLIDE = 4  # It is of another slide, so nothing of it may be used.


def staleness(result: Analysis, wanted: Inputs) -> Staleness:
    if not is_of_slide(result, wanted.slide):
        return Staleness.SLIDE
    if _measuring(result.inputs) != _measuring(wanted) or not _has_same_model(result, wanted):
        return Staleness.NUCLEI
    if not _has_same_type_model(result, wanted):
        return Staleness.TYPES
    return Staleness.CURRENT if _grading(result.inputs) == _grading(wanted) else Staleness.GRADES


def is_of_slide(result: Analysis, slide: SlideRecord) -> bool:
    """Whether a result was made from a slide's content, at whatever path and pixel size."""
    own = result.inputs.slide
    if own.fingerprint == slide.fingerprint:
        return own.size == slide.size
    if own.fingerprint or own.size != slide.size or (path := slide.path) is None:
        return False
    return result.store.memo.remember(
        ("shown by", slide.fingerprint),
        lambda: shows_nuclei_of(open_slide(path).unprofiled, result.store, result.mpp),
    )


def _measuring(inputs: Inputs) -> tuple[object, ...]:
    compartment = inputs.marker and inputs.marker.compartment
    return inputs.slide.mpp, compartment, inputs.detections_sha256, inputs.settings.full_precision


def _grading(inputs: Inputs) -> tuple[object, ...]:
    if inputs.marker is None:
        return (inputs.region,)
    settings = inputs.settings
    counting = inputs.region, inputs.all_cells, settings.classifier
    return inputs.marker, *counting, settings.cutoffs, settings.stains


def _has_same_model(result: Analysis, wanted: Inputs) -> bool:
    had, asked = result.inputs.settings, wanted.settings
    if result.is_imported:  # The model then only measures, and only for a score.
        return wanted.marker is None or had.model == asked.model
    try:
        model = model_file_for(asked, wanted.marker)
        if model.sha256 == result.provenance.model.sha256:
            return had.thresholds == model.card.thresholds_for(asked)
        if asked.model not in bundled_models():
            return False
    except RadhicalError:
        pass
    # The model's file is gone, or a release has updated it. The result stands if the same is asked.
    if (had.model, had.naive) != (asked.model, asked.naive):
        return False
    if asked.thresholds:
        return had.thresholds == asked.thresholds
    return result.provenance.used_preset and had.preset == asked.preset


def _has_same_type_model(result: Analysis, wanted: Inputs) -> bool:
    """As for the nuclei, types stand when a release updates their model, or its file is gone."""
    had, asked = result.provenance.type_model, wanted.settings.type_model
    if had is None or asked is None:
        return had is None and asked is None
    with suppress(RadhicalError):
        if (
            present := type_model_sha256(asked)
        ) == had.sha256 or asked not in bundled_type_models():
            return present == had.sha256
    return result.inputs.settings.type_model == asked


def is_of_earlier_model(result: Analysis) -> bool:
    """Whether a release has since updated the bundled models that found or checked its nuclei."""
    settings, marker = result.inputs.settings, result.inputs.marker
    if marker and result.provenance.is_unchecked:
        return True
    if result.is_imported or settings.model not in bundled_models():
        return False
    return model_file_for(settings, marker).sha256 != result.provenance.model.sha256
