import csv
import json
import subprocess
import sys

import pytest
import safetensors.torch
import torch

from napari_radhical import open_slide, segment


def test_info(radhical, save_slide, tissue, tmp_path):
    status, out, _ = radhical("info", save_slide(tmp_path / "a.tif", tissue.rgb))
    assert status == 0
    assert json.loads(out) == {
        "width": 1205,
        "height": 803,
        "mpp": 0.25,
        "downsamples": [1, 4],
        "format": "tiff",
    }


def test_segment_writes_the_contracts_files_with_pythons_numbers(
    radhical, save_slide, tissue, tmp_path
):
    path = save_slide(tmp_path / "a.ome.tif", tissue.rgb)
    status, out, _ = radhical("segment", path, "--out", tmp_path / "out", "--export", "labels")
    assert (status, out) == (0, "")
    summary = json.loads((tmp_path / "out/a/summary.json").read_text())
    rows = list(csv.DictReader((tmp_path / "out/a/cells.csv").read_text().splitlines()))
    assert summary["cells"] == len(rows) == len(segment(open_slide(path)))
    assert list(rows[0])[:4] == ["id", "x", "y", "area_um2"]
    assert (summary["complete"], summary["mpp"], summary["tiles_reused"]) == (True, 0.25, 0)
    assert len(summary["model"]["sha256"]) == 64
    assert (tmp_path / "out/a/labels.ome.tif").exists()


def test_bad_inputs_are_named_and_the_others_finish(radhical, save_slide, tissue, tmp_path):
    folder = tmp_path / "in"
    for name in ("a.tif", "no size.png", "z.tif"):
        save_slide(folder / name, tissue.rgb[:200, :200])
    (folder / "broken.tif").write_bytes(b"II*\0 nonsense")
    (folder / "notes.txt").write_text("not an image")
    (folder / "._a.tif").write_bytes(b"left by macOS")
    status, _, err = radhical("segment", folder, "--out", tmp_path / "out")
    errors = [line for line in err.splitlines() if line.startswith("Error")]
    assert status == 1
    assert len(errors) == 2
    assert "broken.tif" in errors[0]
    assert "--mpp" in errors[1]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a", "z"]


@pytest.mark.parametrize(
    "arguments",
    [
        "segment a.tif",
        "segment a.tif --out o --mpp 0",
        "segment a.tif --out o --mpp nan",
        "segment a.tif --out o --export pdf",
        "score a.tif --out o --marker p53",
    ],
)
def test_wrong_usage_exits_with_2(radhical, arguments):
    assert radhical(*arguments.split())[0] == 2


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--device cuda:99", "not available"),
        ("--model nope", "no such model"),
        ("--region no.json", "cannot be read"),
    ],
)
def test_a_bad_option_gets_one_message(radhical, option, cause):
    status, _, err = radhical("segment", "a.tif", "b.tif", "--out", "o", *option.split())
    assert status == 1
    assert cause in err
    assert len(err.splitlines()) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x04 a pickle", "not a napari-radhical model"),
        (safetensors.torch.save({"a": torch.zeros(1)}), "not a napari-radhical model"),
        (safetensors.torch.save({}, {"radhical": '{"format_version": 99}'}), "later version"),
    ],
    ids=["pickle", "foreign", "later"],
)
def test_a_bad_model_file_is_refused(radhical, tmp_path, content, cause):
    (tmp_path / "m.safetensors").write_bytes(content)
    status, _, err = radhical(
        "segment", "a.tif", "--out", "o", "--model", tmp_path / "m.safetensors"
    )
    assert status == 1
    assert cause in err


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("napari_radhical", "numpy"),
        ("napari_radhical.plugin.io.reader", "numpy"),
        ("napari_radhical.cli", "numpy"),
        ("napari_radhical.plugin.layers.results", "torch"),
        ("napari_radhical.pipeline.api", "qtpy"),
    ],
)
def test_light_modules_stay_light(module, unwanted):
    code = f"import sys, {module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
