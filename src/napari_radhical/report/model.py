"""All that a report says, in words and as JSON. The panel, the page and the PDF only lay it out."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from napari_radhical import __version__
from napari_radhical.cases.case import Case, MarkerSlides
from napari_radhical.cases.documents import content_sha256
from napari_radhical.cases.entries import CaseImage
from napari_radhical.clinical.assessment import COUNTED, Assessment
from napari_radhical.clinical.decision import Decision, decide
from napari_radhical.clinical.findings import Finding, value_text
from napari_radhical.clinical.markers import Marker
from napari_radhical.ihc.settings import cutoffs_of
from napari_radhical.results.result import Result
from napari_radhical.settings import Thresholds

FORMAT_VERSION = 3
NOTICE = "For research use only. Not a diagnosis, and not validated for clinical use."
REGION_LEGEND = (
    "Turquoise is the tumour that was found. Green outlines include; black ones exclude. "
    "Dark red boxes are 3+ foci of HER2. Hatched areas are unusable."
)


@dataclass(frozen=True)
class Section:
    """One marker. A result that is out of date has no part in it."""

    slides: MarkerSlides
    results: list[tuple[CaseImage, Result | None]]
    assessments: dict[CaseImage, Assessment]  # of the case's scored images

    @cached_property
    def finding(self) -> Finding:
        slides = self.slides
        fields = tuple(self.assessments[i] for i, _ in self.results if i in self.assessments)
        unscored = len(self.results) - len(fields)
        return Finding(slides.marker, fields, slides.control, slides.override, unscored)

    @property
    def scored(self) -> list[Result]:
        return [result for _, result in self.results if result is not None]

    @property
    def marker(self) -> Marker:
        return self.finding.marker

    @property
    def title(self) -> str:
        return self.marker.name

    @property
    def headline(self) -> str:
        finding = self.finding
        if finding.control == "failed":
            return f"{self.title} not assessable: controls failed"
        if finding.override is not None:
            return f"{self.title} {value_text(finding.override)}, the pathologist's value"
        if finding.pooled:
            return finding.pooled.headline()
        return f"{self.title} {'not scored' if self.slides.images else 'missing'}"

    def details(self) -> list[str]:
        finding, pooled = self.finding, self.finding.pooled
        if pooled is None:
            return []
        lines = [f"Measured, not used: {pooled.headline()}"] * (
            finding.control == "failed" or finding.override is not None
        )
        lines += pooled.details()
        if len(finding.fields) > 1:
            lines += [
                f"{image.name}: {self.assessments[image].headline()}"
                for image, _ in self.results
                if image in self.assessments and self.assessments[image].withholding_flags
            ]
        if len(finding.fields) > 1 and finding.spread:
            low, high = map(value_text, finding.spread)
            votes = ", ".join(f"{name} in {count}" for name, count in finding.votes.most_common())
            lines.append(f"{len(finding.fields)} images, {low} to {high}; vote: {votes}")
        return lines

    def provenance(self) -> list[str]:
        """What was counted, and with which settings."""
        lines = [f"Controls: {self.finding.control}."]
        if pooled := self.finding.pooled:
            cutoffs = self.slides.settings.cutoffs
            named = (
                f"{type(cutoffs).model_fields[n].title} {getattr(cutoffs, n):g}".lower()
                for n in cutoffs_of(self.marker)
            )
            lines += [f"Counted: {COUNTED[pooled.basis]}.", f"Cut-offs: {', '.join(named)}."]
        return lines

    def method(self) -> list[str]:
        lines = [f"Pixel size {result.mpp:g} µm." for result in self.scored]
        models = (model for result in self.scored for model in result.provenance.models)
        lines += [f"Model {model.name}, SHA-256 {model.sha256}." for model in models]
        used = (result.inputs.settings.thresholds for result in self.scored)
        lines += [_thresholds_text(thresholds) for thresholds in used if thresholds]
        lines += [f"Not scored: {image.name}." for image, result in self.results if result is None]
        return list(dict.fromkeys(lines))

    def to_json(self) -> dict[str, Any]:
        finding = self.finding
        return {
            "value": _plain(finding.value),
            "source": finding.source,
            "override": finding.override,
            "control": finding.control,
            "provisional": finding.provisional,
            "measured": finding.pooled and _of_the_stain(finding.pooled.to_json()),
            "majority": finding.majority,
            "votes": dict(finding.votes),
            "spread": finding.spread and [_plain(end) for end in finding.spread],
            "images": [_image_json(i, r, self.assessments.get(i)) for i, r in self.results],
        }


def _image_json(
    image: CaseImage, result: Result | None, assessment: Assessment | None
) -> dict[str, Any]:
    known_by = {"name": image.name, "fingerprint": image.fingerprint}
    if result is None or assessment is None:
        return known_by | {"error": image.error or "not scored"}
    summary, region = result.summary, result.region
    outlines = {"included": len(region.include), "excluded": len(region.exclude)}
    return {
        **known_by,
        **_of_the_stain(summary.scores() | assessment.to_json()),
        **{key: summary[key] for key in ("mpp", "model", "types", "stains", "settings")},
        **{key: summary.get(key) for key in ("type_model", "stain_model", "quality_model")},
        "region": outlines | {"sha256": region.sha256} if region.has_outlines else None,
    }


def _of_the_stain(scores: dict[str, Any]) -> dict[str, Any]:
    """Without HER2-low, which in a case also turns on ISH and the pathologist's value."""
    return {name: value for name, value in scores.items() if name != "her2_low"}


def _plain(value: Any) -> float | str | None:
    return value if value is None or isinstance(value, str) else float(value)


def _thresholds_text(thresholds: Thresholds) -> str:
    gates = ", ".join(f"{gate.accept:g}/{gate.reject:g}" for gate in thresholds.gates)
    return f"Thresholds {gates}, {thresholds.final:g}/{thresholds.confidence:g}."


@dataclass(frozen=True)
class Report:
    case: Case
    sections: dict[Marker, Section]
    decision: Decision
    made: datetime

    @classmethod
    def of(cls, case: Case) -> "Report":
        assessments = case.assessments()
        sections = {s.marker: Section(s, s.results(), assessments) for s in case.stains.values()}
        findings = {marker: section.finding for marker, section in sections.items()}
        decision = decide(findings, case.ish, case.rules)
        return cls(case, sections, decision, datetime.now().astimezone())

    @property
    def title(self) -> str:
        return self.case.name or "Unnamed case"

    @property
    def footer(self) -> str:
        return f"{NOTICE} napari-radhical {__version__}, {self.made:%Y-%m-%d %H:%M}."

    def conclusions(self) -> list[str]:
        ish = [f"ISH is {self.case.ish}."] if self.case.ish else []
        return self.decision.details() + ish + ["HER2-low."] * bool(self.decision.her2_low)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "case": self.case.name,
            **self.decision.to_json(),
            "ish": self.case.ish,
            "markers": {marker.key: section.to_json() for marker, section in self.sections.items()},
            "comment": self.case.comment,
            "version": __version__,
            "made": self.made.isoformat(timespec="seconds"),
            "notice": NOTICE,
            "case_sha256": content_sha256(self.case),
        }
