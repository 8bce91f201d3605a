"""Each cell's type, from the model's probabilities and what people have said."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cell_types.adaptation import Cells, TypeCorrection
from napari_radhical.cell_types.names import (
    CELL_TYPES,
    FEATURE_COLUMNS,
    PROBABILITY_COLUMNS,
    TUMOUR,
)

TYPE_COLUMNS = (*PROBABILITY_COLUMNS, *FEATURE_COLUMNS)
IMMUNE, STROMA = CELL_TYPES.index("immune"), CELL_TYPES.index("stroma")


class CellTypes(NamedTuple):
    codes: NDArray[np.uint8]  # per cell, its type's place in `CELL_TYPES`
    probability: NDArray[np.float32]  # of that type
    otherwise: NDArray[np.uint8]  # the likelier of the two types that are not tumour

    @classmethod
    def of(cls, cells: Cells, correction: TypeCorrection | None = None) -> "CellTypes":
        """The likeliest type of each cell."""
        columns = correction.apply(cells) if correction else cells
        by_type = [columns[name] for name in PROBABILITY_COLUMNS]
        otherwise = np.where(by_type[IMMUNE] > by_type[STROMA], np.uint8(IMMUNE), np.uint8(STROMA))
        rival = np.maximum(by_type[IMMUNE], by_type[STROMA])
        codes = np.where(rival > by_type[TUMOUR], otherwise, np.uint8(TUMOUR))
        return cls(codes, np.maximum(rival, by_type[TUMOUR]), otherwise)

    @property
    def is_tumour(self) -> NDArray[np.bool_]:
        return np.asarray(self.codes == TUMOUR)

    def joined(self, later: "CellTypes") -> "CellTypes":
        return CellTypes(
            **{n: np.append(getattr(self, n), getattr(later, n)) for n in self._fields}
        )

    def with_verdicts(self, tumour: NDArray[np.intp], other: NDArray[np.intp]) -> "CellTypes":
        """With a person's word on these rows, which is taken as certain."""
        codes, probability = self.codes.copy(), self.probability.copy()
        codes[tumour], codes[other] = TUMOUR, self.otherwise[other]
        probability[tumour] = probability[other] = 1
        return self._replace(codes=codes, probability=probability)
