"""From an output and a dose to MU, and the comparisons with what was planned and measured."""

from typing import Any

from msgspec import Struct

from ioncheck.errors import NotCheckable
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.estimate import Estimate
from ioncheck.status import Finding, Status, fail, review

MU_NOT_CHECKED = "MU not checked"
MU_NOT_COMPARED = "MU calculated, not compared"
MEASURE = "Measure this field."
CGY_PER_GY = 100
OUTPUT_DECIMALS = 5
MU_DECIMALS = 3
# A field diverges, so at depth it is somewhat wider than its applicator's nominal diameter.
DIVERGENCE_ALLOWANCE = 1.25


class Known(Struct, frozen=True, kw_only=True):
    """What is known of a field besides its option, range and modulation."""

    dose_gy: float | None = None  # physical, one fraction, in the measurement geometry
    field_width_cm: float | None = None  # at the verification point
    planned_mu: float | None = None
    measured_output_cgy_per_mu: float | None = None


def percent_from(value: float, reference: float) -> float:
    return 100 * (value / reference - 1)


def monitor_units(
    estimate: Estimate, known: Known, settings: OutputSettings
) -> tuple[dict[str, Any], list[Finding]]:
    """The values that field and beam results share, by name, and the findings about them."""
    _refuse_impossible(estimate, known, settings)
    held_back = list(estimate.held_back)
    if known.field_width_cm is not None and known.field_width_cm < settings.min_field_width_cm:
        held_back.append(
            f"The field is {known.field_width_cm:g} cm across at the verification point, under "
            f"the {settings.min_field_width_cm:g} cm that the model needs."
        )
    findings = [review(reason) for reason in held_back]
    if known.measured_output_cgy_per_mu is not None:
        findings += _against_measurement(estimate, known, settings, trusted=not held_back)
    elif held_back:
        findings[-1] = review(f"{held_back[-1]} {MEASURE}")

    values: dict[str, Any] = {
        "output_cgy_per_mu": _rounded(estimate.output),
        "output_interval_cgy_per_mu": estimate.interval and tuple(map(_rounded, estimate.interval)),
        "cross_check_cgy_per_mu": _rounded(estimate.cross_check),
    }
    if held_back or known.dose_gy is None or estimate.output is None:
        return values, findings
    mu = CGY_PER_GY * known.dose_gy / estimate.output
    values |= {"mu": round(mu, MU_DECIMALS), "mu_check": MU_NOT_COMPARED}
    if known.planned_mu is not None:
        difference = percent_from(known.planned_mu, mu)
        values["mu_difference_percent"] = round(difference, 2)
        values["mu_check"] = (
            f"MU compared (planned {difference:+z.1f}%, tolerance {settings.mu_percent:g}%)"
        )
        findings += _against_plan(known.planned_mu, mu, "calculated", settings)
    return values, findings


def _refuse_impossible(estimate: Estimate, known: Known, settings: OutputSettings) -> None:
    dose_gy, option = known.dose_gy, estimate.field.option
    if dose_gy is not None and not settings.min_dose_gy <= dose_gy <= settings.max_dose_gy:
        hint = " Was it given in cGy?" if dose_gy > settings.max_dose_gy else ""
        raise NotCheckable(
            f"A dose of {dose_gy:g} Gy is refused: this machine's limits for one beam are "
            f"{settings.min_dose_gy:g} to {settings.max_dose_gy:g} Gy.{hint}"
        )
    width_cm = known.field_width_cm
    if width_cm is not None and not 0 <= width_cm <= DIVERGENCE_ALLOWANCE * option.applicator_cm:
        raise NotCheckable(
            f"A field {width_cm:g} cm across does not fit the {option.applicator_cm:g} cm "
            f"applicator of option {option.number}."
        )
    if known.planned_mu is not None and not 0 <= known.planned_mu < 1e9:
        raise NotCheckable(f"{known.planned_mu:g} is not a possible planned MU.")
    measured = known.measured_output_cgy_per_mu
    if measured is not None and not 1e-9 < measured < 1e9:
        raise NotCheckable(f"{measured:g} cGy/MU is not a possible measured output.")


def _against_measurement(
    estimate: Estimate, known: Known, settings: OutputSettings, *, trusted: bool
) -> list[Finding]:
    assert known.measured_output_cgy_per_mu is not None
    measured, tolerance = known.measured_output_cgy_per_mu, settings.measured_output_percent
    differences = {
        name: percent_from(measured, output)
        for name, output in (("model", estimate.output), ("cross-check", estimate.cross_check))
        if output is not None
    }
    listed = " and ".join(f"{d:+z.1f}% from the {name}" for name, d in differences.items())
    reason = f"The measured {measured:g} cGy/MU is {listed} (tolerance {tolerance:g}%)."
    within = all(abs(difference) <= tolerance for difference in differences.values())
    # Beyond the gate, it may well be the models that are wrong.
    status = Status.OK if within else Status.FAIL if trusted else Status.REVIEW
    findings = [Finding(status, reason)] if differences else []
    if not trusted and known.dose_gy is not None:
        mu = CGY_PER_GY * known.dose_gy / measured
        findings.append(review(f"By that measurement alone, the dose takes {mu:.1f} MU."))
        if known.planned_mu is not None:
            findings += _against_plan(known.planned_mu, mu, "measured", settings)
    return findings


def _against_plan(
    planned_mu: float, mu: float, whose: str, settings: OutputSettings
) -> list[Finding]:
    if abs(difference := percent_from(planned_mu, mu)) <= settings.mu_percent:
        return []
    return [
        fail(
            f"The planned {planned_mu:.1f} MU is {difference:+z.1f}% from the {whose} "
            f"{mu:.1f} MU, more than {settings.mu_percent:g}%."
        )
    ]


def _rounded(output: float | None) -> float | None:
    return None if output is None else round(output, OUTPUT_DECIMALS)
