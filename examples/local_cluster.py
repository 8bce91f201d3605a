"""A folder of slides on a Dask cluster of this machine's cores, and their cells in pandas.

python examples/local_cluster.py SLIDES_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

import dask
import pandas as pd
from distributed import Client, LocalCluster

import napari_radhical as radhical

if __name__ == "__main__":  # Workers are processes, which import this file.
    slides, out = map(Path, sys.argv[1:])
    dask.config.set({"distributed.worker.profile.enabled": False})  # It costs some 6%.
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        results = [
            radhical.segment(path, out, client=client) for path in radhical.slides_at(slides)
        ]
    cells = pd.concat({result.folder.name: result.cells.to_pandas() for result in results})
    print(cells.groupby(level=0)["area_um2"].agg(["count", "median"]))
