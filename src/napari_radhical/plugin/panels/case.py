"""The Case panel: one patient's four markers, and the subtype that they give."""

import html
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSignalBlocker, QTimer
from qtpy.QtWidgets import QFileDialog, QLineEdit, QMessageBox, QPlainTextEdit

from napari_radhical.cases.case import Case
from napari_radhical.cases.storage import CASE_FILE, open_case
from napari_radhical.cases.suggesting import suggest_markers
from napari_radhical.clinical.markers import MARKERS
from napari_radhical.clinical.subtypes import RULE_NAMES
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.kinds import is_case
from napari_radhical.plugin.panels.base import Panel
from napari_radhical.plugin.widgets.basics import (
    HEADLINE_STYLE,
    WARNING_STYLE,
    Choice,
    Text,
    Tick,
    allow,
    ask_for_file,
    ask_for_folder,
    button,
    caption,
    column,
    row,
)
from napari_radhical.plugin.widgets.draft_box import DraftBox
from napari_radhical.plugin.widgets.file_sorter import FileSorter
from napari_radhical.plugin.widgets.marker_card import MarkerCard
from napari_radhical.plugin.widgets.progress_row import ProgressRow
from napari_radhical.plugin.widgets.slide_box import SLIDE_FILTER, EstimateButton, MppBox
from napari_radhical.report.model import NOTICE, Report

_ISH = (("not done", None), ("positive", "positive"), ("negative", "negative"))
_MOST_FILES = 400
_CHECK_HINT = "Click each picture, and check its tumour cells in the IHC panel."


class CasePanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        cases, guarded = self.context.cases, self.workspace.guarded
        self._cases = cases
        self.setAcceptDrops(True)
        self.name = QLineEdit(placeholderText="Name of the case")
        self.name.textEdited.connect(lambda text: self._set(name=text))
        self.new_button = button("New", "Start another case.", guarded(lambda: cases.open(Case())))
        self.open_button = button("Open…", "A saved case.json.", guarded(self._open))
        self.save_button = button(
            "Save as…",
            "Give the case a folder, in which it is then saved as you go.",
            guarded(self._save),
        )
        self.add_button = button(
            "1. Add files…", "Or drop files or a folder on this panel.", guarded(self._add)
        )
        self.run_button = button(
            "2. Score all", "Score every image that is new or out of date.", guarded(cases.run)
        )
        self.export_button = button(
            "3. Report…", "Write the report as PDF, HTML and JSON.", guarded(self._export)
        )
        self.print_button = button(
            "Open the report to print it",
            "In your PDF reader, as the case stands now.",
            guarded(self.context.reporter.open),
        )
        self.confirm_button = button(
            "Confirm the tumour cells",
            "Your word that you have checked them on every image. The subtype is then final.",
            guarded(cases.confirm),
        )
        self.confirm_slides_button = button(
            "I have checked: the slides are right",
            "Your word that the files, markers and pixel sizes are right. It goes into the report.",
            guarded(cases.confirm_slides),
        )
        self.draft_box = DraftBox(self.context)
        self.sorter = FileSorter(guarded(cases.add))
        self.mpp = MppBox(cases.share_mpp)
        mpp_row = row(
            Text(
                "Some files give no pixel size. Measure it in the IHC panel, or enter µm/pixel:",
                WARNING_STYLE,
            ),
            self.mpp,
        )
        self.estimate_button = EstimateButton(self.context, cases.share_mpp)
        self._mpp_box = column(mpp_row, self.estimate_button)
        self.all_cells = Tick(
            "All cells of all images are tumour",
            "Count every cell, whatever its type.",
            cases.set_all_cells,
        )
        self.cards = {marker.key: MarkerCard(self.context, marker) for marker in MARKERS}
        self.ish = Choice(
            "HER2 in situ hybridisation. It settles a 2+.", lambda ish: self._set(ish=ish)
        )
        self.rules = Choice(
            "Whose definitions of the subtypes to use.", lambda rules: self._set(rules=rules)
        )
        self.comment = QPlainTextEdit(placeholderText="Comment for the report")
        self.comment.setFixedHeight(54)
        self.comment.textChanged.connect(lambda: self._set(comment=self.comment.toPlainText()))
        self.subtype, self.reason = Text(style=HEADLINE_STYLE), Text()
        self.stale, self.flags = Text(style=WARNING_STYLE), Text(style=WARNING_STYLE)
        self.hint = Text(style="font-style: italic;")
        self.lay_out(
            row(self.name, self.new_button, self.open_button, self.save_button),
            row(self.add_button, self.run_button, self.export_button),
            self.draft_box,
            self.sorter,
            self._mpp_box,
            self.flags,
            self.confirm_slides_button,
            self.hint,
            *self.cards.values(),
            self.all_cells,
            self.comment,
            Text(NOTICE, "font-size: 11px;"),
            footer=(
                ProgressRow(cases.background, cases.background.cancel),
                self.stale,
                self.subtype,
                self.reason,
                row(caption("ISH"), self.ish, self.rules),
                self.confirm_button,
                self.print_button,
            ),
        )
        # Once per turn of the event loop, however many signals a slider step sets off.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._refresh)
        cases.updated.connect(self._soon.start)
        for background in (cases.background, self.context.reporter.background):
            background.busy_changed.connect(lambda _: self._soon.start())
        self.context.window.installEventFilter(self)
        self._refresh()

    def offer_files(self, paths: list[Path]) -> None:
        if len(paths) == 1 and is_case(paths[0]):
            self._open_saved(paths[0])
            return
        suggestions = suggest_markers(paths)
        if not 0 < len(suggestions) <= _MOST_FILES:
            raise RadhicalError(
                f"That holds {len(suggestions)} images; a case takes 1 to {_MOST_FILES}."
            )
        self.sorter.offer(suggestions)

    def dragEnterEvent(self, event: Any) -> None:  # noqa: N802
        event.setAccepted(event.mimeData().hasUrls())

    def dropEvent(self, event: Any) -> None:  # noqa: N802
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        self.workspace.guarded(self.offer_files)(paths)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:  # noqa: N802
        """The case is saved as the window closes. The user is asked only if that fails."""
        if event.type() == QEvent.Type.Close and event.spontaneous() and not self._may_close():
            event.ignore()
            return True
        return False

    def _may_close(self) -> bool:
        if focused := self.focusWidget():
            focused.clearFocus()  # A value that is still being typed is taken too.
        try:
            self._cases.saver.flush()
        except RadhicalError as error:
            question = f"<qt>{html.escape(str(error))}<p>Close all the same, and lose the changes?"
            answer = QMessageBox.question(self, "The case cannot be saved", question)
            return bool(answer == QMessageBox.StandardButton.Yes)
        return True

    def take(self, case: Case) -> None:
        """Show a case from outside the panel, and score it if it is new."""
        self.parent().raise_()
        self._cases.open(case)
        if case.folder is None:
            self._cases.run()

    def _open(self) -> None:
        if path := ask_for_file(self, "Open a case", f"Cases ({CASE_FILE})"):
            self._open_saved(path)

    def _open_saved(self, path: Path) -> None:
        self._cases.saver.flush()  # It may be the very case that is open.
        self._cases.open(open_case(path))

    def _save(self) -> None:
        if folder := ask_for_folder(self, "A folder for this case"):
            self._cases.save_as(folder)

    def _add(self) -> None:
        if names := QFileDialog.getOpenFileNames(self, "Add files", "", SLIDE_FILTER)[0]:
            self.offer_files([Path(name) for name in names])

    def _export(self) -> None:
        if folder := ask_for_folder(self, "Write the report in"):
            self.context.reporter.write(folder)

    def _set(self, **fields: object) -> None:
        self._cases.edit(self._cases.case, **fields)

    def _refresh(self, *_: object) -> None:
        cases, case = self._cases, self._cases.case
        report, images = Report.of(case), [image for _, image in case.images()]
        outdated = [
            i for s in report.sections.values() for i, result in s.results if result is None
        ]
        waiting, lacks_mpp = (
            [image for image in outdated if not image.error],
            bool(cases.without_mpp()),
        )
        for marker, section in report.sections.items():
            self.cards[marker.key].refresh(section)
        self.draft_box.refresh()
        if self.name.text() != case.name:
            self.name.setText(case.name)
        if self.comment.toPlainText() != case.comment:
            with QSignalBlocker(self.comment):
                self.comment.setPlainText(case.comment)
        self.ish.offer(_ISH, case.ish)
        self.rules.offer(((name, rules) for rules, name in RULE_NAMES.items()), case.rules)
        self.all_cells.show_state(bool(images) and all(image.all_cells for image in images))
        self._mpp_box.setVisible(lacks_mpp)
        if not lacks_mpp:
            self.mpp.show_mpp(None)
        is_busy = cases.background.busy
        idle = "Every image is scored." if images else "Add files first."
        no_mpp = "Enter the pixel size first." * lacks_mpp
        allow(self.run_button, "It is running." if is_busy else no_mpp if outdated else idle)
        has_values = any(
            section.finding.source or section.finding.pooled for section in report.sections.values()
        )
        for report_button in (self.export_button, self.print_button):
            allow(report_button, None if has_values and not waiting else "Score the images first.")
        self.print_button.setVisible(self.context.reporter.folder is not None)
        advice = "Scoring…" if is_busy else no_mpp or f"{len(waiting)} to score. Press Score all."
        self.stale.say(advice if waiting else "" if images else "Add or drop the patient's slides.")
        is_unconfirmed = bool(case.unconfirmed())
        self.hint.say(_CHECK_HINT * is_unconfirmed)
        self.confirm_button.setVisible(is_unconfirmed and not waiting)
        is_told = has_values and not waiting
        is_doubted = any(section.finding.is_contradicted for section in report.sections.values())
        self.confirm_slides_button.setVisible(is_told and is_doubted)
        self.subtype.say(report.decision.headline if is_told else "")
        self.reason.say("\n".join(report.conclusions()) if is_told else "")
        self.flags.say("\n".join(report.decision.flags.values()) if is_told else "")
