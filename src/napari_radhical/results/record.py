"""The record of a result: what was asked for, and how its nuclei were found."""

from dataclasses import dataclass, field, replace

from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.settings import Frozen
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.regions import Region


@dataclass(frozen=True)
class Inputs:
    """All that a result depends on, but for the corrections, which always apply as they stand.

    It says what a caller wants, and a result keeps the one that it was made from. `staleness`
    compares the two.
    """

    slide: SlideRecord  # its content and its pixel size
    settings: ScoreSettings
    marker: Marker | None = None  # None only finds the nuclei.
    region: Region = field(default_factory=Region)
    all_cells: bool = False
    detections_sha256: str | None = None  # of imported nuclei, which stand in for the model's

    def resolved(self) -> "Inputs":
        """With the region as it counts: placed on the slide and, for a score, only its tumour."""
        region = self.region.placed(self.slide.origin)
        return replace(self, region=region.for_scoring if self.marker else region)


class ModelRecord(Frozen):
    name: str
    sha256: str


class LevelShare(Frozen):
    mpp: float
    share_computed: float


class Provenance(Frozen):
    """Facts about the run that found a result's nuclei, under their names in summary.json."""

    version: str
    model: ModelRecord
    type_model: ModelRecord | None = None  # None if the nuclei have no types
    stain_model: ModelRecord | None = None  # None unless it is a score
    quality_model: ModelRecord | None = None
    used_preset: bool = True  # rather than thresholds of the user's own
    arithmetic: str
    levels: tuple[LevelShare, ...]
    seconds: float | None = None
    tiles_reused: int = 0
    icc_profile_applied: bool = False
    network_classes: tuple[str, ...] | None = None  # of a LadderNet
    imported_classes: tuple[str, ...] | None = None  # of imported nuclei; the first is "", for none
    is_unchecked: bool = False  # Its release, before 0.4, had no checks and knew no HER2 foci.
    note: str | None = None  # what is odd about the slide's file

    @property
    def models(self) -> list[ModelRecord]:
        every = self.model, self.type_model, self.stain_model, self.quality_model
        return [model for model in every if model]
