"""What a few corrected fields are worth. The models made here are thrown away."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, report

from napari_radhical import load_model, segment
from napari_radhical.training.data.images import read_fields
from napari_radhical.training.evaluation.metrics import agreement
from napari_radhical.training.fine_tuning import fine_tune


def fine_tuning():
    fields = read_fields([DATA / "he/tnbc"], "validation")
    for patient in ("03", "09"):
        own = [field for field in fields if field.name.startswith(patient)]
        with tempfile.TemporaryDirectory() as scratch:
            out, started = Path(scratch) / "tuned.safetensors", time.perf_counter()
            fine_tune(load_model("he", full_precision=True), own[::2], out)
            seconds = time.perf_counter() - started
            before, after = (
                np.mean(
                    [
                        agreement(f.labels, segment(f.as_slide(), model=m).labels()).pq
                        for f in own[1::2]
                    ]
                )
                for m in ("he", str(out))
            )
        report(
            f"Patient {patient}: 3 fields, judged on {len(own[1::2])}",
            f"PQ {before:.3f} to {after:.3f}, {seconds:.0f} s",
        )


if __name__ == "__main__":
    fine_tuning()
