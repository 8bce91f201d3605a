"""The tables of docs/methods.md.

python benchmarks/methods.py cascade|patches|ladder FOLDER

Models that a table needs are trained into the folder, unless they are there already.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
from common import DATA, report, tissue_crops

from napari_radhical import ScoreSettings, load_model, segment
from napari_radhical.clinical.markers import ER, HER2, KI67
from napari_radhical.networks.model import save_model
from napari_radhical.training.data.images import middles, read_fields
from napari_radhical.training.evaluation.judging import evaluate_fields, evaluate_folder
from napari_radhical.training.loop import train
from napari_radhical.training.recipe import PAPER_LEVELS, recipe_for

SETS = [DATA / "he/monuseg", DATA / "he/tnbc"]
MEASURES = ("detection", "nucleus_f", "nucleus_tpr", "nucleus_ppv", "pq")


def measures(figures):
    return ", ".join(f"{name} {figures[name]:.3f}" for name in MEASURES)


def trained(path, recipe, *more_folders):
    if not path.exists():
        train(read_fields([*SETS, *more_folders], "train"), path, recipe)
    return str(path)


def finest_level_alone(path):
    """The paper's naive run. `--naive` would also spend a third as much on the coarser levels."""
    model = load_model("paper", "cpu", full_precision=True)
    presets = {name: t.changed(gates=()) for name, t in model.card.presets.items()}
    save_model(
        model.card.changed(levels=model.card.levels[-1:], presets=presets),
        model.networks[-1:],
        path,
    )
    return ScoreSettings(model=str(path))


def cascade(folder):
    fields = read_fields(SETS, "validation")
    pairs = {
        "he": (ScoreSettings(model="he", naive=True), tissue_crops(12, 1024)),
        "paper": (finest_level_alone(folder / "finest.safetensors"), tissue_crops(8, 384)),
    }
    for name, (naive, crops) in pairs.items():
        presets = {p: ScoreSettings(model=name, preset=p) for p in ("balanced", "fast")}
        for mode, settings in {"naive": naive, **presets}.items():
            segment(middles(fields, 1, 64)[0].as_slide(), settings=settings)
            on_crops = sum(segment(crop, settings=settings).summary["seconds"] for crop in crops)
            sets = [
                evaluate_fields([f for f in fields if f.folder == str(s)], settings) for s in SETS
            ]
            pooled = {
                n: np.average([s[n] for s in sets], weights=[s["fields"] for s in sets])
                for n in MEASURES
            }
            times = f"crops {on_crops:.2f} s, MoNuSeg {sets[0]['seconds']:.2f} s"
            report(f"{name}, {mode}", f"{measures(pooled)}; {times}")


def patches(folder):
    fields = middles(read_fields(SETS, "validation"), 17, 256)
    for selection in ("edge-aware", "plain"):
        recipe = recipe_for("paper").changed(
            levels=PAPER_LEVELS[-1:], patches=selection, steps=2500
        )
        settings = ScoreSettings(model=trained(folder / f"{selection}.safetensors", recipe))
        report(selection, measures(evaluate_fields(fields, settings)))


def ladder(folder):
    if not (glass := folder / "glass").exists():
        sys.argv[1:] = str(DATA / "slides/breast_biopsy_40x.tif"), str(glass)
        runpy.run_path(str(Path(__file__).parent.parent / "examples/cut_glass.py"))
    card = load_model("laddernet").card
    steps = card.training["steps"]
    unet = trained(folder / "unet.safetensors", recipe_for("unet").changed(steps=steps), glass)
    fields = read_fields(SETS, "validation")
    for name, model in (("LadderNet", "laddernet"), ("U-Net", unet), ("Default", "ihc")):
        thresholds = card.presets["balanced"] if model == unet else None
        settings = ScoreSettings(model=model, thresholds=thresholds)
        for marker in (ER, KI67, HER2)[: 2 + (model != unet)]:
            found = evaluate_fields(fields, settings, marker, restain=True)
            texts = [
                f"{kind} {' / '.join(f'{v:.2f}' for n, v in scores.items() if n.endswith('dice'))}"
                for kind, scores in found["classes"].items()
            ]
            report(f"{name}, restained {marker.key}: pixel / object / centre", "; ".join(texts))
        for data in ("bcdata", "dcis", "tmarker"):
            found = evaluate_folder(DATA / "ki67" / data, settings, KI67, all_cells=True)
            shown = (
                n
                for n in ("index_error", "detection_f1", "status_accuracy", "seconds")
                if n in found
            )
            report(f"{name}, {data}", ", ".join(f"{n} {found[n]:.3f}" for n in shown))
        if model != unet:
            found = evaluate_folder(DATA / "her2/fields", settings, HER2, all_cells=True)
            report(
                f"{name}, HER2 fields",
                f"score {found['score_accuracy']:.3f}, status {found['status_accuracy']:.3f}",
            )


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(exist_ok=True)
    {"cascade": cascade, "patches": patches, "ladder": ladder}[sys.argv[1]](Path(sys.argv[2]))
