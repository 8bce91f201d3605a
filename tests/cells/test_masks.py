"""Work on runs must equal the same work on label images."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.measure import regionprops

from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.cells.tidying import fill_holes, keep_largest_parts
from napari_radhical.geometry import Box

BOUNDS = Box(0, 0, 12, 14)
masks = arrays(bool, BOUNDS.shape, fill=st.nothing()).filter(np.any)
label_images = arrays(np.uint8, BOUNDS.shape, elements=st.integers(0, 3), fill=st.nothing())


def painted(outlines, box=BOUNDS, downsample=1):
    canvas = np.zeros(box.shape, int)
    outlines.paint(canvas, box, np.arange(1, len(outlines) + 1), downsample)
    return canvas


def renumbered(labels):
    return np.unique(np.append([0], labels), return_inverse=True)[1][1:].reshape(labels.shape)


@given(label_images)
def test_runs_round_trip_and_coarse_levels_invent_no_id(labels):
    outlines = RunLengthMasks.from_labels(labels)
    assert np.array_equal(painted(outlines), renumbered(labels))
    assert np.array_equal(painted(outlines, BOUNDS.scaled(0.5), 2), renumbered(labels)[1::2, 1::2])
    assert np.array_equal(painted(outlines, Box(3, 5, 9, 11)), renumbered(labels)[3:9, 5:11])


@given(masks)
def test_holes_are_filled(mask):
    filled = fill_holes(RunLengthMasks.from_labels(mask.astype(int)))
    assert np.array_equal(painted(filled), ndimage.binary_fill_holes(mask))


@given(masks)
def test_only_the_largest_part_is_kept(mask):
    parts, _ = ndimage.label(mask)
    largest = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    assert np.array_equal(
        painted(keep_largest_parts(RunLengthMasks.from_labels(mask.astype(int)))), largest
    )


def test_measurements_agree_with_scikit_image(tissue):
    measured = RunLengthMasks.from_labels(tissue.labels).measure(0.25)
    for row, nucleus in enumerate(regionprops(tissue.labels)):
        assert (measured["y"][row], measured["x"][row]) == pytest.approx(
            np.add(nucleus.centroid, 0.5), abs=0.01
        )
        assert measured["area_um2"][row] == pytest.approx(nucleus.area / 16, abs=0.01)
        assert measured["length_um"][row] == pytest.approx(nucleus.axis_major_length / 4, abs=0.03)
        assert tuple(measured[edge][row] for edge in Box._fields) == nucleus.bbox
