import json
import shutil

import numpy as np
import pytest
import tifffile

from napari_radhical import Control, RadhicalError, Region, open_result, read_region, segment
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.errors import CancelledError
from napari_radhical.geometry import Box
from napari_radhical.results import store
from napari_radhical.results.store import Store, TileRecord, write_index, write_tile

SQUARE = [(100, 100), (700, 100), (700, 700), (100, 700)]
HOLE = [(300, 300), (500, 300), (500, 500), (300, 500)]


@pytest.fixture
def path(tmp_path, save_slide, tissue):
    return save_slide(tmp_path / "slides" / "case 1.2.tif", tissue.rgb)


def test_a_result_reopens_whole_and_its_export_matches(path, tmp_path):
    result = segment(path, tmp_path / "out")
    result.export("labels")
    reopened = open_result(tmp_path / "out" / "case 1.2")
    labels = reopened.labels()
    assert labels.dtype == np.uint32
    assert reopened.summary == result.summary
    assert reopened.cells.equals(result.cells)
    assert np.array_equal(tifffile.imread(result.folder / "labels.ome.tif"), labels)
    areas = np.bincount(labels.ravel())[1:] / 16
    assert areas == pytest.approx(reopened.cells["area_um2"].to_pylist(), abs=0.01)
    assert np.array_equal(
        reopened.label_pyramid()[1][100:200, 50:], np.pad(labels, (0, 1))[1::2, 1::2][100:200, 50:]
    )


def test_the_slide_is_found_after_both_have_moved(path, tmp_path):
    segment(path, tmp_path / "slides" / "out")
    shutil.move(tmp_path / "slides", tmp_path / "moved")
    assert (
        open_result(tmp_path / "moved/out/case 1.2").slide_path() == tmp_path / "moved" / path.name
    )


def test_a_rerun_replaces_its_own_result_and_nobody_elses(path, tmp_path, save_slide, tissue):
    twin = save_slide(tmp_path / "other" / path.name, tissue.rgb[:300])
    first = segment(path, tmp_path / "out")
    first.export("labels")
    assert segment(twin, tmp_path / "out").folder.name == "case 1.2-2"
    again = segment(path, tmp_path / "out", preset="fast")
    assert again.folder == first.folder
    kept = {entry.name for entry in again.folder.iterdir()}
    assert kept == {".lock", ".slide", "cells.csv", "summary.json", again.store.folder.name}


def test_a_cancelled_rerun_keeps_the_earlier_result(path, tmp_path):
    first = segment(path, tmp_path / "out")
    before = sorted(first.folder.rglob("*"))
    control = Control(on_progress=lambda progress: control.cancelled.set())
    with pytest.raises(CancelledError):
        segment(path, tmp_path / "out", control=control, preset="fast")
    assert sorted(first.folder.rglob("*")) == before


def test_a_failing_tile_fails_the_run_with_its_own_cause(section, monkeypatch, tmp_path):
    def disk_full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store.pq, "write_table", disk_full)
    with pytest.raises(RadhicalError, match="No space left"):
        segment(section.as_slide(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_region_keeps_the_nuclei_centred_in_it_and_skips_other_tiles(section):
    everything = segment(section.as_slide(), full_precision=True)
    region = Region.from_outlines([SQUARE], [HOLE])
    part = segment(section.as_slide(), region=region, full_precision=True)
    x, y = (everything.store.columns[axis] for axis in "xy")
    reach = np.maximum(abs(x - 400), abs(y - 400))
    assert len(part) == np.count_nonzero((reach <= 300) & (reach > 100)) > 100
    assert set(np.unique(part.labels())) == {0, *part.cells["id"].to_pylist()}
    assert len(part.store.records) == 1 < len(everything.store.records)


def test_a_region_off_the_slide_is_refused(tissue):
    with pytest.raises(RadhicalError, match="covers none"):
        segment(tissue.as_slide(), region=Region.from_box(Box(5000, 5000, 6000, 6000)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("wrapping", ["geometry", "feature", "list", "collection"])
def test_every_form_of_geojson_gives_the_same_region(tmp_path, wrapping, encoding):
    geometry = {"type": "Polygon", "coordinates": [[*SQUARE, SQUARE[0]], [*HOLE, HOLE[0]]]}
    feature = {"type": "Feature", "geometry": geometry, "properties": None}
    forms = {"geometry": geometry, "feature": feature, "list": [feature]}
    document = forms.get(wrapping, {"type": "FeatureCollection", "features": [feature]})
    (tmp_path / "a.geojson").write_text(json.dumps(document), encoding)
    assert read_region(tmp_path / "a.geojson").on(Box(0, 0, 999, 999)).area == 600**2 - 200**2


def test_ids_do_not_wrap_at_65535(tmp_path):
    records = []
    for row in range(2):
        x = np.arange(40_000, dtype=np.int32)
        dots = RunLengthMasks(x, np.full_like(x, row), 2 * x, 2 * x + 1)
        records.append(
            write_tile(tmp_path, TileRecord(Box(row, 0, row + 1, 1), [0]), dots, dots.measure(1))
        )
    write_index(tmp_path, records, RunLengthMasks.empty().measure(1))
    assert np.array_equal(
        Store(tmp_path).ids(Box(0, 0, 2, 80_000), 1, 1)[:, ::2].ravel(), np.arange(1, 80_001)
    )


def test_a_later_or_damaged_result_is_refused(path, tmp_path):
    result = segment(path, tmp_path / "out")
    (result.store.folder / "cells.parquet").write_bytes(b"PAR1")
    with pytest.raises(RadhicalError, match="damaged"):
        open_result(result.folder).labels()
    (result.folder / "summary.json").write_text(
        json.dumps({**result.summary, "format_version": 99})
    )
    with pytest.raises(RadhicalError, match="later version"):
        open_result(result.folder)
