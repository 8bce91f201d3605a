"""ER scores on validation H&E that is restained with a known share and strength of DAB."""

import io
import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from common import DATA, report, rows_of
from PIL import Image

from napari_radhical import Slide, score
from napari_radhical.clinical.assessment import Assessment
from napari_radhical.clinical.markers import ER
from napari_radhical.training.augmentation.restaining import random_staining, restain
from napari_radhical.training.data.crops import CROP_MPP, CropSource
from napari_radhical.training.data.images import read_fields

PERCENTS = (0, 0.5, 2, 5, 25, 50, 90)
DENSITY_OF_GRADE = {1: 0.3, 2: 0.5, 3: 0.9}


def stained_field(source, index, positive_ids, density):
    """Random stain colours and strengths, a little background and bleeding, then JPEG."""
    crops = source.whole(index)
    nuclear = torch.zeros(1, crops.id_count)
    nuclear[0, positive_ids] = density
    drawn = random_staining(crops)
    staining = replace(
        drawn,
        haematoxylin=drawn.haematoxylin.clamp(0.15, 0.7),
        background_dab=drawn.background_dab.clamp(max=0.08),
        nuclear_dab=nuclear,
        cytoplasm_dab=0.15 * nuclear,
        membrane_dab=0 * nuclear,
    )
    rgb = (240 * 10 ** -restain(crops, staining)[0][0]).clamp(0, 255).byte().permute(1, 2, 0)
    Image.fromarray(rgb.numpy()).save(file := io.BytesIO(), "jpeg", quality=85)
    return Slide.from_array(np.asarray(Image.open(file)), CROP_MPP)


def patients():
    """A patient's fields are pooled, as 0.5% means nothing in a field of 100 cells."""
    grouped = defaultdict(list)
    for folder in (DATA / "he" / "monuseg", DATA / "he" / "tnbc"):
        patient_of = {row["id"]: row["patient"] for row in rows_of(folder / "manifest.csv")}
        for field in read_fields([folder], "validation"):
            grouped[patient_of[field.name]].append(field)
    return grouped


def main():
    torch.manual_seed(0)
    random, outcomes = np.random.default_rng(0), []
    for patient, fields in patients().items():
        source = CropSource(fields, torch.device("cpu"))
        nuclei = [(i, n + 1) for i, field in enumerate(fields) for n in range(field.labels.max())]
        for percent, (grade, density) in itertools.product(PERCENTS, DENSITY_OF_GRADE.items()):
            positive = random.permutation(nuclei)[: round(percent / 100 * len(nuclei))]
            truth = [len(nuclei) - len(positive), 0, 0, 0]
            truth[grade] = len(positive)
            found = np.zeros(4, int)
            for index in range(len(fields)):
                slide = stained_field(source, index, positive[positive[:, 0] == index, 1], density)
                found += list(score(slide, "er", all_cells=True).summary["counts"].values())
            pair = [Assessment(ER, tuple(map(int, c)), "all_cells") for c in (truth, found)]
            is_close = abs(pair[0].scores()["allred"] - pair[1].scores()["allred"]) <= 1
            outcomes.append((is_close, pair[0].status == pair[1].status))
            if not all(outcomes[-1]):
                report(f"  {patient}, {percent}% of grade {grade}", f"{truth} as {found.tolist()}")
    allred, status = np.mean(outcomes, axis=0)
    report(
        f"{len(outcomes)} restained cases", f"Allred within 1: {allred:.1%}; status: {status:.1%}"
    )


if __name__ == "__main__":
    main()
