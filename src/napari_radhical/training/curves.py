"""The RADHicaL paper's Figure 5: what each level keeps and computes as its threshold rises."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_radhical.cascade.routing import CERTAIN
from napari_radhical.files import replacing
from napari_radhical.settings import Thresholds

THRESHOLDS = np.arange(CERTAIN + 1) / CERTAIN
TPR_COLOUR, SHARE_COLOUR = "#3c8cff", "#00a86b"


class Curves(NamedTuple):
    """For one level, the share of pixels that it does not reject at each of `THRESHOLDS`."""

    mpp: float
    true_positive_rate: NDArray[np.float64]  # among the marked nuclei's pixels
    share_kept: NDArray[np.float64]  # among all pixels

    @classmethod
    def of(cls, mpp: float, histograms: NDArray[np.int64]) -> "Curves":
        kept = histograms[:, ::-1].cumsum(axis=1)[:, ::-1]
        return cls(mpp, *(kept / kept[:, :1].clip(min=1)))


def slider_positions(thresholds: Thresholds, level: int, is_last: bool) -> dict[str, float]:
    """A level's thresholds by their sliders' titles. The curves are drawn against the first."""
    if is_last:
        return {"Nucleus above": thresholds.final}
    gate = thresholds.gates[level]
    return {"Empty below": gate.reject, "Nucleus above": gate.accept}


def draw_curves(levels: Sequence[Curves], thresholds: Thresholds, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((3.2 * len(levels), 3.4), dpi=110, layout="constrained")
    axes = figure.subplots(1, len(levels), sharey=True, squeeze=False)[0]
    for level, (curves, plot) in enumerate(zip(levels, axes, strict=True)):
        plot.plot(THRESHOLDS, curves.true_positive_rate, TPR_COLOUR, label="True positive rate")
        plot.plot(
            THRESHOLDS, curves.share_kept, SHARE_COLOUR, label="Share computed (not rejected)"
        )
        positions = slider_positions(thresholds, level, level == len(levels) - 1)
        for name, value in positions.items():
            plot.axvline(
                value, color="#404040", ls="--" if name == "Empty below" else ":", label=name
            )
        plot.set(title=f"Level {level + 1}, {curves.mpp:g} µm", xlabel="Threshold", ylim=(0, 1.02))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    with replacing(path) as scratch:
        figure.savefig(scratch)
