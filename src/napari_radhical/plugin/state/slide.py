"""One open slide: what has been said and found about it, and the layers that show that."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from napari_radhical.cases.case import MarkerSlides
from napari_radhical.cases.entries import SharedSettings, SlideEntry
from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import PixelSizeError, RadhicalError
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import ScoreSettings, Stains
from napari_radhical.networks.card import Card
from napari_radhical.networks.catalogue import model_file_for
from napari_radhical.networks.model import Model, model_for
from napari_radhical.plugin.layers.results import GradeImages
from napari_radhical.plugin.state.autosave import Journals
from napari_radhical.results.record import Inputs
from napari_radhical.results.result import Result
from napari_radhical.results.staleness import Staleness, staleness
from napari_radhical.settings import Thresholds
from napari_radhical.slides.regions import Region
from napari_radhical.slides.slide import Slide

Layer = Any


@dataclass(eq=False)
class SlideState:
    """For an image of a case, `entry` and `shared` are the case's own objects, not copies."""

    _slide: Slide
    entry: SlideEntry
    shared: SharedSettings
    layers: dict[str, Layer]  # by role, never by name: users rename and delete layers
    marker: Marker | None = None
    journals: Journals = field(default_factory=Journals)
    journal: Journal | None = None
    segmentation: Result | None = None  # the nuclei that the Cascade panel found
    estimated_stains: Stains | None = None
    images: GradeImages | None = None
    hotspots: tuple[Hotspot, ...] | None = None  # None until they have caught up with the score
    undone: list[Edit] = field(default_factory=list)
    hidden: list[Layer] = field(default_factory=list)  # by us, while another slide is shown

    @property
    def slide(self) -> Slide:
        """At the pixel size that the user gave, if any."""
        if self.entry.mpp not in (None, self._slide.mpp):
            self._slide = replace(self._slide, mpp=self.entry.mpp)
        return self._slide

    @property
    def is_in_case(self) -> bool:
        return isinstance(self.shared, MarkerSlides)

    @property
    def region(self) -> Region:
        return self.entry.region

    @property
    def inputs(self) -> Inputs:
        """What its score should be made from."""
        return self.entry.inputs(self.slide.record, self.marker, self.shared.settings)

    @property
    def settings(self) -> ScoreSettings:
        return self.entry.settings(self.shared.settings)

    @property
    def card(self) -> Card | None:
        """Its model's, or None if the settings name a model that cannot be used here."""
        return None if self.model_problem() else model_file_for(self.settings, self.marker).card

    @property
    def thresholds(self) -> Thresholds | None:
        return card.thresholds_for(self.settings) if (card := self.card) else None

    @property
    def model(self) -> Model:
        return model_for(self.settings, self.marker)

    @property
    def stains(self) -> Stains | None:
        return self.settings.stains or self.estimated_stains

    @property
    def score(self) -> Result | None:
        """The last score under the present cut-offs, which may be out of date otherwise."""
        return self.entry.graded(self.shared.settings)

    @property
    def scoring(self) -> Scoring | None:
        return None if (score := self.score) is None else score.scoring

    @property
    def result(self) -> Result | None:
        """The one that corrections are made on."""
        return self.score if self.marker else self.segmentation

    def score_staleness(self) -> Staleness | None:
        return None if (score := self.score) is None else staleness(score, self.inputs)

    def score_is_current(self) -> bool:
        return self.score_staleness() is Staleness.CURRENT

    def segmentation_is_current(self) -> bool:
        """For the area that it was run on."""
        if (found := self.segmentation) is None:
            return False
        wanted = replace(self.inputs, marker=None, region=found.region)
        return staleness(found, wanted) is Staleness.CURRENT

    def current_score(self) -> Result:
        if (score := self.entry.result_for(self.inputs)) is None:
            raise RadhicalError(f"{self.slide.source}: its score is out of date. Press Score.")
        return score

    def found_nuclei(self) -> Result:
        if self.segmentation is None:
            raise RadhicalError("Find this slide's nuclei first.")
        return self.segmentation

    def with_corrections(self, result: Result) -> Result:
        """A new result, with all that has been corrected on this slide."""
        if self.journal is None and (journal := self.journals.find(result)):
            journal.read(result.corrections.edits)
            self.journal = journal
        return result.corrected(self.journal.remembered()) if self.journal else result

    def change_settings(self, **changes: Any) -> None:
        """Stain colours are this slide's own. All else holds for all of its marker's images."""
        settings = self.settings.changed(**changes)
        if changes.keys() & {"model", "thresholds", "preset"}:
            model_for(settings, self.marker).card.thresholds_for(settings)
        if (common := self.shared.settings.stains) and isinstance(self.shared, MarkerSlides):
            for image in self.shared.images:
                image.stains = image.stains or common
        self.shared.settings, self.entry.stains = settings.changed(stains=None), settings.stains

    def leave_case(self) -> None:
        """Go on with copies, so that nothing done here reaches the case any more."""
        own = {name: getattr(self.entry, name) for name in SlideEntry.model_fields}
        self.entry, self.shared = SlideEntry(**own), SharedSettings(settings=self.shared.settings)
        self.journals, self.journal = Journals(), None

    def obstacle(self) -> str | None:
        """Why the slide cannot be analysed yet."""
        try:
            self.slide.analysable_mpp()
        except RadhicalError as error:
            if isinstance(error, PixelSizeError) and self.slide.mpp is None:
                return "The file gives no pixel size. Enter it, pick the scanner, or measure it."
            cause = str(error).removeprefix(f"{self.slide.source}: ")
            return cause[0].upper() + cause[1:]
        return None

    def model_problem(self) -> str | None:
        """Why no new nuclei can be found. Those that it has can still be graded and corrected."""
        with suppress(RadhicalError):
            model_file_for(self.settings, self.marker).card.thresholds_for(self.settings)
            return None
        return f"The model {self.settings.model} is missing or has changed. To run again, pick one."

    def to_pixels(self, world: Any) -> tuple[float, float]:
        """A point of the viewer as level-0 (y, x), counted from the slide's corner."""
        y, x = np.asarray(self.layers["slide"].world_to_data(world))[-2:] + 0.5
        return float(y), float(x)
