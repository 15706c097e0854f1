"""Self-contained HTML pages: one base template, text escaped, plots inlined."""

from __future__ import annotations

import base64
import contextlib
import datetime
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from ioncheck.report import text
from ioncheck.status import DISCLAIMER, SIMULATED
from ioncheck.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TEMPLATES = Path(__file__).parent / "templates"
# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#666666")
PAGE_WIDTH_IN = 7.2


def render_page(template: Path, **context: Any) -> str:
    """Render a template that extends `base.html`."""
    return _environment(template.parent).get_template(template.name).render(context)


@contextlib.contextmanager
def new_figure(height_in: float, width_in: float = PAGE_WIDTH_IN) -> Iterator[Figure]:
    """A figure in the reports' style. Draw on it and call `data_uri` inside the block."""
    import matplotlib
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {
        "axes.prop_cycle": f"cycler(color={[colour[1:] for colour in COLOURS]})",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 9,
        "font.size": 8,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style):
        yield Figure((width_in, height_in), dpi=150, layout="constrained")


def data_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=text.number, interval=text.interval, label=text.label)
    environment.globals.update(
        version=__version__, disclaimer=DISCLAIMER, SIMULATED=SIMULATED, today=datetime.date.today
    )
    return environment
