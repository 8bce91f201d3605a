"""The IHC panel: pick the marker, check the tumour, and read the score."""

from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QFileDialog

from napari_radhical.clinical.markers import MARKERS, Marker
from napari_radhical.ihc.settings import Cutoffs, ScoreSettings
from napari_radhical.plugin.panels.base import Panel
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.widgets.basics import (
    Choice,
    Text,
    Tick,
    allow,
    ask_for_file,
    button,
    caption,
    column,
    folded,
    heading,
    row,
)
from napari_radhical.plugin.widgets.cutoff_box import CutoffBox
from napari_radhical.plugin.widgets.hovering import describe_cell_at
from napari_radhical.plugin.widgets.model_choice import ModelChoice
from napari_radhical.plugin.widgets.progress_row import ProgressRow
from napari_radhical.plugin.widgets.quality_box import QualityBox
from napari_radhical.plugin.widgets.region_box import RegionBox
from napari_radhical.plugin.widgets.result_buttons import ResultButtons
from napari_radhical.plugin.widgets.score_card import ScoreCard
from napari_radhical.plugin.widgets.slide_box import SlideBox
from napari_radhical.plugin.widgets.stain_box import StainBox
from napari_radhical.plugin.widgets.tumour_box import TumourBox

_PRESET_FILTER = "Lab presets (*.json)"


class IhcPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        context, workspace = self.context, self.workspace
        scorer, live, guarded = context.scorer, context.live, workspace.guarded
        self.slide_box = SlideBox(context)
        self.marker = Choice("The antibody that this slide was stained with.", self._pick_marker)
        self.model = ModelChoice(context, ("ihc", "laddernet"))
        self.preview = Tick(
            "Preview",
            "Grade the cells on screen, wherever you pan.",
            lambda on: live.show(show_grades=on),
        )
        self.region_box = RegionBox(context, "Tumour")
        self.all_cells = Tick(
            "All cells are tumour",
            "Count every cell, whatever its type. Stroma then falsifies the score.",
            lambda on: scorer.set_all_cells(self._state, on),
        )
        self.run_button = button(
            "Score",
            "Find the tumour cells, inside any outlines, and grade them.",
            guarded(self._run),
        )
        self.progress = ProgressRow(scorer.background, scorer.cancel)
        self.card, self.tumour_box = ScoreCard(), TumourBox(context, for_scores=True)
        self.quality_box = QualityBox(context, for_scores=True)
        self.heat_map = Tick(
            "Heat map",
            "The index among the nearest hundred cells; yellow is highest.",
            self._show_heat_map,
        )
        self.cutoff_box = CutoffBox(workspace)
        self.reset_button = button(
            "Reset",
            "Put the cut-offs back to the defaults.",
            lambda: workspace.change_settings(cutoffs=Cutoffs()),
        )
        self.stain_box = StainBox(workspace)
        self.load_preset_button = button(
            "Load preset…", "Use your lab's settings.", guarded(self._load_preset)
        )
        self.save_preset_button = button(
            "Save preset…",
            "Keep these settings, also for --lab-preset.",
            guarded(self._save_preset),
        )
        self.result_buttons = ResultButtons(context, SlideState.current_score)
        self.hovered = Text(" ")
        self.hovered.setFixedHeight(3 * self.hovered.fontMetrics().lineSpacing())
        self._marker_row = column(heading("2. Pick the marker"), row(self.marker, self.preview))
        self._scoring = column(
            row(heading("3. Score, and check the tumour"), self.run_button),
            self.card,
            self.quality_box,
            self.tumour_box,
            self.region_box,
            self.all_cells,
            heading("4. Check the cut-offs"),
            self.heat_map,
            self.cutoff_box,
            row(self.reset_button, self.load_preset_button, self.save_preset_button),
            folded("Model and stain colours", row(caption("Model"), self.model), self.stain_box),
        )
        self.lay_out(
            self.slide_box,
            self._marker_row,
            self._scoring,
            footer=(self.progress, self.hovered, self.result_buttons),
        )
        for signal in (live.updated, scorer.updated, workspace.switched):
            signal.connect(self._refresh)
        workspace.switched.connect(self.hovered.clear)
        workspace.pointed.connect(self._show_hovered)
        self._refresh()

    @property
    def _state(self) -> SlideState:
        assert self.workspace.current, "the controls are disabled without a slide"
        return self.workspace.current

    def _pick_marker(self, marker: Marker | None) -> None:
        self.workspace.say("")
        self.context.scorer.set_marker(self._state, marker)
        self.context.live.show(show_overlay=False, show_grades=marker is not None)

    def _run(self) -> None:
        state = self._state
        self.model.start_run(state, state.region, lambda: self.context.scorer.run(state))

    def _show_heat_map(self, visible: bool) -> None:
        if "heat" in self._state.layers:
            self._state.layers["heat"].visible = visible

    def _load_preset(self) -> None:
        if path := ask_for_file(self, "Load a lab preset", _PRESET_FILTER):
            self.workspace.use_lab_preset(ScoreSettings.load(path))

    def _save_preset(self) -> None:
        name = QFileDialog.getSaveFileName(self, "Save a lab preset", "lab.json", _PRESET_FILTER)[0]
        if name:
            self._state.settings.save(Path(name))

    def _show_hovered(self, world: Any) -> None:
        state = self.workspace.current
        if state and state.marker and self.isVisible():
            self.hovered.setText(describe_cell_at(state, self.context.live, world))

    def _refresh(self) -> None:
        state, live = self.workspace.current, self.context.live
        marker = state.marker if state else None
        allow(self._marker_row, state.obstacle() if state else "Open a slide first.")
        self.marker.offer([("Choose…", None), *((m.name, m) for m in MARKERS)], marker)
        self.preview.show_state(live.show_grades)
        allow(self.preview, None if marker else "Pick the marker first.")
        self._scoring.setVisible(bool(state and marker and not state.obstacle()))
        self.result_buttons.refresh(
            None if state and state.score_is_current() else "Press Score first."
        )
        if state is None or marker is None:
            return
        self.model.refresh()
        score, is_running = state.scoring, self.context.scorer.is_queued(state)
        is_current = state.score_is_current()
        notice = (
            "Scoring…"
            if is_running
            else "Out of date: press Score."
            if score and not is_current
            else ""
        )
        if not (score or notice) and live.frame and live.frame.is_final and not live.scoring:
            notice = "Zoom in for a preview, or press Score."
        assessment = score.assessment if score else None
        self.card.refresh(
            marker, assessment, (state.hotspots or ()) if score else (), notice, state.is_in_case
        )
        self.all_cells.show_state(state.entry.all_cells)
        allow(
            self.run_button,
            "It is running." if is_running else "The score is up to date." * is_current,
        )
        self.heat_map.setVisible("heat" in state.layers)
        self.heat_map.show_state("heat" in state.layers and state.layers["heat"].visible)
        self.cutoff_box.refresh(
            marker,
            state.settings.cutoffs,
            score or live.scoring,
            bool((card := state.card) and card.classes),
        )
        self.stain_box.refresh(state.stains or live.stains, state.settings.stains is not None)
