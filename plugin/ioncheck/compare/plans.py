"""A whole comparison, from paths to its result."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ioncheck.check import check_job
from ioncheck.check.discover import link
from ioncheck.check.timelines import BeamTimeline
from ioncheck.compare.dose_files import DoseFiles, Matched
from ioncheck.compare.goal import Goal
from ioncheck.compare.prescription import flag_doses
from ioncheck.compare.ranking import ranked
from ioncheck.compare.result import ComparedPlan, Comparison
from ioncheck.compare.rows import RowMaker
from ioncheck.errors import IoncheckError
from ioncheck.plan.headers import Holds, read_header, walk
from ioncheck.status import Status

MAX_ROWS = 1000


class Compared(Struct, frozen=True):
    result: Comparison
    orders: dict[str, tuple[BeamTimeline, ...]]  # by the name of a fastest-order row


def compare(paths: list[Path], maker: RowMaker, goal: Goal) -> Compared:
    headers = [header for path in walk(paths) if (header := read_header(path))]
    if not (jobs := link(headers)):
        raise IoncheckError(f"No RT Ion Plan found in {', '.join(map(str, paths))}.")
    if (count := len(jobs) * (1 + len(maker.variants))) > MAX_ROWS:
        raise IoncheckError(f"{count:,} plans and variants are over the limit of {MAX_ROWS:,}.")
    dose_files = DoseFiles(headers)
    wants_quality = goal != Goal() or any(
        header.holds in (Holds.DOSE, Holds.STRUCTURES) for header in headers
    )

    rows, orders = [], {}
    matched: dict[str, Matched] = {}
    for job, name in zip(jobs, _names([job.path for job in jobs]), strict=True):
        try:
            checked = check_job(job, maker.machines)
        except IoncheckError as error:
            rows.append(_unreadable(name, job.path, str(error)))
            continue
        for row, pulses in maker.rows(checked, name):
            if pulses:
                orders[row.name] = pulses
            if wants_quality and row.variant is None:
                try:
                    matched[row.name] = dose_files.match(checked.plan, row, goal)
                    # The first plan settles the target for all.
                    goal = replace(goal, target=matched[row.name].target.name)
                except IoncheckError as error:
                    row = row.leaving_out(quality=str(error))
            rows.append(row)

    axis = None
    if matched:
        from ioncheck.compare.quality import add_quality

        rows, axis = add_quality(rows, matched, goal)
    result = Comparison(
        plans=ranked(flag_doses(rows)),
        hold_s=maker.breathing.hold_s,
        duty_cycle=maker.breathing.duty_cycle,
        quality_axis=axis,
    )
    return Compared(result, orders)


def _names(paths: list[Path]) -> list[str]:
    """File names, with as many of their folders as it takes to tell them all apart."""
    parts = [path.absolute().parts for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [str(Path(*one[-depth:])) for one in parts]
        if len(set(names)) == len(names):
            break
    return names


def _unreadable(name: str, path: Path, error: str) -> ComparedPlan:
    return ComparedPlan(
        name=name, file=str(path), status=Status.NOT_CHECKED, reasons=[error], error=error
    )
