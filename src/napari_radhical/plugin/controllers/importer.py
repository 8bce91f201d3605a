"""Another program's regions and detections, brought onto the current slide."""

from pathlib import Path

from napari_radhical.errors import RadhicalError
from napari_radhical.pipeline.control import Control
from napari_radhical.pipeline.detections import Detections
from napari_radhical.pipeline.segmenting import segment
from napari_radhical.plugin.controllers.background import Background, Post
from napari_radhical.plugin.controllers.live import Live
from napari_radhical.plugin.controllers.regions import Regions
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.results.result import Result
from napari_radhical.slides.annotations import read_annotations
from napari_radhical.slides.regions import NOT_TUMOUR, Region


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
        self.background = Background()
        self.background.failed.connect(workspace.message)

    def load(self, *paths: Path) -> None:
        """Classes other than tumour are excluded: the same regions serve any later score."""
        if (state := self._workspace.current) is None:
            raise RadhicalError(f"{paths[0]}: open its slide first.")
        slide, settings = state.slide, state.settings.for_nuclei()

        def read(path: Path, control: Control) -> tuple[Region, Result | None]:
            annotations = read_annotations(path)
            if not annotations.shapes:
                raise RadhicalError(f"{path}: it outlines no area. Export closed shapes.")
            region = Region.of(annotations, NOT_TUMOUR).placed(slide.origin)
            if region.on(slide.bounds).is_empty:
                raise RadhicalError(f"{path}: its regions cover none of {slide.source}.")
            if not any(shape.is_cell for shape in annotations.shapes):
                return region, None
            detections = Detections.of(annotations, slide, str(path))
            return region, segment(slide, detections=detections, settings=settings, control=control)

        def work(control: Control, _: Post) -> list[tuple[Region, Result | None]]:
            return [read(path, control) for path in paths]

        def show(found: list[tuple[Region, Result | None]]) -> None:
            for region, cells in found if slide is state.slide and "slide" in state.layers else ():
                self._regions.add(state, region)
                if cells is not None:
                    self._live.show(show_overlay=False, show_grades=False)
                    self._segmenter.show(state, state.with_corrections(cells))
                    self._scorer.use_imported(state, cells)
                self._workspace.message.emit(_account(region, cells))

        self.background.start(work, self._workspace.reported(show))


def _account(region: Region, cells: Result | None) -> str:
    names = [name or "unclassed" for _, name in region.named()]
    parts = {"Included": names[: len(region.include)], "Excluded": names[len(region.include) :]}
    sentences = [f"{role}: {', '.join(dict.fromkeys(n))}." for role, n in parts.items() if n]
    return " ".join(sentences + ([] if cells is None else [f"Imported {len(cells):,} nuclei."]))
