import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_radhical import RadhicalError, Slide, open_slide, segment
from napari_radhical.geometry import Box
from napari_radhical.slides.tiff import TiffLevel

RGB = np.random.default_rng(0).integers(0, 256, (301, 403, 3), np.uint8)
boxes = st.builds(
    lambda y, x, h, w: Box(y, x, y + h, x + w),
    *[st.integers(-20, 320)] * 2,
    *[st.integers(1, 300)] * 2,
)


def whole(slide):
    return slide.read(slide.bounds)


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("tiled.tif", RGB, {"tile": (64, 128), "compression": "zlib"}),
        ("strips.TIF", RGB, {"rowsperstrip": 7, "compression": "lzw"}),
        ("raw.tiff", RGB, {}),
        ("big-endian.tif", RGB * np.uint16(257), {"byteorder": ">"}),
        ("12 in 16 bits.tif", (RGB * (4095 / 255)).round().astype(np.uint16), {}),
        ("planar.tif", RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}),
        (
            "Müller 病理.ome.tif",
            RGB.transpose(2, 0, 1),
            {"photometric": "minisblack", "tile": (64, 64), "metadata": {"axes": "CYX"}},
        ),
    ],
)
def test_every_tiff_layout_gives_the_same_pixels(tmp_path, name, pixels, options):
    tifffile.imwrite(tmp_path / name, pixels, **options)
    slide = open_slide(tmp_path / name)
    assert np.array_equal(whole(slide), RGB)
    assert np.array_equal(slide.read(Box(60, 120, 200, 260)), RGB[60:200, 120:260])
    assert slide.view_only_because is None


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}, 0.25),
        ({"resolution": (50_800, 50_800), "resolutionunit": "inch"}, 0.5),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
        ({"resolution": (10, 10), "resolutionunit": "centimeter"}, None),
        ({"resolution": (40_000, 20_000), "resolutionunit": "centimeter"}, None),
        ({}, None),
        (
            {"description": "Aperio Image Library|AppMag = 20|MPP = 0.2325", "metadata": None},
            0.2325,
        ),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}, 0.25),
        (
            {
                "ome": True,
                "resolution": (1e4, 1e4),
                "resolutionunit": "centimeter",
                "metadata": {f"PhysicalSize{axis}": 290 for axis in "XY"}
                | {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"},
            },
            0.29,
        ),
    ],
)
def test_pixel_size_is_read_or_unknown_but_never_guessed(tmp_path, options, mpp):
    tifffile.imwrite(tmp_path / "slide.tif", RGB, **options)
    assert open_slide(tmp_path / "slide.tif").mpp == mpp
    assert open_slide(tmp_path / "slide.tif", mpp=0.3).mpp == 0.3


def test_opening_decodes_nothing_and_a_read_only_its_own_tiles(tmp_path, save_slide, monkeypatch):
    loaded, load = [], TiffLevel._load
    monkeypatch.setattr(TiffLevel, "_load", lambda self, c: loaded.append(c) or load(self, c))
    levels = open_slide(save_slide(tmp_path / "a.tif", np.tile(RGB, (5, 5, 1)))).pyramid()
    assert [level.shape[:2] for level in levels] == [(1505, 2015), (753, 1008)]
    assert not loaded
    assert np.array_equal(levels[0][:100, :100].compute(), RGB[:100, :100])
    assert 0 < len(loaded) <= 4


@given(box=boxes, downsample=st.sampled_from([0.8, 1, 1.38, 2, 2.9, 4]))
def test_a_part_equals_the_same_part_of_the_whole(box, downsample):
    image = Slide.from_array(RGB, 0.25).at(downsample)
    around = image.bounds.grown(700)
    assert np.array_equal(image.read(box), image.read(around)[box.within(around)])


@pytest.mark.parametrize("downsample", [2, 4, 5.5, 16])
def test_a_mark_in_the_far_corner_stays_put_at_every_scale(tmp_path, save_slide, downsample):
    rgb = np.full((3001, 4003, 3), 255, np.uint8)
    rgb[2896:2960, 3904:3968] = 0
    image = open_slide(save_slide(tmp_path / "a.tif", rgb)).at(downsample)
    darkness = 255.0 - image.read(image.bounds)[..., 0]
    centre = [np.average(at + 0.5, weights=darkness) for at in np.indices(darkness.shape)]
    assert np.multiply(centre, downsample) == pytest.approx([2928, 3936], abs=0.5)


def test_label_and_macro_images_are_never_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(RGB, tile=(64, 64), description="Aperio Image Library|MPP = 0.5", metadata=None)
        file.write(RGB[::4, ::4], metadata=None)
        for name, shape in (("label", (500, 500, 3)), ("macro", (100, 400, 3))):
            description = f"Aperio Image Library\n{name} image"
            file.write(
                np.zeros(shape, np.uint8), description=description, subfiletype=1, metadata=None
            )
    slide = open_slide(tmp_path / "a.svs")
    assert slide.info() == {
        "width": 403,
        "height": 301,
        "mpp": 0.5,
        "downsamples": [1],
        "format": "svs",
    }


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(whole(open_slide(tmp_path / "a.png")), np.rot90(RGB, -1))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_margins_are_white(tmp_path, name):
    rgba = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    rgba[:, :100] = 0
    Image.fromarray(rgba).save(tmp_path / name)
    pixels = whole(open_slide(tmp_path / name))
    assert (pixels[:, :100] == 255).all()
    assert np.array_equal(pixels[:, 100:], RGB[:, 100:])


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
@pytest.mark.parametrize("share_kept", [0, 0.0001, 0.5])
def test_a_truncated_file_is_named_in_one_message(tmp_path, save_slide, name, share_kept):
    path = save_slide(tmp_path / name, RGB)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share_kept)])
    with pytest.raises(RadhicalError, match=name):
        whole(open_slide(path))


@pytest.mark.parametrize(
    ("pixels", "mpp", "cause"),
    [
        (RGB, None, "--mpp"),
        (RGB, 4.0, "4 µm per pixel"),
        (RGB[..., 0], 0.25, "not an RGB image"),
        (RGB * np.array([1, 0, 0], np.uint8), 0.25, "fluorescence"),
        (np.stack([RGB] * 2), 0.25, "several planes"),
    ],
)
def test_what_cannot_be_analysed_can_still_be_viewed(tmp_path, pixels, mpp, cause):
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    slide = open_slide(tmp_path / "a.tif", mpp)
    assert slide.pyramid()[0].compute().shape == RGB.shape
    with pytest.raises(RadhicalError, match=cause):
        segment(slide)
