"""Another program's regions and detections, brought onto the current slide."""

import time
from functools import partial
from pathlib import Path

from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.api import segment
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.detections import Detections
from napari_radhical.plugin.controllers.background import Background, Post
from napari_radhical.plugin.controllers.live import Live
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.settings import Settings
from napari_radhical.slides.annotations import read_annotations
from napari_radhical.slides.regions import Region
from napari_radhical.slides.slide import Slide

Imported = tuple[Region, Result | None]
# napari hands dropped files over one by one, so one can be finished before the next arrives.
_TOGETHER_S = 3


class Importer:
    def __init__(
        self,
        workspace: Workspace,
        regions: Regions,
        live: Live,
        segmenter: Segmenter,
        scorer: Scorer,
    ) -> None:
        self._workspace, self._regions, self._live = workspace, regions, live
        self._segmenter, self._scorer = segmenter, scorer
        self._told: list[str] = []  # about each of the files that were given together
        self._told_at = 0.0
        self.background = Background()
        self.background.failed.connect(self._tell)

    def load(self, *paths: Path) -> None:
        """Classes other than tumour are excluded: the same regions serve any later score."""
        if (state := self._workspace.current) is None:
            raise RadhicalError(f"{paths[0]}: open its slide first.")
        if not self.background.busy and time.monotonic() - self._told_at > _TOGETHER_S:
            self._told.clear()
        for path in paths:
            self.background.enqueue(
                partial(_read, path, state.slide, state.settings.for_nuclei()),
                self._workspace.reported(partial(self._show, state, state.slide)),
            )

    def _show(self, state: SlideState, slide: Slide, found: Imported) -> None:
        region, cells = found
        if "slide" not in state.layers:
            return
        self._regions.add(state, region)
        if cells is not None and slide is state.slide:
            self._live.show(show_overlay=False, show_grades=False)
            self._segmenter.show(state, state.with_corrections(cells))
            self._scorer.use_imported(state, cells)
        self._tell(_account(region, cells))

    def _tell(self, text: str) -> None:
        self._told.append(text)
        self._told_at = time.monotonic()
        self._workspace.say("\n".join(self._told))


def _read(path: Path, slide: Slide, settings: Settings, control: Control, _: Post) -> Imported:
    annotations = read_annotations(path)
    if not annotations.shapes:
        raise RadhicalError(f"{path}: it outlines no area. Export closed shapes.")
    region = Region.of(annotations).placed(slide.origin).for_scoring
    if region.on(slide.bounds).is_empty:
        raise RadhicalError(f"{path}: its regions cover none of {slide.source}.")
    if not any(shape.is_cell for shape in annotations.shapes):
        return region, None
    detections = Detections.of(annotations, slide, str(path))
    return region, segment(slide, detections=detections, settings=settings, control=control)


def _account(region: Region, cells: Result | None) -> str:
    sentences = [
        f"{role}: {', '.join(dict.fromkeys(name or 'unclassed' for _, name in named))}."
        for role, named in zip(("Included", "Excluded"), region.by_role(), strict=True)
        if named
    ]
    return " ".join(sentences + ([] if cells is None else [f"Imported {len(cells):,} nuclei."]))
