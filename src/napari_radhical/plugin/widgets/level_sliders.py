"""The thresholds of each level, with the share of pixels that the level computes."""

from functools import partial

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.widgets.basics import Slider, Text, column, fill
from napari_radhical.plugin.widgets.curve_plot import CurvePlot
from napari_radhical.settings import Gate, Thresholds
from napari_radhical.training.curves import Curves, slider_positions

_LAST_LEVEL = ("final", "confidence")


def level_name(mpp: float) -> str:
    return f"{mpp:g} µm"


class LevelSliders(QWidget):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self._mpps: list[float] = []
        self._content = QWidget()
        self.curves: list[Curves] = []
        self.titles: list[Text] = []
        self.plots: list[CurvePlot] = []
        self.sliders: dict[tuple[int, str], Slider] = {}
        fill(QVBoxLayout(self), self._content)

    def refresh(self, mpps: list[float], thresholds: Thresholds | None) -> None:
        """`mpps` are the levels that the slide is fine enough for."""
        if mpps != self._mpps:
            self._build(mpps)
        frame = self._context.live.frame
        for level, (title, mpp) in enumerate(zip(self.titles, mpps, strict=True)):
            share = frame.shares[level] if frame and level < len(frame.shares) else None
            note = "" if share is None else f": computes {share:.0%} of this view"
            title.setText(f"Level {level + 1}, {level_name(mpp)}{note}")
            assert thresholds
            positions = slider_positions(thresholds, level, level == len(mpps) - 1)
            curves = self.curves[level] if level < len(self.curves) else None
            self.plots[level].show_curves(curves, list(positions.values()))
        for (level, name), slider in self.sliders.items():
            assert thresholds
            slider.show_value(
                getattr(thresholds if name in _LAST_LEVEL else thresholds.gates[level], name)
            )

    def show_curves(self, curves: list[Curves]) -> None:
        self.curves = curves

    def _build(self, mpps: list[float]) -> None:
        self._mpps, self.titles, self.plots, self.sliders = mpps, [], [], {}
        parts: list[QWidget] = []
        for level in range(len(mpps)):
            self.titles.append(Text(" ", "font-style: italic;"))
            self.plots.append(CurvePlot())
            parts += [self.titles[-1], self.plots[-1]]
            is_last = level == len(mpps) - 1
            last_words = {name: Thresholds.model_fields[name] for name in _LAST_LEVEL}
            fields = last_words if is_last else Gate.model_fields
            for name, field in fields.items():
                self.sliders[level, name] = Slider(field, (0, 1), partial(self._move, level, name))
                parts.append(self.sliders[level, name])
        self._content.hide()
        self._content.deleteLater()
        self._content = column(*parts)
        self.layout().addWidget(self._content)

    def _move(self, level: int, name: str, value: float) -> None:
        workspace = self._context.workspace
        if workspace.current and (old := workspace.current.thresholds):
            new = (
                old.changed(**{name: value})
                if name in _LAST_LEVEL
                else old.with_gate(level, **{name: value})
            )
            # Show the decisions that this slider makes.
            self._context.live.choose_level(level)
            workspace.change_settings(thresholds=new)
