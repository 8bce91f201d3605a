"""A folder of slides on every GPU of this machine: a worker for each, with a share of the cores.

python examples/several_gpus.py SLIDES_FOLDER OUT_FOLDER
"""

import os
import sys
from pathlib import Path

import torch
from distributed import Client, Nanny, Scheduler, SpecCluster

import napari_radhical as radhical


def workers(gpus):
    """Each sees one GPU. Its threads decode tiles while that GPU is busy."""
    options = {"nthreads": max(1, (os.cpu_count() or 1) // len(gpus)), "host": "127.0.0.1"}
    return {
        f"gpu-{gpu}": {"cls": Nanny, "options": options | {"env": {"CUDA_VISIBLE_DEVICES": gpu}}}
        for gpu in gpus
    }


if __name__ == "__main__":
    slides, out = map(Path, sys.argv[1:])
    gpus = [str(number) for number in range(torch.cuda.device_count())]
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(gpus)).split(",")
    print(f"GPUs: {', '.join(gpus) or 'none, so one worker on the CPU'}")
    scheduler = {
        "cls": Scheduler,
        "options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    }
    with SpecCluster(workers(gpus), scheduler) as cluster, Client(cluster) as client:
        for path in radhical.slides_at(slides):
            result = radhical.segment(path, out, client=client)
            print(path.name, len(result), "nuclei on", result.summary["arithmetic"])
