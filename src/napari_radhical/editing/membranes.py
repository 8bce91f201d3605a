"""Painting HER2 membranes, as edits of the cells that they belong to."""

import numpy as np
from numpy.typing import NDArray

from napari_radhical.corrections.edits import Edit
from napari_radhical.editing.editor import Editor
from napari_radhical.geometry import Box
from napari_radhical.ihc.grading import MOST_BACKGROUND_RIDGE_OD
from napari_radhical.ihc.membranes import (
    BEYOND_NUCLEUS_UM,
    RADIUS_STEPS_PER_UM,
    RIDGE_STEPS_PER_OD,
    SECTORS,
    edge_radii_um,
    membrane_lines,
    ray_angles,
)
from napari_radhical.ihc.stains import DENSITY, unmix

_CELL_REACH_UM = 25


def paint_membranes(
    editor: Editor, window: Box, added: NDArray[np.bool_], erased: NDArray[np.bool_]
) -> Edit | None:
    """A sector under new paint is stained as darkly as the slide is there; an erased one is not."""
    result, cells = editor.result, editor.result.nuclei
    if not (added.any() or erased.any()) or result.scoring is None or result.stains is None:
        return None
    y, x = (at.astype(np.int32) for at in np.nonzero(added | erased))
    rows = cells.rows_near(
        Box.around(y + window.top, x + window.left).grown(round(_CELL_REACH_UM / cells.mpp))
    )
    rows = rows[result.in_region[rows]]
    shapes, angles = {name: cells[name][rows] for name in cells}, ray_angles(SECTORS)
    radii_um = edge_radii_um(shapes, angles)[..., None] + BEYOND_NUCLEUS_UM
    ray_y, ray_x = (
        shapes[axis][:, None, None] + radii_um / cells.mpp * turn[:, None]
        for axis, turn in (("y", np.sin(angles)), ("x", np.cos(angles)))
    )

    def under(
        mask: NDArray[np.bool_], y: NDArray[np.floating], x: NDArray[np.floating]
    ) -> NDArray[np.bool_]:
        down, across = y.astype(np.int32), x.astype(np.int32)
        inside = window.holds(down, across)
        return np.asarray(
            inside & mask[(down - window.top) * inside, (across - window.left) * inside]
        )

    crossed = under(added, ray_y, ray_x)
    crest = membrane_lines(shapes, np.arange(len(rows)), cells.mpp)[:, :, 1]
    is_added = np.asarray(crossed.any(axis=2))
    is_erased = under(erased, crest[..., 1], crest[..., 0])
    edits = []
    for index in np.flatnonzero((is_added | is_erased).any(axis=1)):
        ridges, radii = shapes["ridges"][index] * ~is_erased[index], shapes["radii"][index].copy()
        colour = shapes["membrane_rgb_od"][index]
        if len(sectors := np.flatnonzero(is_added[index])):
            points = [at[index, sectors].astype(np.int32) for at in (ray_y, ray_x)]
            density = DENSITY[editor.job.cascade.slide.levels[0].pixels(*points)]
            dab = np.where(crossed[index, sectors], unmix(density, result.stains)[..., 1], -1)
            best = np.arange(len(sectors)), dab.argmax(axis=1)
            # However pale the slide is there, the annotator saw a membrane.
            faint = result.scoring.cutoffs.membrane_faint + MOST_BACKGROUND_RIDGE_OD
            faintest = faint + 1 / RIDGE_STEPS_PER_OD
            if (ridges > 0).sum() <= len(sectors) or np.isnan(colour).any():
                colour = density[best].mean(axis=0)
            ridges[sectors] = (dab[best].clip(min=faintest) * RIDGE_STEPS_PER_OD).clip(max=255)
            radii[sectors] = (radii_um[index, sectors][best] * RADIUS_STEPS_PER_UM).clip(0, 255)
        row = int(rows[index])
        box = editor.box_of([row])
        given = {"ridges": ridges[None], "radii": radii[None], "membrane_rgb_od": colour[None]}
        edits.append(editor.replace("", [row], [cells.ids(box) == row + 1], box, given))
    parts = {
        name: sum((getattr(edit, name) for edit in edits), ())
        for name in ("removed", "erased", "drawn")
    }
    return Edit(title="Paint membrane", **parts) if edits else None
