"""`segment` and `score`, which turn their arguments into `Inputs` and have those analysed."""

import time
from pathlib import Path
from typing import Any

from napari_radhical.clinical.markers import Marker, as_marker
from napari_radhical.ihc.settings import ScoreSettings
from napari_radhical.networks.model import model_for
from napari_radhical.networks.point_model import load_point_model, load_type_model
from napari_radhical.pipeline.analysing import analyse
from napari_radhical.pipeline.control import Control, split_devices, with_client
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.pixel_size import require_mpp
from napari_radhical.results.record import Inputs
from napari_radhical.results.result import Result
from napari_radhical.settings import Settings
from napari_radhical.slides.opening import as_slide
from napari_radhical.slides.regions import Region, as_region
from napari_radhical.slides.slide import Slide


def segment(
    slide: Slide | str | Path,
    out: str | Path | None = None,
    *,
    mpp: float | None = None,
    region: Region | str | Path | None = None,
    detections: Detections | str | Path | None = None,
    settings: Settings | None = None,
    control: Control | None = None,
    client: Any = None,
    **changes: Any,
) -> Result:
    """Find the nuclei of a slide, and whether each is of a tumour, an immune or a stromal cell.

    Parameters
    ----------
    slide
        An open slide, or the path of one.
    out
        The result is stored in `out/<name of the slide>/`, and whatever still holds of an earlier
        one there is reused. Without `out`, the result is temporary.
    mpp
        The size of a pixel in µm, in place of the file's own.
    region
        Outlines, or a file of them. Only the nuclei whose centres lie inside are kept.
    detections
        A GeoJSON file of QuPath's cells, to use in place of the model's nuclei.
    settings
        The model, its thresholds and the device.
    control
        Follows the run's progress, and can stop it.
    client
        A `dask.distributed.Client`, whose workers then do the work.
    **changes
        Fields of `settings` to replace, such as `preset="thorough"`.

    Raises
    ------
    RadhicalError
        With the file, the cause and the remedy.

    Examples
    --------
    >>> result = segment("slide.svs", "results", preset="fast")
    >>> result.cells.column_names[:4]
    ['id', 'x', 'y', 'area_um2']
    """
    for_nuclei = (settings or Settings()).changed(**changes).for_nuclei()
    control, asked = with_client(control, client), ScoreSettings(**dict(for_nuclei))
    return _run(slide, None, out, mpp, region, False, detections, asked, control)


def score(
    slide: Slide | str | Path,
    marker: Marker | str,
    out: str | Path | None = None,
    *,
    mpp: float | None = None,
    region: Region | str | Path | None = None,
    all_cells: bool = False,
    detections: Detections | str | Path | None = None,
    settings: ScoreSettings | None = None,
    control: Control | None = None,
    client: Any = None,
    **changes: Any,
) -> Result:
    """Grade the cells of an ER, PR, Ki67 or HER2 stain, and give the marker's clinical score.

    Parameters
    ----------
    slide, out, mpp, detections, control, client
        As for `segment`.
    marker
        `er`, `pr`, `ki67` or `her2`, in any usual spelling.
    region
        Outlines of the tumour, or a file of them. Those whose class is not tumour, such as Stroma,
        are left out.
    all_cells
        Your word that every cell is tumour. Otherwise only those that the model takes for tumour
        count, and without a `region` the status is provisional until it is `confirmed`.
    settings
        The model, the cut-offs and any stain colours of your own.
    **changes
        Fields of `settings` to replace, such as `cutoffs=Cutoffs(weak=0.15)`.

    Returns
    -------
    Result
        With the scores in its `summary`, and each cell's `class` in its `cells`.

    Examples
    --------
    >>> result = score("slide.svs", "er", region="tumour.geojson")
    >>> result.summary["status"]
    'positive'
    """
    known = as_marker(marker)
    control, asked = with_client(control, client), (settings or ScoreSettings()).changed(**changes)
    return _run(slide, known, out, mpp, region, all_cells, detections, asked, control)


def load_models(settings: Settings, marker: Marker | None = None) -> None:
    """Load those that a run will need, or say why one cannot be."""
    model_for(settings, marker)
    if settings.type_model:
        load_type_model(settings.type_model, settings.full_precision)
    for kind in ("stain", "quality"):
        load_point_model(kind, full_precision=settings.full_precision)


def _run(
    source: Slide | str | Path,
    marker: Marker | None,
    out: str | Path | None,
    mpp: float | None,
    region: Region | str | Path | None,
    all_cells: bool,
    detections: Detections | str | Path | None,
    settings: ScoreSettings,
    control: Control,
) -> Result:
    _, local_settings = split_devices(control, settings)
    load_models(local_settings, marker)  # That is no part of the run's seconds.
    started = time.perf_counter()
    slide = as_slide(source, mpp)
    require_mpp(slide)
    imported = Detections.given(detections, slide)
    imported_sha256 = imported.sha256 if imported else None
    wanted = Inputs(slide.record, settings, marker, as_region(region), all_cells, imported_sha256)
    folder = None if out is None else Path(out)
    return analyse(slide, wanted.resolved(), control, folder, imported=imported, started=started)
