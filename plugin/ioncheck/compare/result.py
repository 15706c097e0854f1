"""The result of a comparison. These types are its JSON format; what is not known is null."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from msgspec import Struct, field
from msgspec.structs import replace

from ioncheck.check import BeamResult
from ioncheck.files import pretty_json
from ioncheck.status import DISCLAIMER, Finding, Status, worst
from ioncheck.version import __version__

if TYPE_CHECKING:
    import pandas as pd


class Difference(Struct, frozen=True, kw_only=True):
    """How much longer a plan takes than the fastest plan, or a variant than its own plan."""

    against: str
    time_s: float
    by_cause_s: dict[str, float]


class Change(Struct, frozen=True, kw_only=True):
    """What a variant does to its plan."""

    saved_s: float  # negative when it takes longer
    mu_moved_percent: float
    mu_lost_percent: float
    recompute_dose: bool


class Room(Struct, frozen=True, kw_only=True):
    """Times are for one fraction, unless they say course."""

    breath_holds: int | None = None
    breath_hold_time_s: float | None = None
    gated_time_s: float | None = None
    moves_s: float | None = None  # between beams, in the plan's order
    best_beam_order: tuple[int, ...] | None = None
    best_moves_s: float | None = None
    room_time_s: float | None = None
    course_beam_time_s: float | None = None
    course_room_time_s: float | None = None
    patients_per_day: int | None = None


class StructureDose(Struct, frozen=True, kw_only=True):
    name: str
    volume_cc: float
    d98_gy: float
    d95_gy: float
    d2_gy: float
    mean_gy: float
    v95_percent: float  # of the volume, with 95% of the reference dose or more
    dvh_step_gy: float
    dvh_percent: list[float]  # the volume with at least 0, 1, 2 ... steps of dose


class Quality(Struct, frozen=True, kw_only=True):
    dose_files: list[str]
    structure_file: str
    dose_type: str
    target: str
    reference_gy: float
    reference_from: str
    structures: list[StructureDose]  # the target first
    score_percent: float | None = None  # the figure that `Comparison.quality_axis` names
    non_dominated: bool | None = None  # no other plan is at least as fast and as good


class ComparedPlan(Struct, frozen=True, kw_only=True):
    """One fraction group of a plan, or a variant of one."""

    name: str
    file: str
    status: Status
    reasons: list[str]
    error: str | None = None  # the file was unreadable
    rank: int | None = None  # 1 more than the number of rows that are surely faster
    tied_with: list[str] = field(default_factory=list)
    time_s: float | None = None
    time_interval_s: tuple[float, float] | None = None
    time_breakdown_s: dict[str, float] | None = None
    difference: Difference | None = None
    variant: str | None = None
    variant_of: str | None = None
    change: Change | None = None
    uid: str | None = None
    sha256: str | None = None
    label: str | None = None
    fraction_group: int | None = None
    fractions: int | None = None
    dose_per_fraction_gy: dict[str, float] = field(default_factory=dict)  # by where it is stated
    room: Room | None = None
    quality: Quality | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # figures, each with the reason
    beams: list[BeamResult] = field(default_factory=list)

    def leaving_out(self, **reasons: str) -> Self:
        return replace(self, left_out=self.left_out | reasons)

    def noting(self, *findings: Finding) -> Self:
        return replace(
            self,
            status=worst([self.status, *(finding.status for finding in findings)]),
            reasons=self.reasons + [finding.reason for finding in findings],
        )


class Comparison(Struct, frozen=True, kw_only=True):
    """Plans and their variants, fastest first. Those without a time come last."""

    format: Literal[1] = 1
    software: str = f"ioncheck {__version__}"
    notice: str = DISCLAIMER
    plans: list[ComparedPlan]
    hold_s: float | None = None
    duty_cycle: float | None = None
    quality_axis: str | None = None
    reports: list[str] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        if any(plan.error for plan in self.plans):
            return 2
        return 0 if all(plan.status.passed for plan in self.plans) else 1

    @property
    def simulated(self) -> bool:
        return any(beam.simulated for plan in self.plans for beam in plan.beams)

    def to_json(self) -> str:
        return pretty_json(self).decode()

    def to_dataframe(self) -> pd.DataFrame:
        """One row a plan or variant, with nested figures in columns such as `room.moves_s`."""
        import msgspec
        import pandas as pd

        return pd.json_normalize(msgspec.to_builtins(self.plans)).drop(columns="beams")
