"""A planned beam's option, range and modulation, from where machine.toml says that they are."""

import re

from ioncheck.errors import NotCheckable
from ioncheck.machine.output_settings import PlanConventions
from ioncheck.output.card import OutputCard
from ioncheck.output.estimate import Field
from ioncheck.output.options import option_of
from ioncheck.plan import Beam, Plan, scattering

WHERE = "under [output.plan] in machine.toml"


def sources(plan: Plan, conventions: PlanConventions) -> tuple[str, str]:
    """Where this plan keeps the option, and where the range and modulation."""
    option_from, range_from = conventions.option_from, conventions.range_and_modulation_from
    if option_from is None or range_from is None or not conventions.applicators_cm:
        raise NotCheckable(
            "Where plans keep the option, range and modulation is not yet known. Set option_from, "
            f"range_and_modulation_from and applicators_cm {WHERE}, or use `ioncheck mu`."
        )
    if plan.live:
        return (option_from if option_from == "applicator_and_range" else "live"), "live"
    if "live" in (option_from, range_from):
        raise NotCheckable(f"Only plans open in Eclipse are set up {WHERE}; this one is a file.")
    return option_from, range_from


def planned_field(plan: Plan, beam: Beam, card: OutputCard, conventions: PlanConventions) -> Field:
    """Raises `NotCheckable` unless the option fits the range, modulation and applicator."""
    option_from, range_from = sources(plan, conventions)
    # Rounding takes away the float32 noise of the plan's numbers.
    range_cm, modulation_cm = (
        round(mm / 10, 3) for mm in scattering.range_and_modulation_mm(beam, range_from)
    )
    snout = scattering.snout_id(beam)
    if (applicator_cm := conventions.applicators_cm.get(snout)) is None:
        raise NotCheckable(
            f"Snout {snout} is not among the applicators_cm {WHERE}."
            if snout
            else "The beam names no snout, so its option cannot be checked against the applicator."
        )
    if option_from == "applicator_and_range":
        number = _looked_up(card, applicator_cm, range_cm)
    else:
        number = _stated(scattering.option_ids(beam, option_from), option_from, conventions)
    option = option_of(card.options, number, range_cm, modulation_cm)
    if option.applicator_cm != applicator_cm:
        raise NotCheckable(
            f"Option {number} is for the {option.applicator_cm:g} cm applicator, but the beam's "
            f"snout, {snout}, is the {applicator_cm:g} cm one."
        )
    return Field(option, range_cm, modulation_cm)


def _looked_up(card: OutputCard, applicator_cm: float, range_cm: float) -> int:
    numbers = [
        option.number
        for option in card.options
        if option.applicator_cm == applicator_cm and option.reaches(range_cm)
    ]
    if len(numbers) != 1:
        raise NotCheckable(
            f"{len(numbers)} options of the {applicator_cm:g} cm applicator cover a range of "
            f"{range_cm:g} cm."
        )
    return numbers[0]


def _stated(ids: set[str], source: str, conventions: PlanConventions) -> int:
    if conventions.option_ids:
        numbers = {conventions.option_ids[i] for i in ids if i in conventions.option_ids}
    else:
        numbers = {int(digits[:9]) for i in ids for digits in re.findall(r"[0-9]+", i)}
    if len(numbers) != 1:
        found = ", ".join(sorted(ids)) or "missing"
        raise NotCheckable(
            f"The beam's {source} ({found}) does not name one option. See option_ids {WHERE}."
        )
    return numbers.pop()
