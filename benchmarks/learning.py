"""What a few marks and a few corrected fields are worth. The models made here are thrown away."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, fields_of, report, rows_of
from PIL import Image

from napari_radhical import load_model, open_slide, score, segment
from napari_radhical.corrections.edits import Corrections, Edit, anchors_of
from napari_radhical.training.data.images import read_fields
from napari_radhical.training.evaluation.metrics import agreement
from napari_radhical.training.fine_tuning import fine_tune

MARKS_EACH_WAY, SEEDS = 10, 5


def marked(result, reference, roi, random):
    """With the detections nearest to some reference points as tumour, and some outside as not."""
    cells = result.nuclei
    xy = np.column_stack([cells["x"], cells["y"]])
    points = random.permutation([(float(r["x"]), float(r["y"])) for r in reference])
    tumour = [np.linalg.norm(xy - point, axis=1).argmin() for point in points[:MARKS_EACH_WAY]]
    outside = np.flatnonzero(~roi[xy[:, 1].astype(int), xy[:, 0].astype(int)])
    marks = {"yes": tumour, "no": random.permutation(outside)[:MARKS_EACH_WAY].tolist()}
    edits = [
        Edit(title="Mark", marked=anchors_of(cells, rows, result.mpp), mark=("tumour", value))
        for value, rows in marks.items()
        if rows
    ]
    return result.corrected(Corrections(tuple(edits)))


def tumour_cells():
    folder, plain, classified = DATA / "ki67/dcis", [], []
    for row, image in fields_of("ki67/dcis"):
        result = score(open_slide(image, float(row["mpp"])), "ki67")
        reference = rows_of(folder / "cells" / f"{row['id']}.csv")
        roi = np.asarray(Image.open(folder / "roi" / f"{row['id']}.png").convert("L")) > 0
        truth = 100 * np.mean([cell["class"] != "negative" for cell in reference])
        plain.append(abs(result.summary["percent_positive"] - truth))
        results = [marked(result, reference, roi, np.random.default_rng(s)) for s in range(SEEDS)]
        classified.append(
            [abs(float(r.scoring.assessment.stained.percent) - truth) for r in results]
        )
    errors = np.mean(classified, axis=0)
    report("DCIS whole fields, every cell counted", f"index error {np.mean(plain):.1f}")
    spread = f"{errors.min():.1f} to {errors.max():.1f} over {SEEDS} seeds"
    report("DCIS whole fields, 20 marks each", f"index error {errors.mean():.1f} ({spread})")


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
    tumour_cells()
    fine_tuning()
