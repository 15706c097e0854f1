"""The result of a check. These types are the JSON format, and its schema is made from them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, field

from ioncheck.files import pretty_json
from ioncheck.machine import Provenance
from ioncheck.output.monitor_units import MU_NOT_CHECKED
from ioncheck.plan import Kind
from ioncheck.status import DISCLAIMER, SIMULATED, Status
from ioncheck.version import __version__

if TYPE_CHECKING:
    import pandas as pd

NO_TIME = "no predicted time"


class BeamResult(Struct, frozen=True, kw_only=True):
    """One beam. What does not apply, or is not known, is null."""

    number: int
    name: str
    kind: Kind
    machine: str  # as the plan names it
    status: Status
    reasons: list[str]
    mu_check: str = MU_NOT_CHECKED
    time_check: str = NO_TIME
    what_if: bool = False
    simulated: bool = False
    fraction_groups: tuple[int, ...] = ()
    continuation: bool = False
    meterset: float | None = None
    meterset_unit: str | None = None

    layers: int | None = None
    spots: int | None = None
    pulses: int | None = None
    time_s: float | None = None
    time_interval_s: tuple[float, float] | None = None
    time_breakdown_s: dict[str, float] | None = None

    option: int | None = None
    range_cm: float | None = None
    modulation_cm: float | None = None
    output_cgy_per_mu: float | None = None
    output_interval_cgy_per_mu: tuple[float, float] | None = None
    cross_check_cgy_per_mu: float | None = None
    dose_gy: float | None = None
    dose_source: str | None = None
    mu: float | None = None
    mu_difference_percent: float | None = None

    tolerances: dict[str, float] = field(default_factory=dict)
    assumptions: dict[str, str] = field(default_factory=dict)
    provenance: Provenance | None = None

    @property
    def covers(self) -> str:
        """What the status does and does not cover. Show it wherever the status is shown."""
        parts = [self.time_check, self.mu_check]
        if self.what_if and self.provenance:
            parts.append(f"what-if on {self.provenance.machine}")
        return "; ".join(parts + [SIMULATED] * self.simulated)


class GroupTotal(Struct, frozen=True, kw_only=True):
    """One fraction of a fraction group. Setup and continuation beams are left out."""

    fraction_group: int
    fractions: int | None
    time_s: float | None  # null unless every beam has a time


class PlanResult(Struct, frozen=True, kw_only=True):
    """One plan file. An error says why it is unreadable, or why one of its reports is missing."""

    file: str
    status: Status
    error: str | None = None
    uid: str | None = None
    sha256: str | None = None
    label: str | None = None
    approval: str | None = None
    source: Literal["file", "live plan"] = "file"
    beams: list[BeamResult] = field(default_factory=list)
    totals: list[GroupTotal] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)

    def to_dataframe(self) -> pd.DataFrame:
        """One row a beam."""
        return CheckResult(plans=[self]).to_dataframe()


class CheckResult(Struct, frozen=True, kw_only=True):
    """Delivery time, output and MU for every beam of some RT Ion Plans."""

    format: Literal[1] = 1
    software: str = f"ioncheck {__version__}"
    notice: str = DISCLAIMER
    plans: list[PlanResult]
    errors: list[str] = field(default_factory=list)  # a summary not written, a report not sent

    @property
    def exit_status(self) -> int:
        if self.errors or any(plan.error for plan in self.plans):
            return 2
        return 0 if all(plan.status.passed for plan in self.plans) else 1

    def to_json(self) -> str:
        return pretty_json(self).decode()

    def rows(self) -> list[dict[str, Any]]:
        """One flat row a beam, and one for each unreadable plan."""
        return [
            row
            for plan in self.plans
            for row in [_row(plan, b) for b in plan.beams] or [_row(plan)]
        ]

    def to_dataframe(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.rows())


_PLAIN_COLUMNS = (
    *("number", "name", "machine", "covers", "meterset", "meterset_unit", "layers", "spots"),
    *("pulses", "time_s", "output_cgy_per_mu", "mu", "mu_difference_percent"),
)


def _row(plan: PlanResult, beam: BeamResult | None = None) -> dict[str, Any]:
    low_s, high_s = (beam and beam.time_interval_s) or (None, None)
    return {
        "file": plan.file,
        "plan_uid": plan.uid,
        "plan_label": plan.label,
        "source": plan.source,
        "status": str((beam or plan).status),
        **{name: getattr(beam, name, None) for name in _PLAIN_COLUMNS},
        "time_low_s": low_s,
        "time_high_s": high_s,
        "reasons": " ".join(beam.reasons) if beam else None,
        "error": plan.error,
    }
