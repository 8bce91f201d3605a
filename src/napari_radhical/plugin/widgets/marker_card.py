"""One marker of a case: its images, its score, its controls and the pathologist's own value."""

from typing import Any, get_args

from qtpy.QtCore import QSize
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QFrame, QLineEdit, QToolButton, QVBoxLayout

from napari_radhical.cases.case import MarkerSlides
from napari_radhical.cases.entries import CaseImage
from napari_radhical.clinical.findings import ControlState, value_text
from napari_radhical.clinical.markers import Marker
from napari_radhical.plugin.context import PluginContext
from napari_radhical.plugin.controllers.background import Background
from napari_radhical.plugin.widgets.basics import (
    WARNING_STYLE,
    Choice,
    Text,
    ask_for_file,
    button,
    caption,
    fill,
    row,
)
from napari_radhical.plugin.widgets.slide_box import SLIDE_FILTER
from napari_radhical.report.model import Section
from napari_radhical.report.overviews import overview
from napari_radhical.slides.images import Rgb
from napari_radhical.slides.opening import open_slide

_THUMBNAIL_PX = 44


class MarkerCard(QFrame):
    def __init__(self, context: PluginContext, marker: Marker) -> None:
        super().__init__()
        self._cases, self._marker = context.cases, marker
        guarded = context.workspace.guarded
        self._image: CaseImage | None = None
        self._pictured: tuple[Any, ...] | None = None
        self._painter: Background = context.new_background()
        self.thumbnail = QToolButton(
            toolTip="Show this image.", iconSize=QSize(_THUMBNAIL_PX, _THUMBNAIL_PX)
        )
        self.thumbnail.setStyleSheet(
            f"min-width: {_THUMBNAIL_PX}px; min-height: {_THUMBNAIL_PX}px; padding: 0;"
        )
        self.thumbnail.clicked.connect(lambda: guarded(self._show)(self._image))
        self.headline = Text(" ", "font-weight: bold;")
        self.details = Text(style="font-size: 11px;")
        self.problem = Text(style=WARNING_STYLE)
        self.images = Choice("Show one of this marker's images.", guarded(self._show))
        self.relocate_button = button(
            "Find…", "Say where the missing file is now.", guarded(self._relocate)
        )
        self.remove_button = button("Remove", "Take this image out of the case.", self._remove)
        self.put_back_button = button(
            "Put back",
            "The image that was removed last, with its outlines and its score.",
            guarded(lambda: self._cases.put_back(self._slides)),
        )
        self.control = Choice(
            "Did the stain's controls work? Present means an internal control.", self._set_control
        )
        self.override = QLineEdit(
            placeholderText="Your value",
            toolTip="Used in place of the measured one. The report shows both.",
        )
        self.override.setFixedWidth(86)
        self.override.editingFinished.connect(guarded(self._set_override))
        self._image_row = row(self.images, self.relocate_button, self.remove_button)
        self._pictured_row = row(self.thumbnail, self.details)
        fill(
            QVBoxLayout(self),
            self.headline,
            self._pictured_row,
            self.problem,
            self._image_row,
            row(caption("Controls"), self.control, self.override, self.put_back_button),
        )
        self.layout().setContentsMargins(0, 6, 0, 2)

    def refresh(self, section: Section) -> None:
        slides, shown = section.slides, self._cases.shown
        if shown and isinstance(shown.entry, CaseImage) and shown.entry in slides.images:
            self._image = shown.entry
        elif self._image not in slides.images:
            self._image = next(iter(slides.images), None)
        image = self._image
        self.headline.setText(section.headline)
        self.details.say("\n".join(section.details()) or " ")
        self.images.offer(((other.name, other) for other in slides.images), image)
        for image_part in (self._pictured_row, self._image_row):
            image_part.setVisible(image is not None)
        missing = self._missing()
        self.relocate_button.setVisible(missing is not None)
        self.put_back_button.setVisible(bool(slides.removed))
        problems = [
            other.error for other, result in section.results if result is None and other.error
        ]
        if missing and not missing.path.exists():
            problems.insert(0, f"{missing.name}: the file is missing.")
        elif missing:
            problems.append(f"{missing.name}: another image has replaced this file.")
        self.problem.say(problems[0] if problems else "")
        self.control.offer(((state, state) for state in get_args(ControlState)), slides.control)
        if not self.override.isModified():
            self.override.setText("" if slides.override is None else value_text(slides.override))
        self._picture(image)

    @property
    def _slides(self) -> MarkerSlides:
        return self._cases.case.stains[self._marker.key]

    def _missing(self) -> CaseImage | None:
        return next((i for i in self._slides.images if not i.path.exists() or i.is_replaced), None)

    def _picture(self, image: CaseImage | None) -> None:
        state = (image.path, image.region, image.is_replaced, image.fingerprint) if image else None
        if state != self._pictured:
            self._pictured = state
            self._painter.cancel()
            self.thumbnail.setIcon(QIcon())
            if image and image.path.exists() and not image.is_replaced:
                path, region = image.path, image.region.for_scoring
                self._painter.start(
                    lambda *_: overview(open_slide(path), region, 2 * _THUMBNAIL_PX),
                    self._set_thumbnail,
                )

    def _set_thumbnail(self, rgb: Rgb) -> None:
        picture = QImage(
            rgb.tobytes(), rgb.shape[1], len(rgb), rgb.strides[0], QImage.Format.Format_RGB888
        )
        self.thumbnail.setIcon(QIcon(QPixmap.fromImage(picture.copy())))

    def _show(self, image: CaseImage | None) -> None:
        if image:
            self._image = image
            self._cases.show(self._slides, image)

    def _remove(self) -> None:
        if self._image:
            self._cases.remove(self._image)

    def _relocate(self) -> None:
        if (image := self._missing()) and (
            path := ask_for_file(self, f"Find {image.name}", SLIDE_FILTER)
        ):
            self._image = image
            self._cases.relocate(self._slides, image, path)

    def _set_control(self, state: ControlState) -> None:
        self._cases.edit(self._slides, control=state)

    def _set_override(self) -> None:
        shown, text = self._slides.override, self.override.text().strip()
        self.override.setModified(False)
        if shown is None or text != value_text(shown):  # The shown text is rounded.
            self._cases.edit(self._slides, override=text or None)
