"""All that a report says, in words and as JSON. The panel, the page and the PDF only lay it out."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from napari_radhical import __version__
from napari_radhical.cases.case import Case, CaseImage, Stain
from napari_radhical.clinical.assessment import COUNTED
from napari_radhical.clinical.decision import Decision, decide
from napari_radhical.clinical.findings import Finding, value_text
from napari_radhical.clinical.her2 import is_her2_low
from napari_radhical.clinical.markers import MARKER_NAMES, Marker
from napari_radhical.ihc.settings import CUTOFFS_OF
from napari_radhical.settings import Thresholds

FORMAT_VERSION = 1
NOTICE = "For research use only. Not a diagnosis, and not validated for clinical use."
REGION_LEGEND = "Green outlines the tumour that was counted; black, what was left out."


@dataclass(frozen=True)
class Section:
    """One marker."""

    finding: Finding
    stain: Stain

    @property
    def marker(self) -> Marker:
        return self.finding.marker

    @property
    def title(self) -> str:
        return MARKER_NAMES[self.marker]

    @property
    def headline(self) -> str:
        finding = self.finding
        if finding.control == "failed":
            return f"{self.title} not assessable: controls failed"
        if finding.override is not None:
            return f"{self.title} {value_text(finding.override)}, the pathologist's value"
        if finding.pooled:
            return finding.pooled.headline()
        return f"{self.title} {'not scored' if self.stain.images else 'missing'}"

    def details(self) -> list[str]:
        finding, pooled = self.finding, self.finding.pooled
        if pooled is None:
            return []
        lines = [f"Measured, not used: {pooled.headline()}"] * (
            finding.control == "failed" or finding.override is not None
        )
        lines += pooled.details()
        if len(finding.fields) > 1 and finding.spread:
            low, high = map(value_text, finding.spread)
            votes = ", ".join(f"{name} in {count}" for name, count in finding.votes.most_common())
            lines.append(f"{len(finding.fields)} images, {low} to {high}; vote: {votes}")
        return lines

    def provenance(self) -> list[str]:
        """What was counted, and with which settings."""
        lines = [f"Controls: {self.finding.control}."]
        if pooled := self.finding.pooled:
            cutoffs = self.stain.settings.cutoffs
            named = (
                f"{type(cutoffs).model_fields[n].title} {getattr(cutoffs, n):g}".lower()
                for n in CUTOFFS_OF[self.marker]
            )
            lines += [f"Counted: {COUNTED[pooled.basis]}.", f"Cut-offs: {', '.join(named)}."]
        return lines

    def method(self) -> list[str]:
        summaries = [
            image.result.summary for image in self.stain.images if image.result is not None
        ]
        lines = [f"Pixel size {summary['mpp']:g} µm." for summary in summaries]
        lines += ["Model {name}, SHA-256 {sha256}.".format(**s["model"]) for s in summaries]
        lines += [_thresholds_text(Thresholds(**s["settings"]["thresholds"])) for s in summaries]
        lines += [
            f"Not scored: {image.name}." for image in self.stain.images if image.result is None
        ]
        return list(dict.fromkeys(lines))

    def to_json(self) -> dict[str, Any]:
        finding = self.finding
        return {
            "value": _plain(finding.value),
            "source": finding.source,
            "override": finding.override,
            "control": finding.control,
            "provisional": finding.provisional,
            "measured": finding.pooled and finding.pooled.to_json(),
            "majority": finding.majority,
            "votes": dict(finding.votes),
            "spread": finding.spread and [_plain(end) for end in finding.spread],
            "images": [self._image_json(image) for image in self.stain.images],
        }

    def _image_json(self, image: CaseImage) -> dict[str, Any]:
        scoring = image.scoring(self.stain.settings.cutoffs)
        if scoring is None or image.result is None:
            return {"name": image.name, "error": image.error or "not scored"}
        summary = image.result.summary
        settings = {**summary["settings"], "cutoffs": scoring.cutoffs.model_dump()}
        recorded = {key: summary[key] for key in ("mpp", "model", "stains", "region")}
        return {"name": image.name, **scoring.to_json(), **recorded, "settings": settings}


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
        findings = case.findings()
        sections = {marker: Section(findings[marker], case.stains[marker]) for marker in findings}
        return cls(
            case, sections, decide(findings, case.ish, case.rules), datetime.now().astimezone()
        )

    @property
    def title(self) -> str:
        return self.case.name or "Unnamed case"

    @property
    def footer(self) -> str:
        return f"{NOTICE} napari-radhical {__version__}, {self.made:%Y-%m-%d %H:%M}."

    @property
    def her2_low(self) -> bool | None:
        score: Any = self.sections["her2"].finding.value
        return (
            None
            if score is None
            else self.case.ish != "positive" and is_her2_low(score, self.case.ish)
        )

    def conclusions(self) -> list[str]:
        ish = (
            [f"ISH is {self.case.ish}{'; HER2-low' if self.her2_low else ''}."]
            if self.case.ish
            else []
        )
        return self.decision.details() + ish

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "case": self.case.name,
            **self.decision.to_json(),
            "ish": self.case.ish,
            "her2_low": self.her2_low,
            "markers": {marker: section.to_json() for marker, section in self.sections.items()},
            "comment": self.case.comment,
            "version": __version__,
            "made": self.made.isoformat(timespec="seconds"),
            "notice": NOTICE,
        }
