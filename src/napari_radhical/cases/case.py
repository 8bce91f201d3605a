"""A case as it stands in memory. Its fields, less those excluded, are what case.json holds."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from napari_radhical.clinical.findings import ControlState, Finding
from napari_radhical.clinical.her2 import Her2Score, Ish
from napari_radhical.clinical.markers import MARKER_NAMES, Marker
from napari_radhical.clinical.subtypes import Rules
from napari_radhical.errors import RadhicalError
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.ihc.settings import Cutoffs, ScoreSettings, Stains
from napari_radhical.pipeline.jobs import found_with
from napari_radhical.results.result import Result
from napari_radhical.slides.formats import name_without_suffixes, slides_at
from napari_radhical.slides.opening import open_slide
from napari_radhical.slides.regions import Region

FORMAT_VERSION = 1


class _Mutable(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class CaseImage(_Mutable):
    """One slide or camera field."""

    path: Path
    mpp: float | None = None  # in place of the file's own
    region: dict[str, Any] | None = None  # GeoJSON
    all_cells: bool = False
    stains: Stains | None = None  # in place of the estimate
    error: str | None = None  # why it could not be scored
    result: InstanceOf[Result] | None = Field(None, exclude=True)
    regraded: InstanceOf[Scoring] | None = Field(None, exclude=True)

    def __eq__(self, other: object) -> bool:
        return self is other

    @property
    def name(self) -> str:
        return name_without_suffixes(self.path)

    def outlines(self) -> Region:
        return Region.from_geojson(self.region or [])

    def scoring(self, cutoffs: Cutoffs) -> Scoring | None:
        """Its result's grades under these cut-offs."""
        if self.result is None or (stored := self.result.scoring) is None:
            return None
        cached = self.regraded
        if cached is None or cached.columns is not stored.columns or cached.cutoffs != cutoffs:
            cached = self.regraded = (
                stored if stored.cutoffs == cutoffs else stored.with_cutoffs(cutoffs)
            )
        return cached

    def is_current(self, settings: ScoreSettings) -> bool:
        """Whether its result is what scoring it now would give, the cut-offs aside."""
        if self.result is None:
            return False
        summary = self.result.summary
        used = ScoreSettings(**summary["settings"])
        return (
            found_with(self.result, settings)
            and self.mpp in (None, self.result.mpp)
            and self.all_cells == summary["all_cells"]
            and (self.region is summary["region"] or self.outlines() == self.result.region)
            and (self.stains, settings.classifier) == (used.stains, used.classifier)
        )


class Stain(_Mutable):
    """One marker of a case. Its images share their settings, so that their cells can be pooled."""

    images: list[CaseImage] = Field(default_factory=list)
    settings: ScoreSettings = ScoreSettings()
    control: ControlState = "unchecked"
    override: Annotated[float, Field(ge=0, le=100)] | Her2Score | None = None

    def scorings(self) -> list[Scoring]:
        scorings = (image.scoring(self.settings.cutoffs) for image in self.images)
        return [scoring for scoring in scorings if scoring]


class Case(_Mutable):
    format_version: int = FORMAT_VERSION
    name: str = ""
    stains: dict[Marker, Stain] = Field(default_factory=lambda: {m: Stain() for m in MARKER_NAMES})
    ish: Ish | None = None
    rules: Rules = "st-gallen-2013"
    comment: str = ""
    saved_by_hand: bool = False  # from the panel; the command line never replaces such a case
    folder: Path | None = Field(None, exclude=True)

    def images(self) -> list[tuple[Marker, CaseImage]]:
        return [(marker, image) for marker, stain in self.stains.items() for image in stain.images]

    def add(self, marker: Marker, path: str | Path, **options: Any) -> None:
        """A slide, or a folder of fields. `options` are fields of `CaseImage`."""
        path = Path(path).absolute()
        paths = slides_at(path)
        if not paths:
            raise RadhicalError(f"{path}: this folder holds no slide or image.")
        stain = self.stains[marker]
        known = {image.path.resolve() for image in stain.images}
        options = {"stains": stain.settings.stains, **options}
        for image in (CaseImage(path=p, **options) for p in paths if p.resolve() not in known):
            if (region := image.outlines()).origin == "plane":
                image.region = region.placed(open_slide(image.path).origin).to_geojson()
            stain.images.append(image)

    def snapshot(self) -> "Case":
        """A copy that later edits leave alone. It shares the results, which never change."""
        stains = {
            marker: stain.model_copy(
                update={"images": [image.model_copy() for image in stain.images]}
            )
            for marker, stain in self.stains.items()
        }
        return self.model_copy(update={"stains": stains})

    def outdated(self) -> list[tuple[Marker, CaseImage]]:
        return [
            (m, image)
            for m, image in self.images()
            if not image.is_current(self.stains[m].settings)
        ]

    def findings(self) -> dict[Marker, Finding]:
        findings = {}
        for marker, stain in self.stains.items():
            fields = tuple(scoring.assessment for scoring in stain.scorings())
            unscored = len(stain.images) - len(fields)
            findings[marker] = Finding(marker, fields, stain.control, stain.override, unscored)
        return findings
