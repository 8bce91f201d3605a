"""A result's summary, and its stored form, summary.json."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.cell_types.tumour_map import Composition
from napari_radhical.clinical.assessment import Assessment
from napari_radhical.clinical.markers import as_marker
from napari_radhical.clinical.withholding import Unusable
from napari_radhical.geometry import Box
from napari_radhical.ihc.hotspots import Hotspot
from napari_radhical.ihc.settings import ScoreSettings, Stains
from napari_radhical.results.record import Inputs, Provenance
from napari_radhical.slides.records import SlideRecord
from napari_radhical.slides.regions import as_region

FORMAT_VERSION = 4
SUMMARY_FILE = "summary.json"


class _ReadOnlyDict(dict[str, Any]):
    """A real dict, so that `json` and pandas take it. Its copies are plain ones."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("A summary cannot be changed. Change a copy: dict(summary).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(_ReadOnlyDict):
    """What a result found. It is also a read-only dict of the fields of summary.json.

    Attributes
    ----------
    cells : int
        The number of nuclei in the region, after corrections.
    assessment : Assessment or None
        The counts, the status and the flags, if the result is a score.
    inputs : Inputs
        The slide, region and settings that it was made from.

    Examples
    --------
    >>> summary = score("slide.svs", "ki67", all_cells=True).summary
    >>> summary["cells"] == summary.cells and summary["status"] == summary.assessment.status
    True
    """

    inputs: Inputs
    provenance: Provenance
    store: str  # the name of the folder that holds the nuclei
    cells: int
    corrections: int
    corrections_sha256: str | None
    unread: tuple[Box, ...]
    unread_mm2: float
    stains: Stains | None  # those that were used, whether given or estimated
    assessment: Assessment | None
    hotspots: tuple[Hotspot, ...]
    foci: tuple[Hotspot, ...]
    type_counts: tuple[int, ...] | None  # in the order of `CELL_TYPES`
    composition: Composition | None
    unusable: Unusable

    def __post_init__(self) -> None:
        dict.update(self, self._stored_fields())

    @property
    def complete(self) -> bool:
        """Whether all of the region could be read."""
        return not self.unread

    @property
    def seconds(self) -> float:
        return self.provenance.seconds or 0.0

    def scores(self) -> dict[str, Any]:
        """The fields of summary.json that hold the marker's counts, status and hotspots."""
        if self.assessment is None:
            return {}
        fields = self.assessment.to_json()
        if self.assessment.marker.has_hotspots:
            fields["hotspots"] = [spot.to_json() for spot in self.hotspots]
        if self.assessment.marker.is_membranous:
            fields["her2_foci"] = [focus.to_json() for focus in self.foci]
        return fields

    def to_text(self) -> str:
        """Indented, but for the region, which would take a line for each coordinate."""
        rest = json.dumps(
            {k: v for k, v in self.items() if k != "region"}, indent=2, allow_nan=False
        )
        region = self.inputs.region.geojson if self.inputs.region.has_outlines else "null"
        return f'{rest[:-2]},\n  "region": {region}\n}}\n'

    def _stored_fields(self) -> dict[str, Any]:
        inputs = self.inputs
        settings = inputs.settings if inputs.marker else inputs.settings.for_nuclei()
        fields = {
            "format_version": FORMAT_VERSION,
            "cells": self.cells,
            "corrections": self.corrections,
            "mpp": inputs.slide.mpp,
            "complete": self.complete,
            "unread": [box._asdict() for box in self.unread],
            "unread_mm2": self.unread_mm2,
            "unusable": self.unusable.to_json(),
            **self.scores(),
            "types": self.type_counts and dict(zip(CELL_TYPES, self.type_counts, strict=True)),
            **(self.composition._asdict() if self.composition else {}),
            "seconds": None,
            **self.provenance.model_dump(mode="json", exclude_none=True),
            "slide": inputs.slide.to_json(),
            "settings": settings.model_dump(mode="json"),
            "store": self.store,
            "corrections_sha256": self.corrections_sha256,
            "region": inputs.region.to_geojson() if inputs.region.has_outlines else None,
        }
        if self.stains:
            fields |= {"all_cells": inputs.all_cells, "stains": self.stains.model_dump(mode="json")}
        return fields


def parse_record(fields: Mapping[str, Any]) -> tuple[Inputs, Provenance, Stains | None]:
    """From the fields of a summary.json of any version. Its counts follow from the nuclei."""
    fields = {"is_unchecked": fields["format_version"] < 4, **fields}
    provenance = Provenance(**{n: fields[n] for n in Provenance.model_fields if n in fields})
    is_score, is_imported = "marker" in fields, provenance.imported_classes is not None
    inputs = Inputs(
        slide=SlideRecord.from_json(fields["slide"], fields["mpp"]),
        settings=ScoreSettings(**{"type_model": None} | fields["settings"]),
        marker=as_marker(fields["marker"]) if is_score else None,
        region=as_region(dict(fields["region"]) if fields["region"] else None),
        all_cells=fields.get("all_cells", False),
        detections_sha256=provenance.model.sha256 if is_imported else None,
    )
    return inputs, provenance, Stains(**fields["stains"]) if is_score else None
