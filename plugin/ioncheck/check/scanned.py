"""A scanned beam's part of the result."""

from msgspec.structs import replace

from ioncheck.check.result import BeamResult
from ioncheck.machine import Machine, Model
from ioncheck.plan import Beam
from ioncheck.status import Finding, fail
from ioncheck.timing import Estimate, Timeline, TimingCard, estimate_beam

TIME_DECIMALS = 3
_WHOSE = {"max_beam_time_s": "the machine's", "duration_limit_s": "the plan's"}


def check_scanned(
    result: BeamResult, beam: Beam, machine: Machine, *, on_demo_plan: bool
) -> tuple[BeamResult, list[Finding], Timeline]:
    model = machine.model("timing", TimingCard)
    estimate = estimate_beam(beam, machine, model)
    result, findings = timed(result, beam, machine, model, estimate)
    return result, model.findings(on_demo_plan=on_demo_plan) + findings, estimate.timeline


def timed(
    result: BeamResult, beam: Beam, machine: Machine, model: Model[TimingCard], estimate: Estimate
) -> tuple[BeamResult, list[Finding]]:
    """The result with this estimate in it, held against the limits on a beam's time."""
    timeline, interval_s = estimate.timeline, estimate.interval_s
    limits_s = time_limits_s(machine, beam, what_if=result.what_if)
    outside_percent = machine.settings.timing.outside_domain_percent
    result = replace(
        result,
        time_check="time predicted from the plan",
        pulses=len(timeline.pulses),
        time_s=_rounded(timeline.time_s),
        time_interval_s=interval_s and (_rounded(interval_s[0]), _rounded(interval_s[1])),
        time_breakdown_s={cause: _rounded(s) for cause, s in timeline.breakdown_s().items()},
        tolerances={"outside_domain_percent": outside_percent} | limits_s,
        assumptions=estimate.assumptions,
        provenance=model.provenance(),
    )
    return result, estimate.findings + over_limits(timeline.time_s, limits_s)


def time_limits_s(machine: Machine, beam: Beam | None, *, what_if: bool) -> dict[str, float]:
    limits_s = {
        "max_beam_time_s": machine.settings.timing.max_beam_time_s,
        # A plan's own limit was set with another machine's speed in mind.
        "duration_limit_s": beam.duration_limit_s if beam and not what_if else None,
    }
    return {key: limit_s for key, limit_s in limits_s.items() if limit_s is not None}


def over_limits(time_s: float, limits_s: dict[str, float]) -> list[Finding]:
    return [
        fail(f"{time_s:.1f} s is over {_WHOSE[key]} limit of {limit_s:g} s.")
        for key, limit_s in limits_s.items()
        if time_s > limit_s
    ]


def _rounded(time_s: float) -> float:
    return round(time_s, TIME_DECIMALS)
