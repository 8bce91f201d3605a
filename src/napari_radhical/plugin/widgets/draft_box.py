"""Where the open case is kept, and the drafts of earlier ones."""

from pathlib import Path

from qtpy.QtWidgets import QMessageBox, QVBoxLayout, QWidget

from napari_radhical.cases.storage import open_case
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.state.autosave import drafts, is_draft
from napari_radhical.plugin.widgets.basics import WARNING_STYLE, Choice, Text, button, fill, row


class DraftBox(QWidget):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._cases, guarded = context.cases, context.workspace.guarded
        self._listed_for: object = None
        self.place, self.problem = Text(style="font-size: 11px;"), Text(style=WARNING_STYLE)
        self.discard_button = button("Discard", "Delete this draft.", guarded(self._discard))
        self.drafts = Choice("Cases that were never given a folder.", guarded(self._resume))
        fill(QVBoxLayout(self), self.drafts, row(self.place, self.discard_button), self.problem)
        self._cases.saver.changed.connect(self.refresh)

    def refresh(self) -> None:
        case, folder = self._cases.case, self._cases.case.folder
        has_draft = folder is not None and is_draft(folder)
        self.place.say(
            "Changes are saved as a draft." if has_draft else f"Saved in {folder}" if folder else ""
        )
        self.discard_button.setVisible(has_draft)
        self.problem.say(self._cases.saver.problem)
        if self._listed_for != (case, folder):
            self._listed_for = case, folder
            others = [(draft.title, draft.folder) for draft in drafts() if draft.folder != folder]
            self.drafts.offer([(f"Resume a draft ({len(others)})…", None), *others], None)
            self.drafts.setVisible(bool(others))

    def _resume(self, folder: Path | None) -> None:
        self._listed_for = None
        try:
            if folder:
                self._cases.open(open_case(folder))
        finally:
            self.refresh()

    def _discard(self) -> None:
        question = (
            "Delete this case's outlines, corrections and scores? Its slides are not touched."
        )
        if (
            QMessageBox.question(self, "Discard the draft", question)
            == QMessageBox.StandardButton.Yes
        ):
            self._cases.discard_draft()
