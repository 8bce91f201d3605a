"""A slide is known by its content: not by its size, its name or its place."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_radhical import RadhicalError, open_result, open_slide, score, segment
from napari_radhical.corrections.edits import Edit, anchors_of
from napari_radhical.corrections.journal import Journal
from napari_radhical.slides.fingerprints import fingerprint


def delete_a_nucleus(result):
    edit = Edit(title="Delete", removed=anchors_of(result.nuclei, [0], result.mpp))
    Journal(result.folder, result.inputs.slide).write([edit])


def as_format_2(folder):
    """What a release without fingerprints would have written."""
    summary = json.loads((folder / "summary.json").read_text())
    del summary["slide"]["fingerprint"]
    (folder / "summary.json").write_text(json.dumps(summary | {"format_version": 2}))
    claims = (folder / ".slide").read_text().splitlines()
    (folder / ".slide").write_text("\n".join(claims[1:]))


@pytest.mark.parametrize("size", [1000, 4 * 2**20, 40 * 2**20 + 7])
def test_a_fingerprint_follows_the_content(tmp_path, size):
    content = np.random.default_rng(0).bytes(size)
    (file := tmp_path / "a.bmp").write_bytes(content)
    seen = {fingerprint(file)}
    assert fingerprint(Path(shutil.copy(file, tmp_path / "b.tif"))) in seen
    width = 1 if size <= 4 * 2**20 else size // 100
    for start in (0, size // 3, size - width):
        changed = bytes(byte ^ 1 for byte in content[start : start + width])
        file.write_bytes(content[:start] + changed + content[start + width :])
        seen.add(fingerprint(file))
    assert len(seen) == 4


@pytest.mark.parametrize("is_old", [False, True])
def test_another_field_written_over_a_file_inherits_nothing_and_loses_nothing(
    camera_field, tmp_path, is_old
):
    path, out = tmp_path / "img001.bmp", tmp_path / "out"
    first = score(camera_field(path, 0.9), "er", out, mpp=0.5)
    delete_a_nucleus(first)
    if is_old:
        as_format_2(first.folder)
    size = path.stat().st_size
    assert camera_field(path, 0).stat().st_size == size
    assert open_result(first.folder).slide_path() is None

    second = score(path, "er", out, mpp=0.5)
    assert (second.folder.name, second.summary["corrections"]) == ("img001", 0)
    assert second.summary["percent_positive"] == 0
    assert open_result(out / "img001-2").summary["corrections"] == 1

    back = score(camera_field(path, 0.9), "er", out, mpp=0.5)
    assert (back.folder.name, len(back)) == ("img001", len(first) - 1)
    assert open_result(out / "img001-2").summary["percent_positive"] == 0


@pytest.mark.parametrize("analyse", [segment, lambda *a, **k: score(a[0], "er", a[1], **k)])
def test_an_old_result_knows_its_slide_by_its_nuclei(camera_field, tmp_path, analyse):
    path = camera_field(tmp_path / "a.bmp", 0.5)
    as_format_2(folder := analyse(path, tmp_path, mpp=0.5).folder)
    assert open_result(folder).slide_path() == path
    # Drawn nuclei all sit on one lattice, as those of two real fields never do.
    Image.open(camera_field(path, 0.5, seed=3)).rotate(30, fillcolor="white").save(path)
    assert open_result(folder).slide_path() is None


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copy])
def test_moving_or_copying_a_slide_changes_nothing(camera_field, tmp_path, relocate):
    path = camera_field(tmp_path / "here/a.bmp", 0.5)
    first = score(path, "er", tmp_path / "out", mpp=0.5)
    delete_a_nucleus(first)
    (tmp_path / "there").mkdir()
    moved = Path(relocate(path, tmp_path / "there"))
    again = score(moved, "er", tmp_path / "out", mpp=0.5)
    assert (again.store.folder, len(again)) == (first.store.folder, len(first) - 1)
    assert open_result(first.folder).slide_path() == moved


def test_two_copies_in_one_command_get_a_folder_each(camera_field, tmp_path, radhical):
    paths = [camera_field(tmp_path / name / "a.bmp", 0.5) for name in "xy"]
    for _ in range(2):
        assert radhical("segment", *paths, "--mpp", 0.5, "--out", tmp_path / "out")[0] == 0
    assert [open_result(f).slide_path() for f in sorted((tmp_path / "out").iterdir())] == paths


def test_a_file_that_changes_after_it_was_opened_is_refused(camera_field, tmp_path):
    slide = open_slide(camera_field(tmp_path / "a.bmp", 0.9), 0.5)
    camera_field(slide.path, 0)
    with pytest.raises(RadhicalError, match="changed since it was opened"):
        score(slide, "er")


def test_a_summary_is_typed_frozen_and_still_a_dict(camera_field, tmp_path):
    result = score(camera_field(tmp_path / "a.bmp", 0.5), "ki67", mpp=0.5)
    summary, stored = result.summary, json.loads((result.folder / "summary.json").read_text())
    assert summary.cells == summary["cells"] == len(result)
    assert json.loads(json.dumps(summary)) == stored == pickle.loads(pickle.dumps(summary))
    with pytest.raises(TypeError, match="cannot be changed"):
        summary["cells"] = 0
    with pytest.raises(AttributeError):
        summary.cells = 0


def test_saving_a_result_of_an_overwritten_file_leaves_the_new_ones_alone(camera_field, tmp_path):
    old = score(path := camera_field(tmp_path / "a.bmp", 0.9), "er", mpp=0.5)
    new = score(camera_field(path, 0), "er", tmp_path / "out", mpp=0.5)
    assert old.save(tmp_path / "out").folder.name == "a-2"
    assert open_result(new.folder).summary["percent_positive"] == 0
