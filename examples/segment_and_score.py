"""The Python API from a slide to a report, on drawn slides.

python examples/segment_and_score.py OUT_FOLDER
"""

import sys
from pathlib import Path

import napari_radhical as radhical
from napari_radhical.cases.sample import sample_case

out = Path(sys.argv[1])
case = sample_case(out / "slides")

slide = radhical.open_slide(out / "slides" / "Synthetic Ki67.png", mpp=0.5)
nuclei = radhical.segment(slide, model="ihc")
print(len(nuclei), "nuclei; the first:", nuclei.cells.to_pylist()[0])

tumour = radhical.Region.from_outlines([[(300, 200), (1100, 200), (1100, 600), (300, 600)]])
ki67 = radhical.score(slide, "ki67", out / "results", region=tumour)
print(ki67.summary["percent_positive"], radhical.open_result(ki67.folder).summary["status"])

radhical.score_case(case)
radhical.save_case(case, out / "case")
print(radhical.write_report(case, out / "case").decision.headline)
print(radhical.subtype(er=90, pr=5, ki67=12, her2="2+").candidates)
