"""Which cells are taken for tumour: seeing them, excluding ducts, and confirming them."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_radhical.cell_types.names import CELL_TYPES
from napari_radhical.ihc.palette import TYPE_COLOURS
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.controllers.tools import TOOLS
from napari_radhical.plugin.widgets.basics import (
    CHECKED_STYLE,
    Swatch,
    Text,
    Tick,
    allow,
    button,
    column,
    fill,
    row,
)
from napari_radhical.results.result import Result

_LIMIT = "The model takes in situ and normal ducts for tumour too. Exclude those."


class TumourBox(QWidget):
    """`for_scores` says whether it serves a slide that has a marker, or one that has none."""

    def __init__(self, context: PluginContext, for_scores: bool) -> None:
        super().__init__(styleSheet=CHECKED_STYLE)
        self._context, self._for_scores = context, for_scores
        tumour, tools, guarded = context.tumour, context.tools, context.workspace.guarded
        self.counts = [Text(" ") for _ in CELL_TYPES]
        legend = [
            part
            for name, count in zip(CELL_TYPES, self.counts, strict=True)
            for part in (Swatch(TYPE_COLOURS[name]), count)
        ]
        self.figures = Text()
        self.types = Tick("Cell types", "Colour each nucleus by its type.", tumour.show_types)
        self.map = Tick("Tumour map", "Shown when you zoom out.", tumour.show_map)
        self.duct_button = button(
            TOOLS["duct"].title,
            TOOLS["duct"].tip,
            lambda: tools.choose("look" if tools.name == "duct" else "duct"),
        )
        self.duct_button.setCheckable(True)
        self.outline_button = button(
            "Map to outlines", "Outlines of the tumour, to edit.", guarded(tumour.outline_tumour)
        )
        self.confirm_button = button(
            "Confirm",
            "Your word that these are the tumour cells: a final status.",
            guarded(tumour.confirm),
        )
        self.confirm_button.setVisible(for_scores)
        self.add_button = button(
            "Find tumour cells",
            "This result is of an earlier release, and its cells have no types.",
            guarded(tumour.add_types),
        )
        self._typed = column(
            row(*legend),
            self.figures,
            row(self.types, self.map),
            Text(_LIMIT, "font-style: italic;"),
            row(self.duct_button, self.outline_button, self.confirm_button),
        )
        fill(QVBoxLayout(self), self._typed, self.add_button)
        for signal in (
            tumour.updated,
            tools.changed,
            context.scorer.updated,
            context.workspace.switched,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        state = self._context.workspace.current
        result = state.result if state and bool(state.marker) == self._for_scores else None
        self.setVisible(result is not None)
        if state and result is not None:
            self._typed.setVisible(result.types is not None)
            self.add_button.setVisible(result.types is None)
            allow(
                self.outline_button, "The tumour is outlined already." * bool(state.region.include)
            )
            allow(self.confirm_button, _why_not_confirm(result, state.score_is_current()))
            self._show(result)

    def _show(self, result: Result) -> None:
        tumour = self._context.tumour
        for name, count, label in zip(
            CELL_TYPES, result.type_counts or (), self.counts, strict=False
        ):
            label.setText(f"{count:,} {name}")
        self.figures.say(" ".join(tumour.composition.sentences()) if tumour.composition else "")
        self.types.show_state(tumour.shows_types)
        self.map.show_state(tumour.shows_map)
        self.duct_button.setChecked(self._context.tools.name == "duct")


def _why_not_confirm(result: Result, is_current: bool) -> str | None:
    if not (result.scoring and result.scoring.assessment.awaits_confirmation):
        return "You have said what is tumour."
    return None if is_current else "Press Score first."
