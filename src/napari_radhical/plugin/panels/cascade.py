"""The Cascade panel: see how nuclei are found, tune it, and run it."""

from typing import Any, get_args

from napari_radhical.cascade.levels import Cascade
from napari_radhical.clinical.assessment import unread_text
from napari_radhical.errors import RadhicalError
from napari_radhical.plugin.panels.base import Panel
from napari_radhical.plugin.state.slide import SlideState
from napari_radhical.plugin.widgets.auto_tune_box import AutoTuneBox
from napari_radhical.plugin.widgets.basics import (
    Choice,
    Swatch,
    Text,
    Tick,
    allow,
    button,
    caption,
    column,
    duration_text,
    folded,
    heading,
    row,
)
from napari_radhical.plugin.widgets.level_sliders import LevelSliders, level_name
from napari_radhical.plugin.widgets.model_choice import ModelChoice
from napari_radhical.plugin.widgets.progress_row import ProgressRow
from napari_radhical.plugin.widgets.quality_box import QualityBox
from napari_radhical.plugin.widgets.region_box import RegionBox
from napari_radhical.plugin.widgets.result_buttons import ResultButtons
from napari_radhical.plugin.widgets.slide_box import SlideBox
from napari_radhical.plugin.widgets.tumour_box import TumourBox
from napari_radhical.preview import overlays
from napari_radhical.settings import Preset
from napari_radhical.slides.regions import Region

_LEGEND = {
    "None": overlays.REJECTED,
    "Look closer": overlays.UNDECIDED,
    "Nucleus": overlays.ACCEPTED,
}


class CascadePanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        context, live, guarded = self.context, self.context.live, self.workspace.guarded
        self.slide_box = SlideBox(context)
        self.model = ModelChoice(context)
        self.live = Tick(
            "Preview",
            "Analyse the view in the background, wherever you pan.",
            lambda on: live.show(show_overlay=on),
        )
        self.level = Choice("Which level's colours to show.", lambda level: live.show(level=level))
        self.display = Choice(
            "Decisions are what the thresholds make of the network's probabilities.",
            lambda on: live.show(show_probabilities=on),
        )
        self.zoom_hint = Text()
        self.preset = Choice(
            "Fast looks closer at fewer pixels; thorough at more.", guarded(self._pick_preset)
        )
        self.reset_button = button(
            "Reset",
            "Put the sliders back to the preset.",
            lambda: self.workspace.change_settings(thresholds=None),
        )
        self.levels = LevelSliders(context)
        self.auto_tune = AutoTuneBox(context, self.levels.show_curves)
        self.estimate = Text()
        self.region_box = RegionBox(context, "Include")
        self.run_buttons = {
            scope: button(scope.capitalize(), tip, guarded(lambda s=scope: self._run(s)))
            for scope, tip in {
                "view": "Find the nuclei of what is on screen.",
                "regions": "Find the nuclei inside the drawn regions.",
                "whole slide": "Find every nucleus, whatever is drawn.",
            }.items()
        }
        self.progress = ProgressRow(
            context.segmenter.background, context.segmenter.background.cancel
        )
        self.outcome, self.tumour_box = Text(), TumourBox(context, for_scores=False)
        self.quality_box = QualityBox(context, for_scores=False)
        self.result_buttons = ResultButtons(context, SlideState.found_nuclei)
        legend = [part for name, rgb in _LEGEND.items() for part in (Swatch(rgb), caption(name))]
        self.expert = folded(
            "Thresholds",
            row(self.level, self.display),
            self.levels,
            row(self.reset_button),
            self.auto_tune,
        )
        self._analysis = column(
            heading("2. Check the preview"),
            row(caption("Model", 3.3), self.model),
            row(caption("Speed", 3.3), self.preset),
            row(self.live, *legend),
            self.zoom_hint,
            self.expert,
            heading("3. Outline regions, if you wish"),
            self.region_box,
            heading("4. Find the nuclei in"),
            row(*self.run_buttons.values()),
            self.estimate,
        )
        self.lay_out(
            self.slide_box,
            self._analysis,
            self.quality_box,
            footer=(self.progress, self.outcome, self.tumour_box, self.result_buttons),
        )
        for signal in (
            live.updated,
            context.corrector.edited,
            context.segmenter.updated,
            context.segmenter.background.busy_changed,
            self.workspace.switched,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _pick_preset(self, preset: Preset | None) -> None:
        if preset:
            self.workspace.change_settings(preset=preset, thresholds=None)

    def _run(self, scope: str) -> None:
        state, view = self.workspace.current, self.workspace.view()
        assert state
        region = state.region if scope == "regions" else Region()
        if scope == "regions" and not region.has_outlines:
            raise RadhicalError("No region is drawn yet. Press Draw, and drag around an area.")
        if scope == "view":
            if view is None:
                raise RadhicalError("None of the slide is on screen. Pan back to it.")
            region = Region.from_box(view.box)
        self.model.start_run(state, region, lambda: self.context.segmenter.run(state, region))

    def _refresh(self, *_: object) -> None:
        state, live = self.workspace.current, self.context.live
        ready = state if state and state.card and not state.obstacle() else None
        allow(self._analysis, state.obstacle() if state else "Open a slide first.")
        mpps = [level.mpp for level in Cascade.of(ready.slide, ready.model).levels] if ready else []
        self.auto_tune.refresh()
        self.levels.refresh(mpps, ready.thresholds if ready else None)
        self.live.show_state(live.show_overlay)
        names = [(level_name(mpp), level) for level, mpp in enumerate(mpps)]
        self.level.offer([("Follow zoom", None), *names], live.level)
        self.display.offer([("Decisions", False), ("Probabilities", True)], live.show_probabilities)
        is_coarse = bool(live.frame and live.frame.is_final and live.frame.ids is None)
        self.zoom_hint.say("Zoom in for the finer levels and the nuclei." if is_coarse else "")
        seconds = live.estimate_s
        estimate = "…" if seconds is None else f"about {duration_text(seconds)}"
        self.estimate.say(f"Whole slide: {estimate}" if ready and live.show_overlay else "")
        for run_button in self.run_buttons.values():
            allow(
                run_button,
                "A run is under way." if self.context.segmenter.background.busy else None,
            )
        self.outcome.say(_outcome_text(state))
        self.result_buttons.refresh(
            None if state and state.segmentation is not None else "Find nuclei first."
        )
        if state:
            self._show_settings(state)

    def _show_settings(self, state: SlideState) -> None:
        settings = state.settings
        self.model.refresh()
        presets = [(name.capitalize(), name) for name in get_args(Preset)]
        is_own = (card := state.card) is not None and state.thresholds != card.presets[
            settings.preset
        ]
        self.preset.offer(
            presets + [("Your own", None)] * is_own, None if is_own else settings.preset
        )
        allow(self.reset_button, None if is_own else "The sliders are at the preset.")


def _outcome_text(state: SlideState | None) -> str:
    if state is None or state.segmentation is None:
        return ""
    result = state.segmentation
    where = "the chosen area" if result.region.has_outlines else "the whole slide"
    stale = "" if state.segmentation_is_current() else " Out of date: run again."
    unread = f" {unread_text(result.unread_mm2)}" if result.unread else ""
    how = "imported" if result.is_imported else f"{result.provenance.seconds or 0:.1f} s"
    return f"{len(result):,} nuclei in {where}, {how}.{unread}{stale}"
