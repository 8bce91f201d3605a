"""Reads OME-Zarr 0.4 and 0.5, also in the layout that bioformats2raw writes."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_radhical.geometry import Box
from napari_radhical.slides.arrays import ArrayLevel
from napari_radhical.slides.formats import name_without_suffixes
from napari_radhical.slides.pixel_size import UM_PER_UNIT, plausible_mpp
from napari_radhical.slides.slide import NOT_RGB, SEVERAL_PLANES, SEVERAL_SCANS, Slide
from napari_radhical.slides.stored import Samples, as_pyramid

_AXES_BEFORE_0_3 = [{"name": name} for name in "tczyx"]


class ZarrLevel(ArrayLevel):
    def samples(self, cell: Box) -> Samples | None:
        """None for a chunk of nothing but the fill value, which is how Zarr reads an absent one."""
        samples = super().samples(cell)
        return None if np.all(samples == (self._array.fill_value or 0)) else samples


def open_zarr(path: Path) -> Slide:
    root = zarr.open_group(path, mode="r")
    images = (
        [root] if _multiscale(root) else [g for _, g in sorted(root.groups()) if _multiscale(g)]
    )
    if not images:
        raise ValueError("it holds no OME-Zarr image")
    multiscale, arrays = _multiscale(images[0]), _arrays(images[0])
    axes = [
        a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", _AXES_BEFORE_0_3)
    ]
    letters = "".join("c" if a.get("type") == "channel" else a["name"][0].lower() for a in axes)
    sizes = dict(zip(letters, arrays[0].shape, strict=True))
    is_rgb, is_deep = sizes.get("c") == 3, arrays[0].dtype != np.uint8
    reasons = {
        SEVERAL_PLANES: any(
            size > (3 if a == "c" else 1) for a, size in sizes.items() if a not in "yx"
        ),
        NOT_RGB: not is_rgb,
        SEVERAL_SCANS: any(3 * _arrays(other)[0].size > arrays[0].size for other in images[1:]),
    }
    kind = ZarrLevel if is_rgb and not reasons[SEVERAL_PLANES] else ArrayLevel
    return Slide(
        name=name_without_suffixes(path),
        levels=tuple(as_pyramid([kind(array, letters) for array in arrays], is_deep)),
        mpp=_mpp(multiscale, axes, letters),
        format="ome-zarr",
        path=path,
        view_only_because=next((reason for reason, holds in reasons.items() if holds), None),
        has_gaps=True,
    )


def _multiscale(group: zarr.Group) -> Any:
    attributes: Any = group.attrs.asdict()
    return next(iter(attributes.get("ome", attributes).get("multiscales", ())), None)


def _arrays(group: zarr.Group) -> list[Any]:
    return [group[dataset["path"]] for dataset in _multiscale(group)["datasets"]]


def _mpp(multiscale: Any, axes: list[dict[str, str]], letters: str) -> float | None:
    """The µm per pixel of the finest level, or None if its scale or unit is not given."""
    owners = (multiscale, multiscale["datasets"][0])
    steps = [step for owner in owners for step in owner.get("coordinateTransformations", ())]
    scales = [step["scale"] for step in steps if "scale" in step]
    sizes_um = [
        math.prod(scale[at] for scale in scales) * UM_PER_UNIT.get(axes[at].get("unit", ""), 0)
        for at in map(letters.index, "xy")
    ]
    return plausible_mpp(*sizes_um, is_stated=True) if scales else None
