"""Many plans at a glance: a CSV table and a sortable page, gathered plan by plan."""

import csv
import io
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from ioncheck.check import CheckResult, PlanResult
from ioncheck.errors import IoncheckError
from ioncheck.plan.headers import is_dicom, read_header
from ioncheck.report.check.beams import LIVE, notes
from ioncheck.report.text import inert_cell, printable
from ioncheck.status import Status


class Table:
    """One row a beam."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        self._writer = csv.writer(self._text)

    def add(self, plan: PlanResult) -> None:
        for row in CheckResult(plans=[plan]).rows():
            if not self._text.tell():
                self._writer.writerow(row)
            self._writer.writerow(map(inert_cell, row.values()))

    def render(self) -> bytes:
        return self._text.getvalue().encode("utf-8-sig")  # without the mark, Excel mangles accents


class _Entry(Struct, frozen=True, kw_only=True):
    label: str
    file: str
    link: str | None
    status: Status
    machines: str
    time_s: float | None
    notes: list[str]


class Index:
    """One row a plan, linked to its report in the same folder."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._simulated = False

    def add(self, plan: PlanResult) -> None:
        pages = [quote(Path(path).name) for path in plan.reports if path.endswith(".html")]
        times_s = [total.time_s for total in plan.totals]
        remarks = [plan.error, f"Checked {LIVE}." if plan.source == "live plan" else None]
        self._simulated |= any(beam.simulated for beam in plan.beams)
        self._entries.append(
            _Entry(
                label=printable(plan.label or "(no label)"),
                file=printable(plan.file),
                link=pages[0] if pages else None,
                status=plan.status,
                machines=printable(", ".join(dict.fromkeys(beam.machine for beam in plan.beams))),
                time_s=None if None in times_s else max(filter(None, times_s), default=None),
                notes=[printable(note) for note in (*remarks, *notes(plan.beams)) if note],
            )
        )

    def render(self) -> bytes:
        from ioncheck.report.page import TEMPLATES, render_page

        worst_first = list(reversed(Status))
        return render_page(
            TEMPLATES / "index.html",
            entries=sorted(self._entries, key=lambda entry: worst_first.index(entry.status)),
            worst_first=worst_first,
            simulated=self._simulated,
        ).encode()


def refuse_to_overwrite_data(path: Path) -> None:
    if path.exists() and (not path.is_file() or is_dicom(path) or read_header(path)):
        raise IoncheckError(f"{path}: a DICOM file, folder or device is not overwritten.")
