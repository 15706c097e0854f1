"""The beams of a result in the words and columns that the terminal, the page and the PDF share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ioncheck.check import BeamResult, PlanResult
from ioncheck.report.text import interval, number

LIVE = "from the live plan, not an export"
TEXT_COLUMNS = 2
_HEADINGS = (
    *("Beam", "Status", "Layers", "Spots", "Meterset", "Pulses", "Time s", "95% s"),
    *("Option", "R cm", "M cm", "cGy/MU", "Dose Gy", "MU"),
)


def beam_table(beams: Sequence[BeamResult]) -> tuple[list[str], list[list[str]]]:
    """Headings and rows, without the columns that no beam fills."""
    rows = [_row(beam) for beam in beams]
    shown = [i for i in range(len(_HEADINGS)) if any(row[i] for row in rows)]
    return [_HEADINGS[i] for i in shown], [[row[i] for i in shown] for row in rows]


def totals(plan: PlanResult) -> list[str]:
    return [
        f"Fraction group {total.fraction_group}: {total.time_s:,.1f} s a fraction."
        for total in plan.totals
        if total.time_s is not None
    ]


def notes(beams: Sequence[BeamResult]) -> list[str]:
    """What each status covers, then the reasons. Beams that share a note share its line."""
    return _grouped(beams, lambda beam: [f"{beam.covers}."]) + _grouped(
        beams, lambda beam: beam.reasons
    )


def beam_numbers(numbers: Sequence[int]) -> str:
    return f"Beam{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


def _grouped(
    beams: Sequence[BeamResult], notes_of: Callable[[BeamResult], Iterable[str]]
) -> list[str]:
    about: dict[str, list[int]] = defaultdict(list)
    for beam in beams:
        for note in notes_of(beam):
            about[note].append(beam.number)
    return [f"{beam_numbers(numbers)}: {note}" for note, numbers in about.items()]


def _row(beam: BeamResult) -> tuple[str, ...]:
    meterset = f"{beam.meterset:.4g}" if (beam.meterset or 0) >= 1e7 else number(beam.meterset, 1)
    return (
        f"{beam.number} {beam.name}",
        beam.status,
        number(beam.layers),
        number(beam.spots),
        meterset and f"{meterset} {beam.meterset_unit or ''}",
        number(beam.pulses),
        number(beam.time_s, 1),
        interval(beam.time_interval_s),
        number(beam.option),
        number(beam.range_cm, 1),
        number(beam.modulation_cm, 1),
        number(beam.output_cgy_per_mu, 3),
        number(beam.dose_gy, 3),
        number(beam.mu, 1),
    )
