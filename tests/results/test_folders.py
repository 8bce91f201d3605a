"""Result folders under other runs, other programs, odd names and killed processes."""

import errno
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from napari_radhical import Control, RadhicalError, files, open_result, open_slide, score, segment
from napari_radhical.networks.catalogue import bundled_models
from napari_radhical.pipeline.jobs import Job


@pytest.fixture
def path(camera_field, tmp_path):
    return camera_field(tmp_path / "slides/a.tif", 0.5)


def test_a_second_run_into_a_folder_is_refused_and_harms_nothing(path, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LOCK_WAIT_S", 0.1)
    refusals = []

    def second_run():
        with pytest.raises(RadhicalError, match="another run or window") as refusal:
            segment(path, tmp_path / "out", preset="fast")
        refusals.append(refusal)

    def interrupt(progress):
        if progress.done == 0:
            (thread := threading.Thread(target=second_run)).start()
            thread.join()

    first = segment(path, tmp_path / "out", control=Control(interrupt))
    assert len(refusals) == 1
    assert open_result(first.folder).labels().max() == len(first) > 50


def test_two_commands_at_once_leave_one_whole_result(path, tmp_path):
    command = [sys.executable, "-m", "napari_radhical", "segment", path, "--out", tmp_path / "out"]
    runs = [subprocess.Popen([*command, "--preset", name]) for name in ("fast", "thorough")]
    assert 0 in [run.wait() for run in runs]
    for folder in (tmp_path / "out").iterdir():
        result = open_result(folder)
        assert result.labels().max() == len(result) > 50
        assert len((folder / "cells.csv").read_text().splitlines()) == len(result) + 1


def test_what_a_killed_run_left_is_cleared(path, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    program = "import os, sys, napari_radhical as r; kept = r.segment(sys.argv[1]); {}"
    for ending, left in (("os._exit(9)", 1), ("pass", 0)):
        command = [sys.executable, "-c", program.format(ending), path]
        subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}, check=False)
        assert len(list(temporary.glob("radhical-*"))) == left

    folder = segment(path, tmp_path / "out").folder
    (half_written := files.scratch_beside(folder / "cells.csv")).write_text("id,x")
    (folder / ".notes.txt").write_text("the user's")
    segment(path, tmp_path / "out")
    assert (half_written.exists(), (folder / ".notes.txt").exists()) == (False, True)


def test_a_table_that_is_open_in_excel_is_named_and_nothing_is_lost(path, tmp_path, monkeypatch):
    first = score(path, "er", tmp_path)
    first.export("geojson", "parquet")
    before = {file: file.read_bytes() for file in first.folder.glob("*.*") if file.is_file()}
    replace = Path.replace

    def as_on_windows(source, target):
        if Path(target).name == "cells.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(RadhicalError, match=r"cells\.csv: .* open in another program"):
        score(path, "er", tmp_path, preset="fast")
    assert {f: f.read_bytes() for f in first.folder.glob("*.*") if f.is_file()} == before
    assert open_result(first.folder).labels().max() == len(first)


def test_a_deleted_slide_is_not_blamed_on_the_output(camera_field, tmp_path):
    slide = open_slide(camera_field(tmp_path / "a.png", 0.5), 0.5)
    slide.path.unlink()
    with pytest.raises(RadhicalError, match=r"a\.png: it is no longer there"):
        segment(slide, tmp_path / "out")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a name is always Unicode")
def test_names_in_latin_1_work_throughout(camera_field, tmp_path, radhical):
    folder = tmp_path / os.fsdecode(b"Pr\xe4parate")
    path = camera_field(folder / os.fsdecode(b"M\xfcller.tif"), 0.5)
    exports = ("--export", "labels,geojson,parquet")
    assert radhical("score", path, "--marker", "er", "--out", folder / "out", *exports)[0] == 0
    assert open_result(folder / "out/M\ufffdller").slide_path() == path
    (folder / os.fsdecode(b"d\xe9fect.tif")).write_bytes(b"II*\0")
    status, _, errors = radhical("case", "--er", folder, "--out", folder / os.fsdecode(b"\xe9"))
    assert (status, errors.count("Error"), "d\ufffdfect.tif" in errors) == (1, 1, True)
    assert json.loads(next(folder.glob("*/report.json")).read_text())["markers"]["er"]["value"] > 30


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such name")
def test_escape_characters_in_names_never_reach_the_terminal(camera_field, tmp_path, radhical):
    good = camera_field(tmp_path / "a\x1b[2J\x9b.tif", 0.5)
    outputs = [
        radhical("segment", good, tmp_path / "b\x1b]0;x\x07.tif", "--out", tmp_path / "out")[2],
        radhical("info", tmp_path / "c\x1b[2J.tif")[2],
    ]
    assert all("\\x1b" in text and not set("\x1b\x9b\x07") & set(text) for text in outputs)


def test_a_rerun_keeps_the_nuclei_of_an_earlier_bundled_model(
    path, tmp_path, radhical, monkeypatch
):
    folder = score(path, "er", tmp_path).folder
    summary = json.loads((folder / "summary.json").read_text())
    summary["model"]["sha256"], summary["settings"]["thresholds"]["final"] = "0" * 64, 0.51
    (folder / "summary.json").write_text(json.dumps(summary))
    with monkeypatch.context() as patch:
        patch.setattr(Job, "store_tile", None)
        for options in ((), ("--all-cells",)):
            status, _, errors = radhical(
                "score", path, "--marker", "er", "--out", tmp_path, *options
            )
            assert (status, "nuclei of release" in errors) == (0, True)
    assert open_result(folder).summary["model"]["sha256"] == "0" * 64
    assert score(path, "er", tmp_path, preset="fast").summary["model"]["sha256"] != "0" * 64


def test_a_model_may_be_given_as_a_path(path):
    assert len(segment(path, model=bundled_models()["ihc"])) == len(segment(path, model="ihc"))


def test_a_damaged_store_is_mended_by_a_rerun(path, tmp_path):
    first = segment(path, tmp_path)
    labels = first.labels()
    next(first.store.folder.glob("tile-*.parquet")).write_bytes(b"PAR1")
    assert (open_result(segment(path, tmp_path).folder).labels() == labels).all()
