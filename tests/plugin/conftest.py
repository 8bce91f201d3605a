"""A real viewer with the real panels."""

from types import SimpleNamespace

import napari
import platformdirs
import pytest
from qtpy.QtWidgets import QFileDialog

from napari_radhical.plugin.app import PANELS
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.kinds import PLUGIN


@pytest.fixture
def gui(qtbot, monkeypatch, tmp_path):
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name: tmp_path / "user data")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")

    viewer = napari.Viewer(show=True)
    viewer.window.resize(1300, 800)
    docked = {
        n.lower(): viewer.window.add_plugin_dock_widget(PLUGIN, n, tabify=True) for n in PANELS
    }
    context = PluginContext.of(viewer)

    def settle():
        qtbot.wait(20)
        qtbot.waitUntil(lambda: not context.busy, timeout=60_000)
        qtbot.wait(20)

    def answer_dialogs(*paths):
        names = [str(path) for path in paths]
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *a: (names, ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *a: (names[0], ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *a: (names[0], ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *a: names[0])

    def open_files(*paths):
        answer_dialogs(*paths)
        docked["cascade"][1].slide_box.open_button.click()
        settle()
        return context.workspace.current

    def pick(choice, text):
        assert choice.findText(text) >= 0
        choice.setCurrentIndex(choice.findText(text))
        settle()

    yield SimpleNamespace(
        viewer=viewer,
        context=context,
        workspace=context.workspace,
        settle=settle,
        answer_dialogs=answer_dialogs,
        open=open_files,
        pick=pick,
        show=lambda name: docked[name][0].raise_(),
        **{name: panel for name, (_, panel) in docked.items()},
    )
    context.close()
    viewer.close()
