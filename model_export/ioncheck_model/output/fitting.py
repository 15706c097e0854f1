"""Screened measurements to a chosen pair of models, their figures and their card."""

from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.card import CROSS_CHECK, PRIMARY, OutputCard
from ioncheck_model.folder import card_fields
from ioncheck_model.output import studies
from ioncheck_model.output.data import Measured, Predictor
from ioncheck_model.output.measurements import (
    RowNote,
    Sheet,
)
from ioncheck_model.output.models import CROSS_CHECK_MODEL, MODELS, PAPER_PRIMARY, export
from ioncheck_model.output.studies import Errors, Trial

OutputRecipe = Literal["best", "paper"]


class Figures(Struct, frozen=True, kw_only=True):
    """The card's `validation`. Errors are by model, and gated ones are the primary model's."""

    recipe: OutputRecipe
    seed: int
    cross_validated: dict[str, Errors]
    cross_validated_gated: Errors
    held_out_rows: str
    held_out: dict[str, Errors]
    held_out_gated: Errors
    notes: list[RowNote]


class Fitted(Struct, frozen=True, kw_only=True):
    """Everything that the card and the report are made of."""

    data: Measured
    primary: str
    pair: tuple[Predictor, Predictor]
    folds: list[Trial]
    held_out: Trial
    figures: Figures


def one_thread() -> threadpool_limits:
    """These matrices are small: on a busy machine, BLAS threads made a fit ten times slower."""
    return threadpool_limits(1, "blas")


def fit(
    sheet: Sheet, later: Sheet | None, recipe: OutputRecipe, settings: OutputSettings, seed: int
) -> Fitted:
    data, rng, notes = sheet.data, np.random.default_rng(seed), sheet.notes
    folds = studies.cross_validate(data, rng)
    if later is None:
        held_out, held_out_rows = studies.hold_out(sheet, rng)
    else:
        held_out, held_out_rows = studies.run_trial(data, later.data), "a separate file"
        notes = notes + [RowNote(n.line, n.used, f"Held-out file: {n.note}") for n in later.notes]

    def by_model(trials: list[Trial]) -> dict[str, Errors]:
        return {n: studies.errors_of(studies.model_errors_percent(trials, n)) for n in MODELS}

    errors = by_model(folds)
    candidates = [name for name in MODELS if MODELS[name].has_interval]
    best = min(candidates, key=lambda name: errors[name].rms_percent or 0)
    primary = PAPER_PRIMARY if recipe == "paper" else best
    return Fitted(
        data=data,
        primary=primary,
        pair=(MODELS[primary].fit(data), MODELS[CROSS_CHECK_MODEL].fit(data)),
        folds=folds,
        held_out=held_out,
        figures=Figures(
            recipe=recipe,
            seed=seed,
            cross_validated=errors,
            cross_validated_gated=studies.gated_errors(folds, primary, settings),
            held_out_rows=held_out_rows,
            held_out=by_model([held_out]),
            held_out_gated=studies.gated_errors([held_out], primary, settings),
            notes=notes,
        ),
    )


def packaged(fitted: Fitted, *, simulated: bool) -> tuple[OutputCard, dict[str, bytes]]:
    """The card, and the verified ONNX files by role."""
    data, errors = fitted.data, fitted.figures.cross_validated[fitted.primary]
    models = {
        PRIMARY: export(fitted.primary, fitted.pair[0], data),
        CROSS_CHECK: export(CROSS_CHECK_MODEL, fitted.pair[1], data),
    }
    card = OutputCard(
        **card_fields("output", models),
        simulated=simulated,
        validated_on=(
            f"{len(data):,} {'simulated' if simulated else 'measured'} fields in "
            f"{np.unique(data.fields.option).size} of {len(data.options)} options: mean error "
            f"{errors.mean_percent:.2f}%, worst {errors.worst_percent:.1f}%, in "
            f"{studies.FOLDS}-fold cross-validation."
        ),
        primary=fitted.primary,
        cross_check=CROSS_CHECK_MODEL,
        measurements=len(data),
        validation=msgspec.to_builtins(fitted.figures),
        options=data.measured_options(),
    )
    return card, models
