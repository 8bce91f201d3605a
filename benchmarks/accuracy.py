"""The bundled models, with default settings, against reference nuclei, cells and scores."""

from itertools import product

import numpy as np
from common import DATA, report
from PIL import Image

from napari_radhical import ScoreSettings, Slide, score, segment
from napari_radhical.clinical.markers import KI67
from napari_radhical.training.data.images import DataSet, read_fields
from napari_radhical.training.evaluation.judging import evaluate_fields, evaluate_folder
from napari_radhical.training.evaluation.metrics import agreement


def nuclei():
    for name in ("monuseg", "tnbc"):
        fields = read_fields([DATA / "he" / name], "validation")
        for mode in ("default", "naive"):
            found = evaluate_fields(fields, ScoreSettings(model="he", naive=mode == "naive"))
            report(
                f"{name} validation, {mode}",
                f"PQ {found['pq']:.3f}, F-score {found['nucleus_f']:.3f}",
            )
        halved = [agreement(field.labels, at_20x(field)).pq for field in fields]
        report(f"{name} validation, at 20×", f"PQ {np.mean(halved):.3f}")


def at_20x(field):
    small = np.asarray(Image.fromarray(field.image).reduce(2))
    return segment(Slide.from_array(small, 2 * field.mpp)).labels().repeat(2, 0).repeat(2, 1)


def ki67():
    for name in ("bcdata", "dcis", "deepliif", "tmarker"):
        for every, cells in ((False, "tumour"), (True, "all")):
            found = evaluate_folder(DATA / "ki67" / name, ScoreSettings(), KI67, all_cells=every)
            shown = (n for n in ("index_error", "positive_f1", "detection_f1") if n in found)
            report(f"Ki67 {name}, {cells} cells", ", ".join(f"{n} {found[n]:.3f}" for n in shown))
    scans = [score(path, "ki67").summary for path in sorted(DATA.glob("slides/OS-2-*"))]
    first, second = (summary["percent_positive"] for summary in scans)
    report("Ki67, one field on two scanners", f"{first:.1f}% and {second:.1f}%")


def her2():
    for name, every in product(("fields", "cores"), (False, True)):
        data = DataSet(DATA / "her2" / name)
        calls = {
            e: score(data.slide(e, None), "her2", all_cells=every).summary["her2_score"]
            for e in data.entries
        }
        wrong = [f"{e.id} {e.score} as {call}" for e, call in calls.items() if call != e.score]
        title = f"HER2 {name}, {'all' if every else 'tumour'} cells"
        report(title, f"{len(calls) - len(wrong)} of {len(calls)}; {', '.join(wrong)}")


def panel():
    for folder, marker in (("er", "er"), ("pr", "pr"), ("her2", "er")):
        images = sorted((DATA / "panel" / folder).iterdir())
        percents = [
            score(image, marker, mpp=0.4661).summary["percent_positive"] for image in images
        ]
        report(
            f"panel/{folder} scored as {marker}",
            ", ".join("none" if p is None else f"{p:.1f}%" for p in percents),
        )


if __name__ == "__main__":
    for part in (nuclei, ki67, her2, panel):
        part()
