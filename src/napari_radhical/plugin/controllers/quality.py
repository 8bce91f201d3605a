"""Shows what is unusable on the current slide, and takes the user's word against the checks."""

from functools import partial

from qtpy.QtCore import QObject, QTimer

from napari_radhical.clinical.withholding import Check
from napari_radhical.corrections.edits import Edit
from napari_radhical.editing.editor import Editor
from napari_radhical.plugin.controllers.corrector import Corrector
from napari_radhical.plugin.controllers.scorer import Scorer
from napari_radhical.plugin.controllers.segmenter import Segmenter
from napari_radhical.plugin.layers.quality import quality_layer
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.state.workspace import Workspace
from napari_radhical.quality.quality_map import QualityMap


class QualityController(QObject):
    def __init__(
        self, workspace: Workspace, segmenter: Segmenter, scorer: Scorer, corrector: Corrector
    ) -> None:
        super().__init__()
        self._workspace, self._corrector = workspace, corrector
        self.shows_map = True
        self._painted: tuple[SlideState, QualityMap | None] | None = None
        # Not at once: napari may be midway through adding or removing a layer.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._paint)
        for signal in (scorer.updated, segmenter.updated, workspace.switched):
            signal.connect(self._soon.start)

    @property
    def busy(self) -> bool:
        return bool(self._soon.isActive())

    def show_map(self, is_on: bool) -> None:
        self.shows_map = is_on
        self._paint()

    def confirm_slide(self) -> None:
        """Stand by what was said of the slide, against each check that it fails."""
        scoring = self._corrector.editor().result.scoring
        for found in scoring.assessment.unconfirmed if scoring else ():
            self._corrector.apply(partial(_confirmation, found.flag))

    def _paint(self) -> None:
        if (state := self._workspace.current) is None:
            self._painted = None
            return
        found = state.result.quality.map if state.result is not None and self.shows_map else None
        if self._painted != (state, found):
            self._painted = state, found
            if found is None or found.is_clean:
                self._workspace.drop_layers(state, ["quality"])
            else:
                self._workspace.put_layer(state, "quality", quality_layer(found)).editable = False


def _confirmation(flag: Check, editor: Editor) -> Edit:
    return editor.result.confirmation_despite(flag)
