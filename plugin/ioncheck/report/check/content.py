"""What the plan report says. The page and the PDF only lay it out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from ioncheck.check import BeamResult, Checked
from ioncheck.machine import Machines, Provenance
from ioncheck.plan import Beam, Plan
from ioncheck.plan.dataset import reading
from ioncheck.plan.elements import text
from ioncheck.report.check.beams import LIVE, beam_numbers, beam_table, notes, totals
from ioncheck.report.check.chart import Chart
from ioncheck.report.check.plots import delivery_chart, output_chart, time_chart
from ioncheck.report.text import interval, label, number, printable
from ioncheck.status import SIMULATED, Status
from ioncheck.timing import Timeline

Facts = list[tuple[str, str]]

_MEANINGS = {
    Status.OK: "nothing was found in what this check covers.",
    Status.REVIEW: "a physicist must judge these numbers.",
    Status.FAIL: "a tolerance or a limit is exceeded.",
    Status.NOT_CHECKED: "at least one beam has no result.",
    Status.SKIPPED: "there is no treatment beam.",
}


class Section(Struct, frozen=True):
    title: str
    facts: Facts
    charts: list[Chart]


class Content(Struct, frozen=True, kw_only=True):
    title: str
    running_head: tuple[str, str]  # for every printed page
    simulated: bool
    what_if: str | None
    status: Status
    meaning: str
    notes: list[str]
    identity: Facts
    headings: list[str]
    rows: list[list[str]]
    totals: list[str]
    beams: list[Section]
    basis: list[Section]  # assumptions and provenance


def report_content(checked: Checked, machines: Machines) -> Content:
    plan, result = checked.plan, checked.result
    patient, approval = _patient(plan), plan.approval.lower() or "approval not stated"
    simulated = any(beam.simulated for beam in result.beams)
    what_if = next((b.provenance.machine for b in result.beams if b.what_if and b.provenance), None)
    marks = [LIVE] * plan.live + ["what-if"] * bool(what_if) + [SIMULATED] * simulated
    headings, rows = beam_table(result.beams)
    return Content(
        title=printable(f"Plan check: {plan.label}"),
        running_head=(
            printable(f"{patient} · plan {plan.label} · {approval}"),
            printable(" · ".join([f"UID {plan.uid}", *marks])),
        ),
        simulated=simulated,
        what_if=what_if and printable(f"What-if on {what_if}, not the machine in the plan"),
        status=result.status,
        meaning=_MEANINGS[result.status],
        notes=[printable(note) for note in notes(result.beams)],
        identity=_filled(
            ("Patient", patient),
            ("Plan", ", ".join(filter(None, [plan.label, approval, plan.intent.lower()]))),
            ("Machine", ", ".join(dict.fromkeys(b.machine for b in result.beams if b.machine))),
            ("Plan UID", plan.uid),
            ("Checked", LIVE if plan.live else "from a DICOM file"),
            ("SHA-256", plan.sha256),
        ),
        headings=headings,
        rows=[[cell if isinstance(cell, Status) else printable(cell) for cell in r] for r in rows],
        totals=totals(result),
        beams=[
            _beam_section(beam, outcome, timeline, machines)
            for beam, outcome, timeline in zip(
                plan.beams, result.beams, checked.timelines, strict=True
            )
            if outcome.provenance
        ],
        basis=_basis(result.beams),
    )


def _patient(plan: Plan) -> str:
    with reading(plan.path):
        name, patient_id = (text(plan.dataset, key) for key in ("PatientName", "PatientID"))
    parts = filter(None, name.replace("=", "^").split("^"))
    return f"{', '.join(parts) or 'No name'} (ID {patient_id or 'not given'})"


def _beam_section(
    beam: Beam, result: BeamResult, timeline: Timeline | None, machines: Machines
) -> Section:
    title = printable(f"Beam {beam.number}: {beam.name}".removesuffix(": "))
    if timeline and result.time_breakdown_s:
        return Section(
            title, [], [time_chart(result.time_breakdown_s), delivery_chart(beam, timeline)]
        )
    chart = output_chart(result, machines.for_beam(beam.machine_name)[0])
    facts = _filled(
        ("Output, 95%, cGy/MU", interval(result.output_interval_cgy_per_mu, 3)),
        ("Cross-check, cGy/MU", number(result.cross_check_cgy_per_mu, 3)),
        ("Dose", result.dose_source or ""),
    )
    return Section(title, facts, [chart] if chart else [])


def _basis(beams: list[BeamResult]) -> list[Section]:
    """A section for each model. What holds for only some of its beams names them."""
    alike: dict[tuple[tuple[str, str], ...], list[BeamResult]] = defaultdict(list)
    for beam in beams:
        if beam.provenance:
            alike[tuple(_provenance(beam.provenance))].append(beam)
    return [
        Section(
            beam_numbers([beam.number for beam in group]),
            _filled(
                ("Tolerances", _settings(group, lambda beam: beam.tolerances)),
                ("Assumptions", _settings(group, lambda beam: beam.assumptions)),
                *provenance,
            ),
            [],
        )
        for provenance, group in alike.items()
    ]


def _settings(beams: list[BeamResult], of: Callable[[BeamResult], Mapping[str, object]]) -> str:
    about: dict[str, list[int]] = defaultdict(list)
    for beam in beams:
        for key, value in of(beam).items():
            about[f"{key} = {value}"].append(beam.number)
    return "; ".join(
        setting + f" ({beam_numbers(numbers).lower()})" * (len(numbers) < len(beams))
        for setting, numbers in about.items()
    )


def _provenance(source: Provenance) -> Iterator[tuple[str, str]]:
    yield "Model", f"{source.machine}, {source.model}, {source.release}"
    yield "Validated on", source.validated_on
    hashes = {"model card": source.card_sha256, "machine.toml": source.settings_sha256}
    for role, sha256 in (source.model_sha256 | hashes).items():
        yield f"SHA-256, {label(role)}", sha256


def _filled(*facts: tuple[str, str]) -> Facts:
    return [(name, printable(value)) for name, value in facts if value]
