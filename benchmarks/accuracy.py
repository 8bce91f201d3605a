"""The bundled models, with default settings, against reference nuclei, cells and scores."""

import numpy as np
from common import DATA, fields_of, report, rows_of
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial import distance_matrix

from napari_radhical import Slide, score, segment
from napari_radhical.training.fields import read_fields
from napari_radhical.training.metrics import agreement

MATCH_UM = 6


def nuclei():
    for name in ("monuseg", "tnbc"):
        fields = read_fields([DATA / "he" / name], "validation")
        for mode, options in (("default", {}), ("naive", {"naive": True})):
            found = [agreement(f.labels, segment(f.as_slide(), **options).labels()) for f in fields]
            pq, f_score, _ = np.mean(found, axis=0)
            report(f"{name} validation, {mode}", f"PQ {pq:.3f}, F-score {f_score:.3f}")
        halved = [agreement(field.labels, at_20x(field)).pq for field in fields]
        report(f"{name} validation, at 20×", f"PQ {np.mean(halved):.3f}")


def at_20x(field):
    small = np.asarray(Image.fromarray(field.image).reduce(2))
    return segment(Slide.from_array(small, 2 * field.mpp)).labels().repeat(2, 0).repeat(2, 1)


def points(rows, roi):
    """(x, y, is positive) of the cells that are judged."""
    cells = [(float(r["x"]), float(r["y"]), r["class"] not in ("negative", "other")) for r in rows]
    cells = np.array(cells).reshape(-1, 3)
    if roi is None:
        return cells
    x, y = np.minimum(cells[:, :2].round().astype(int), np.array(roi.shape[::-1]) - 1).T
    return cells[roi[y, x]]


def matches(first, second, radius_px):
    is_far = distance_matrix(first[:, :2], second[:, :2]) > radius_px
    return np.count_nonzero(~is_far[linear_sum_assignment(is_far)])


def ki67():
    for name in ("bcdata", "dcis", "deepliif", "tmarker"):
        folder, errors, matched, total = DATA / "ki67" / name, [], 0, 0
        for row, image in fields_of(f"ki67/{name}"):
            roi_path, mpp = folder / "roi" / f"{row['id']}.png", float(row["mpp"])
            roi = np.asarray(Image.open(roi_path).convert("L")) > 0 if roi_path.exists() else None
            cells = score(image, "ki67", mpp=mpp).cells.to_pylist()
            truth = points(rows_of(folder / "cells" / f"{row['id']}.csv"), roi)
            if name == "tmarker":  # It has no classes: every nucleus is judged.
                found = points(cells, roi)
            else:
                found = points([cell for cell in cells if cell["class"] != "other"], roi)
                if len(truth) >= 50:
                    errors.append(100 * abs(found[:, 2].mean() - truth[:, 2].mean()))
                truth, found = truth[truth[:, 2] > 0], found[found[:, 2] > 0]
            matched += matches(truth, found, MATCH_UM / mpp)
            total += len(truth) + len(found)
        kind = f"index error {np.mean(errors):.1f}, positive" if errors else "detection"
        report(f"Ki67 {name}", f"{kind} F1 {2 * matched / total:.3f}")
    scans = [score(path, "ki67").summary for path in sorted(DATA.glob("slides/OS-2-*"))]
    first, second = (summary["percent_positive"] for summary in scans)
    report("Ki67, one field on two scanners", f"{first:.1f}% and {second:.1f}%")


def her2():
    for name in ("fields", "cores"):
        calls = [
            (
                row["id"],
                row["score"],
                score(image, "her2", mpp=float(row["mpp"])).summary["her2_score"],
            )
            for row, image in fields_of(f"her2/{name}")
        ]
        wrong = [f"{field} {truth} as {call}" for field, truth, call in calls if call != truth]
        report(f"HER2 {name}", f"{len(calls) - len(wrong)} of {len(calls)}; {', '.join(wrong)}")


def panel():
    for folder, marker in (("er", "er"), ("pr", "pr"), ("her2", "er")):
        images = sorted((DATA / "panel" / folder).iterdir())
        percents = [
            score(image, marker, mpp=0.4661).summary["percent_positive"] for image in images
        ]
        report(f"panel/{folder} scored as {marker}", ", ".join(f"{p:.1f}%" for p in percents))


if __name__ == "__main__":
    for part in (nuclei, ki67, her2, panel):
        part()
