"""The map and its figures, on cells laid out by hand. A pixel is 1 µm."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_radhical import Region
from napari_radhical.cell_types.calls import IMMUNE, STROMA
from napari_radhical.cell_types.names import TUMOUR
from napari_radhical.cell_types.tumour_map import TumourMap
from napari_radhical.geometry import Box

BOUNDS = Box(0, 0, 2000, 3000)
MASS, DUCT = shapely.box(500, 500, 1500, 1500), shapely.Point(2500, 1000).buffer(90)


def lattice(area, step, code):
    y, x = np.mgrid[step / 2 : 2000 : step, step / 2 : 3000 : step].reshape(2, -1)
    inside = shapely.contains_xy(area, x, y)
    return np.array([x[inside], y[inside], np.full(inside.sum(), code)])


def map_of(*parts):
    x, y, codes = np.hstack(parts)
    return TumourMap.of(x, y, codes.astype(np.uint8), BOUNDS, 1.0)


@pytest.fixture(scope="module")
def tumour():
    """A mass with 400 lymphocytes per mm², a duct with a lumen, and 100 per mm² elsewhere."""
    wall = DUCT - DUCT.buffer(-30)
    outside = shapely.box(0, 0, 3000, 2000) - MASS - DUCT
    return map_of(
        lattice(MASS | wall, 11, TUMOUR),
        lattice(MASS, 50, IMMUNE),
        lattice(outside, 100, IMMUNE),
        lattice(outside, 40, STROMA),
        [[200], [200], [TUMOUR]],
    )


def test_outlines_follow_the_tumour_and_pass_over_a_lone_cell(tumour):
    outlines = shapely.union_all(tumour.outlines())
    assert len(tumour.outlines()) == 2
    assert outlines.covers(MASS.buffer(-6) | DUCT.buffer(-6))
    assert outlines.area == pytest.approx(MASS.area + DUCT.area, rel=0.12)


def test_a_click_in_a_lumen_finds_the_whole_duct_and_nothing_else(tumour):
    duct = tumour.nest_at(2500, 1000)
    assert DUCT.buffer(25).covers(duct)
    assert duct.covers(DUCT.buffer(-4))
    assert tumour.nest_at(2000, 300) is None


def test_lymphocytes_are_counted_in_and_around_the_tumour(tumour):
    found = tumour.composition(Region())
    assert found.tumour_cellularity_percent == pytest.approx(
        100 * np.mean(tumour.codes == TUMOUR), abs=0.01
    )
    assert found.tumour_area_mm2 == pytest.approx(1.03, rel=0.1)
    assert found.lymphocytes_per_mm2_in_tumour == pytest.approx(400, rel=0.12)
    assert found.lymphocytes_per_mm2_around_tumour == pytest.approx(100, rel=0.12)


def test_glass_is_no_part_of_the_area_around():
    rim = MASS.buffer(200, join_style="mitre") - MASS
    found = map_of(lattice(MASS, 11, TUMOUR), lattice(rim, 20, IMMUNE)).composition(Region())
    assert found.lymphocytes_per_mm2_around_tumour == pytest.approx(2500, rel=0.1)


@given(st.lists(st.tuples(st.floats(0, 99.9), st.floats(0, 59.9), st.integers(0, 2)), max_size=40))
def test_any_cells_give_valid_outlines_and_figures(cells):
    x, y, codes = np.array(cells, float).reshape(-1, 3).T
    found = TumourMap.of(x, y, codes.astype(np.uint8), Box(0, 0, 60, 100), 1.0)
    assert all(outline.is_valid for outline in found.outlines())
    assert 0 <= found.composition(Region()).tumour_area_mm2 <= 0.006
