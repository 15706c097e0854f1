"""A scanned beam's part of the result."""

from msgspec.structs import replace

from ioncheck.check.result import BeamResult
from ioncheck.machine import Machine, Model
from ioncheck.plan import Beam
from ioncheck.status import Finding, fail
from ioncheck.timing import Estimate, Timeline, TimingCard, estimate_beam

TIME_DECIMALS = 3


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
    findings = list(estimate.findings)
    settings = machine.settings.timing
    tolerances = {"outside_domain_percent": settings.outside_domain_percent}
    for key, limit_s, whose in (
        ("max_beam_time_s", settings.max_beam_time_s, "the machine's limit"),
        # A plan's own limit was set with another machine's speed in mind.
        ("duration_limit_s", None if result.what_if else beam.duration_limit_s, "the plan's limit"),
    ):
        if limit_s is not None:
            tolerances[key] = limit_s
            if timeline.time_s > limit_s:
                findings.append(fail(f"{timeline.time_s:.1f} s is over {whose} of {limit_s:g} s."))

    result = replace(
        result,
        time_check="time predicted from the plan",
        pulses=len(timeline.pulses),
        time_s=_rounded(timeline.time_s),
        time_interval_s=interval_s and (_rounded(interval_s[0]), _rounded(interval_s[1])),
        time_breakdown_s={cause: _rounded(s) for cause, s in timeline.breakdown_s().items()},
        tolerances=tolerances,
        assumptions=estimate.assumptions,
        provenance=model.provenance(),
    )
    return result, findings


def _rounded(time_s: float) -> float:
    return round(time_s, TIME_DECIMALS)
