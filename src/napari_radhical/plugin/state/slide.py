"""One open slide: its settings, its result, and the layers that belong to it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_radhical.clinical.markers import Marker
from napari_radhical.corrections.edits import Edit
from napari_radhical.corrections.journal import Journal
from napari_radhical.errors import PixelSizeError, RadhicalError
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import ScoreSettings, Stains
from napari_radhical.networks.model import Model, model_for
from napari_radhical.pipeline.jobs import found_with
from napari_radhical.plugin.layers.results import GradeImages
from napari_radhical.plugin.layers.shapes import outlines_of
from napari_radhical.plugin.state.autosave import find_journal
from napari_radhical.results.result import Result
from napari_radhical.settings import Thresholds
from napari_radhical.slides.regions import Region
from napari_radhical.slides.slide import Slide

Layer = Any
ScoreInputs = tuple[Region, Stains | None, bool, TumourClassifier | None]


@dataclass(eq=False)
class Score:
    """A scored result, what it was scored with, and its grades under the present cut-offs."""

    result: Result
    scoring: Scoring
    images: GradeImages
    inputs: ScoreInputs
    hotspots: list[Hotspot] | None = None  # None until they have caught up with the cut-offs


@dataclass(eq=False)
class SlideState:
    slide: Slide
    settings: ScoreSettings
    # By role, never by name: users rename and delete layers.
    layers: dict[str, Layer]
    marker: Marker | None = None
    all_cells: bool = False
    estimated_stains: Stains | None = None
    segmentation: Result | None = None
    score: Score | None = None
    journal: Journal | None = None
    imported: Result | None = None  # Its nuclei are scored in place of the model's.
    undone: list[Edit] = field(default_factory=list)
    hidden: list[Layer] = field(default_factory=list)  # by us, while another slide is shown

    @property
    def model(self) -> Model:
        return model_for(self.settings, self.marker)

    @property
    def thresholds(self) -> Thresholds:
        return self.model.thresholds_for(self.settings)

    @property
    def stains(self) -> Stains | None:
        return self.settings.stains or self.estimated_stains

    @property
    def result(self) -> Result | None:
        """The one that corrections are made on."""
        return (self.score.result if self.score else None) if self.marker else self.segmentation

    def found_nuclei(self) -> Result:
        if self.segmentation is None:
            raise RadhicalError("Find this slide's nuclei first.")
        return self.segmentation

    def with_corrections(self, result: Result) -> Result:
        """A new result, with all that has been corrected on this slide."""
        if self.journal is None and (journal := find_journal(result)):
            journal.read()
            self.journal = journal
        return result.corrected(self.journal.remembered()) if self.journal else result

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

    def region(self) -> Region:
        slide_layer = self.layers["slide"]
        include, exclude = (
            outlines_of(self.layers[role], slide_layer) if role in self.layers else []
            for role in ("include", "exclude")
        )
        return Region.from_outlines(include, exclude)

    def score_inputs(self) -> ScoreInputs:
        return self.region(), self.stains, self.all_cells, self.settings.classifier

    def score_is_current(self) -> bool:
        score = self.score
        return bool(score and self.is_current(score.result) and score.inputs == self.score_inputs())

    def graded_result(self) -> Result:
        """The score as it stands under the sliders, ready to save."""
        if not (self.score and self.marker and self.stains and self.score_is_current()):
            raise RadhicalError(f"{self.slide.source}: its score is out of date. Press Score.")
        return self.score.result.scored(
            self.marker, self.stains, self.settings.cutoffs, self.all_cells
        )

    def to_pixels(self, world: Any) -> tuple[float, float]:
        """A point of the viewer as level-0 (y, x), counted from the slide's corner."""
        y, x = np.asarray(self.layers["slide"].world_to_data(world))[-2:] + 0.5
        return float(y), float(x)

    def is_current(self, result: Result) -> bool:
        """Whether its nuclei are those that the present model and thresholds would find."""
        is_same_source = result.is_imported == (self.imported is not None)
        return is_same_source and found_with(result, self.settings) and result.mpp == self.slide.mpp
