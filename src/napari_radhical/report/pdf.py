"""A report on A4: the findings on one page, the slides and the method on a second."""

import io
import itertools
import math
from functools import cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import matplotlib
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import (
    Image,
    KeepInFrame,
    PageBreak,
    Paragraph,
    SimpleDocTemplate,
    Spacer,
    Table,
)

from napari_radhical.clinical.markers import Marker
from napari_radhical.report.model import REGION_LEGEND, Report
from napari_radhical.report.pictures import Picture, Pictures

_MARGIN_PT = 40
_WIDTH_PT = A4[0] - 2 * _MARGIN_PT - 12
_FIELD_PT, _PLOT_PT, _OVERVIEWS_PT = 104, 152, 440
_REGULAR, _BOLD = "DejaVuSans", "DejaVuSans-Bold"
# Every PDF reader supplies these two itself, so no CJK font needs to be bundled.
_CHINESE_JAPANESE, _KOREAN = "STSong-Light", "HYSMyeongJo-Medium"
_QUIET = "#5a6472"


@cache
def _covered_characters() -> set[int]:
    """Registers the fonts too. DejaVu comes with matplotlib."""
    fonts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    for name in (_REGULAR, _BOLD):
        pdfmetrics.registerFont(TTFont(name, str(fonts / f"{name}.ttf")))
    for name in (_CHINESE_JAPANESE, _KOREAN):
        pdfmetrics.registerFont(UnicodeCIDFont(name))
    return set(pdfmetrics.getFont(_REGULAR).face.charToGlyph)


def _font_for(character: str) -> str | None:
    if ord(character) in _covered_characters() or not "\u2e80" <= character <= "\uffef":
        return None
    return _KOREAN if "\uac00" <= character <= "\ud7af" else _CHINESE_JAPANESE


def _text(text: str, size: float = 8.5, bold: bool = False, colour: str = "#1c2430") -> Paragraph:
    """Escaped, since a paragraph takes markup."""
    _covered_characters()
    printable = text.encode(errors="replace").decode()
    runs = ((font, escape("".join(run))) for font, run in itertools.groupby(printable, _font_for))
    markup = "".join(f'<font name="{font}">{run}</font>' if font else run for font, run in runs)
    style = ParagraphStyle(
        "",
        fontName=_BOLD if bold else _REGULAR,
        fontSize=size,
        leading=size * 1.3,
        textColor=colour,
        spaceAfter=1.5,
    )
    return Paragraph(markup.replace("\n", "<br/>"), style)


def _figure(picture: Picture | None, side_pt: float, captioned: bool = True) -> list[Any]:
    if picture is None:
        return []
    image = Image(io.BytesIO(picture.data), side_pt, side_pt, kind="proportional", hAlign="LEFT")
    return [image, _text(picture.caption, 6, colour=_QUIET)] if captioned else [image]


def _box(content: list[Any], background: str) -> Table:
    style = [
        ("BACKGROUND", (0, 0), (-1, -1), background),
        ("TOPPADDING", (0, 0), (-1, -1), 5),
        ("BOTTOMPADDING", (0, 0), (-1, -1), 6),
    ]
    return Table([[content]], [_WIDTH_PT], style=style, spaceBefore=4, spaceAfter=2)


def _grid(rows: list[list[Any]], widths: list[float], *extra: Any) -> Table:
    style = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0), *extra]
    return Table(rows, widths, style=style, spaceBefore=5)


def _findings(report: Report, pictures: dict[Marker, Pictures]) -> list[Any]:
    decision = report.decision
    story = [
        _text("Breast cancer biomarker report", colour=_QUIET),
        _text(report.title, 15, bold=True),
        _box(
            [_text(decision.headline, 14, bold=True), *map(_text, report.conclusions())], "#e9f0f9"
        ),
    ]
    if decision.flags:
        story.append(_box([_text(f"• {text}", 8) for text in decision.flags.values()], "#fff4d6"))
    rows = [
        [
            [
                _text(section.headline, 10.5, bold=True),
                *map(_text, section.details()),
                _text(" ".join(section.provenance()), 7, colour=_QUIET),
            ],
            _figure(pictures[marker].field, _FIELD_PT),
            _figure(pictures[marker].plot, _PLOT_PT, captioned=False),
        ]
        for marker, section in report.sections.items()
    ]
    widths = [_WIDTH_PT - _FIELD_PT - _PLOT_PT - 14, _FIELD_PT + 8, _PLOT_PT + 6]
    return [*story, _grid(rows, widths, ("LINEABOVE", (0, 0), (-1, -1), 0.5, "#d5dae1"))]


def _overviews(pictures: list[Picture]) -> list[Any]:
    if not pictures:
        return []
    columns = max(4, math.ceil(math.sqrt(len(pictures) * 1.25)))
    cells = [_figure(picture, _WIDTH_PT / columns - 6) for picture in pictures]
    cells += [[]] * (-len(cells) % columns)
    rows = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    content = [
        _text("Slides", 10.5, bold=True),
        _text(REGION_LEGEND, 7, colour=_QUIET),
        _grid(rows, [_WIDTH_PT / columns] * columns),
    ]
    return [
        Spacer(0, 8),
        KeepInFrame(_WIDTH_PT, _OVERVIEWS_PT, content, mode="shrink", fakeWidth=False),
    ]


def render_pdf(report: Report, pictures: dict[Marker, Pictures]) -> bytes:
    height_pt = A4[1] - 2 * _MARGIN_PT - 12
    story = [
        KeepInFrame(_WIDTH_PT, height_pt, _findings(report, pictures), mode="shrink"),
        PageBreak(),
    ]
    if report.case.comment:
        story += [_text("Comment", 10.5, bold=True), _text(report.case.comment)]
    story += _overviews([picture for own in pictures.values() for picture in own.overviews])
    story += [Spacer(0, 8), _text("Method", 10.5, bold=True)]
    story += [
        _text(f"{section.title}: {' '.join(section.method())}", 7, colour=_QUIET)
        for section in report.sections.values()
        if section.method()
    ]

    def draw_footer(canvas: Any, document: Any) -> None:
        footer = _text(f"{report.footer} Page {document.page} for {report.title}", 7, colour=_QUIET)
        _, height = footer.wrap(_WIDTH_PT, _MARGIN_PT)
        footer.drawOn(canvas, _MARGIN_PT + 6, _MARGIN_PT - 4 - height)

    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN_PT)
    document = SimpleDocTemplate(file := io.BytesIO(), pagesize=A4, title=report.title, **margins)
    document.build(story, onFirstPage=draw_footer, onLaterPages=draw_footer)
    return file.getvalue()
