"""What is unusable on a slide, and the user's word against that and against the other checks."""

from functools import partial

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.controllers.tools import AREA_TOOLS, TOOLS
from napari_radhical.plugin.widgets.basics import (
    CHECKED_STYLE,
    Swatch,
    Text,
    Tick,
    allow,
    button,
    fill,
    row,
)
from napari_radhical.quality.reasons import REASON_COLOURS


class QualityBox(QWidget):
    """`for_scores` says whether it serves a slide that has a marker, or one that has none."""

    def __init__(self, context: PluginContext, for_scores: bool) -> None:
        super().__init__(styleSheet=CHECKED_STYLE)
        self._context, self._for_scores = context, for_scores
        quality, guarded = context.quality, context.workspace.guarded
        self.confirm_button = button(
            "I have checked: the slide is right",
            "Your word that the marker and the pixel size are right. It goes into the report.",
            guarded(quality.confirm_slide),
        )
        self.legend = {reason: Text(" ") for reason in REASON_COLOURS}
        self._rows = {r: row(Swatch(REASON_COLOURS[r]), text) for r, text in self.legend.items()}
        self.map = Tick("Quality map", "The areas that are left out as unusable.", quality.show_map)
        self.tool_buttons = {
            name: button(TOOLS[name].title, TOOLS[name].tip, partial(self._toggle, name))
            for name in AREA_TOOLS
        }
        for tool_button in self.tool_buttons.values():
            tool_button.setCheckable(True)
        self.undo_button = button("Undo", "Your last correction.", guarded(context.corrector.undo))
        controls = row(self.map, *self.tool_buttons.values(), self.undo_button)
        fill(QVBoxLayout(self), self.confirm_button, *self._rows.values(), controls)
        for signal in (
            context.tools.changed,
            context.scorer.updated,
            context.segmenter.updated,
            context.workspace.switched,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _toggle(self, name: str) -> None:
        tools = self._context.tools
        tools.choose("look" if tools.name == name else name)

    def _refresh(self) -> None:
        state = self._context.workspace.current
        result = state.result if state and bool(state.marker) == self._for_scores else None
        self.setVisible(result is not None)
        if result is None:
            return
        areas = {area.reason: area for area in result.unusable.areas}
        for reason, text in self.legend.items():
            self._rows[reason].setVisible(reason in areas)
            if area := areas.get(reason):
                text.setText(f"{area.text.capitalize()}: {area.cells:,} cells left out")
        scoring = result.scoring
        self.confirm_button.setVisible(bool(scoring and scoring.assessment.unconfirmed))
        self.map.show_state(self._context.quality.shows_map)
        for name, tool_button in self.tool_buttons.items():
            tool_button.setChecked(self._context.tools.name == name)
        allow(self.undo_button, None if result.corrections.active else "Nothing is corrected yet.")
