"""A scattered beam's part of the result."""

from ioncheck.check.given import Given
from ioncheck.check.result import BeamResult
from ioncheck.errors import NotCheckable
from ioncheck.machine import Machine
from ioncheck.plan import Beam, Plan
from ioncheck.plan.headers import Header
from ioncheck.status import Finding


def check_scattered(
    result: BeamResult,
    beam: Beam,
    plan: Plan,
    machine: Machine,
    *,
    companions: tuple[Header, ...],
    given: Given,
    on_demo_plan: bool,
) -> tuple[BeamResult, list[Finding]]:
    raise NotCheckable(f"Machine {machine.name} has no output model.")
