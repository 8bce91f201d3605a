"""How well found nuclei match marked ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.integer]


class Agreement(NamedTuple):
    pq: float  # panoptic quality; it needs every nucleus to be marked
    nucleus_f: float  # the paper's F-score: each marked nucleus against its best match
    found: int


def agreement(marked: Labels, found: Labels) -> Agreement:
    """Both are label images, and `marked` has at least one nucleus."""
    marked_px, found_px = np.bincount(marked.ravel()), np.bincount(found.ravel())
    both = (marked > 0) & (found > 0)
    pairs, shared_px = np.unique(
        marked[both].astype(np.int64) * len(found_px) + found[both], return_counts=True
    )
    marked_id, found_id = np.divmod(pairs, len(found_px))
    summed_px = marked_px[marked_id] + found_px[found_id]
    iou = shared_px / (summed_px - shared_px)
    marked_count, found_count = np.count_nonzero(marked_px[1:]), np.count_nonzero(found_px[1:])

    by_overlap = np.lexsort((-shared_px, marked_id))
    best = by_overlap[np.unique(marked_id[by_overlap], return_index=True)[1]]
    return Agreement(
        pq=float(2 * iou[iou > 0.5].sum() / (marked_count + found_count)),
        nucleus_f=float((2 * shared_px[best] / summed_px[best]).sum() / marked_count),
        found=int(found_count),
    )
