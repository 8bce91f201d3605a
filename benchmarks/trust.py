"""Whether ink, graphics, blur and stain that is not nuclear can change a clinical result.

`robustness.py` runs these. The folder `inputs`, beside the data, holds fields that were altered.
"""

import cv2
import numpy as np
from common import DATA, fields_of, report
from overlays import PENS, with_margin, with_pen, with_scale_bar

from napari_radhical import Region, ScoreSettings, Slide, open_slide, score
from napari_radhical.clinical.markers import ER, KI67
from napari_radhical.geometry import Box
from napari_radhical.training.evaluation.judging import evaluate_folder

INPUTS = DATA.parent / "inputs"
PANEL_MPP = 0.4661
BLURS_UM = (0.5, 1, 1.5)


def call(slide, marker, **options):
    """The percentage or the HER2 score, and whether its status is withheld."""
    summary = score(slide, marker, **options).summary
    value = summary["her2_score" if marker == "her2" else "percent_positive"]
    text = f"{value:.1f}%" if isinstance(value, float) else str(value)
    return text + " withheld" * (summary["status"] is None)


def pixels_of(name):
    for row, path in fields_of(name):
        slide = open_slide(path)
        yield row, slide.read(slide.bounds), float(row["mpp"])


def altered_inputs():
    groups = (
        ("pen/*.tif", "er", {}),
        ("pen/*.tif", "er", {"region": INPUTS / "pen/tissue.geojson"}),
        ("scale_bar/*", "er", {"mpp": 0.25}),
        ("stain_colours/*", "ki67", {}),
        ("icc/er*", "er", {}),
        ("icc/her2*", "her2", {}),
    )
    for pattern, marker, options in groups:
        paths = sorted(INPUTS.glob(pattern))
        calls = (f"{p.stem} {call(p, marker, all_cells=True, **options)}" for p in paths)
        report(f"{pattern}{', outlined' * ('region' in options)}", ", ".join(calls))


def pen_and_graphics():
    """Against the same cells of the clean field, since those under an overlay cannot be read."""
    moves = {}
    fields = [field for name in ("ki67/bcdata", "ki67/tmarker") for field in pixels_of(name)]
    for number, (_, rgb, mpp) in enumerate(fields):
        wide, pen = with_margin(rgb, mpp), list(PENS.values())[number % len(PENS)]
        outline = Region.from_box(Box(0, 0, *rgb.shape[:2]))
        beside = with_pen(wide, mpp, pen, (0.95, 0), (0.95, 1))
        trials = {
            "Pen beside the tissue": (wide, beside, None),
            "Pen outside the outline": (wide, beside, outline),
            "Pen across the tissue": (rgb, with_pen(rgb, mpp, pen, (0, 0.2), (1, 0.5)), None),
            "A scale bar in a corner": (rgb, with_scale_bar(rgb, mpp, (1, 1)), None),
            "A scale bar in the middle": (rgb, with_scale_bar(rgb, mpp, (0.5, 0.5)), None),
        }
        for name, (clean, marked, region) in trials.items():
            before, after = (
                score(Slide.from_array(image, mpp), "ki67", all_cells=True, region=region)
                for image in (clean, marked)
            )
            index = after.summary["percent_positive"]
            whole = before.summary["percent_positive"]
            moves.setdefault(name, []).append(
                (abs(index - whole), abs(index - _index_in_view(before, after, clean != marked)))
            )
    for name, found in moves.items():
        texts = (
            f"{m.mean():.1f} (worst {m.max():.1f}, {np.count_nonzero(m >= 1)} of {len(m)} from 1)"
            for m in np.array(found).T
        )
        report(f"{name}: Ki67 moves by", "; on the cells left in view, ".join(texts))


def _index_in_view(clean, marked, is_changed):
    """The clean field's index without the cells that are covered, or left out in the other."""
    x, y, grades = clean.nuclei["x"], clean.nuclei["y"], clean.scoring.grades
    found = marked.quality.map
    in_view = (found.codes.take(found.lattice.index_of(x, y)) == 0) & (grades < len(KI67.grades))
    in_view &= ~is_changed.any(axis=2)[y.astype(int), x.astype(int)]
    return 100 * grades[in_view].mean()


def controls():
    """The right 30% of each slide, which no model has learnt from."""
    for path in sorted(DATA.glob("controls/*.tif")):
        slide = open_slide(path)
        unseen = Region.from_box(Box(0, round(0.7 * slide.width), slide.height, slide.width))
        summary = score(slide, "er", all_cells=True, region=unseen).summary
        percent, cells = summary["percent_positive"], sum(summary["counts"].values())
        report(f"{path.stem} as ER", f"{percent:.2f}% of {cells:,} cells; {summary['status']}")


def real_nuclei():
    for name, marker, figure in (
        ("receptors/endonuke", ER, "detection_f1"),
        ("ki67/bcdata", KI67, "positive_f1"),
    ):
        found = evaluate_folder(DATA / name, ScoreSettings(), marker, all_cells=True)
        report(f"{name}, all cells", f"{figure} {found[figure]:.3f}")
    results = [score(path, "er", mpp=PANEL_MPP, all_cells=True) for path in DATA.glob("panel/er/*")]
    dark = sum(
        row["class"] == "negative" and row["dab_od"] > 0.4
        for result in results
        for row in result.cells.to_pylist()
    )
    report("panel/er, negative cells with DAB over 0.4", dark)


def her2_under_blur():
    """And at the 0.5 µm of a 20× scan."""
    for row, rgb, mpp in pixels_of("her2/fields"):
        versions = {"sharp": (rgb, mpp)}
        versions["20×"] = cv2.resize(rgb, None, None, *[mpp / 0.5] * 2, cv2.INTER_AREA), 0.5
        versions |= {f"blur {s}": (cv2.GaussianBlur(rgb, (0, 0), s / mpp), mpp) for s in BLURS_UM}
        calls = (f"{name} {call(Slide.from_array(*v), 'her2')}" for name, v in versions.items())
        report(f"HER2 {row['id']}, {row['score']}", ", ".join(calls))


def wrong_slides():
    """Each should be withheld."""
    for row, rgb, mpp in pixels_of("her2/fields"):
        if row["score"] == "3+":
            calls = [f"as ER {call(Slide.from_array(rgb, mpp), 'er')}"]
            calls += [f"mpp × {f} {call(Slide.from_array(rgb, f * mpp), 'her2')}" for f in (0.5, 2)]
            report(f"HER2 {row['id']}", ", ".join(calls))
    calls = (call(path, "her2", mpp=PANEL_MPP) for path in sorted(DATA.glob("panel/er/*")))
    report("panel/er as HER2", ", ".join(calls))


def good_fields():
    """None should be withheld, but for `her2_01`, which is out of focus."""
    fields = [
        (path, name.split("/")[0], float(row["mpp"]))
        for name in (*(f"ki67/{p.name}" for p in DATA.glob("ki67/*")), "her2/fields", "her2/cores")
        for row, path in fields_of(name)
    ]
    fields += [(path, path.parent.name, PANEL_MPP) for path in DATA.glob("panel/*/*")]
    summaries = {path.stem: score(path, marker, mpp=mpp).summary for path, marker, mpp in fields}
    withheld = sorted(name for name, summary in summaries.items() if summary["status"] is None)
    report("Real fields that are withheld", f"{len(withheld)} of {len(fields)} {withheld}")
    for name in ("her2_01", "er_05"):
        report(f"panel {name}, unusable", summaries[name]["unusable"])


PARTS = (
    altered_inputs,
    pen_and_graphics,
    controls,
    real_nuclei,
    her2_under_blur,
    wrong_slides,
    good_fields,
)
