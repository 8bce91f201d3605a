"""The colour of each nucleus and of what surrounds it, read at about 0.5 µm per pixel."""

from dataclasses import dataclass

import numpy as np

from napari_radhical.cascade.levels import Cascade
from napari_radhical.cells.masks import Columns, RunLengthMasks
from napari_radhical.geometry import Indices
from napari_radhical.ihc.membranes import edge_radii_um, ray_angles
from napari_radhical.ihc.stains import DENSITY, Floats
from napari_radhical.slides.images import LazyImage
from napari_radhical.slides.sampling import is_pure_white

_SURROUND_RAYS = 16
_SURROUND_GAP_UM = np.array([1.5], np.float32)
_GAP_RAYS = 12
_GAP_SOUGHT_UM = np.array([3, 7, 12, 18], np.float32)


@dataclass(frozen=True)
class Sampler:
    """One scale of a slide, read along rays from the nuclei's centres."""

    image: LazyImage
    downsample: float
    slide_mpp: float

    @classmethod
    def of(cls, cascade: Cascade, mpp: float = 0.5) -> "Sampler":
        # On the cascade's own grid, whose chunks are decoded already.
        step = cascade.levels[-1].downsample * mpp / cascade.levels[-1].mpp
        return cls(cascade.slide.unreduced.at(step), step, cascade.slide.analysable_mpp())

    def ray_points(
        self, shapes: Columns, angles: Floats, beyond_um: Floats
    ) -> tuple[Indices, Indices]:
        """Rows and columns, by cell, ray and distance past the nucleus's edge."""
        radii = (edge_radii_um(shapes, angles)[..., None] + beyond_um).clip(min=0)
        radii /= self.slide_mpp * self.downsample
        y, x = (
            np.floor(
                (shapes[axis] / self.downsample).astype(np.float32)[:, None, None]
                + radii * direction[:, None]
            ).astype(np.int32)
            for axis, direction in (("y", np.sin(angles)), ("x", np.cos(angles)))
        )
        return y, x


def measure_nuclei(sampler: Sampler, masks: RunLengthMasks, shapes: Columns) -> Columns:
    """Mean densities in R, G and B against 255, so that other stain vectors need no new read."""
    names = ("nucleus_rgb_od", "surround_rgb_od", "clearest_rgb_od", "brightest_rgb_od")
    if not len(masks):
        return dict.fromkeys(names, np.empty((0, 3), np.float32)) | {
            "texture": np.empty(0, np.float32)
        }
    inside, texture = _inside(sampler, masks)

    y, x = sampler.ray_points(shapes, ray_angles(_SURROUND_RAYS), _SURROUND_GAP_UM)
    ring, on_slide = DENSITY[sampler.image.pixels(y, x)[:, :, 0]], sampler.image.bounds.holds(y, x)
    # The clearer half of the ring shows the background even where other nuclei crowd in.
    ranks = np.where(on_slide, ring[..., 2:], np.inf).argsort(1, kind="stable").argsort(1)
    is_clearer = 2 * ranks < on_slide.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        around = [(ring * part).sum(axis=1) / part.sum(axis=1) for part in (on_slide, is_clearer)]
    means = (mean.astype(np.float32) for mean in (inside, *around, _brightest(sampler, shapes)))
    return dict(zip(names, means, strict=True)) | {"texture": texture.round(4).astype(np.float32)}


def _brightest(sampler: Sampler, shapes: Columns) -> Floats:
    """The brightest of some points around each nucleus, which is usually a gap in the tissue.

    Pure white is passed over, as it may be a label's box, an unscanned area or the image's edge.
    """
    y, x = sampler.ray_points(shapes, ray_angles(_GAP_RAYS), _GAP_SOUGHT_UM)
    rgb = sampler.image.pixels(y, x).reshape(len(y), -1, 3)
    brightness = (rgb[..., 0].astype(np.int16) + rgb[..., 1] + rgb[..., 2]) * ~is_pure_white(rgb)
    return np.asarray(DENSITY[rgb[np.arange(len(rgb)), brightness.argmax(axis=1)]])


def _inside(sampler: Sampler, masks: RunLengthMasks) -> tuple[Floats, Floats]:
    """Mean densities, and the spread of red's. NaN for a nucleus too thin to hold a pixel."""
    runs = masks.resampled(1 / sampler.downsample, sampler.image.bounds)
    counts = np.bincount(runs.owner, runs.right - runs.left, len(masks)).astype(np.intp)
    starts, is_read = np.cumsum(counts) - counts, counts > 0
    red, green, blue = map(DENSITY.take, sampler.image.pixels(*runs.pixels()[1:]).T)

    means = np.full((len(masks), 4), np.nan, np.float32)
    sums = [np.add.reduceat(values, starts[is_read]) for values in (red, green, blue, red**2)]
    means[is_read] = np.column_stack(sums) / counts[is_read, None]
    return means[:, :3], np.sqrt((means[:, 3] - means[:, 0] ** 2).clip(min=0))
