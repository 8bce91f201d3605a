"""A cohort on SLURM. It needs dask-jobqueue, and the same environment and paths on every node.

python examples/slurm.py COHORT_CSV OUT_FOLDER [--show-job]
"""

import subprocess
import sys

from dask_jobqueue import SLURMCluster

if __name__ == "__main__":
    table, out, *flags = sys.argv[1:]
    is_shown_only = flags == ["--show-job"]
    # A scheduler runs whatever it is sent: name the cluster's own network here, as in "ib0".
    network = {"host": "127.0.0.1"} if is_shown_only else {"interface": "ib0"}
    with SLURMCluster(
        cores=8,
        processes=8,
        memory="12GB",
        walltime="02:00:00",
        scheduler_options=network | {"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        if is_shown_only:
            print(cluster.job_script())
        else:
            cluster.adapt(maximum_jobs=12)
            command = [
                "case",
                "--cohort",
                table,
                "--out",
                out,
                "--scheduler",
                cluster.scheduler_address,
            ]
            sys.exit(subprocess.call([sys.executable, "-m", "napari_radhical", *command]))
