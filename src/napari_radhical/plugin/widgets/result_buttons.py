"""Saving and exporting what the current slide shows, the same in every panel."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QWidget

from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.widgets.basics import allow, ask_for_folder, button, fill
from napari_radhical.results.exports import write
from napari_radhical.results.result import Result

_FORMATS = {
    "QuPath objects (*.geojson)": ".geojson",
    "Table (*.csv)": ".csv",
    "Parquet table (*.parquet)": ".parquet",
    "Label image (*.ome.tif)": ".ome.tif",
}


class ResultButtons(QWidget):
    def __init__(self, context: PluginContext, result_of: Callable[[SlideState], Result]) -> None:
        super().__init__()
        self._context, self._result_of = context, result_of
        workspace = self._workspace = context.workspace
        self._writer = context.new_background()
        self._writer.failed.connect(workspace.say)
        self.save_button = button(
            "Save…", "Keep the result in a folder, to open it again.", workspace.guarded(self._save)
        )
        self.export_button = button(
            "Export…", "For QuPath, or as a table or an image.", workspace.guarded(self._export)
        )
        fill(QHBoxLayout(self), self.save_button, self.export_button)

    def refresh(self, obstacle: str | None) -> None:
        allow(self.save_button, obstacle)
        allow(
            self.export_button, obstacle or ("An export is running." if self._writer.busy else None)
        )

    def _save(self) -> None:
        if (state := self._workspace.current) and (out := ask_for_folder(self, "Save in")):
            saved = self._context.corrector.save(state, self._result_of(state), out)
            self._workspace.say(f"Saved in {saved.folder}")

    def _export(self) -> None:
        if (state := self._workspace.current) is None:
            return
        name, kind = QFileDialog.getSaveFileName(
            self, "Export", f"{state.slide.name}.geojson", ";;".join(_FORMATS)
        )
        if name:
            result, path = self._result_of(state), Path(name)
            if not name.lower().endswith((".tif", ".tiff", ".json", *_FORMATS.values())):
                path = Path(name + _FORMATS.get(kind, ".geojson"))
            self._workspace.say("Exporting…")

            def finish(_: object) -> None:
                self.refresh(None)
                self._workspace.say(f"Exported to {path}")

            self._writer.enqueue(lambda *_: write(result, path), finish)
            self.refresh(None)
