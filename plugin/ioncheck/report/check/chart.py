"""Small vector charts, laid out once and drawn into both the page and the PDF.

Loading matplotlib would take longer than checking a plan. Lengths are in points, and y runs down.
"""

import math
from typing import Literal, NamedTuple, Self

import numpy as np
from msgspec import Struct, field

from ioncheck.arrays import Floats

WIDTH_PT = 510  # A4 within its margins
FONT_PT = 7.5
INK = "#1b1f24"
GRID = "#e3e7eb"


class Line(Struct, frozen=True):
    points: Floats  # (n, 2)
    colour: str
    width: float = 1.0
    closed: bool = False


class Area(Struct, frozen=True):
    points: Floats
    colour: str


class Dots(Struct, frozen=True):
    points: Floats
    colour: str
    radius: float


class Text(Struct, frozen=True):
    x: float
    y: float  # of the baseline
    text: str
    anchor: Literal["start", "middle", "end"] = "start"


class Chart(Struct, frozen=True):
    """Drawn in this order: areas, lines, dots, texts."""

    height: float
    caption: str
    areas: list[Area] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dots: list[Dots] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def corners(self) -> Floats:
        unit = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
        return np.asarray(unit * self[2:] + self[:2])


class Span(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, *values: Floats) -> Self:
        """With a margin, and a width even where all values are equal."""
        low, high = min(float(v.min()) for v in values), max(float(v.max()) for v in values)
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 1.0
        return cls(low - margin, high + margin)

    def widened(self, width: float) -> Span:
        middle = (self.low + self.high) / 2
        return Span(middle - width / 2, middle + width / 2)

    @property
    def width(self) -> float:
        return self.high - self.low

    def ticks(self) -> list[float]:
        """Three to seven round values."""
        decade = 10 ** math.floor(math.log10(self.width / 7))
        step = next(n * decade for n in (1, 2, 5, 10) if self.width / (n * decade) <= 7)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [n * step for n in range(first, last + 1)]


class Axes(NamedTuple):
    box: Box
    x: Span
    y: Span

    def place(self, x: Floats | list[float], y: Floats | list[float]) -> Floats:
        """Data to points, shape (n, 2)."""
        across = (np.asarray(x) - self.x.low) / self.x.width
        down = (self.y.high - np.asarray(y)) / self.y.width
        return np.asarray(np.column_stack([across, down]) * self.box[2:] + self.box[:2])

    def draw(self, chart: Chart, x_label: str, y_label: str) -> None:
        """The grid, its numbers and the two titles."""
        left, top, width, height = self.box
        for x in self.x.ticks():
            ends = self.place([x, x], list(self.y))
            chart.lines.append(Line(ends, GRID, 0.5))
            chart.texts.append(Text(ends[0, 0], top + height + 10, f"{x:g}", "middle"))
        for y in self.y.ticks():
            ends = self.place(list(self.x), [y, y])
            chart.lines.append(Line(ends, GRID, 0.5))
            chart.texts.append(Text(left - 4, ends[0, 1] + 2.5, f"{y:g}", "end"))
        chart.lines.append(Line(self.box.corners[[0, 3, 2]], INK, 0.6))
        chart.texts.append(Text(left + width / 2, top + height + 21, x_label, "middle"))
        chart.texts.append(Text(left - 22, top - 7, y_label))


def legend(chart: Chart, left: float, top: float, entries: dict[str, str], step: float) -> None:
    """A row of colours, by their names."""
    for place, (name, colour) in enumerate(entries.items()):
        swatch = Box(left + place * step, top, 7, 7)
        chart.areas.append(Area(swatch.corners, colour))
        chart.texts.append(Text(swatch.left + 10, top + 6.3, name))
