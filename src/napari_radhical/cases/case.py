"""A case as it stands in memory."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, InstanceOf, ValidationInfo, field_validator

from napari_radhical.cases.checked import Checked
from napari_radhical.cases.duplicates import Use, clashes
from napari_radhical.cases.entries import CaseImage, SharedSettings
from napari_radhical.clinical.assessment import Assessment
from napari_radhical.clinical.findings import ControlState, parse_value
from napari_radhical.clinical.her2 import Her2Score, Ish
from napari_radhical.clinical.markers import MARKERS, Marker, as_marker
from napari_radhical.clinical.subtypes import Rules
from napari_radhical.clinical.withholding import Check, Contradiction, as_check
from napari_radhical.corrections.edits import Edit
from napari_radhical.errors import RadhicalError
from napari_radhical.results.cell_types import classifier_from
from napari_radhical.results.result import Result
from napari_radhical.slides.formats import slides_at
from napari_radhical.slides.opening import record_of
from napari_radhical.text import as_unicode

_AS_TYPED = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
Text = Annotated[str, BeforeValidator(lambda v: as_unicode(v) if isinstance(v, str) else v)]


class MarkerSlides(SharedSettings):
    """One marker of a case: its images, whose cells are pooled, and the pathologist's entries."""

    marker: InstanceOf[Marker] = Field(frozen=True)
    images: list[CaseImage] = Field(default_factory=list)
    removed: list[CaseImage] = Field(default_factory=list)  # kept whole, so as to be put back
    control: Annotated[ControlState, _AS_TYPED] = "unchecked"
    override: float | Her2Score | None = None  # the pathologist's own value

    @field_validator("override", mode="before")
    @classmethod
    def _as_this_markers_value(cls, value: Any, info: ValidationInfo) -> float | str | None:
        if value is None:
            return None
        is_whole = isinstance(value, float) and value.is_integer()
        return parse_value(info.data["marker"], str(int(value) if is_whole else value))

    def results(self) -> list[tuple[CaseImage, Result | None]]:
        """Each image with its result, or with None unless that is current."""
        return [(image, image.current_result(self.marker, self.settings)) for image in self.images]


class ByMarker(dict[str, MarkerSlides]):
    """By a marker's key, or by any usual spelling of its name."""

    def __missing__(self, name: str) -> MarkerSlides:
        return self[as_marker(name).key]


class StoredAs(NamedTuple):
    """A case's folder, and its state when it was last opened from there or saved there."""

    folder: Path
    file_sha256: str  # of case.json
    content_sha256: str


class Case(Checked):
    """One patient's ER, PR, Ki67 and HER2 slides, with the pathologist's entries.

    A value that is assigned is checked at once, and may be spelt as people type it.

    Attributes
    ----------
    name, comment : str
        Printed on the report.
    ish : {"positive", "negative", None}
        The result of HER2 in situ hybridisation.
    rules : str
        Whose definitions of the subtypes to use; see `subtype`.
    stains : dict
        By marker: its `images`, `settings`, `control` and the pathologist's `override`.

    Examples
    --------
    >>> case = Case(name="B-101")
    >>> case.add("ER", "er.svs", region="tumour.geojson")
    >>> case.stains["her2"].override = 3
    >>> case.stains["her2"].override
    '3+'
    """

    name: Text = ""
    stains: InstanceOf[ByMarker] = Field(
        default_factory=lambda: ByMarker({m.key: MarkerSlides(marker=m) for m in MARKERS}),
        frozen=True,
    )
    ish: Annotated[Ish | None, _AS_TYPED] = None
    rules: Annotated[Rules, _AS_TYPED] = "st-gallen-2013"
    comment: Text = ""
    saved_by_hand: bool = False  # Changed in the viewer, so the command line never replaces it.
    stored_as: InstanceOf[StoredAs] | None = Field(None, repr=False)

    @property
    def folder(self) -> Path | None:
        return self.stored_as.folder if self.stored_as else None

    def images(self) -> list[tuple[MarkerSlides, CaseImage]]:
        return [(slides, image) for slides in self.stains.values() for image in slides.images]

    def add(self, marker: Marker | str, path: str | Path, **options: Any) -> None:
        """Add a slide, or a folder of fields. One that the marker has already is passed over.

        Parameters
        ----------
        marker
            `er`, `pr`, `ki67` or `her2`, in any usual spelling.
        path
            The slide or the folder.
        **options
            `mpp`, `region`, `all_cells` and `stains`, as for `score`. Without any, an image that
            was removed comes back with its outlines and its result.
        """
        slides, path = self.stains[as_marker(marker).key], Path(path).absolute()
        if not (paths := slides_at(path)):
            raise RadhicalError(f"{path}: this folder holds no slide or image.")
        template = CaseImage(path=path, **options)
        present = {image.path.resolve(): image for image in slides.images}
        removed = {image.path.resolve(): image for image in slides.removed if not options}
        for file in paths:
            if (known := present.get(file.resolve())) and not known.is_replaced:
                continue
            if known:
                self.remove(known)
            if (earlier := removed.get(file.resolve())) and not earlier.is_replaced:
                self.put_back(earlier)
            else:
                slides.images.append(_image_at(file, template))

    def remove(self, image: CaseImage) -> None:
        """Take an image out of the scores. Its outlines and result are kept for `put_back`."""
        for slides in self.stains.values():
            if image in slides.images:
                slides.images.remove(image)
                slides.removed.append(image)

    def put_back(self, image: CaseImage) -> None:
        for slides in self.stains.values():
            if image in slides.removed:
                if any(other.path == image.path for other in slides.images):
                    raise RadhicalError(f"{image.path}: the case has this file already.")
                slides.removed.remove(image)
                slides.images.append(image)

    def confirm(self) -> None:
        """Vouch for the tumour cells of every scored image, which makes the subtype final."""
        for image, result in self.unconfirmed():
            image.result = result.confirmed()

    def unconfirmed(self) -> list[tuple[CaseImage, Result]]:
        """The images whose score is provisional until a person vouches for its tumour cells."""
        return [
            (image, result)
            for slides in self.stains.values()
            for image, result in slides.results()
            if result is not None
            and result.scoring
            and result.scoring.assessment.awaits_confirmation
        ]

    def confirm_despite(self, *flags: str) -> None:
        """Stand by what is said of every slide that has one of these flags; see `Result`."""
        named = set(map(as_check, flags))
        for image, edits in self.confirmations_despite(named).items():
            assert image.result is not None
            image.result = image.result.with_edits(*edits)

    def confirmations_despite(self, flags: Collection[Check]) -> dict[CaseImage, list[Edit]]:
        edits: dict[CaseImage, list[Edit]] = {}
        for image, assessment in self.assessments().items():
            for found in assessment.unconfirmed:
                if found.flag in flags and image.result is not None:
                    edits.setdefault(image, []).append(
                        image.result.confirmation_despite(found.flag)
                    )
        return edits

    def assessments(self) -> dict[CaseImage, Assessment]:
        """Of each image whose result is current, with what only the whole case can show."""
        uses = {i: Use(s.marker.key, i.fingerprint, i.region.for_scoring) for s, i in self.images()}
        clashing, assessments = clashes(uses.values()), {}
        for image, result in (pair for slides in self.stains.values() for pair in slides.results()):
            if result is None or result.scoring is None:
                continue
            assessments[image] = own = result.scoring.assessment
            is_duplicate = image.is_in_other_case or uses[image] in clashing
            if is_duplicate and not result.provenance.is_unchecked:
                other = "patient" if image.is_in_other_case else "marker"
                text = f"The file of {image.name} is given for another {other} too."
                found = result.with_confirmation(Contradiction("duplicate_file", text))
                assessments[image] = replace(own, contradictions=(*own.contradictions, found))
        return assessments

    def learn_from_marks(self) -> None:
        """Let the cells that are marked on any image correct the types on the others.

        An image's own marks outrank this, and so does a classifier that the user gave.
        """
        marked = [i.result for _, i in self.images() if i.result is not None and i.result.examples]
        marked = [r for r in marked if r.provenance.type_model == marked[0].provenance.type_model]
        keys = [key for result in marked for key in result.corrections.tumour_mark_keys]
        marks_sha256 = hashlib.sha256(repr(keys).encode()).hexdigest() if keys else None
        for slides in self.stains.values():
            used = slides.settings.classifier
            if used and used.case_marks_sha256 in (None, marks_sha256):
                continue
            examples = tuple(found for result in marked if (found := result.examples))
            taught = (
                classifier_from(examples).changed(case_marks_sha256=marks_sha256)
                if examples
                else None
            )
            if taught != used:
                slides.settings = slides.settings.changed(classifier=taught)

    def snapshot(self) -> "Case":
        """A copy that later edits leave alone. It shares the results, which never change."""
        stains = ByMarker()
        for key, slides in self.stains.items():
            lists = {n: [i.model_copy() for i in getattr(slides, n)] for n in ("images", "removed")}
            stains[key] = slides.model_copy(update=lists)
        return self.model_copy(update={"stains": stains})

    def outdated(self) -> list[tuple[MarkerSlides, CaseImage]]:
        """The images that have no result, or one that is out of date."""
        return [
            (slides, image)
            for slides in self.stains.values()
            for image, result in slides.results()
            if result is None
        ]


def _image_at(path: Path, template: CaseImage) -> CaseImage:
    image = template.model_copy(update={"path": path})
    with suppress(RadhicalError):  # Scoring it will say why it does not open.
        slide = record_of(path)
        image.fingerprint, image.region = slide.fingerprint, image.region.placed(slide.origin)
    return image
