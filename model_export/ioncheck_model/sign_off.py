"""Validating and releasing a saved model, of either kind."""

from __future__ import annotations

import datetime
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from msgspec.structs import replace

from ioncheck.errors import IoncheckError
from ioncheck.files import pretty_json, write_whole
from ioncheck.machine import Card, Machine, Model, ModelKind, Provenance
from ioncheck.machine.folder import sign_off_path
from ioncheck.machine.model import Release, Validation
from ioncheck.machine.registry import DEMO_MACHINES, PathArgument
from ioncheck_model.folder import open_machine

if TYPE_CHECKING:
    from ioncheck_model.output.validate import OutputValidation
    from ioncheck_model.timing.validate import TimingValidation

REVIEW_AFTER = datetime.timedelta(days=365)


def validate_model(
    machine: PathArgument,
    data: PathArgument,
    *,
    model: ModelKind | None = None,
    plans: PathArgument | None = None,
    columns: PathArgument | None = None,
) -> TimingValidation | OutputValidation:
    """Hold a model against new logs or measurements, and record the verdict beside it.

    A failure withdraws the release, and a later pass does not bring it back.
    """
    opened, source = open_machine(machine), Path(data)
    kinds = _kinds(opened, model)
    kind: ModelKind = kinds[0] if len(kinds) == 1 else "timing" if source.is_dir() else "output"
    saved, plan_folder = opened.model(kind, Card), Path(plans) if plans else None
    result: TimingValidation | OutputValidation
    if kind == "timing":
        from ioncheck_model.timing.validate import validate_timing

        result = validate_timing(opened, source, plan_folder, Path(columns) if columns else None)
    else:
        from ioncheck_model.output.validate import validate_output

        result = validate_output(opened, source, plan_folder)
    if opened.folder.parent != DEMO_MACHINES:
        entry = Validation(
            on=datetime.date.today(),
            passed=result.passed,
            summary=result.summary,
            tested=result.tested,
        )
        _require_retest(saved, entry)
        _write(
            saved,
            release=saved.sign_off.release if result.passed else None,
            validations=(*saved.sign_off.validations, entry),
        )
    return result


def release_model(
    machine: PathArgument,
    *,
    by: str,
    model: ModelKind | None = None,
    review_by: datetime.date | None = None,
) -> Provenance:
    """Record a physicist's sign-off of the model and machine.toml as they are now."""
    opened, today = open_machine(machine), datetime.date.today()
    kind, *others = _kinds(opened, model)
    if others:
        raise IoncheckError(f"{opened.folder} holds both models. Choose one with --model.")
    if opened.folder.parent == DEMO_MACHINES:
        raise IoncheckError(f"{opened.name} is a bundled, simulated machine. It has no release.")
    if not by.strip():
        raise IoncheckError("A release needs the name of the physicist.")
    if (review_by := review_by or today + REVIEW_AFTER) < today:
        raise IoncheckError(f"The review date, {review_by}, has already passed.")
    saved = opened.model(kind, Card)
    saved.verify_files()
    if saved.sign_off.validations and not (last := saved.sign_off.validations[-1]).passed:
        raise IoncheckError(
            f"The {kind} model failed validation on {last.on}. "
            "It must pass one, or be commissioned again, before it is released."
        )
    signed = Release(
        by=by.strip(), on=today, review_by=review_by, settings_sha256=opened.settings_sha256
    )
    _write(saved, release=signed)
    return opened.model(kind, Card).provenance()


def _require_retest(model: Model[Card], entry: Validation) -> None:
    """A pass on other kinds of data says nothing about a failure."""
    failures = takewhile(lambda one: not one.passed, reversed(model.sign_off.validations))
    untested = {kind for failure in failures for kind in failure.tested} - set(entry.tested)
    if entry.passed and untested:
        raise IoncheckError(
            f"The {model.kind} model's failed validation stands. It had "
            f"{' and '.join(sorted(untested))}, and this one has none."
        )


def _kinds(machine: Machine, asked: ModelKind | None) -> list[ModelKind]:
    kinds = [asked] if asked else list(filter(machine.has, get_args(ModelKind)))
    if not kinds:
        raise IoncheckError(f"{machine.folder} holds no model yet.")
    return kinds


def _write(model: Model[Card], **changes: Any) -> None:
    path = sign_off_path(model.folder, model.kind)
    write_whole(path, pretty_json(replace(model.sign_off, **changes)))
