"""Output and MU without a plan. The result types are the JSON of `ioncheck mu`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import Machines, Provenance
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.machine.registry import PathArgument
from ioncheck.output.card import OutputCard
from ioncheck.output.estimate import Estimate, Field, estimate_outputs
from ioncheck.output.fields import FIELD_COLUMNS, read_field_table
from ioncheck.output.monitor_units import MU_NOT_CHECKED, Known, monitor_units
from ioncheck.output.options import option_of
from ioncheck.status import DISCLAIMER, Finding, Status, verdict
from ioncheck.version import __version__

if TYPE_CHECKING:
    import pandas as pd


class Request(Known, frozen=True, kw_only=True, forbid_unknown_fields=True):
    option: float  # a table may hold anything; only a whole number will be found
    range_cm: float
    modulation_cm: float
    dose_gy: float


class FieldResult(Struct, frozen=True, kw_only=True):
    """One field. `mu` is null unless the field passes the gate."""

    status: Status
    reasons: list[str]
    mu_check: str = MU_NOT_CHECKED
    option: int | float
    range_cm: float
    modulation_cm: float
    dose_gy: float
    output_cgy_per_mu: float | None = None
    output_interval_cgy_per_mu: tuple[float, float] | None = None
    cross_check_cgy_per_mu: float | None = None
    mu: float | None = None
    mu_difference_percent: float | None = None


class MuResult(Struct, frozen=True, kw_only=True):
    """Output and MU of some scattered fields, in the order given."""

    format: Literal[1] = 1
    software: str = f"ioncheck {__version__}"
    notice: str = DISCLAIMER
    provenance: Provenance
    tolerances: dict[str, float]
    assumptions: dict[str, str]
    fields: list[FieldResult]

    @property
    def exit_status(self) -> int:
        return 0 if all(field.status.passed for field in self.fields) else 1

    def to_dataframe(self) -> pd.DataFrame:
        """One row a field."""
        import pandas as pd

        return pd.DataFrame(map(_flat, self.fields))


def calculate_mu(
    fields: PathArgument | Mapping[str, float] | Iterable[Mapping[str, float]],
    *,
    machine: PathArgument,
    machines: PathArgument | None = None,
) -> MuResult:
    """Output and MU of scattered fields, as `ioncheck mu` gives them.

    `fields` is a CSV file, one mapping or several, with `option`, `range_cm`, `modulation_cm` and
    `dose_gy`, and optionally `field_width_cm`, `planned_mu` and `measured_output_cgy_per_mu`.
    """
    chosen, _ = Machines.load(machines, machine).for_beam("")
    model, settings = chosen.model("output", OutputCard), chosen.settings.output
    requests = _requests(fields)
    results: dict[int, FieldResult] = {}
    possible: dict[int, Field] = {}
    for row, asked in enumerate(requests):
        size_cm = asked.range_cm, asked.modulation_cm
        try:
            possible[row] = Field(option_of(model.card.options, asked.option, *size_cm), *size_cm)
        except NotCheckable as error:
            results[row] = _refused(asked, error)
    about_model = model.findings()
    estimates = estimate_outputs(model, list(possible.values()), settings)
    for row, estimate in zip(possible, estimates, strict=True):
        results[row] = _judged(requests[row], estimate, settings, about_model)
    return MuResult(
        provenance=model.provenance(),
        tolerances=settings.tolerances(),
        assumptions={
            "dose": f"physical, one fraction, at mid-SOBP in {settings.geometry}",
            "primary_model": model.card.primary,
            "cross_check_model": model.card.cross_check,
        },
        fields=[results[row] for row in range(len(requests))],
    )


def _requests(
    fields: PathArgument | Mapping[str, float] | Iterable[Mapping[str, float]],
) -> list[Request]:
    rows: Iterable[Mapping[Any, Any]]
    if isinstance(fields, str | PathLike):
        optional = set(Known.__struct_fields__) - {"dose_gy"}
        table = read_field_table(Path(fields), [*FIELD_COLUMNS, "dose_gy"], optional)
        rows = (
            {key: value for key, value in row.items() if not math.isnan(value)}
            for row in table.to_dict("records")
        )
    else:
        rows = [fields] if isinstance(fields, Mapping) else fields
    requests = []
    for place, row in enumerate(rows, 1):
        try:
            numbers = {key: float(value) for key, value in row.items() if value is not None}
            requests.append(msgspec.convert(numbers, Request))
        except (TypeError, ValueError, msgspec.ValidationError) as error:
            raise IoncheckError(f"Field {place}: {error}.") from error
        if wrong := [key for key, value in numbers.items() if not math.isfinite(value)]:
            raise IoncheckError(f"Field {place}: {wrong[0]} is not a finite number.")
    return requests


def _refused(asked: Request, error: NotCheckable) -> FieldResult:
    return _result(asked, [Finding(Status.NOT_CHECKED, str(error))])


def _judged(
    asked: Request, estimate: Estimate, settings: OutputSettings, about_model: list[Finding]
) -> FieldResult:
    try:
        values, findings = monitor_units(estimate, asked, settings)
    except NotCheckable as error:
        return _refused(asked, error)
    if asked.field_width_cm is None:
        assumed = f"Assumed that the field is {settings.min_field_width_cm:g} cm or more across."
        findings.append(Finding(Status.OK, assumed))
    return replace(_result(asked, findings + about_model), **values)


def _result(asked: Request, findings: list[Finding]) -> FieldResult:
    status, reasons = verdict(findings)
    whole = asked.option.is_integer() and abs(asked.option) < 2**31
    return FieldResult(
        status=status,
        reasons=reasons,
        option=int(asked.option) if whole else asked.option,
        range_cm=asked.range_cm,
        modulation_cm=asked.modulation_cm,
        dose_gy=asked.dose_gy,
    )


def _flat(field: FieldResult) -> dict[str, Any]:
    row: dict[str, Any] = asdict(field)
    row |= {"status": str(field.status), "reasons": " ".join(field.reasons)}
    low, high = row.pop("output_interval_cgy_per_mu") or (None, None)
    return row | {"output_low_cgy_per_mu": low, "output_high_cgy_per_mu": high}
