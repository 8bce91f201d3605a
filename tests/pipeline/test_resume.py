"""A run that is broken off goes on to the same cells, on this machine or on a cluster."""

import json
import os
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster

from napari_radhical import Control, RadhicalError, Slide, open_result, score, segment
from napari_radhical.clinical.markers import PR
from napari_radhical.errors import CancelledError
from napari_radhical.networks.model import load_model, save_model
from napari_radhical.pipeline import cluster as remote
from napari_radhical.pipeline.jobs import Job

TILES = 8


@pytest.fixture
def path(tmp_path, save_slide, section):
    return save_slide(tmp_path / "slides/a.tif", np.tile(section.rgb[:, :1700], (1, 2, 1)), 0.5)


def cells(result):
    return (result.folder / "cells.csv").read_bytes()


def cancel_after(tiles, analyse, *arguments, **options):
    def follow(progress):
        if progress.done >= tiles:
            control.cancelled.set()

    control = Control(follow, unfinished_in=options.pop("unfinished_in", None))
    with pytest.raises(CancelledError):
        analyse(*arguments, control=control, **options)


def test_a_cancelled_run_is_no_result_and_goes_on_to_the_same_cells(path, tmp_path):
    cancel_after(3, segment, path, tmp_path)
    with pytest.raises(RadhicalError, match="not finished"):
        open_result(tmp_path / "a")
    resumed = segment(path, tmp_path)
    assert 3 <= resumed.summary["tiles_reused"] < TILES
    assert cells(resumed) == cells(segment(path))


def test_a_run_without_a_folder_goes_on_from_where_its_caller_keeps_tiles(path, tmp_path):
    cancel_after(3, segment, path, unfinished_in=tmp_path / "kept")
    resumed = segment(path, control=Control(unfinished_in=tmp_path / "kept"))
    assert resumed.summary["tiles_reused"] >= 3
    assert cells(resumed) == cells(segment(path))
    assert not list((tmp_path / "kept").iterdir())


def test_a_killed_run_goes_on_even_if_a_tile_was_half_written(path, tmp_path, radhical):
    program = (
        "import os, sys, napari_radhical as r;"
        "r.segment(*sys.argv[1:], control=r.Control(lambda now: now.done < 5 or os._exit(9)))"
    )
    assert subprocess.run([sys.executable, "-c", program, path, tmp_path]).returncode == 9
    torn = next(tmp_path.glob("a/nuclei-*/tile-*.parquet"))
    torn.write_bytes(torn.read_bytes()[:200])
    assert radhical("segment", path, "--out", tmp_path)[0] == 0
    resumed = open_result(tmp_path / "a")
    assert resumed.summary["tiles_reused"] >= 4
    assert cells(resumed) == cells(segment(path))


@pytest.mark.parametrize("change", ["preset", "mpp", "model", "slide"])
def test_stale_tiles_are_never_reused(path, tmp_path, change):
    model, he = tmp_path / "m.safetensors", load_model("he", "cpu", full_precision=True)
    save_model(he.card, he.networks, model)
    cancel_after(2, segment, path, tmp_path, model=str(model))
    if change == "model":
        save_model(he.card.changed(name="other"), he.networks, model)
    if change == "slide":  # Changed in a few bytes, and dated as before.
        before = path.stat()
        path.write_bytes(path.read_bytes()[:-4] + b"edit")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    options = {"preset": {"preset": "fast"}, "mpp": {"mpp": 0.49}}.get(change, {})
    result = segment(path, tmp_path, model=str(model), **options)
    assert result.summary["tiles_reused"] == 0
    assert list(result.folder.glob("nuclei-*")) == [result.store.folder]


def test_a_batch_skips_what_is_finished_and_ends_with_a_table(
    patient, tmp_path, radhical, monkeypatch
):
    (patient / "er/broken.tif").write_bytes(b"II*\0")
    command = (
        "score",
        patient / "er",
        "--marker",
        "er",
        "--out",
        tmp_path / "out",
        "--export",
        "labels",
    )
    status, _, errors = radhical(*command)
    assert (status, "2 done, 1 failed" in errors) == (1, True)
    written = {p: p.stat().st_mtime_ns for p in tmp_path.glob("out/*/[!.]*.*") if p.is_file()}
    monkeypatch.setattr(Job, "store_tile", None)
    assert "2 skipped, 1 failed" in radhical(*command)[2]
    assert written == {p: p.stat().st_mtime_ns for p in written}
    assert "2 done" in radhical(*command, "--all-cells")[2]
    assert open_result(tmp_path / "out/a").summary["basis"] == "all_cells"


def test_a_case_goes_on_from_its_finished_slides(patient, tmp_path, radhical, monkeypatch):
    markers = [part for m in ("er", "pr") for part in (f"--{m}", patient / m)]
    assert radhical("case", *markers[:2], "--out", tmp_path / "case")[0] == 0
    computed, store_tile = [], Job.store_tile
    monkeypatch.setattr(
        Job, "store_tile", lambda job, *a: computed.append(job.marker) or store_tile(job, *a)
    )
    assert radhical("case", *markers, "--out", tmp_path / "case")[0] == 0
    assert computed == [PR]


def test_by_default_no_socket_listens(path, tmp_path):
    program = (
        "import sys, napari_radhical as r;"
        "sys.addaudithook(lambda event, _: event == 'socket.bind' and print(event));"
        "r.segment(*sys.argv[1:]); print('distributed' in sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program, path, tmp_path], capture_output=True, text=True
    )
    assert run.stdout.split() == ["False"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with (
        LocalCluster(
            n_workers=2, local_directory=tmp_path_factory.mktemp("dask"), **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_finds_the_same_cells(client, path, patient, tmp_path, radhical):
    address = ("--scheduler", client.scheduler.address)
    assert radhical("segment", path, "--out", tmp_path / "there", *address)[0] == 0
    assert cells(open_result(tmp_path / "there/a")) == cells(segment(path))
    field = patient / "her2/a.tif"
    assert cells(score(field, "her2", tmp_path, client=client)) == cells(score(field, "her2"))
    assert radhical("case", "--er", patient / "er", "--out", tmp_path / "case", *address)[0] == 0
    assert json.loads((tmp_path / "case/report.json").read_text(encoding="utf-8"))["candidates"]
    opened = client.run(lambda: remote._job.cache_info().misses)
    assert 4 <= sum(opened.values()) <= 6  # Four slides, of which one has tiles for both workers.


def test_a_killed_worker_changes_nothing(client, path, tmp_path):
    victim, killed = next(iter(client.run(os.getpid).values())), threading.Event()

    def kill(progress):
        if progress.done and not killed.is_set():
            killed.set()
            os.kill(victim, 9)

    result = segment(path, tmp_path / "out", client=client, control=Control(kill))
    assert killed.is_set()
    assert cells(result) == cells(segment(path))


def test_what_workers_cannot_see_or_do_is_named(client, path, tmp_path, monkeypatch, section):
    with pytest.raises(RadhicalError, match="in a file"):
        segment(Slide.from_array(section.rgb, 0.5), client=client)
    with pytest.raises(RadhicalError, match="On a worker: The device 'cuda:7'"):
        segment(path, tmp_path / "gpu", client=client, device="cuda:7")
    order = remote._order
    monkeypatch.setattr(
        remote, "_order", lambda *a: order(*a)._replace(slide=str(tmp_path / "x.tif"))
    )
    with pytest.raises(RadhicalError, match=r"x\.tif: a worker cannot see"):
        segment(path, tmp_path / "unseen", client=client)


@pytest.mark.parametrize("address", ["closed", "nonsense://x"])
def test_a_wrong_address_gets_one_message(path, tmp_path, radhical, monkeypatch, address):
    monkeypatch.setattr(remote, "_CONNECT_S", 0.5)
    with socket.socket() as own:  # Bound, so that it is no one else's, and never listening.
        own.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{own.getsockname()[1]}" if address == "closed" else address
        status, _, errors = radhical("segment", path, "--out", tmp_path, "--scheduler", address)
    assert (status, "no Dask scheduler answers" in errors) == (1, True)


def test_a_killed_scheduler_gives_one_message(path, tmp_path):
    """With no worker, so that the run is still waiting when the scheduler goes."""
    options = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--no-dashboard", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as scheduler:
        address = next(line for line in scheduler.stderr if "Scheduler at:" in line).split()[-1]
        arguments = ("segment", path, "--out", tmp_path, "--scheduler", address)
        command = [sys.executable, "-m", "napari_radhical", *arguments]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            assert "Waiting" in run.stderr.readline()
            scheduler.kill()
            errors = run.stderr.read()
    assert (run.returncode, errors.count("\n"), "cluster failed" in errors) == (1, 1, True)
