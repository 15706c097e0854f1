"""The results of the dose commands. These types are their JSON formats."""

from typing import Literal

from msgspec import Struct, field

from ioncheck.dose.breathing import Binning
from ioncheck.dose.deliveries import Source
from ioncheck.files import pretty_json
from ioncheck.machine import Provenance
from ioncheck.output.monitor_units import MU_NOT_CHECKED
from ioncheck.status import DISCLAIMER, SIMULATED, Status
from ioncheck.version import __version__

SCREENING = (
    "A screening tool: relative dose from a pencil beam in water, without the patient's anatomy."
)


class BeamUsed(Struct, frozen=True, kw_only=True):
    number: int
    name: str
    status: Status
    reasons: list[str]
    mu_check: str = MU_NOT_CHECKED
    times_from: Source | None = None
    pulses: int | None = None
    time_s: float | None = None
    assumptions: dict[str, str] = field(default_factory=dict)
    provenance: Provenance | None = None


class PlanUsed(Struct, frozen=True, kw_only=True):
    """What every result about one plan says. With `not_checked` it holds no numbers."""

    format: Literal[1] = 1
    software: str = f"ioncheck {__version__}"
    notice: str = DISCLAIMER
    file: str
    uid: str
    sha256: str
    label: str
    fraction_group: int | None
    status: Status
    reasons: list[str]
    what_if: bool
    simulated: bool
    beams: list[BeamUsed]
    logs: list[str]
    assumptions: dict[str, str]

    @property
    def covers(self) -> str:
        """Show it wherever the status is shown."""
        marks = ["what-if"] * self.what_if + [SIMULATED] * self.simulated
        return "; ".join([MU_NOT_CHECKED, *marks])

    @property
    def exit_status(self) -> int:
        return 0 if self.status.passed else 1

    def to_json(self) -> str:
        return pretty_json(self).decode()


class MotionUsed(Struct, frozen=True, kw_only=True):
    shape: str
    amplitude_mm: float | None  # peak to peak
    direction: str  # from exhalation to inhalation
    direction_xyz: list[float]


class TargetUsed(Struct, frozen=True, kw_only=True):
    name: str
    volume_cc: float
    grid_mm: float


class Coverage(Struct, frozen=True, kw_only=True):
    """Doses in percent of the static mean target dose; `v95` in percent of the target."""

    d98: float
    d95: float
    v95: float


class Scenario(Coverage, frozen=True, kw_only=True):
    """One fraction."""

    period_s: float
    start_phase: float
    source: Source
    fraction: int | None = None  # of a log


class Course(Struct, frozen=True, kw_only=True):
    """The summed dose of fractions that each start at random, over several simulated courses."""

    period_s: float
    fractions: int
    median: Coverage
    worst: Coverage


class DvhBand(Struct, frozen=True, kw_only=True):
    """Percent of the target at each of `Dvhs.dose`, over the single fractions of one period."""

    period_s: float
    lowest: list[float]
    median: list[float]
    highest: list[float]


class Dvhs(Struct, frozen=True, kw_only=True):
    dose: list[float]
    static: list[float]
    blurred: list[float]
    bands: list[DvhBand]


class Repainting(Struct, frozen=True, kw_only=True):
    mode: Literal["layer", "volumetric"]
    paintings: int  # times the plan's own
    worst_d98: float
    time_s: float  # of all beams
    extra_s: float


class RepaintingAdvice(Struct, frozen=True, kw_only=True):
    d98_goal: float
    advice: str
    options: list[Repainting]  # for each mode the fewest paintings that meet the goal; best first


class InterplayResult(PlanUsed, frozen=True, kw_only=True):
    method: str = SCREENING
    motion: MotionUsed
    target: TargetUsed | None = None
    static: Coverage | None = None
    blurred: Coverage | None = None
    scenarios: list[Scenario] = field(default_factory=list)  # from the logs, or else as predicted
    # The predictions beside logs, and the samples of a prediction's uncertainty.
    other_scenarios: list[Scenario] = field(default_factory=list)
    courses: list[Course] = field(default_factory=list)
    dvh: Dvhs | None = None
    repainting: RepaintingAdvice | None = None


class Phase(Struct, frozen=True, kw_only=True):
    phase: int
    file: str | None  # null if no pulse falls in this phase
    uid: str | None
    metersets: dict[int, float]  # by beam number
    share_percent: float  # of the plan's meterset
    shift_mm: list[float] | None = None  # of the target from its mean position: x, y, z


class SplitResult(PlanUsed, frozen=True, kw_only=True):
    motion: MotionUsed
    period_s: float
    start_phase: float
    binning: Binning
    phases: list[Phase] = field(default_factory=list)


class RateHistogram(Struct, frozen=True, kw_only=True):
    """One definition of the dose rate, over one region of one beam."""

    beam: int
    definition: str
    region: Literal["target", "irradiated"]
    volume_cc: float
    r95_gy_per_s: float  # 95% of the region gets at least this
    median_gy_per_s: float
    r5_gy_per_s: float
    rates_gy_per_s: list[float]  # reached by 100%, 99%, ... 0% of the region


class DoseRateResult(PlanUsed, frozen=True, kw_only=True):
    method: str = SCREENING
    target: TargetUsed | None = None
    dose_gy: float | None = None  # the mean in the target, from these beams in one fraction
    dose_source: str | None = None
    definitions: dict[str, str] = field(default_factory=dict)
    histograms: list[RateHistogram] = field(default_factory=list)


class SummedPhase(Struct, frozen=True, kw_only=True):
    file: str
    uid: str
    shift_mm: list[float]
    lost_percent: float  # of its dose, which the shift takes off the summed grid


class SumResult(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    software: str = f"ioncheck {__version__}"
    notice: str = DISCLAIMER
    method: str = "Rigid shifts only: the anatomy is not deformed."
    status: Status
    reasons: list[str]
    file: str
    uid: str
    max_dose_gy: float
    phases: list[SummedPhase]
