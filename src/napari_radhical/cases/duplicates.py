"""One file that is given for two markers, or for two patients."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from napari_radhical.slides.annotations import union_of
from napari_radhical.slides.regions import Region


class Use(NamedTuple):
    """An image, as it is given for one marker or one patient."""

    owner: str
    fingerprint: str | None
    region: Region


def clashes(uses: Iterable[Use]) -> set[Use]:
    """Those whose tissue another owner has too. Outlines that lie apart, as of cores, do not."""
    by_content = defaultdict(list)
    for use in uses:
        if use.fingerprint:
            by_content[use.fingerprint].append(use)
    pairs = (pair for same in by_content.values() for pair in itertools.combinations(same, 2))
    return {
        use
        for first, second in pairs
        if first.owner != second.owner and _overlap(first.region, second.region)
        for use in (first, second)
    }


def _overlap(first: Region, second: Region) -> bool:
    if not (first.include and second.include):
        return True
    one, other = (union_of(region.include) for region in (first, second))
    return bool(one.intersects(other) and (one & other).area > min(one.area, other.area) / 2)
