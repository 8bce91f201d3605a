"""Cell types against marked cells, and what counting only tumour cells does to the scores.

The argument, if any, is a model of cell types to judge instead of the bundled one.
"""

import sys
from dataclasses import replace

import numpy as np
import torch
from common import BIOPSY, DATA, report, timed

from napari_radhical import ScoreSettings, Slide, open_slide, score, segment
from napari_radhical.cell_types.names import TUMOUR
from napari_radhical.clinical.markers import KI67
from napari_radhical.pipeline.api import load_models
from napari_radhical.training.augmentation.appearance import photograph
from napari_radhical.training.augmentation.restaining import (
    MEMBRANOUS,
    NUCLEAR,
    random_staining,
    restain,
)
from napari_radhical.training.cell_types.fields import Source, read_typed_fields
from napari_radhical.training.data.crops import CROP_MPP, CropSource
from napari_radhical.training.data.pictures import SLIDE_TRAINING_SHARE
from napari_radhical.training.evaluation.judging import evaluate_folder

SETTINGS = ScoreSettings(type_model=(*sys.argv[1:], "types")[0])
BRCA = DATA / "types" / "brca_m2c"
PANEL_MPP = 0.4661
# Placed by a language model from the picture alone, as (x, y) in pixels.
ER_05_TUMOUR = [(230, 40), (410, 70), (550, 110), (915, 105), (800, 275)]
ER_05_TUMOUR += [(980, 340), (780, 420), (860, 550), (880, 780), (150, 970)]
ER_05_OTHERS = [(100, 190), (310, 225), (620, 175), (150, 440), (470, 420)]
ER_05_OTHERS += [(560, 600), (630, 660), (200, 700), (420, 740), (920, 950)]


def percent(flags):
    return 100 * np.sum(flags) / max(len(flags), 1)


def marked_he():
    found = evaluate_folder(BRCA, SETTINGS.changed(model="he"))["type_f1"]
    report("brca_m2c validation, F1", ", ".join(f"{n} {v}" for n, v in found.items()))


def restainings(fields, copies=2):
    """Each field in each pattern of stain: its name, the slide, and two maps.

    The maps give, by the nearest nucleus, its targets and whether it holds DAB.
    """
    source = CropSource([typed.field for typed in fields], torch.device("cpu"))
    torch.manual_seed(0)
    for index, typed in [*enumerate(fields)] * copies:
        crops = source.whole(index)
        nuclear = random_staining(crops, (0, 0.5))
        dab = torch.empty_like(nuclear.nuclear_dab).uniform_(0.7, 1.3)
        dab *= torch.empty(()).uniform_(0.3, 2.0)
        is_other = torch.from_numpy(np.append(True, typed.targets[:, TUMOUR] == 0))
        dab_in_tumour = dab.clone()
        dab_in_tumour[0, : len(is_other)][is_other] = 0
        nuclear = replace(nuclear, cytoplasm_dab=0 * dab)
        patterns = {
            "any stain": random_staining(crops, NUCLEAR),
            "membranes": random_staining(crops, MEMBRANOUS),
            "half stained": replace(nuclear, nuclear_dab=dab * (torch.rand_like(dab) < 0.5)),
            "positive tumour": replace(nuclear, nuclear_dab=dab_in_tumour),
            "negative tumour": replace(nuclear, nuclear_dab=0 * dab),
        }
        seed = int(torch.randint(2**31, ()))
        for name, staining in patterns.items():
            with torch.random.fork_rng([]):
                torch.manual_seed(seed)  # The same camera for each.
                rgb = photograph(restain(crops, staining)[0], crops)
            slide = Slide.from_array(rgb[0].permute(1, 2, 0).byte().contiguous().numpy(), CROP_MPP)
            ids = (crops.territory * (crops.distance_um < 1))[0, 0].numpy()
            targets = np.vstack([np.zeros(3), typed.targets])
            yield name, slide, ids, targets, staining.nuclear_dab[0].numpy() > 0


def restained():
    outcomes = {}
    load_models(SETTINGS)  # Loading draws random numbers, so it comes before the seed.
    fields = read_typed_fields([Source(BRCA)], "validation")
    for name, slide, ids, targets, is_stained in restainings(fields):
        result = segment(slide, settings=SETTINGS)
        under = ids[result.nuclei["y"].astype(int), result.nuclei["x"].astype(int)]
        is_called = result.types.is_tumour
        rows = np.column_stack([targets[under, TUMOUR] > 0, is_called, is_stained[under]])
        outcomes.setdefault(name, []).append(rows[targets[under].any(axis=1)])
    outcomes = {name: np.concatenate(parts).T for name, parts in outcomes.items()}
    outcomes["all"] = np.hstack([outcomes["any stain"], outcomes["membranes"]])
    for name, (truth, called, _) in outcomes.items():
        report(
            f"restained, {name}",
            f"sensitivity {called[truth].mean():.3f}, specificity {1 - called[~truth].mean():.3f}",
        )
    truth, called, stained = outcomes["half stained"]
    report(
        "restained, half stained: sensitivity",
        f"stained {called[truth & stained].mean():.3f}, not {called[truth & ~stained].mean():.3f}",
    )


def ki67():
    for name in ("dcis", "shidc", "bcdata"):
        default, of_all = (
            evaluate_folder(DATA / "ki67" / name, SETTINGS, KI67, whole_field=True, all_cells=every)
            for every in (False, True)
        )
        report(
            f"Ki67 {name}, whole fields: index error",
            f"{default['index_error']:.2f} (bias {default['index_bias']:+.2f}); "
            f"of all cells {of_all['index_error']:.2f}",
        )


def report_receptor(name, counted, of_all):
    """From each field's result with only tumour cells, and with all."""
    (positive, total), (all_positive, all_total) = (
        np.sum([(sum(counts[1:]), sum(counts)) for counts in found], axis=0)
        for found in ([r.summary.assessment.counts for r in each] for each in (counted, of_all))
    )
    report(
        name,
        f"{positive / total:.1%} positive, keeping {positive / all_positive:.1%} of those; "
        f"of all cells {all_positive / all_total:.1%}",
    )


def scored(images, marker):
    return (
        [score(i, marker, mpp=PANEL_MPP, all_cells=every, settings=SETTINGS) for i in images]
        for every in (False, True)
    )


def panel():
    for marker in ("er", "pr"):
        images = sorted((DATA / "panel" / marker).iterdir())
        report_receptor(f"panel/{marker}, pooled", *scored(images, marker))


def marks():
    [result], of_all = scored([DATA / "panel" / "er" / "er_05.jpg"], "er")
    report_receptor("er_05", [result], of_all)
    cells = result.nuclei
    tumour, other = (
        [cells["id"][np.hypot(cells["x"] - x, cells["y"] - y).argmin()] for x, y in points]
        for points in (ER_05_TUMOUR, ER_05_OTHERS)
    )
    marked = result.marked(tumour, other)
    report_receptor(f"er_05 after {len(tumour) + len(other)} marks", [marked], of_all)


def lymph_node():
    slide = open_slide(DATA / "controls" / "node_and_ink_20x.tif")
    result = segment(slide, settings=SETTINGS)
    called = result.types.is_tumour
    unseen = called[result.nuclei["x"] >= SLIDE_TRAINING_SHARE * slide.width]
    report(
        "lymph node: called tumour",
        f"{percent(unseen):.2f}% of {len(unseen)} never trained on; {percent(called):.2f}% of all",
    )


def cost():
    """Runs with and without types take turns, so that a drift of the machine cancels."""
    runs = {
        "biopsy": lambda types: segment(BIOPSY, type_model=types),
        "an IHC slide": lambda types: score(
            DATA / "slides/luna-1065626.svs", "er", type_model=types
        ),
    }
    for name, run in runs.items():
        pairs = [[timed(run, types) for types in (None, SETTINGS.type_model)] for _ in range(6)]
        without, typed = np.median(pairs[1:], axis=0)
        report(
            f"{name}: time for types", f"{without:.2f} to {typed:.2f} s, {typed / without - 1:+.0%}"
        )


if __name__ == "__main__":
    for part in (marked_he, restained, ki67, panel, marks, lymph_node, cost):
        part()
