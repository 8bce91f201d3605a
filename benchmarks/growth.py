"""How the time and the files grow with the journal of corrections, and with the outlines."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import shapely
from common import DATA, report, tiled_slide, timed

import napari_radhical as radhical
from napari_radhical.corrections.edits import Drawn, Edit, anchors_of
from napari_radhical.corrections.journal import Journal
from napari_radhical.geometry import Box

TIMED_EDITS = 10


def some_edit(result, number):
    """In turn: a nucleus deleted, one excluded, and one drawn in place of the model's."""
    nuclei, row = result.nuclei, number % len(result.store)
    anchors = anchors_of(nuclei, [row], result.mpp)
    x, y = int(nuclei["x"][row]), int(nuclei["y"][row])
    kinds = (
        {"removed": anchors},
        {"marked": anchors, "mark": ("excluded", "yes")},
        {"removed": anchors, "drawn": (Drawn(runs=[(y + at, x, x + 9) for at in range(9)]),)},
    )
    return Edit(title="Edit", **kinds[number % 3])


def journal(slide, folder):
    """From an edit being made to the new score, as the viewer does it."""
    for count in (100, 1000, 10_000):
        result = radhical.score(slide, "ki67", folder / f"journal-{count}", all_cells=True)
        journal = Journal(result.folder, result.inputs.slide)

        def apply(numbers, result=result, journal=journal):
            journal.write([some_edit(result, number) for number in numbers])
            return result.corrected(journal.read()).scoring.assessment

        apply(range(count))
        seconds = [timed(apply, [count + step]) for step in range(TIMED_EDITS)]
        opening_s = timed(lambda folder=result.folder: radhical.open_result(folder).summary)
        text = f"an edit {1000 * statistics.median(seconds):.0f} ms; opening {opening_s:.2f} s"
        report(f"{count:,} corrections on {len(result):,} cells", text)


def outlines(slide, folder):
    """From the file of outlines to a saved case with its report, and that case opened again."""
    side_px = radhical.open_slide(slide).width
    for count in (100, 1000, 10_000):
        across = int(np.ceil(np.sqrt(count)))
        centres = (np.indices((across, across)).reshape(2, -1).T[:count] + 0.5) * side_px / across
        discs = shapely.buffer(shapely.points(centres), 0.3 * side_px / across, quad_segs=8)
        whole = shapely.box(0, 0, side_px, side_px).exterior
        holed = shapely.Polygon(whole, [disc.exterior for disc in discs])
        for kind, areas in (("polygons", tuple(discs)), ("holes", (holed,))):
            (file := folder / "outlines.geojson").write_text(radhical.Region(areas).geojson)
            out = folder / f"{kind}-{count}"

            def run(file=file, out=out):
                case = radhical.Case()
                case.add("ki67", slide, region=file)
                radhical.score_case(case, out=out)
                radhical.save_case(case, out)
                radhical.write_report(case, out)

            seconds = timed(run), timed(lambda out=out: radhical.open_case(out).outdated())
            sizes = ((out / name).stat().st_size / 1000 for name in ("case.json", "report.json"))
            text = "{:.1f} s; opening {:.1f} s; case.json {:.0f} kB, report.json {:.0f} kB"
            report(f"{count:,} {kind}", text.format(*seconds, *sizes))


if __name__ == "__main__":
    source = radhical.open_slide(DATA / "slides/OS-2-ndpi.ome.tif")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "slide.tif"
        tiled_slide(path, source.read(Box(0, 0, 2048, 2048)), source.mpp, 4)
        for part in (journal, outlines):
            part(path, Path(scratch))
