"""From a small slide to one of 100,000 pixels a side; and from one worker to two.

python benchmarks/scale.py FOLDER    It needs 2 GB there, and leaves a result for window.py.
"""

import json
import pickle
import shutil
import sys
import time
from pathlib import Path

import dask
from common import DATA, in_new_process, report, tiled_slide, timed
from distributed import Client, LocalCluster

from napari_radhical import open_slide, score, segment
from napari_radhical.geometry import Box

EXPORT = (
    "import sys, time, napari_radhical as r; result = r.open_result(sys.argv[1]);"
    "started = time.perf_counter(); result.export(sys.argv[2]);"
    "print(time.perf_counter() - started)"
)


def sizes(folder, field, mpp):
    for copies in (5, 15, 49):
        area = tiled_slide(path := folder / f"side-{2048 * copies}.tif", field, mpp, copies, 0.4)
        shutil.rmtree(result := folder / path.stem, ignore_errors=True)
        command = ("score", path, "--marker", "ki67", "--all-cells", "--out", folder)
        peak = in_new_process("-m", "napari_radhical", *command)[2]
        summary = json.loads((result / "summary.json").read_text())
        speed = f"{summary['seconds']:.1f} s, {summary['seconds'] / area:.3f} s/mm², {peak:.2f} GB"
        report(f"{2048 * copies}², {area:.1f} mm², {summary['cells']:,} cells", speed)
    for kind, name in (("geojson", "cells.geojson"), ("labels", "labels.ome.tif")):
        seconds, _, peak = in_new_process("-c", EXPORT, result, kind)
        size_gb = (result / name).stat().st_size / 1e9
        report(
            f"Its {kind} export",
            f"{float(seconds):.0f} s, {peak:.2f} GB; a file of {size_gb:.2f} GB",
        )
        (result / name).unlink()


def workers(folder, field, mpp):
    area = tiled_slide(path := folder / "cluster.tif", field, mpp, 13)
    tiled_slide(glass := folder / "glass.tif", field, mpp, 49, 0)
    seconds = {}
    dask.config.set({"distributed.worker.profile.enabled": False})
    for count in (1, 2):
        options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
            score(folder / "side-10240.tif", "ki67", client=client)  # Imports are not the point.
            result = score(path, "ki67", client=client)
            seconds[count] = result.summary["seconds"]
            if count == 2:
                busy = time.process_time()
                tasks = len(segment(glass, client=client).store.records)
                busy = time.process_time() - busy
    report(
        f"{area:.0f} mm² on 1 and 2 workers",
        f"{seconds[1]:.1f} and {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f}×",
    )
    records = result.store.records
    written = sum(file.stat().st_size for file in result.store.folder.glob("tile-*"))
    per_task = (
        f"{seconds[1] / len(records):.2f} s, "
        f"{path.stat().st_size / len(records) / 1e6:.1f} MB read, "
        f"{written / len(records) / 1e6:.2f} MB written, "
        f"{len(pickle.dumps(records[0]))} bytes back"
    )
    report("A task of tissue", per_task)
    report(f"Client and scheduler, over {tasks} tasks", f"{1000 * busy / tasks:.1f} ms of CPU each")
    (folder / "side-100352/cells.csv").unlink()
    joining_s = timed(lambda: score(folder / "side-100352.tif", "ki67", folder, all_cells=True))
    report("Joining and scoring the largest slide's tiles", f"{joining_s:.1f} s")


if __name__ == "__main__":
    source = open_slide(DATA / "slides/OS-2-ndpi.ome.tif")
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for part in (sizes, workers):
        part(Path(sys.argv[1]), source.read(Box(0, 0, 2048, 2048)), source.mpp)
