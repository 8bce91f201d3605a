import functools
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import settings
from PIL import Image

from napari_radhical import load_model
from napari_radhical.cli import main
from napari_radhical.slides.synthetic import Stain, draw_tissue

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RADHICAL_DATA"):
        pytest.skip("RADHICAL_DATA is not set")
    return Path(os.environ["RADHICAL_DATA"])


@pytest.fixture(scope="session")
def model():
    return load_model("he", "cpu")


@pytest.fixture(scope="session")
def tissue():
    """Odd sizes, so that no level divides the image evenly."""
    return draw_tissue((200.75, 301.25), all_tumour=True)


@pytest.fixture(scope="session")
def section():
    """Several tiles of tumour, stroma and glass."""
    return draw_tissue((620, 1100), mpp=0.5, seed=1)


@pytest.fixture(scope="session")
def save_slide():
    """Writes a tiled pyramid, or a picture with no pixel size, by the suffix."""

    def save(path, rgb, mpp=0.25):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix != ".tif":
            Image.fromarray(rgb).save(path)
            return path
        with tifffile.TiffWriter(path) as file:
            for step in (1, 4):
                level = np.asarray(Image.fromarray(rgb).reduce(step))
                file.write(
                    level,
                    tile=(256, 256),
                    compression="zstd",
                    resolution=(1e4 / mpp / step,) * 2,
                    resolutionunit="centimeter",
                    subfiletype=int(step > 1),
                    metadata=None,
                )
        return path

    return save


@pytest.fixture
def radhical(monkeypatch, capsys):
    """Runs the command line; gives its exit status, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["radhical", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def patient(tmp_path, save_slide):
    """A folder of fields for each marker of a luminal B tumour; ER has two."""
    shares = {"er/a": 0.9, "er/b": 0.7, "pr/a": 0.6, "ki67/a": 0.4, "her2/a": 0}
    for name, share in shares.items():
        stain = Stain(ihc=True, stained_share=share, nuclear_od=(0.3, 1.2))
        drawn = draw_tissue((150, 200), stain, mpp=0.5, all_tumour=True)
        save_slide(tmp_path / "patient" / f"{name}.tif", drawn.rgb, 0.5)
    return tmp_path / "patient"


@pytest.fixture(scope="session")
def camera_field(save_slide):
    """Writes a field at 0.5 µm with this share of its nuclei stained. As BMP, all are one size."""

    @functools.cache
    def drawn(share, seed):
        stain = Stain(ihc=True, stained_share=share, nuclear_od=(0.4, 1.2))
        return draw_tissue((120, 150), stain, mpp=0.5, all_tumour=True, seed=seed).rgb

    return lambda path, share, seed=0: save_slide(path, drawn(share, seed), 0.5)
