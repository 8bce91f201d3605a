"""The Correct panel: fix nuclei, mark tumour cells, and teach the model."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog, QGridLayout, QPushButton, QWidget

from napari_radhical.editing.uncertainty import next_doubtful
from napari_radhical.errors import RadhicalError
from napari_radhical.geometry import Box
from napari_radhical.ihc.classifier import TumourClassifier
from napari_radhical.plugin.controllers.tools import TOOLS
from napari_radhical.plugin.panels.base import Panel
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.widgets import basics
from napari_radhical.plugin.widgets.basics import (
    Choice,
    Text,
    Tick,
    allow,
    button,
    column,
    heading,
    row,
)
from napari_radhical.plugin.widgets.fine_tune_box import FineTuneBox
from napari_radhical.plugin.widgets.result_buttons import ResultButtons
from napari_radhical.results.cell_types import marked_rows
from napari_radhical.results.result import Result

_CLASSIFIER_FILTER = "Tumour classifiers (*.json)"
_LARGEST_REVIEW_UM = 700


class CorrectPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        tools, corrector, guarded = (
            self.context.tools,
            self.context.corrector,
            self.workspace.guarded,
        )
        self._seen: set[Box] = set()
        self.status = Text(style=basics.HEADLINE_STYLE)
        self.summary, self.tip = Text(), Text(style="font-style: italic;")
        self.tool_buttons = {
            name: self._action(
                tool.title, f"Shift-{tool.key}", tool.tip, partial(self._choose, name)
            )
            for name, tool in TOOLS.items()
        }
        grid = QWidget(styleSheet=basics.CHECKED_STYLE)
        basics.fill(layout := QGridLayout(grid))
        for place, tool_button in enumerate(self.tool_buttons.values()):
            tool_button.setCheckable(True)
            layout.addWidget(tool_button, *divmod(place, 2))
        self.lasso = Tick(
            "Lasso many  ⇧L",
            "Drag around, or scribble over, many cells.",
            lambda on: tools.choose(tools.name, on),
        )
        self.workspace.viewer.bind_key(
            "Shift-L", lambda _: tools.choose(tools.name, not tools.with_lasso), overwrite=True
        )
        layout.addWidget(self.lasso, *divmod(len(TOOLS), 2))
        self.grade = Choice("The grade that Set grade gives.", tools.set_grade)
        self._grade_row = row(basics.caption("Grade"), self.grade)
        self.undo_button = self._action(
            "Undo", "Control-Z", "Anywhere on the slide.", corrector.undo
        )
        self.redo_button = self._action(
            "Redo", "Control-Y", "What was last undone.", corrector.redo
        )
        self.next_button = self._action(
            "Next doubtful", "Shift-J", "Where the model is least sure.", self._next
        )
        self.review_button = self._action(
            "Mark reviewed", "Shift-R", "Every nucleus on screen is right.", self._review
        )
        self.classifier_text = Text()
        self.save_classifier_button = button(
            "Save…", "For other slides, and --classifier.", guarded(self._save_classifier)
        )
        self.load_classifier_button = button(
            "Load…", "One saved from another slide.", guarded(self._load_classifier)
        )
        self.drop_classifier_button = button(
            "Unload",
            "Stop using the loaded one.",
            lambda: self.workspace.change_settings(classifier=None),
        )
        classifier_buttons = row(
            self.save_classifier_button, self.load_classifier_button, self.drop_classifier_button
        )
        self._classifier = column(
            self.classifier_text, basics.folded("Tumour classifier files", classifier_buttons)
        )
        self.fine_tune = FineTuneBox(self.context)
        self._controls = column(
            heading("1. Fix what is wrong"),
            grid,
            self._grade_row,
            self.tip,
            row(self.undo_button, self.redo_button),
            self._classifier,
            heading("2. Vouch for what is right"),
            row(self.next_button, self.review_button),
            heading("3. Teach the model"),
            self.fine_tune,
        )
        self.result_buttons = ResultButtons(
            self.context, lambda s: s.current_score() if s.marker else s.found_nuclei()
        )
        self.lay_out(self.status, self.summary, self._controls, footer=(self.result_buttons,))
        context = self.context
        for signal in (
            tools.changed,
            context.scorer.updated,
            context.segmenter.updated,
            self.workspace.switched,
        ):
            signal.connect(self._refresh)
        self.workspace.switched.connect(self._seen.clear)
        self._refresh()

    def _action(self, title: str, keys: str, tip: str, act: Any) -> QPushButton:
        """A button that shows its shortcut."""
        guarded = self.workspace.guarded(act)
        self.workspace.viewer.bind_key(keys, lambda _: guarded(), overwrite=True)
        return button(
            f"{title}  {keys.replace('Shift-', '⇧').replace('Control-', 'Ctrl+')}", tip, guarded
        )

    def _choose(self, name: str) -> None:
        self.context.tools.choose(name)
        if name != "look" and self.context.tools.name == name:
            self.context.live.show(show_overlay=False, show_grades=False)
        self._refresh()

    def _next(self) -> None:
        box = next_doubtful(self.context.corrector.editor().result, self._seen)
        if box is None:
            self._seen.clear()
            raise RadhicalError("No doubtful place is left. The next press starts again.")
        self._seen.add(box)
        self.workspace.look_at(box)

    def _review(self) -> None:
        view, result = self.workspace.view(), self.context.corrector.editor().result
        if view is None or max(view.box.shape) * result.mpp > _LARGEST_REVIEW_UM:
            raise RadhicalError("Zoom in until you can check each nucleus on screen.")
        self.context.corrector.apply(lambda editor: editor.review(view.box))

    def _save_classifier(self) -> None:
        classifier = self.context.corrector.editor().result.classifier
        name = QFileDialog.getSaveFileName(self, "Save", "tumour.json", _CLASSIFIER_FILTER)[0]
        if name and classifier:
            classifier.save(Path(name))

    def _load_classifier(self) -> None:
        if path := basics.ask_for_file(self, "Load a tumour classifier", _CLASSIFIER_FILTER):
            self.workspace.change_settings(classifier=TumourClassifier.load(path))

    def _refresh(self) -> None:
        state, tools = self.workspace.current, self.context.tools
        result = state.result if state else None
        if not tools.allows(tools.name):
            tools.choose("look")
        allow(self._controls, "Find or score nuclei first." if result is None else None)
        self.result_buttons.refresh("Find or score nuclei first." if result is None else None)
        for name, tool_button in self.tool_buttons.items():
            tool_button.setChecked(name == tools.name)
            allow(tool_button, tools.obstacle(name))
        self.fine_tune.refresh()
        self.lasso.show_state(tools.with_lasso)
        self.tip.say(TOOLS[tools.name].tip)
        self._grade_row.setVisible(tools.name == "grade")
        self._classifier.setVisible(result is not None)
        if state is None or result is None:
            self.status.say("")
            self.summary.say(
                "Find nuclei in the Cascade panel, or score them in the IHC panel, first."
            )
            return
        corrections = result.corrections
        is_saved = not (state.journal and state.journal.unsaved)
        self.status.say(
            state.scoring.assessment.headline() if state.scoring else f"{len(result):,} nuclei"
        )
        tallies = (
            f"Corrections: {corrections.count:,}. Reviewed areas: {len(corrections.reviewed):,}."
        )
        self.summary.say(
            tallies + (" Saved." * bool(corrections.edits) if is_saved else " NOT SAVED.")
        )
        allow(self.undo_button, None if corrections.active else "Nothing is corrected yet.")
        allow(self.redo_button, None if state.undone else "Nothing has been undone.")
        if state.marker and state.scoring:
            grades = [(name.replace("_", ", "), name) for name in state.marker.grades]
            self.grade.offer([("as measured", ""), *grades], tools.grade_for(state.marker))
        self._show_classifier(state, result)

    def _show_classifier(self, state: SlideState, result: Result) -> None:
        tumour, other = marked_rows(result.nuclei)
        given = state.settings.classifier
        if len(tumour) or len(other):
            source = f"{len(tumour)} marked tumour, {len(other)} not. The types adapt to each mark."
        elif given and result.classifier:
            teacher = (
                "marks on the case's other images" if given.case_marks_sha256 else "a classifier"
            )
            source = f"The types follow {teacher}."
        else:
            source = "Mark a few cells whose type is wrong, and the model adapts."
        self.classifier_text.say(source)
        allow(self.load_classifier_button, None if state.marker else "A classifier is for scores.")
        allow(self.save_classifier_button, None if result.classifier else "Mark some cells first.")
        allow(
            self.drop_classifier_button,
            None if given and not given.case_marks_sha256 else "None is loaded.",
        )
