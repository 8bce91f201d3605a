"""Writes one of each stored format, as the installed release does, into tests/stored/<release>.

Run it once for each release that raises a format's version, and never change what it wrote.
"""

import json
import tempfile
from pathlib import Path
from shutil import copytree, ignore_patterns

import torch
from PIL import Image

import napari_radhical as radhical
from napari_radhical.clinical.withholding import CHECKS
from napari_radhical.corrections.edits import Corrections, Drawn, Edit, anchors_of, judging
from napari_radhical.geometry import Box
from napari_radhical.networks.card import DenseSpec, RefinerSpec
from napari_radhical.networks.point_card import Layer, PointCard
from napari_radhical.networks.point_model import save_point_model
from napari_radhical.networks.point_network import PointNetwork
from napari_radhical.slides.synthetic import Stain, draw_tissue
from napari_radhical.training.data.images import AnnotatedImage
from napari_radhical.training.loop import train
from napari_radhical.training.recipe import Recipe

target = Path(__file__).parent / radhical.__version__
stain = Stain(ihc=True, stained_share=0.4, nuclear_od=(0.5, 1.2))
drawn = draw_tissue((72, 96), stain, mpp=0.5, all_tumour=True)

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch).resolve()
    Image.fromarray(drawn.rgb).save(slide := folder / "field.jpg", quality=85)
    region = radhical.Region.from_outlines([[(0, 0), (170, 0), (170, 144), (0, 144)]])
    result = radhical.score(slide, "ki67", mpp=0.5, region=region)
    edits = (
        Edit(title="Delete", removed=anchors_of(result.nuclei, [0], 0.5)),
        Edit(title="Mark", marked=anchors_of(result.nuclei, [1], 0.5), mark=("excluded", "yes")),
        Edit(title="Add", drawn=(Drawn(runs=[(row, 22, 27) for row in range(4)]),)),
        Edit(title="Review", reviewed=Box(0, 0, 20, 20)),
        judging([(100, 100), (160, 100), (160, 140)], False, result.bounds),
    )
    result = result.corrected(Corrections(edits))
    classifier = result.marked(tumour=[3, 4], other=[5]).classifier
    result = result.with_classifier(classifier).confirmed().save(folder / "results")

    case = radhical.Case(name="Stored", ish="negative", comment="Drawn by a program.")
    for marker in ("er", "her2"):
        case.add(marker, slide, mpp=0.5, region=region if marker == "er" else None)
    case.stains["ki67"].override, case.stains["pr"].override = 30.0, 50.0
    radhical.score_case(case)
    case.confirm()
    case.confirm_despite(*CHECKS)  # It has one file for ER and HER2.
    radhical.save_case(case, folder / "case")
    report = radhical.write_report(case, folder / "case")

    classifier.save(folder / "classifier.json")
    radhical.ScoreSettings(cutoffs=radhical.Cutoffs(weak=0.15), classifier=classifier).save(
        folder / "preset.json"
    )

    levels = (
        DenseSpec(mpp=1, widths=(8,), encoder_convs=(2,), channels=6),
        RefinerSpec(mpp=0.5, patch_px=4, hidden=8),
    )
    recipe = Recipe(levels=levels, steps=250, mosaic_side=1, learning_rate=0.02)
    train(
        [AnnotatedImage("a", "drawn", drawn.rgb, drawn.labels, 0.5)],
        model := folder / "model.safetensors",
        recipe,
    )
    found = radhical.segment(slide, mpp=0.5, model=str(model), full_precision=True)

    torch.manual_seed(0)
    layers = (Layer(4, 2, is_read=False), Layer(4, 2, is_read=True))
    card = PointCard(name="untrained", layers=layers, highs=((1.0,) * 4,) * 2)
    save_point_model(card, PointNetwork(layers), type_model := folder / "types.safetensors")
    typed = radhical.segment(slide, mpp=0.5, type_model=type_model, full_precision=True)

    expected = {
        "cells": len(result),
        "label_sum": int(result.labels().sum()),
        "percent_positive": result.summary["percent_positive"],
        "headline": report.decision.headline,
        "model_cells": len(found),
        "type_probability": round(float(typed.types.probability.mean()), 4),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    copytree(folder, target, ignore=ignore_patterns("report.html", "report.pdf", ".lock"))

for path in (*target.rglob("*.json"), *target.rglob(".slide")):
    path.write_text(path.read_text().replace(folder.as_posix(), "/moved"))
