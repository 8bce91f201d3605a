"""HER2 by ASCO/CAP 2018 and 2023, from the number of cells with each membrane pattern."""

from typing import Literal, NamedTuple

Her2Score = Literal["0", "1+", "2+", "3+"]
Her2Status = Literal["negative", "equivocal", "positive"]
Ish = Literal["positive", "negative"]
# Read literally, one cell would give 2+ or 0+. A minority pattern needs this many, and 2% or 1%.
FEWEST_IN_MINORITY = 10
FEWEST_IN_FOCUS = 20
_MANY_INTENSE = 500  # So many are no stray cells, even if they lie apart.


class MembraneCounts(NamedTuple):
    unstained: int
    faint_incomplete: int
    moderate_complete: int
    intense_complete: int
    intense_incomplete: int


class Her2Call(NamedTuple):
    score: Her2Score
    reason: str
    ultralow: bool = False  # 0+


def her2_call(counts: MembraneCounts, focus_cells: int | None = 0) -> Her2Call:
    """`focus_cells` are the intense, complete cells that lie in 3+ foci.

    With None only shares count, as they did for the results of releases before 0.4.
    """
    total = sum(counts)
    complete = counts.moderate_complete + counts.intense_complete
    stained = total - counts.unstained

    def over_a_tenth(cells: int) -> bool:
        return 10 * cells > total

    def is_minority(cells: int, percent: int) -> bool:
        return cells >= FEWEST_IN_MINORITY and 100 * cells >= percent * total

    if over_a_tenth(counts.intense_complete):
        return Her2Call("3+", "intense, complete membranes in over 10% of cells")
    if over_a_tenth(complete):
        return Her2Call("2+", "weak to moderate, complete membranes in over 10% of cells")
    if focus_cells:
        return Her2Call("2+", "unusual pattern: a 3+ focus in 10% of cells or less")
    is_many = focus_cells is not None and counts.intense_complete >= max(_MANY_INTENSE, total / 200)
    if is_many or is_minority(counts.intense_complete, 2):
        return Her2Call("2+", "unusual pattern: intense, complete membranes in 10% or less")
    if over_a_tenth(counts.intense_incomplete + complete):
        return Her2Call("2+", "unusual pattern: intense or complete membranes in over 10%")
    if over_a_tenth(stained):
        return Her2Call("1+", "faint, incomplete membranes in over 10% of cells")
    if is_minority(stained, 1):
        return Her2Call("0", "membrane stain in 10% of cells or less", ultralow=True)
    return Her2Call("0", "no membrane stain")


def her2_status(score: Her2Score, ish: Ish | None = None) -> Her2Status:
    """ISH settles a 2+."""
    if score == "2+":
        return ish or "equivocal"
    return "positive" if score == "3+" else "negative"


def is_her2_low(score: Her2Score, ish: Ish | None = None) -> bool | None:
    """Whether a tumour is 1+ or 2+, and not amplified. None while a 2+ waits for ISH."""
    if (score, ish) == ("2+", None):
        return None
    return score in ("1+", "2+") and ish != "positive"
