"""Drawn tissue with known nuclei, for trying the product without a slide, and for tests."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_radhical.slides.images import Rgb
from napari_radhical.slides.slide import Slide

Floats = NDArray[np.float32]
_HAEMATOXYLIN, _EOSIN, _DAB = (0.65, 0.70, 0.29), (0.15, 0.88, 0.42), (0.27, 0.57, 0.78)
_WHITE = 244
_SPACING_UM = 12.5
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel.


@dataclass(frozen=True)
class Stain:
    """How drawn tissue is stained: H&E, or IHC if `ihc` is set.

    The `_od` fields are optical densities of DAB, in the `stained_share` of the tumour cells.
    """

    ihc: bool = False
    stained_share: float = 0.0
    nuclear_od: tuple[float, float] = (0.0, 0.0)
    cytoplasm_od: float = 0.0
    membrane_od: float = 0.0
    membrane_share: float = 1.0  # of each stained cell's outline


@dataclass(frozen=True)
class Tissue:
    rgb: Rgb
    labels: NDArray[np.int32]
    stained: NDArray[np.bool_]  # per nucleus, in the order of the ids
    tumour: NDArray[np.bool_]
    mpp: float

    def tumour_outlines(self) -> list[NDArray[np.int32]]:
        contours, _ = cv2.findContours(
            self.tumour.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        return [
            np.asarray(cv2.approxPolyDP(c, 3, True), np.int32)[:, 0]
            for c in contours
            if cv2.contourArea(c) > 2000
        ]

    def as_slide(self, name: str = "Synthetic tissue") -> Slide:
        return Slide.from_array(self.rgb, self.mpp, name)


def draw_tissue(
    size_um: tuple[float, float],
    stain: Stain | None = None,
    mpp: float = 0.25,
    seed: int = 0,
    all_tumour: bool = False,
) -> Tissue:
    """Draw an oval section with nests of round tumour cells in stroma.

    With `all_tumour`, tumour fills the whole image.
    """
    stain, random = stain or Stain(), np.random.default_rng(seed)
    shape = round(size_um[0] / mpp), round(size_um[1] / mpp)

    def noise(grain_um: float, across_um: float | None = None) -> Floats:
        rows, columns = size_um[0] / grain_um, size_um[1] / (across_um or grain_um)
        coarse = random.standard_normal((int(rows) + 2, int(columns) + 2), np.float32)
        return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC))

    down, across = (np.linspace(-1, 1, size, dtype=np.float32) for size in shape)
    section = (down[:, None] ** 2 + across**2 + 0.08 * noise(90) < 0.85) | all_tumour
    tumour = section & ((noise(110) > -0.3) | all_tumour)
    labels, cytoplasm_dab, membrane_dab, nuclear_dab = _draw_cells(
        section, tumour, stain, mpp, random
    )

    def soft(image: NDArray[np.generic], sigma_um: float = 0.3) -> Floats:
        return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_um / mpp))

    nucleus, grain = soft(labels > 0), 1 + 0.16 * noise(1.0)
    body = soft(section, 1) * (1 - 0.8 * nucleus)
    body *= np.where(tumour, 0.8 * grain, 1 + 0.35 * noise(1.6, 14)).clip(min=0)
    haematoxylin = nucleus * grain * (0.42 if stain.ihc else 0.8) + 0.07 * body
    dab = soft(nuclear_dab[labels]) * grain + soft(cytoplasm_dab, 0.8) * body + soft(membrane_dab)
    second, vector = (dab, _DAB) if stain.ihc else (0.3 * body, _EOSIN)
    amounts = np.dstack([haematoxylin, second]).astype(np.float32)
    density = cv2.transform(amounts, np.array([_HAEMATOXYLIN, vector]).T * -np.log(10))
    rgb = cv2.convertScaleAbs(cv2.exp(density), alpha=_WHITE)
    return Tissue(np.asarray(rgb), labels, nuclear_dab[1:] > 0, tumour, mpp)


def _draw_cells(
    section: NDArray[np.bool_],
    tumour: NDArray[np.bool_],
    stain: Stain,
    mpp: float,
    random: np.random.Generator,
) -> tuple[NDArray[np.int32], Floats, Floats, Floats]:
    """Labels, DAB in cytoplasm and in membranes, and DAB by nucleus id."""
    labels = np.zeros(section.shape, np.int32)
    cytoplasm, membranes = np.zeros((2, *section.shape), np.float32)
    nuclear = [0.0]
    step = _SPACING_UM / mpp

    def fine(*values_px: float) -> tuple[int, ...]:
        return tuple(round(value * 2**_SHIFT) for value in values_px)

    for row, grid_y in enumerate(np.arange(step / 2, len(section) - step / 3, step * 0.9)):
        for grid_x in np.arange(step * (1 + row % 2) / 2, section.shape[1] - step / 3, step):
            y, x = np.array([grid_y, grid_x]) + random.uniform(-0.1, 0.1, 2) * step
            is_tumour = tumour[int(y), int(x)]
            if not section[int(y), int(x)] or (not is_tumour and random.random() > 0.16):
                continue
            radii_um = random.uniform((3.2, 2.6), (4.6, 3.4)) if is_tumour else np.array([4.6, 1.7])
            tilt = random.uniform(0, 180) if is_tumour else random.normal(0, 12)
            centre, radii = fine(x, y), fine(*radii_um / mpp)
            cv2.ellipse(labels, centre, radii, tilt, 0, 360, (len(nuclear),), -1, shift=_SHIFT)
            is_stained = is_tumour and random.random() < stain.stained_share
            nuclear.append(random.uniform(*stain.nuclear_od) * is_stained)
            if is_stained:
                cell, arc = fine(step * 0.5, step * 0.47), 360 * stain.membrane_share
                line_px = max(1, round(0.9 / mpp))
                cv2.ellipse(
                    cytoplasm, centre, cell, 0, 0, 360, (stain.cytoplasm_od,), -1, shift=_SHIFT
                )
                cv2.ellipse(
                    membranes, centre, cell, 0, 0, arc, (stain.membrane_od,), line_px, shift=_SHIFT
                )
    return labels, cytoplasm, membranes, np.array(nuclear, np.float32)
