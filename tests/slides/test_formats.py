"""Every format, and every way to save one field, gives the same answer."""

import json
import shutil
from functools import partial

import dask.array
import imagecodecs
import numpy as np
import openslide
import pytest
import slide_files
import tifffile
from PIL import Image, ImageCms

from napari_radhical import Region, Slide, open_result, open_slide, score, segment
from napari_radhical.geometry import Box
from napari_radhical.slides import overview, strips
from napari_radhical.slides.arrays import slide_of_arrays
from napari_radhical.slides.formats import images_in
from napari_radhical.slides.synthetic import draw_tissue
from napari_radhical.slides.tiff import TiffLevel
from napari_radhical.training.evaluation.metrics import agreement

RGB = draw_tissue((128, 192), mpp=0.5, all_tumour=True).rgb
WRITERS = {
    "scn": slide_files.write_scn,
    "bif": slide_files.write_bif,
    "philips": slide_files.write_philips,
    "mrxs": slide_files.write_mrxs,
    "dicom": slide_files.write_dicom,
    "dicom without suffixes": partial(slide_files.write_dicom, suffix=""),
    "ome-zarr": slide_files.write_zarr,
    "ome-zarr 0.5": partial(slide_files.write_zarr, version="0.5", dtype=np.uint16),
    "ome-zarr from bioformats2raw": partial(slide_files.write_zarr, bioformats=True),
}


def whole(slide):
    return slide.read(slide.bounds)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_scanners_format_gives_the_same_pixels_and_nuclei(tmp_path, radhical, kind):
    (tmp_path / "in").mkdir()
    path = WRITERS[kind](tmp_path / "in", RGB, 0.5)
    (tmp_path / "in/notes.txt").write_text("not an image")
    slide = open_slide(path)
    assert (slide.format, slide.mpp, slide.name) == (kind.split()[0], 0.5, "a")
    assert slide.downsamples == ([1] if kind == "mrxs" else [1, 2])
    assert np.array_equal(whole(slide), RGB)
    halved = np.asarray(Image.fromarray(RGB).reduce(2), int)
    assert np.abs(slide.at(2).read(Box(0, 0, 128, 192)) - halved).max() <= 1
    assert radhical("segment", tmp_path / "in", "--out", tmp_path / "out")[0] == 0
    result = open_result(tmp_path / "out/a")
    assert len(result) == len(segment(Slide.from_array(RGB, 0.5))) > 100
    assert result.slide_path() == path


def test_any_file_of_a_dicom_slide_opens_it_and_a_folder_may_hold_several(tmp_path):
    folder = slide_files.write_dicom(tmp_path, RGB, 0.5)
    assert np.array_equal(whole(open_slide(folder / "1.dcm")), RGB)
    slide_files.write_dicom(tmp_path, RGB[::-1], 0.5)
    assert [whole(open_slide(path))[0, 0].tolist() for path in images_in(folder)] == [
        RGB[0, 0].tolist(),
        RGB[-1, 0].tolist(),
    ]


def test_a_zarr_scale_without_a_unit_is_no_pixel_size(tmp_path):
    assert open_slide(slide_files.write_zarr(tmp_path, RGB, 1.0, unit=None)).mpp is None


def test_lazy_arrays_are_a_slide():
    levels = [dask.array.from_array(level, (100, 100, 3)) for level in slide_files.levels_of(RGB)]
    assert np.array_equal(whole(slide_of_arrays(levels, 0.5, "a")), RGB)


def test_a_magnification_that_contradicts_the_pixel_size_is_pointed_out(tmp_path, radhical):
    description = "Aperio Image Library|AppMag = 20|MPP = 0.2325"
    tifffile.imwrite(tmp_path / "a.svs", RGB, tile=(64, 64), description=description, metadata=None)
    info = json.loads(radhical("info", tmp_path / "a.svs")[1])
    assert info["mpp"] == 0.2325
    assert "20×" in info["note"]
    assert "20×" in radhical("segment", tmp_path / "a.svs", "--out", tmp_path)[2]


def test_side_images_without_names_are_neither_levels_nor_scans(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB, tile=(64, 64), metadata=None)
        for shape in ((128, 192, 3), (500, 500, 3), (100, 400, 3)):
            file.write(np.zeros(shape, np.uint8), metadata=None)
    slide = open_slide(tmp_path / "a.tif")
    assert (slide.downsamples, slide.bounds.shape, slide.view_only_because) == (
        [1],
        (256, 384),
        None,
    )


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same primaries under each other's names: it restores an image that is stored as BGR.
BGR = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def write_profiled(folder, kind, rgb, profile):
    if kind == "dicom":
        return slide_files.write_dicom(folder, rgb, 0.5, profile=profile)
    if kind == "tif":
        tifffile.imwrite(folder / "a.tif", rgb, tile=(128, 128), iccprofile=profile)
    elif kind == "jpeg.tif":
        options = {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)}
        tifffile.imwrite(folder / "a.jpeg.tif", rgb, tile=(256, 256), iccprofile=profile, **options)
    else:
        Image.fromarray(rgb).save(
            folder / f"a.{kind}", icc_profile=profile, quality=100, subsampling=0
        )
    return folder / f"a.{kind}"


@pytest.mark.parametrize("kind", ["tif", "jpeg.tif", "png", "jpg", "dicom"])
def test_an_icc_profile_is_applied_once_at_every_scale(tmp_path, kind):
    stored = np.ascontiguousarray(RGB[..., ::-1])
    slide = open_slide(write_profiled(tmp_path, kind, stored, BGR), 0.5)
    plain = Slide.from_array(RGB, 0.5)
    for step in (1, 1.5, 2, 4):
        box = plain.at(step).bounds
        assert np.abs(slide.at(step).read(box) - plain.at(step).read(box).astype(int)).mean() < 1
    assert np.abs(slide.pyramid()[0].compute() - RGB.astype(int)).mean() < 1
    assert np.abs(whole(slide.unprofiled) - stored.astype(int)).mean() < 1


def test_a_result_says_whether_a_profile_was_applied(tmp_path):
    lab = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    for profile in (BGR, SRGB, lab, b"damaged"):
        summary = segment(write_profiled(tmp_path, "tif", RGB[:64], profile), mpp=0.5).summary
        assert summary["icc_profile_applied"] is (profile is BGR)
        assert ("ICC" in summary.get("note", "")) is (profile not in (BGR, SRGB))


def test_nuclei_from_before_a_profile_was_applied_are_kept_but_never_added_to(tmp_path):
    path = write_profiled(tmp_path, "tif", np.tile(RGB[:64, :, ::-1], (1, 4, 1)), BGR)
    slide, left = open_slide(path, 0.5), Region.from_box(Box(0, 0, 64, 200))
    segment(slide.unprofiled, tmp_path / "out", region=left)
    assert segment(slide, tmp_path / "out", region=left).was_finished
    wider = segment(slide, tmp_path / "out")
    assert wider.summary["icc_profile_applied"]
    assert sorted(wider.cells["x"].to_pylist()) == sorted(segment(slide).cells["x"].to_pylist())


def test_wide_strips_are_decoded_once_however_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(strips, "_WIDEST_CACHED_PX", 1000)
    wide = np.tile(RGB, (2, 4, 1))
    tifffile.imwrite(tmp_path / "a.tif", wide, rowsperstrip=8, compression="zlib")
    decoded, samples = [], TiffLevel.samples
    monkeypatch.setattr(TiffLevel, "samples", lambda s, c: decoded.append(c) or samples(s, c))
    slide = open_slide(tmp_path / "a.tif")
    assert isinstance(slide.levels[0], strips.RetiledImage)
    assert np.array_equal(slide.read(Box(10, 1100, 90, 1200)), wide[10:90, 1100:1200])
    assert len(decoded) == 256 // 8
    assert np.array_equal(whole(slide), wide)
    assert len(decoded) == len(set(decoded)) == 512 // 8


def test_a_growing_overview_ends_as_the_slide(tmp_path):
    large = np.tile(RGB, (3, 16, 1))
    tifffile.imwrite(tmp_path / "a.tif", large, tile=(256, 256))
    slide = open_slide(tmp_path / "a.tif")
    growing = overview.GrowingOverview(slide)
    growing.thread.join()
    box = Box(0, 0, 48, 384)
    shown, exact = growing.read(box, 8), slide.at(8).read(box).astype(int)
    assert np.abs(shown - exact).max() <= 2


def test_a_growing_overview_stops_with_the_program(tmp_path, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", RGB, tile=(256, 256))
    slide = open_slide(tmp_path / "a.tif")
    monkeypatch.setattr(overview.threading, "main_thread", overview.threading.Thread)  # Not alive.
    growing = overview.GrowingOverview(slide)
    growing.thread.join()
    assert not growing.thread.daemon
    assert np.ptp(growing.read(Box(0, 0, 8, 8), growing.downsample)) == 0


def _with_margins(rgb):
    opaque = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    return np.pad(opaque, ((150, 90), (200, 60), (0, 0)))


def _turned(path, rgb):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(rgb)).save(path, exif=exif, quality=98, subsampling=0)


SAVERS = {
    "16 bits.tif": lambda path, rgb: tifffile.imwrite(path, rgb * np.uint16(257)),
    "12 bits.tif": lambda path, rgb: tifffile.imwrite(path, rgb * np.uint16(16)),
    "12 bits.png": lambda path, rgb: path.write_bytes(imagecodecs.png_encode(rgb * np.uint16(16))),
    "float.tif": lambda path, rgb: tifffile.imwrite(path, rgb / np.float32(255), photometric="rgb"),
    "planar.tif": lambda path, rgb: tifffile.imwrite(
        path, rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "palette.png": lambda path, rgb: Image.fromarray(rgb).quantize().save(path),
    "palette.tif": lambda path, rgb: Image.fromarray(rgb).quantize().save(path),
    "margins.png": lambda path, rgb: Image.fromarray(_with_margins(rgb)).save(path),
    "margins.tif": lambda path, rgb: Image.fromarray(_with_margins(rgb)).save(path),
    "turned.JPG": _turned,
    "Müller 病理/camera.BMP": lambda path, rgb: Image.fromarray(rgb).save(path),
}


@pytest.fixture(scope="module")
def field(data):
    rgb = np.asarray(Image.open(data / "panel/ki67/ki67_01.jpg"))[:, :900]
    return rgb, score(Slide.from_array(rgb, 0.4661), "ki67", all_cells=True).summary


@pytest.mark.parametrize("name", SAVERS)
def test_a_real_field_scores_the_same_however_it_is_saved(tmp_path, field, name):
    (rgb, plain), path = field, tmp_path / name
    path.parent.mkdir(exist_ok=True)
    SAVERS[name](path, rgb)
    result = score(path, "ki67", path.parent, mpp=0.4661, all_cells=True)
    result.export("geojson")
    size = result.summary["slide"]["width"], result.summary["slide"]["height"]
    assert size == ((1160, 1264) if name.startswith("margins") else (900, 1024))
    if name.startswith("palette"):  # It holds other colours than the field that it was made from.
        rounded = np.asarray(Image.open(path).convert("RGB"))
        plain = score(Slide.from_array(rounded, 0.4661), "ki67", all_cells=True).summary
    assert result.summary["percent_positive"] == pytest.approx(plain["percent_positive"], abs=1)


def test_svs_and_dicom_copies_agree(data, tmp_path):
    """The DICOM copy was compressed again, so its pixels are close to the SVS's but not equal.

    That tips doubtful nuclei either way: in any arithmetic, the counts differ by about 3%.
    """
    folder = shutil.copytree(data / "slides/CMU-1-Small-Region-dicom", tmp_path / "Müller 病理")
    svs, dicom = open_slide(data / "slides/CMU-1-Small-Region.svs"), open_slide(folder)
    assert (dicom.bounds, dicom.mpp) == (svs.bounds, svs.mpp)
    difference = whole(dicom).astype(np.int16) - whole(svs)
    assert np.abs(difference).mean() < 3.5  # It is 2.9.
    assert np.abs(difference.mean(axis=(0, 1))).max() < 1  # no colour cast

    found = segment(dicom).labels()
    assert np.array_equal(found, segment(Slide.from_array(whole(dicom), dicom.mpp)).labels())
    scores = agreement(segment(svs).labels(), found)
    assert scores.found > 500
    assert scores.f1 > 0.92  # It is 0.94 to 0.95, by the arithmetic.


def test_a_40x_scan_keeps_its_count_at_20x(data):
    rgb = open_slide(data / "slides/breast_biopsy_40x.tif").read(Box(7000, 8500, 9048, 10548))
    halved = np.asarray(Image.fromarray(rgb).reduce(2))
    fine, coarse = (len(segment(Slide.from_array(*s))) for s in ((rgb, 0.2528), (halved, 0.5056)))
    assert coarse == pytest.approx(fine, rel=0.05)


def test_ndpi_gives_the_pixels_that_openslide_does(data):
    slide = open_slide(path := data / "slides/test3-TRITC.ndpi")
    assert (slide.format, round(slide.mpp, 4), slide.downsamples) == ("ndpi", 0.2282, [1, 2, 4, 8])
    with openslide.OpenSlide(path) as file:
        theirs = np.asarray(file.read_region((1500, 2003), 0, (700, 500)), int)[..., :3]
    assert np.abs(slide.read(Box(2003, 1500, 2503, 2200)) - theirs).max() <= 1
    assert theirs.max() > 50
