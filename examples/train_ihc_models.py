"""Train one of the bundled models that learn from real IHC: ihc, types, stain or quality.

python examples/train_ihc_models.py MODEL DATA_FOLDER OUT.safetensors STEPS [DEVICE]

It goes on from the bundled model. DATA_FOLDER is laid out as docs/benchmarks.md says. For ihc, it
also needs the folder `glass` that cut_glass.py makes.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_radhical import open_slide
from napari_radhical.networks.model import load_model
from napari_radhical.networks.point_model import load_point_model
from napari_radhical.training.cell_types.drawn import drawn_fields
from napari_radhical.training.cell_types.fields import Source, read_typed_fields, unmarked
from napari_radhical.training.cell_types.labelling import taught
from napari_radhical.training.cell_types.training import fit_teacher, fit_type_model
from napari_radhical.training.data.images import AnnotatedImage, read_fields
from napari_radhical.training.data.pictures import SLIDE_TRAINING_SHARE
from napari_radhical.training.loop import train
from napari_radhical.training.points.optimising import Schedule
from napari_radhical.training.quality import fit_quality_model
from napari_radhical.training.real_ihc import read_mixed_ihc, read_nuclear_ihc, read_other_ihc
from napari_radhical.training.recipe import Recipe
from napari_radhical.training.stain import fit_stain_model

model, data, out, steps = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4])
device = (*sys.argv[5:], "cpu")[0]
ENDONUKE, RED = data / "receptors/endonuke", data / "controls/red_chromogen_20x.jpg"
GUT = [data / f"controls/{name}_20x.tif" for name in ("chromogranin", "helicobacter")]
NODE = data / "controls/node_and_ink_20x.tif"
BREAST = [Source(data / "types" / name) for name in ("brca_m2c", "nucls")]
TUMOUR_FREE = Source(NODE, "ihc", is_tumour_free=True)


def outlined_he():
    return read_fields([data / "he/monuseg", data / "he/tnbc"], "train")


def model_labelled(sources):
    return [replace(typed.field, worth=0.6) for typed in read_typed_fields(sources)]


def controls(slides, worth):
    return [field for slide in slides for field in read_other_ihc(slide, worth)]


def cores():
    return read_other_ihc(data / "her2/cores", 0.4, is_membranous=True)


def overviews(path, side_px=512):
    """Wide views at half the resolution, which show a section's edges and the glass."""
    slide = open_slide(path)
    image, no_nuclei = slide.at(2), np.zeros((side_px, side_px), np.int32)
    for box in list(image.bounds.tiles(side_px, side_px))[::2]:
        rgb = image.read(box)
        is_tissue = (rgb[..., 1] < 205).mean() > 0.12
        if is_tissue and box.right <= SLIDE_TRAINING_SHARE * image.bounds.right:
            yield AnnotatedImage(str(box), f"{path}-wide", rgb, no_nuclei, 2 * slide.mpp, worth=1.5)


if model == "ihc":
    real = read_nuclear_ihc(ENDONUKE) + controls([*GUT, NODE], 0.3) + cores()
    fields = outlined_he() + read_fields([data / "he/nuinsseg", data / "glass"], "train")
    recipe = Recipe(
        stain="ihc", steps=steps, mosaic_side=2, learning_rate=3e-4, unaltered_share=0.1, seed=2
    )
    start = load_model("ihc", device, full_precision=True)
    train(fields + [field.nuclei() for field in real], out, recipe, device, start=start)
    sys.exit()

start = load_point_model(model, full_precision=True)
if model == "types":
    marked = read_typed_fields([*BREAST, Source(ENDONUKE, "ihc", is_tumour_only=True), TUMOUR_FREE])
    teacher = fit_teacher(marked, out.with_stem("teacher"), Schedule(2500, 8, 1, 2.5e-4, 0, device))
    fields = marked + [unmarked(field, 0.35) for field in outlined_he()]
    fields += read_typed_fields([Source(data / "her2/cores", "ihc", worth=0.35)])
    fields = [typed if typed.is_held_out else taught(teacher, typed) for typed in fields]
    fit_type_model(fields + drawn_fields(12), out, Schedule(steps, seed=1, device=device), start)
elif model == "stain":
    real = read_nuclear_ihc(ENDONUKE, 1.6) + controls([*GUT, NODE], 0.48) + cores()
    real += read_mixed_ihc(RED, 0.5, 0.7)
    he = outlined_he() + model_labelled(BREAST)
    fit_stain_model(he, real, out, Schedule(steps, 16, 6, 1e-3, 2, device), start)
else:
    real = read_nuclear_ihc(ENDONUKE, 2) + controls(GUT, 0.3) + cores()
    fields = outlined_he() + model_labelled([*BREAST, TUMOUR_FREE])
    fields += [field.nuclei() for field in real] + [f.field for f in read_mixed_ihc(RED, 0.5, 0.7)]
    fields += [field for slide in GUT for field in overviews(slide)]
    fit_quality_model(fields, out, Schedule(steps, 20, 60, 2e-3, 1, device), start)
