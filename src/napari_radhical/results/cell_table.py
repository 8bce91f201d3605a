"""A result's cells as the table that users get."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from napari_radhical.cell_types.calls import TYPE_COLUMNS, CellTypes
from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.ihc.scoring import Scoring
from napari_radhical.quality.lattice import Codes, Mask
from napari_radhical.quality.names import STAIN_PATTERNS
from napari_radhical.quality.reasons import REASONS
from napari_radhical.results.nuclei import Nuclei
from napari_radhical.results.record import Provenance
from napari_radhical.results.tables import to_arrow, to_names, to_table
from napari_radhical.spreadsheets import inert


class CellColumns(NamedTuple):
    nuclei: Nuclei
    shown: Mask  # per row of `nuclei`
    provenance: Provenance
    for_spreadsheets: bool

    def table(
        self, scoring: Scoring | None, types: CellTypes | None, reasons: Codes | None
    ) -> pa.Table:
        stored, shown = self.nuclei.store.columns, self.shown
        names = [name for name in stored if stored[name].ndim == 1 and name not in TYPE_COLUMNS]
        columns = {name: _widened(self.nuclei[name]) for name in names}
        if scoring:
            measured = scoring.grader.measurements(scoring.cutoffs)
            columns |= {name: values.round(4) for name, values in measured.items()}
        table = self._with_names(to_table({n: values[shown] for n, values in columns.items()}))
        if scoring:
            classes = to_names(scoring.grades[shown], scoring.class_names())
            table = table.add_column(4, "class", classes)
        if types:
            table = table.append_column("type", to_names(types.codes[shown], list(CELL_TYPES)))
            probability = to_arrow(types.probability[shown].round(3))
            table = table.append_column("type_probability", probability)
        if reasons is not None:
            table = table.append_column("unusable", to_names(reasons[shown], list(REASONS)))
        return table

    def _with_names(self, table: pa.Table) -> pa.Table:
        """In place of the codes that are stored."""
        coded = {
            "imported_class": self.provenance.imported_classes or (),
            "network_class": ("", *(self.provenance.network_classes or ())[1:]),
            "network_intensity": ("", "faint", "intense"),
            "stain_pattern": STAIN_PATTERNS,
        }
        for column, names in ((c, names) for c, names in coded.items() if c in self.nuclei):
            safe = [str(inert(name)) if self.for_spreadsheets else name for name in names]
            texts = to_names(self.nuclei[column][self.shown], safe)
            table = table.drop_columns(column).append_column(column, texts)
        return table


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    """Few programs read half precision."""
    return values.astype(np.float32).round(3) if values.dtype == np.float16 else values
