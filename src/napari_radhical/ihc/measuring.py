"""The colour of each nucleus and of what surrounds it, read at about 0.5 µm per pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.levels import Cascade
from napari_radhical.cascade.outlines import Columns, Outlines
from napari_radhical.geometry import expand_ranges
from napari_radhical.ihc.stains import DENSITY, Floats
from napari_radhical.slides.images import LazyImage, Rgb

_MEASURING_MPP = 0.5
_SURROUND_RAYS = 16
_SURROUND_GAP_UM = 1.5


@dataclass(frozen=True)
class Sampler:
    """Reads the slide along rays from the nuclei's centres."""

    image: LazyImage
    downsample: float
    slide_mpp: float

    @classmethod
    def of(cls, cascade: Cascade) -> "Sampler":
        # One of the cascade's own levels, whose chunks are decoded already.
        level = min(cascade.levels, key=lambda level: abs(level.mpp - _MEASURING_MPP))
        return cls(level.image, level.downsample, cascade.slide.analysable_mpp())

    def along_rays(
        self, shapes: Columns, ray_count: int, beyond_um: Floats
    ) -> tuple[Rgb, NDArray[np.bool_]]:
        """Colours at (cell, ray, distance past the nucleus's edge), and which are on the slide."""
        angles = ray_angles(ray_count)
        radii = (edge_radii_um(shapes, angles)[..., None] + beyond_um).clip(min=0)
        radii /= self.slide_mpp * self.downsample
        y, x = (
            np.floor(
                (shapes[axis] / self.downsample).astype(np.float32)[:, None, None]
                + radii * direction(angles)[:, None]
            ).astype(np.int32)
            for axis, direction in (("y", np.sin), ("x", np.cos))
        )
        colours = self.image.patches(y.ravel(), x.ravel(), 1).reshape(*y.shape, 3)
        return colours, self.image.bounds.holds(y, x)


def ray_angles(count: int) -> Floats:
    return np.linspace(0, 2 * np.pi, count, endpoint=False, dtype=np.float32)


def edge_radii_um(shapes: Columns, angles: Floats) -> Floats:
    """(cells, rays): from the centre to the edge of the ellipse that fits each nucleus."""
    long, short, tilt = (
        shapes[name].astype(np.float32)[:, None] for name in ("length_um", "width_um", "angle_deg")
    )
    turned = angles - np.radians(tilt)
    radii: Floats = 0.5 * long * short / np.hypot(short * np.cos(turned), long * np.sin(turned))
    return radii


def measure_nuclei(sampler: Sampler, outlines: Outlines, shapes: Columns) -> Columns:
    """Mean densities in R, G and B against 255, so that other stain vectors need no new read."""
    if not len(outlines):
        return dict.fromkeys(("nucleus_rgb_od", "surround_rgb_od"), np.empty((0, 3), np.float32))
    runs = outlines.resampled(1 / sampler.downsample, sampler.image.bounds)
    lengths = runs.right - runs.left
    owner = np.repeat(runs.owner, lengths)
    colours = sampler.image.patches(
        np.repeat(runs.y, lengths), expand_ranges(runs.left, lengths), 1
    )
    sums = [np.bincount(owner, DENSITY[colours[:, c]], len(outlines)) for c in range(3)]
    with np.errstate(invalid="ignore"):
        nucleus = np.stack(sums, axis=1) / np.bincount(owner, minlength=len(outlines))[:, None]
    return {
        "nucleus_rgb_od": nucleus.astype(np.float32),
        "surround_rgb_od": _surround(sampler, shapes),
    }


def _surround(sampler: Sampler, shapes: Columns) -> Floats:
    """The clearer half of a ring around each nucleus; the other half may be neighbouring nuclei."""
    gap = np.array([_SURROUND_GAP_UM], np.float32)
    colours, on_slide = (a[:, :, 0] for a in sampler.along_rays(shapes, _SURROUND_RAYS, gap))
    density = DENSITY[colours]
    order = np.argsort(np.where(on_slide, density[..., 2], np.inf), axis=1, kind="stable")
    counts = (on_slide.sum(axis=1) + 1) // 2
    is_clearer = (order.argsort(axis=1) < counts[:, None])[..., None]
    mean: Floats = (density * is_clearer).sum(axis=1) / np.maximum(counts, 1).astype(np.float32)[
        :, None
    ]
    return mean
