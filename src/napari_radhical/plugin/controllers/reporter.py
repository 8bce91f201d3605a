"""Writes the open case's report, and opens it for printing."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from napari_radhical.cases.case import Case
from napari_radhical.cases.documents import content_sha256
from napari_radhical.cases.report_files import REPORT_PDF, reported_content
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.controllers.cases import CaseController
from napari_radhical.plugin.state.workspace import Workspace


class Reporter:
    def __init__(self, workspace: Workspace, cases: CaseController) -> None:
        self._workspace, self._cases = workspace, cases
        self._last: tuple[Case, Path] | None = None
        self.background = Background()
        self.background.failed.connect(workspace.say)

    @property
    def folder(self) -> Path | None:
        """Where the open case's report was last written."""
        return self._last[1] if self._last and self._last[0] is self._cases.case else None

    def write(self, folder: Path, then: Callable[[], None] = lambda: None) -> None:
        case, copy = self._cases.case, self._cases.case.snapshot()

        def work(*_: object) -> None:
            from napari_radhical.report.files import write_report  # It loads matplotlib.

            write_report(copy, folder)

        def done(_: None) -> None:
            self._last = case, folder
            self._workspace.say(f"The report is in {folder}")
            then()

        self.background.enqueue(work, done)

    def open(self) -> None:
        """In the user's PDF reader. If the case has changed since, it is first written again."""
        if (folder := self.folder) is None:
            return
        pdf = folder.absolute() / REPORT_PDF
        if pdf.exists() and reported_content(folder) == content_sha256(self._cases.case):
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(pdf)))
        else:
            self.write(folder, then=self.open)
