"""A comparison as tables and notes, which the terminal and the page both show."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ioncheck.compare import ComparedPlan, Comparison
from ioncheck.compare.prescription import SOURCES
from ioncheck.report.text import interval, label, number
from ioncheck.timing import Cause


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int  # columns of text, before those of numbers
    note: str = ""


def keys(comparison: Comparison) -> dict[str, str]:
    """A short mark for each row, by its name: A, B, ... for plans, and A1, A2, ... for variants."""
    plans = [row.name for row in comparison.plans if row.variant is None]
    marks = {name: _letters(place) for place, name in enumerate(plans)}
    counts: dict[str, int] = defaultdict(int)
    for row in comparison.plans:
        if row.variant_of:
            counts[row.variant_of] += 1
            marks[row.name] = f"{marks[row.variant_of]}{counts[row.variant_of]}"
    return marks


def tables(comparison: Comparison) -> dict[str, Table]:
    """Without empty columns, and without the tables that have nothing to say."""
    key = keys(comparison)
    made = {
        "ranking": _ranking(comparison, key),
        "beams": _beams(comparison, key),
        "differences": _differences(comparison, key),
        "variants": _variants(comparison, key),
        "fraction_doses": _fraction_doses(comparison, key),
        "moves": _moves(comparison, key),
        "room": _room(comparison, key),
        "trade_off": _trade_off(comparison, key),
        "doses": _doses(comparison, key),
    }
    return {name: _filled(table) for name, table in made.items() if table.rows}


def notes(comparison: Comparison) -> list[str]:
    """Rows mostly share their notes, so each is said once with the rows that it is about."""
    key, about = keys(comparison), defaultdict[str, list[str]](list)
    kinds: list[Callable[[ComparedPlan], Iterable[str]]] = [
        lambda row: (f"{beam.covers}." for beam in row.beams),
        lambda row: row.reasons,
        _left_out,
    ]
    for texts in kinds:
        for row in comparison.plans:
            for text in dict.fromkeys(texts(row)):
                about[text].append(key[row.name])
    return [
        f"{'All' if len(marks) == len(key) > 1 else ', '.join(sorted(marks))}: {text}"
        for text, marks in about.items()
    ]


def _left_out(row: ComparedPlan) -> list[str]:
    figures = defaultdict(list)
    for figure, reason in row.left_out.items():
        words = (
            figure
            if figure.startswith("structure ")
            else label(figure.removesuffix("_s").removesuffix("_percent"))
        )
        figures[reason].append(words)
    return [f"Left out: {', '.join(some)}. {reason}" for reason, some in figures.items()]


def _letters(place: int) -> str:
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def _filled(table: Table) -> Table:
    shown = [i for i in range(len(table.headings)) if any(row[i] for row in table.rows)]
    return table._replace(
        headings=[table.headings[i] for i in shown],
        rows=[[row[i] for i in shown] for row in table.rows],
        left=sum(i < table.left for i in shown),
    )


def _signed(value: float) -> str:
    return f"{value:+,.1f}" if round(value, 1) else "0.0"


def _ranking(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (
            number(row.rank) or "-",
            key[row.name],
            row.name,
            row.status,
            " ".join(key[name] for name in row.tied_with),
            number(row.time_s, 1),
            interval(row.time_interval_s),
        )
        for row in comparison.plans
    ]
    headings = ("Rank", "Key", "Plan", "Status", "Ties with", "Time s", "95% s")
    note = "Beam time of one fraction. A tie: the 95% interval of the difference holds zero."
    return Table("Ranking", headings, rows, 5, note)


def _beams(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (
            key[row.name],
            f"{beam.number} {beam.name}",
            beam.status,
            *map(number, (beam.layers, beam.spots, beam.pulses)),
            number(beam.time_s, 1),
            interval(beam.time_interval_s),
        )
        for row in comparison.plans
        if row.variant is None
        for beam in row.beams
    ]
    headings = ("Key", "Beam", "Status", "Layers", "Spots", "Pulses", "Time s", "95% s")
    return Table("Beams", headings, rows, 3)


def _differences(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (
            key[row.name],
            key[difference.against],
            _signed(difference.time_s),
            *(_signed(difference.by_cause_s[cause.key]) for cause in Cause),
        )
        for row in comparison.plans
        if (difference := row.difference)
    ]
    headings = ("Key", "Against", "Total s", *(label(c.key).capitalize() for c in Cause))
    note = "An aperture move during a change of plates counts under plates."
    return Table("Where the differences come from", headings, rows, 2, note)


def _variants(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (
            key[row.name],
            row.variant or "",
            "recompute the plan" if change.recompute_dose else "unchanged without motion",
            _signed(change.saved_s),
            number(change.mu_moved_percent, 2),
            number(change.mu_lost_percent, 2),
        )
        for row in comparison.plans
        if (change := row.change)
    ]
    headings = ("Key", "Variant", "Dose", "Saves s", "MU moved %", "MU lost %")
    return Table("What-if variants", headings, sorted(rows), 3)


def _fraction_doses(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (key[row.name], *(number(row.dose_per_fraction_gy.get(source), 2) for source in SOURCES))
        for row in comparison.plans
        if row.dose_per_fraction_gy and row.variant is None
    ]
    headings = ("Key", *(f"{source.capitalize()} Gy" for source in SOURCES))
    return Table("Dose per fraction", headings, rows, 1)


def _moves(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (
            key[row.name],
            " ".join(str(beam.number) for beam in row.beams),
            " ".join(map(str, room.best_beam_order or ())),
            number(room.moves_s, 1),
            number(room.best_moves_s, 1),
        )
        for row in comparison.plans
        if (room := row.room) and room.moves_s and row.variant is None
    ]
    headings = ("Key", "Plan's order", "Best order", "As planned s", "At best s")
    return Table("Moves between beams", headings, rows, 3)


def _room(comparison: Comparison, key: dict[str, str]) -> Table:
    def minutes(time_s: float | None) -> str:
        return number(time_s and time_s / 60, 1)

    rows = [
        (
            key[row.name],
            number(room.breath_holds),
            number(room.breath_hold_time_s or room.gated_time_s, 1),
            minutes(room.room_time_s),
            number(room.patients_per_day),
            number(row.fractions),
            minutes(room.course_beam_time_s),
            minutes(room.course_room_time_s),
        )
        for row in comparison.plans
        if (room := row.room)
    ]
    headings = (
        *("Key", "Holds", "Gated s" if comparison.duty_cycle else "With rests s", "Room min"),
        *("Patients a day", "Fractions", "Course beam min", "Course room min"),
    )
    note = ""
    if comparison.hold_s:
        note = f"Breath-holds of {comparison.hold_s:g} s; the machine stands still in the rests."
    if comparison.duty_cycle:
        note = f"Gated at {comparison.duty_cycle:.0%}; the machine stands still between gates."
    return Table("Room time", headings, rows, 1, note)


def _trade_off(comparison: Comparison, key: dict[str, str]) -> Table:
    rows = [
        (
            key[row.name],
            "non-dominated" if quality.non_dominated else "dominated",
            number(row.time_s, 1),
            number(quality.score_percent, 1),
        )
        for row in comparison.plans
        if (quality := row.quality) and quality.non_dominated is not None
    ]
    note = (
        f"Quality is {comparison.quality_axis}. "
        "A plan is dominated when another is at least as fast and as good."
    )
    return Table("Quality against time", ("Key", "Standing", "Time s", "Quality %"), rows, 2, note)


def _doses(comparison: Comparison, key: dict[str, str]) -> Table:
    by_structure, references = defaultdict(list), defaultdict(list)
    for row in comparison.plans:
        if quality := row.quality:
            reference = f"{quality.reference_gy:.4g} Gy, the {quality.reference_from}"
            references[f"{reference} ({quality.dose_type} dose)"].append(key[row.name])
            for dose in quality.structures:
                doses_gy = (dose.d98_gy, dose.d95_gy, dose.d2_gy, dose.mean_gy)
                cells = [number(dose.volume_cc, 1), *(number(gy, 2) for gy in doses_gy)]
                cells += [number(dose.v95_percent, 1)]
                by_structure[dose.name].append((dose.name, key[row.name], *cells))
    headings = ("Structure", "Key", "cc", "D98 Gy", "D95 Gy", "D2 Gy", "Mean Gy", "V95 %")
    stated = "; ".join(f"{text} for {', '.join(marks)}" for text, marks in references.items())
    rows = [row for group in by_structure.values() for row in group]
    return Table("Doses", headings, rows, 2, f"V95 is taken at 95% of {stated}.")
