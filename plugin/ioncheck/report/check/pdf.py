"""The plan report as an A4 PDF, for the chart."""

import datetime
import functools
import html
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
from reportlab.graphics import shapes
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import (
    BaseDocTemplate,
    Flowable,
    Frame,
    KeepTogether,
    PageTemplate,
    Paragraph,
    Spacer,
    Table,
)

from ioncheck.arrays import Floats
from ioncheck.report.check.beams import TEXT_COLUMNS
from ioncheck.report.check.chart import FONT_PT, GRID, INK, WIDTH_PT, Chart
from ioncheck.report.check.content import Content, Facts, Section
from ioncheck.report.text import label
from ioncheck.status import DISCLAIMER, SIMULATED, Status
from ioncheck.version import __version__

# PDF's built-in fonts lack most accents. matplotlib ships this one, with Greek and Cyrillic too.
FONT, BOLD = "DejaVuSans", "DejaVuSans-Bold"
LEFT_PT = (A4[0] - WIDTH_PT) / 2
FOOT_PT = 45
MUTED = "#57606a"
_INK_AND_WASH = {
    Status.OK: ("#11632f", "#dcf5e3"),
    Status.REVIEW: ("#7a4b00", "#fff2c9"),
    Status.FAIL: ("#a40e26", "#ffe3e3"),
    Status.NOT_CHECKED: ("#5e2a9e", "#f0e6ff"),
    Status.SKIPPED: (MUTED, "#eef1f4"),
}
_RULED = (
    ("FONT", (0, 0), (-1, -1), FONT, 7.5),
    ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ("LINEBELOW", (0, 0), (-1, -1), 0.4, GRID),
    *((f"{side}PADDING", (0, 0), (-1, -1), 2) for side in ("TOP", "BOTTOM", "LEFT", "RIGHT")),
)


def plan_pdf(content: Content) -> bytes:
    _register_fonts()
    head = [_text(line, 7) for line in content.running_head]
    head_pt = sum(line.wrap(WIDTH_PT, A4[1])[1] for line in head)

    def margins(canvas: Any, document: Any) -> None:
        y = A4[1] - 28
        for line in head:
            y -= line.height
            line.drawOn(canvas, LEFT_PT, y)
        canvas.setFont(FONT, 7)
        foot = f"ioncheck {__version__}, {datetime.date.today()}. {DISCLAIMER}"
        canvas.drawString(LEFT_PT, 28, foot)
        canvas.drawRightString(LEFT_PT + WIDTH_PT, 28, f"Page {document.page}")

    frame = Frame(LEFT_PT, FOOT_PT, WIDTH_PT, A4[1] - FOOT_PT - head_pt - 40, 0, 0, 0, 0)
    buffer = io.BytesIO()
    BaseDocTemplate(
        buffer,
        pagesize=A4,
        pageTemplates=[PageTemplate(frames=[frame], onPage=margins)],
        title=content.title,
        author="ioncheck",
        initialFontName=FONT,
    ).build(list(_story(content)))
    return buffer.getvalue()


def _story(content: Content) -> Iterator[Flowable]:
    yield _text(content.title, 15, BOLD, spaceAfter=6)
    for banner in filter(
        None, [f"Model or data: {SIMULATED}" * content.simulated, content.what_if]
    ):
        red = _INK_AND_WASH[Status.FAIL][0]
        yield _boxed(
            [_text(banner, 9, BOLD, red, alignment=1)], ("BOX", (0, 0), (-1, -1), 1.2, red)
        )
    ink, wash = _INK_AND_WASH[content.status]
    verdict = _text(f"{label(content.status).upper()}: {content.meaning}", 11, BOLD, ink)
    yield _boxed(
        [verdict, *map(_text, content.notes)],
        ("BACKGROUND", (0, 0), (-1, -1), wash),
        ("LINEBEFORE", (0, 0), (0, -1), 3, ink),
    )
    yield _facts(content.identity)
    yield _heading("Beams")
    yield _beam_table(content)
    yield from (_text(total, spaceBefore=4) for total in content.totals)
    for section in content.beams:
        yield _section(section.title, section)
    for section in content.basis:
        yield _section(f"Assumptions and provenance: {section.title}", section)
    lines = [("LINEABOVE", (column, 0), (column, 0), 0.6, INK) for column in (0, 2, 4)]
    cells = [["Physicist", "", "Date", "", "Signature"]]
    yield KeepTogether(
        [Spacer(0, 45), Table(cells, [156, 21, 156, 21, 156], style=[_RULED[0], *lines])]
    )


def _section(title: str, section: Section) -> Flowable:
    parts = [_heading(title), *([_facts(section.facts)] if section.facts else [])]
    for chart in section.charts:
        parts += [Spacer(0, 4), _drawing(chart), _text(chart.caption, 7, colour=MUTED)]
    return KeepTogether(parts)


def _beam_table(content: Content) -> Flowable:
    size_pt = 7.5 if len(content.headings) <= 10 else 6
    numbers = [row[TEXT_COLUMNS:] for row in (content.headings, *content.rows)]
    widths = [
        max(stringWidth(cell, BOLD, size_pt) for cell in column) + 5
        for column in zip(*numbers, strict=True)
    ]
    status_pt = 8 * size_pt
    spare_pt = max(0, WIDTH_PT - sum(widths) - status_pt - 110)
    widths = [width + spare_pt / len(widths) for width in widths]
    rows = [
        [
            _text(name, size_pt),
            _text(label(status), size_pt, BOLD, _INK_AND_WASH[Status(status)][0]),
            *cells,
        ]
        for name, status, *cells in content.rows
    ]
    return Table(
        [content.headings, *rows],
        [max(40, WIDTH_PT - sum(widths) - status_pt), status_pt, *widths],
        repeatRows=1,
        style=[
            *_RULED,
            ("FONT", (0, 0), (-1, -1), FONT, size_pt),
            ("FONT", (0, 0), (-1, 0), BOLD, size_pt),
            ("LINEBELOW", (0, 0), (-1, 0), 0.8, MUTED),
            ("ALIGN", (TEXT_COLUMNS, 0), (-1, -1), "RIGHT"),
        ],
    )


def _drawing(chart: Chart) -> Flowable:
    def upright(points: Floats) -> Floats:
        return points * (1, -1) + (0, chart.height)

    drawing = shapes.Drawing(WIDTH_PT, chart.height, initialFontName=FONT)
    for area in chart.areas:
        corners = upright(area.points).ravel().tolist()
        drawing.add(shapes.Polygon(corners, fillColor=HexColor(area.colour), strokeColor=None))
    for line in chart.lines:
        points = upright(line.points).ravel().tolist()
        if len(points) > 2:
            points += points[:2] * line.closed
            stroke = {"strokeColor": HexColor(line.colour), "strokeWidth": line.width}
            drawing.add(shapes.PolyLine(points, strokeLineJoin=1, **stroke))
    for dots in chart.dots:
        fill = HexColor(dots.colour)
        for x, y in upright(dots.points).tolist():
            drawing.add(shapes.Circle(x, y, dots.radius, fillColor=fill, strokeColor=None))
    for text in chart.texts:
        font = {"fontName": FONT, "fontSize": FONT_PT - 0.5, "textAnchor": text.anchor}
        drawing.add(shapes.String(text.x, chart.height - text.y, text.text, **font))
    return drawing


def _facts(facts: Facts) -> Flowable:
    rows = [[_text(name, 7.5, colour=MUTED), _text(value, 7.5)] for name, value in facts]
    return Table(rows, [110, WIDTH_PT - 110], style=_RULED, splitInRow=1)


def _boxed(lines: list[Flowable], *style: tuple[object, ...]) -> Flowable:
    rows = [[line] for line in lines]
    return Table(rows, [WIDTH_PT], style=[_RULED[0], *style], spaceAfter=6)


def _heading(text: str) -> Flowable:
    return _text(text, 10.5, BOLD, spaceBefore=12, spaceAfter=3, keepWithNext=True)


def _text(
    text: str, size_pt: float = 8.5, font: str = FONT, colour: str = INK, **more: object
) -> Flowable:
    """A paragraph reads its text as markup, so users' text is escaped."""
    style = ParagraphStyle(
        "", fontName=font, fontSize=size_pt, leading=1.3 * size_pt, textColor=colour, **more
    )
    return Paragraph(html.escape(text, quote=False), style)


@functools.cache
def _register_fonts() -> None:
    for name in (FONT, BOLD):
        registerFont(TTFont(name, Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")))
