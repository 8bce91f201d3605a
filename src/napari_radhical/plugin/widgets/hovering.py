"""What to say about the cell under the pointer."""

import math
from typing import Any

from napari_radhical.cell_types.calls import CellTypes
from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.geometry import Box
from napari_radhical.ihc.palette import grade_colours
from napari_radhical.ihc.scoring import AS_MEASURED, LEFT_OUT, Scoring
from napari_radhical.plugin.controllers.live import Live
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.quality.reasons import REASON_TEXTS

_MEASUREMENTS = {
    "dab_od": "stain {:.2f}",
    "surround_dab_od": "around {:.2f}",
    "haematoxylin_od": "haematoxylin {:.2f}",
    "membrane_dab_od": "membrane stain {:.2f}",
    "completeness": "{:.0%} complete",
}


def describe_cell_at(state: SlideState, live: Live, world: Any) -> str:
    y, x = map(math.floor, state.to_pixels(world))
    frame, score = live.frame, state.score
    if live.scoring and frame and frame.ids is not None:
        row, column = y // frame.downsample - frame.box.top, x // frame.downsample - frame.box.left
        if (
            0 <= row < frame.ids.shape[0]
            and 0 <= column < frame.ids.shape[1]
            and frame.ids[row, column]
        ):
            return _describe(live.scoring, int(frame.ids[row, column]) - 1, "Preview")
    elif score is not None and score.scoring and (cell := score.nuclei.ids(Box.pixel(y, x)).item()):
        spoilt_by = REASON_TEXTS[score.quality.reasons[cell - 1]]
        return _describe(score.scoring, cell - 1, f"Cell {cell}", score.types, spoilt_by)
    return "Point at a cell to see why it has its grade."


def _describe(
    scoring: Scoring, row: int, name: str, types: CellTypes | None = None, spoilt_by: str = ""
) -> str:
    grade, _ = grade_colours(scoring.marker).get(int(scoring.grades[row]), ("not counted", ""))
    measured = scoring.grader.measurements(scoring.cutoffs, slice(row, row + 1))
    figures = ", ".join(_MEASUREMENTS[key].format(values[0]) for key, values in measured.items())
    kind = f", {CELL_TYPES[types.codes[row]]} {types.probability[row]:.0%}" if types else ""
    title = f"{name}: {grade}{kind}, {scoring.columns['area_um2'][row]:.0f} µm²"
    return f"{title}\nWhy: {_reason(scoring, row, types, spoilt_by)}.\n{figures}"


def _reason(scoring: Scoring, row: int, types: CellTypes | None, spoilt_by: str) -> str:
    verdict = AS_MEASURED if scoring.verdicts is None else scoring.verdicts[row]
    if not scoring.counted[row]:
        return "it is outside the outlines"
    if spoilt_by:
        return f"its area is unusable ({spoilt_by})"
    if verdict == LEFT_OUT:
        is_tumour = types is not None and types.is_tumour[row]
        return "it was excluded" if is_tumour else "it is not taken for tumour"
    if verdict != AS_MEASURED:
        return "it was graded by hand"
    return scoring.grader.reason(scoring.cutoffs, row)
