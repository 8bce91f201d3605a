"""Annotations in, and cells out."""

import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet
import pytest
import shapely
import slide_files
import tifffile
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from shapely.geometry import mapping, shape

from napari_radhical import (
    RadhicalError,
    Region,
    Settings,
    open_result,
    open_slide,
    read_region,
    score,
    segment,
)
from napari_radhical.cells.masks import RunLengthMasks
from napari_radhical.cells.polygons import rasterise, trace
from napari_radhical.clinical.markers import KI67
from napari_radhical.corrections.edits import Corrections
from napari_radhical.editing.editor import Editor
from napari_radhical.geometry import Box
from napari_radhical.pipeline.jobs import Job
from napari_radhical.slides.annotations import read_annotations
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.spreadsheets import read_rows
from napari_radhical.training.fine_tuning import hold_back, read_corrected_fields


@pytest.fixture(scope="module")
def rgb():
    stain = Stain(ihc=True, stained_share=0.3, nuclear_od=(0.5, 1.2))
    return draw_tissue((320, 704), stain, mpp=0.5, all_tumour=True).rgb


@pytest.fixture
def path(tmp_path, save_slide, rgb):
    return save_slide(tmp_path / "a.tif", rgb, 0.5)


def exported(result):
    def refuse(constant):
        raise ValueError(constant)

    return json.loads((result.folder / "cells.geojson").read_bytes(), parse_constant=refuse)


def of_type(document, kind):
    return [f for f in document["features"] if f["properties"]["objectType"] == kind]


def feature(geometry, kind, name):
    properties = {"objectType": kind, "classification": {"name": name}}
    return {"type": "Feature", "geometry": mapping(geometry), "properties": properties}


@given(
    arrays(
        np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=integers(0, 2)
    ).filter(np.any)
)
def test_any_pixels_trace_to_valid_polygons_that_give_them_back(labels):
    """Corners that touch, lines one pixel wide, holes and islands."""
    outlines, box = RunLengthMasks.from_labels(labels), Box(0, 0, *labels.shape)
    rings = trace(outlines)
    polygons = [rings.geometry(owner) for owner in range(len(outlines))]
    assert all(shapely.LinearRing(xy).is_simple for xy in np.split(rings.xy, rings.starts[1:-1]))
    assert shapely.is_valid(polygons).all()
    back = np.zeros_like(labels)
    rasterise(polygons, box)[0].paint(back, box, np.unique(labels[labels > 0]), 1)
    assert np.array_equal(back, labels)


def qupath_class(row):
    if row["class"] != "other":
        return f"Tumor: {row['class'].title()}"
    return {"tumour": "Other", "immune": "Immune cells", "stroma": "Stroma"}[row["type"]]


def test_the_export_is_what_qupath_imports(path, tmp_path):
    region = Region.from_outlines(
        [[(0, 0), (1300, 0), (1300, 640), (0, 640)]], [[(0, 0), (99, 0), (0, 99)]]
    )
    result = score(path, "ki67", tmp_path, region=region)
    result.export("geojson", "parquet")
    document, table = exported(result), result.cells.to_pylist()
    names = [f["properties"]["classification"]["name"] for f in of_type(document, "annotation")]
    assert names[:3] == ["Tumor", "Ignore*", "Hotspot"]
    cells = of_type(document, "detection")
    assert len(cells) == len(table) > 1000
    for cell, row in zip(cells, table, strict=True):
        polygon, properties = shape(cell["geometry"]), cell["properties"]
        assert polygon.is_valid
        assert polygon.centroid.coords[0] == pytest.approx((row["x"], row["y"]), abs=0.2)
        assert polygon.area * 0.25 == pytest.approx(row["area_um2"], abs=0.3)
        assert properties["classification"]["name"] == qupath_class(row)
        assert len(properties["classification"]["color"]) == 3
        assert properties["measurements"]["Nucleus: DAB OD mean"] == pytest.approx(
            row["dab_od"], abs=1e-4
        )
    assert pyarrow.parquet.read_table(result.folder / "cells.parquet").to_pylist() == table
    assert replace(read_region(result.folder / "cells.geojson"), names=()) == region


def test_a_measurement_that_is_missing_is_left_out(path, tmp_path):
    in_the_corner = [feature(shapely.box(0, 0, 6, 6), "detection", "")]
    (file := tmp_path / "c.geojson").write_text(json.dumps(in_the_corner))
    result = score(path, "her2", tmp_path, detections=file)
    result.export("geojson")
    cells = [cell["properties"] for cell in of_type(exported(result), "detection")]
    lacking = [cell for cell in cells if "Membrane: DAB OD" not in cell["measurements"]]
    assert len(lacking) == result.summary["unmeasured"] > 0
    assert {cell["classification"]["name"] for cell in lacking} == {"Other"}


def test_the_label_pyramid_holds_only_real_ids(path, tmp_path):
    result = segment(path, tmp_path, model="ihc")
    result.export("labels")
    with tifffile.TiffFile(result.folder / "labels.ome.tif") as file:
        full, half = (level.asarray() for level in file.series[0].levels)
    assert np.array_equal(full, result.labels())
    assert half.shape == (320, 704)
    assert np.array_equal(half, full[1::2, 1::2]) or np.array_equal(half, full[::2, ::2])


def test_exported_cells_come_back_to_be_scored_corrected_and_trained_on(path, tmp_path, radhical):
    ours = score(path, "ki67", tmp_path / "ours")
    ours.export("geojson")
    given = ("--detections", ours.folder / "cells.geojson", "--out", tmp_path / "back")
    assert radhical("score", path, "--marker", "ki67", *given)[0] == 0
    back = open_result(tmp_path / "back/a")
    assert np.array_equal(back.labels() > 0, ours.labels() > 0)
    assert back.summary["counts"] == ours.summary["counts"]
    assert all(row["imported_class"] == qupath_class(row) for row in back.cells.to_pylist())

    editor = Editor(back, lambda: Job.of(open_slide(path), Settings(model="ihc"), KI67))
    x, y = back.nuclei["x"][7], back.nuclei["y"][7]
    deleted = back.corrected(Corrections((editor.delete([7]),)))
    assert len(deleted) == len(back) - 1
    added = Corrections((*deleted.corrections.edits, Editor(deleted, editor.make_job).add(x, y)))
    saved = back.corrected(added).save(tmp_path / "saved")
    saved.export("geojson")
    assert len(of_type(exported(saved), "detection")) == len(back)

    learnt, held = hold_back(read_corrected_fields(back.folder))
    assert held
    assert sum(field.labels.max() for field in learnt + held) >= len(back)


def test_imported_class_names_stay_text(path, tmp_path):
    name = '=SUM(1,"ü")'
    (file := tmp_path / "c.geojson").write_text(
        json.dumps([feature(shapely.box(5, 5, 20, 20), "cell", name)])
    )
    result = segment(path, tmp_path, detections=file)
    [row] = read_rows(result.folder / "cells.csv", ["id"])
    assert (row.cells["imported_class"], row.cells["area_um2"]) == (f"'{name}", "56.25")


def test_detections_of_another_slide_are_refused(path, data):
    with pytest.raises(RadhicalError, match="1 of its 1 detections lie off"):
        segment(path, detections=data / "annotations/luna_object_classification.geojson")


@pytest.mark.parametrize("write", [slide_files.write_scn, slide_files.write_mrxs])
def test_cropped_bounds_in_both_directions(tmp_path, rgb, radhical, write):
    path = write(tmp_path, rgb[:256, :384], 0.5)
    left, top = open_slide(path).origin
    assert (left, top) in (slide_files.SCN_ORIGIN, slide_files.MRXS_ORIGIN)
    corners = [(left + x, top + y) for x, y in ((0, 0), (200, 0), (200, 100), (0, 100))]
    points = "".join(f'<Coordinate X="{x},0" Y="{y}"/>' for x, y in corners)
    (xml := tmp_path / "r.xml").write_text(
        f'<ASAP_Annotations><Annotation Type="Rectangle">{points}</Annotation></ASAP_Annotations>'
    )
    documents = {}
    for name, options in (("bounds", ()), ("plane", ("--origin", "plane"))):
        out = ("--out", tmp_path / name, "--export", "geojson", "--model", "ihc")
        assert radhical("segment", path, "--region", xml, *out, *options)[0] == 0
        result = open_result(tmp_path / name / "a")
        documents[name] = exported(result)
        assert documents[name]["radhical"]["origin"] == name
        back = segment(
            path, detections=result.folder / "cells.geojson", region=result.folder / "cells.geojson"
        )
        assert np.array_equal(back.labels() > 0, result.labels() > 0)
    bounds, plane = (
        shape(document["features"][0]["geometry"]).bounds for document in documents.values()
    )
    assert (bounds, plane[:2]) == ((0, 0, 200, 100), (left, top))


def test_imagescope_holes_ellipses_and_arrows(tmp_path):
    def region(kind, negative, *points):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        start = f'<Region Type="{kind}" NegativeROA="{negative}">'
        return f"{start}<Vertices>{vertices}</Vertices></Region>"

    tumour = region(1, 0, (0, 0), (100, 0), (100, 100), (0, 100)) + region(2, 1, (20, 20), (60, 40))
    stroma = region(0, 0, (0, 0), (10, 0), (0, 10)) + region(3, 0, (0, 0), (500, 500))
    (path := tmp_path / "r.XML").write_text(
        f'<Annotations><Annotation Name="Tumour">{tumour}</Annotation>'
        f'<Annotation Name="Stroma">{stroma}</Annotation></Annotations>',
        encoding="utf-16",
    )
    area = read_region(path).for_scoring.on(Box(0, 0, 999, 999)).area
    assert area == pytest.approx(10_000 - np.pi * 20 * 10 - 50, abs=1)


def test_cells_nested_under_an_annotation_are_found(tmp_path):
    parent = feature(shapely.box(0, 0, 99, 99), "annotation", "Tumor")
    cell = feature(shapely.box(0, 0, 30, 30), "cell", "A") | {
        "nucleusGeometry": mapping(shapely.box(9, 9, 19, 19))
    }
    cell["properties"]["measurements"] = {"Missing": float("nan")}
    parent["properties"]["childObjects"] = [cell]
    (path := tmp_path / "r.geojson").write_text(json.dumps(parent))
    found = [(s.name, s.geometry.area, s.is_cell) for s in read_annotations(path).shapes]
    assert found == [("A", 100, True), ("Tumor", 99**2, False)]


@pytest.mark.parametrize(
    ("name", "regions", "cells"),
    [
        ("asap_CMU-1_segmentation.xml", 4, 0),
        ("imagescope_shapes.xml", 4, 0),
        ("histoqc_holed.geojson", 1, 0),
        ("qupath05.geojson", 3, 0),
        ("luna_cell_detections.geojson", 0, 2),
        ("luna_object_classification.geojson", 0, 1),
    ],
)
def test_real_annotation_files(data, name, regions, cells):
    path = data / "annotations" / name
    assert [s.is_cell for s in read_annotations(path).shapes] == [False] * regions + [True] * cells
    if "holed" in name:
        assert read_region(path).include[0].interiors
    if "asap" in name:
        assert read_region(path).names == ("malignant", "malignant", "benign", "benign")
        assert len(read_region(path).for_scoring.exclude) == 2


@pytest.mark.parametrize("value", ["Infinity", "NaN"])
def test_a_corner_that_is_no_number_is_refused_and_not_dropped(tmp_path, value):
    ring = f"[[0, 0], [9, 0], [{value}, 9], [0, 9], [0, 0]]"
    (path := tmp_path / "a.geojson").write_text(f'{{"type": "Polygon", "coordinates": [{ring}]}}')
    with pytest.raises(RadhicalError, match="not a number"):
        read_region(path)
