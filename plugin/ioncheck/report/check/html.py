"""The plan report as one self-contained page."""

from ioncheck.arrays import Floats
from ioncheck.report.check import chart
from ioncheck.report.check.beams import TEXT_COLUMNS
from ioncheck.report.check.content import Content
from ioncheck.report.page import TEMPLATES, render_page


def plan_page(content: Content) -> str:
    return render_page(
        TEMPLATES / "plan.html",
        report=content,
        simulated=content.simulated,
        running_head=[_css_string(line) for line in content.running_head],
        text_columns=TEXT_COLUMNS,
        style=chart,
        path=_path,
    )


def _path(points: Floats, after_each: str = "", joint: str = "L") -> str:
    return "M" + joint.join(f"{x:.1f} {y:.1f}{after_each}" for x, y in points.tolist())


def _css_string(text: str) -> str:
    """HTML's escapes mean nothing in a style sheet, so every character gets CSS's own."""
    return "".join(f"\\{ord(character):x}" for character in text)
