"""What has been said and found about one slide. A case and the viewer share these very objects."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, InstanceOf

from napari_radhical.cases.checked import Checked
from napari_radhical.clinical.markers import Marker
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.settings import ScoreSettings, Stains
from napari_radhical.results.record import Inputs
from napari_radhical.results.result import Result
from napari_radhical.results.staleness import Staleness, is_of_slide, staleness
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.slides.opening import record_of
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.regions import Region, as_region


class SharedSettings(Checked):
    """The settings of the slides whose cells are pooled. A slide in no case has its own."""

    settings: ScoreSettings = ScoreSettings()


class SlideEntry(Checked):
    mpp: float | None = Field(None, gt=0)  # in place of the file's own
    region: Annotated[InstanceOf[Region], BeforeValidator(as_region)] = Field(
        default_factory=Region
    )
    all_cells: bool = False
    stains: Stains | None = None  # in place of the shared settings' or the estimate
    result: InstanceOf[Result] | None = None  # the last score, which may be out of date
    imported: InstanceOf[Result] | None = None  # Its nuclei are scored in place of the model's.

    def settings(self, shared: ScoreSettings) -> ScoreSettings:
        return shared.model_copy(update={"stains": self.stains}) if self.stains else shared

    def inputs(self, slide: SlideRecord, marker: Marker | None, shared: ScoreSettings) -> Inputs:
        """What its result should be made from."""
        return Inputs(
            slide=slide if self.mpp is None else replace(slide, mpp=self.mpp),
            settings=self.settings(shared),
            marker=marker,
            region=self.region,
            all_cells=self.all_cells,
            detections_sha256=None
            if self.imported is None
            else self.imported.inputs.detections_sha256,
        ).resolved()

    def graded(self, shared: ScoreSettings) -> Result | None:
        """Its last result under the present cut-offs and classifier, which need no run."""
        result, given = self.result, shared.classifier
        if (
            result is not None
            and result.inputs.settings.classifier != given
            and (given is None or given.case_marks_sha256 or result.can_use(given))
        ):
            self.result = result.with_classifier(given)
        if self.result is not None and self.result.inputs.settings.cutoffs != shared.cutoffs:
            self.result = self.result.with_cutoffs(shared.cutoffs)
        return self.result

    def result_for(self, wanted: Inputs) -> Result | None:
        """Its result, if that is current."""
        result = self.graded(wanted.settings)
        is_current = result is not None and staleness(result, wanted) is Staleness.CURRENT
        return result if is_current else None


class CaseImage(SlideEntry):
    """One slide or camera field of a case."""

    path: Path
    fingerprint: str | None = None  # of the file when it was added, or last scored
    is_in_other_case: bool = False  # A cohort's table gives its file for another patient too.
    error: InstanceOf[str] | None = None  # why it could not be scored

    @property
    def name(self) -> str:
        return name_without_suffixes(self.path)

    @property
    def is_replaced(self) -> bool:
        """Whether another image has been written over its file."""
        with suppress(RadhicalError):
            return not self.is_slide(record_of(self.path))
        return False

    @property
    def lacks_mpp(self) -> bool:
        with suppress(RadhicalError):
            return self.mpp is None and record_of(self.path).mpp is None
        return False

    def is_slide(self, slide: SlideRecord) -> bool:
        """Whether a file's content is this image's, as far as that is known."""
        if self.fingerprint:
            return slide.fingerprint == self.fingerprint
        return self.result is None or is_of_slide(self.result, slide)

    def current_result(self, marker: Marker, shared: ScoreSettings) -> Result | None:
        """Its result, if scoring now would give the same. With the file gone, it still counts."""
        if self.result is None:
            return None
        with suppress(RadhicalError):  # A file that no longer opens is not the one that was scored.
            slide = record_of(self.path) if self.path.exists() else self.result.inputs.slide
            return self.result_for(self.inputs(slide, marker, shared))
        return None
