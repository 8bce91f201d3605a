"""How well found nuclei match marked ones: as outlines, as classes, and as points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

Labels = NDArray[np.integer]
Points = NDArray[np.float64]


class Agreement(NamedTuple):
    """How well the found nuclei of one image match the marked, ground-truth ones."""

    # The RADHicaL paper's measures: each marked nucleus against the found one overlapping it most.
    detection: float  # the share that are at least half covered
    nucleus_f: float
    nucleus_tpr: float
    nucleus_ppv: float
    # These need every nucleus to be marked. A match is an IoU above a half.
    f1: float
    pq: float  # panoptic quality
    aji: float  # aggregated Jaccard index
    dice: float
    found: int


class Tally(NamedTuple):
    """How many pixels, objects or points were marked, were found, and matched between the two."""

    matched: int = 0
    marked: int = 0
    found: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    @property
    def f1(self) -> float | None:
        """The F1 score, which for pixels is called Dice. None if nothing was marked or found."""
        return 2 * self.matched / (self.marked + self.found) if self.marked + self.found else None

    def scores(self) -> dict[str, float | None]:
        return {
            "precision": self.matched / self.found if self.found else None,
            "recall": self.matched / self.marked if self.marked else None,
            "dice": self.f1,
        }


def agreement(marked: Labels, found: Labels) -> Agreement:
    """Compare two label images. `marked` must have at least one nucleus."""
    marked_px, found_px = np.bincount(marked.ravel()), np.bincount(found.ravel())
    marked_px[0] = found_px[0] = 0
    both = (marked > 0) & (found > 0)
    pairs, shared_px = np.unique(
        marked[both].astype(np.int64) * len(found_px) + found[both], return_counts=True
    )
    marked_id, found_id = np.divmod(pairs, len(found_px))
    own_px, other_px = marked_px[marked_id], found_px[found_id]
    iou = shared_px / (own_px + other_px - shared_px)
    marked_count, found_count = np.count_nonzero(marked_px), np.count_nonzero(found_px)

    def best_by(measure: NDArray[np.number]) -> NDArray[np.intp]:
        order = np.lexsort((-measure, marked_id))
        return order[np.unique(marked_id[order], return_index=True)[1]]

    most, closest = best_by(shared_px), best_by(iou)
    hit, own, other = shared_px[most], own_px[most], other_px[most]
    unclaimed_px = np.delete(found_px, found_id[closest]).sum()
    union_px = marked_px.sum() + (other_px - shared_px)[closest].sum() + unclaimed_px
    per_nucleus = (2 * hit >= own, 2 * hit / (own + other), hit / own, hit / other)
    detection, f_score, tpr, ppv = (float(values.sum() / marked_count) for values in per_nucleus)
    return Agreement(
        *(detection, f_score, tpr, ppv),
        f1=float(2 * (iou > 0.5).sum() / (marked_count + found_count)),
        pq=float(2 * iou[iou > 0.5].sum() / (marked_count + found_count)),
        aji=float(shared_px[closest].sum() / union_px),
        dice=float(2 * shared_px.sum() / (marked_px.sum() + found_px.sum())),
        found=int(found_count),
    )


def tally_pixels(marked: NDArray[np.bool_], found: NDArray[np.bool_]) -> Tally:
    return Tally(*(int(np.count_nonzero(mask)) for mask in (marked & found, marked, found)))


def tally_objects(marked: Labels, found: Labels) -> Tally:
    counts = [int(np.count_nonzero(np.bincount(labels.ravel())[1:])) for labels in (marked, found)]
    return Tally(round(agreement(marked, found).f1 * sum(counts) / 2) if counts[0] else 0, *counts)


def tally_points(marked: Points, found: Points, radius_px: float) -> Tally:
    """Match points one to one within `radius_px`, making as many pairs as possible."""
    if not (len(marked) and len(found)):
        return Tally(0, len(marked), len(found))
    near = KDTree(marked).sparse_distance_matrix(KDTree(found), radius_px, output_type="ndarray")
    edges = near["i"].astype(np.int32), near["j"].astype(np.int32)
    graph = coo_array((np.ones(len(near)), edges), shape=(len(marked), len(found))).tocsr()
    return Tally(int((maximum_bipartite_matching(graph) >= 0).sum()), len(marked), len(found))
