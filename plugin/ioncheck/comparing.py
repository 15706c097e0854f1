"""Comparisons of plans, with their reports."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ioncheck.machine import Machines
from ioncheck.machine.registry import PathArgument, as_paths

if TYPE_CHECKING:
    from ioncheck.compare import Comparison


def compare_plans(
    paths: PathArgument | Iterable[PathArgument],
    *,
    machines: PathArgument | None = None,
    machine: PathArgument | None = None,
    out: PathArgument | None = None,
    variants: str | Iterable[str] = (),
    hold_s: float | None = None,
    duty_cycle: float | None = None,
    target: str | None = None,
    prescription_gy: float | None = None,
    quality: str = "d98",
) -> Comparison:
    """Rank the plans in these files and folders by delivery time, as `ioncheck compare` does.

    RT Doses and RT Structure Sets among the paths add DVH figures. Variants are spelt as on the
    command line, such as "drop-layers=2" or "fastest-order".
    """
    from ioncheck.compare.goal import Goal
    from ioncheck.compare.plans import compare
    from ioncheck.compare.room import Breathing
    from ioncheck.compare.rows import RowMaker
    from ioncheck.compare.variants import Variant

    places = as_paths(paths)
    parsed = map(Variant.parse, [variants] if isinstance(variants, str) else variants)
    maker = RowMaker(
        Machines.load(machines, machine),
        list({str(variant): variant for variant in parsed}.values()),
        Breathing(hold_s, duty_cycle),
    )
    compared = compare(places, maker, Goal.parse(quality, target, prescription_gy))
    if out is None:
        return compared.result
    from ioncheck.report.comparison.files import write_comparison

    return write_comparison(compared, Path(out))
