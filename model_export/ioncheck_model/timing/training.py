"""From screened logs to a validated, exported model and its card. Nothing here writes a file."""

import time
from functools import partial
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats, Ints
from ioncheck.machine import Settings
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing import TimingCard
from ioncheck.timing.card import FOREST
from ioncheck.timing.estimate import beam_kind
from ioncheck_model.folder import card_fields
from ioncheck_model.timing import recipes
from ioncheck_model.timing.accuracy import Band, BeamTimes, band_errors, successive_fractions
from ioncheck_model.timing.calibration import Calibrator
from ioncheck_model.timing.export import export_forest
from ioncheck_model.timing.folds import (
    HeldOut,
    PlanOnly,
    assign_folds,
    coverage_percent,
    cross_validate,
    cross_validate_plans,
)
from ioncheck_model.timing.pairs import Pair, pair_with_itself
from ioncheck_model.timing.recipes import Fitted, ForestSize
from ioncheck_model.timing.rows import Rows, sample_by_band
from ioncheck_model.timing.sources import Fault, Logs

RecipeName = Literal["default", "paper"]
SAMPLE_STEPS = 400

FOREST_NAME = "Forest on merged rows"
FILLED_NAME = "Forest on merged rows, gaps filled"
PAPER_NAME = (
    f"Paper's recipe, {recipes.COMPARISON_TREES} trees, "
    f"at most {recipes.COMPARISON_PULSES:,} pulses"
)
BOOSTING_NAME = "Gradient boosting"


class Options(Struct, frozen=True, kw_only=True):
    recipe: RecipeName = "default"
    search: int = 0
    simulated: bool = False
    seed: int = 0
    size: ForestSize = ForestSize()


class Trained(Struct, frozen=True, kw_only=True, eq=False):
    card: TimingCard
    onnx: bytes
    rows: Rows
    chosen: HeldOut
    compared: list[HeldOut]
    plan_only: PlanOnly | None
    fit_s: float


def train(logs: Logs, pairs: list[Pair], settings: Settings, options: Options) -> Trained:
    first, seed = logs.deliveries[0].pulses, options.seed
    sequencer = msgspec.convert(settings.sequencer, SequencerSettings)
    grouping = {}
    if first.leaves_mm is None:
        alone = [pair_with_itself(*numbered) for numbered in enumerate(logs.deliveries)]
        grouping = Calibrator(alone, sequencer, settings.sequencer).grouping()
        sequencer = msgspec.structs.replace(sequencer, **grouping)
    rows = Rows.of(logs.deliveries, sequencer)
    fold = assign_folds(logs.deliveries, seed)
    forest = partial(recipes.fit_forest, rows, seed=seed, size=options.size)
    forests = {FOREST_NAME: partial(forest, copies=0)}
    if copies := recipes.copies_for(rows):
        forests[FILLED_NAME] = partial(forest, copies=copies)
    yardsticks = {
        PAPER_NAME: partial(recipes.fit_paper_reduced, rows, seed=seed),
        BOOSTING_NAME: partial(recipes.fit_boosting, rows, seed=seed),
    }
    compared = {
        name: cross_validate(name, recipe, rows, fold)
        for name, recipe in (forests | yardsticks).items()
    }

    started, split_bands = time.perf_counter(), None
    if options.recipe == "paper":
        chosen = compared[PAPER_NAME]
        fitted, split_bands = _fit_paper_whole(rows, options)
    else:
        chosen = min((compared[name] for name in forests), key=lambda one: one.wait_mae_ms)
        fitted = forests[chosen.name](np.arange(fold.size))
    fit_s = time.perf_counter() - started
    sample, weight = sample_by_band(rows.wait_ms, rows.weight, SAMPLE_STEPS, seed)
    onnx = export_forest(fitted, rows.features[sample], weight)

    plan_only = heights_mm = None
    learned: tuple[str, ...] = ()
    if pairs:
        calibrator = Calibrator(pairs, sequencer, settings.sequencer | grouping)
        plan_only = cross_validate_plans(chosen, calibrator, fold, settings)
        sequencer, learned = calibrator.calibrate(range(fold.size))
        if "group_height_mm" not in settings.sequencer:
            heights_mm = calibrator.height_range_mm(sequencer)

    patients = len({delivery.patient for delivery in logs.deliveries})
    card = TimingCard(
        **card_fields("timing", {FOREST: onnx}),
        simulated=options.simulated,
        validated_on=_headline(logs.count, patients, chosen, plan_only, options.simulated),
        recipe=options.recipe,
        features=fitted.names,
        log_target=fitted.log_target,
        has_leaves=first.leaves_mm is not None,
        has_plates=first.plates is not None,
        logs=logs.count,
        pulses=sum(delivery.waits_ms.size for delivery in logs.deliveries),
        patients=patients,
        domain=rows.domain(),
        sequencer=sequencer,
        learned=(*learned, *grouping),
        group_height_range_mm=heights_mm,
        apertures=tuple(
            sorted({beam_kind(p.beam, p.sequencer(sequencer, settings)) for p in pairs})
        ),
        known_sequence=chosen.beams.spread(),
        plan_only=plan_only.beams.spread() if plan_only else None,
        log_digests=" ".join(digest for d in logs.deliveries for digest in d.digests),
        validation=msgspec.to_builtins(
            {
                "folds": int(fold.max() + 1),
                "validated_as": chosen.name,
                "known_sequence": _beam_figures(chosen.beams, fold),
                "plan_only": plan_only and _plan_figures(plan_only, fold),
                "recipes": {name: _recipe_figures(one) for name, one in compared.items()},
                "fraction_to_fraction": band_errors(*successive_fractions(logs.deliveries)),
                "random_split": split_bands,
                "forest": _forest_settings(fitted),
                "left_out": {
                    str(fault): logs.faults()[fault]
                    for fault in Fault
                    if fault is not Fault.TRAINED_ON
                },
            }
        ),
    )
    return Trained(
        card=card,
        onnx=onnx,
        rows=rows,
        chosen=chosen,
        compared=list(compared.values()),
        plan_only=plan_only,
        fit_s=fit_s,
    )


def _fit_paper_whole(rows: Rows, options: Options) -> tuple[Fitted, list[Band]]:
    row, wait_ms = rows.unmerged(np.arange(len(rows.deliveries)))
    fit, test = recipes.paper_split(wait_ms, options.seed)
    fitted = recipes.fit_paper(rows, row[fit], wait_ms[fit], options.seed, search=options.search)
    tested, which = np.unique(row[test], return_inverse=True)
    return fitted, band_errors(wait_ms[test], fitted.predict_ms(rows.features[tested])[which])


def _forest_settings(fitted: Fitted) -> dict[str, Any]:
    settings = fitted.forest.get_params()
    leaves = max(int(tree.get_n_leaves()) for tree in fitted.forest.estimators_)
    return {name: settings[name] for name in recipes.PAPER_SETTINGS} | {"leaves": leaves}


def _recipe_figures(held_out: HeldOut) -> dict[str, Any]:
    return {
        "bands": held_out.bands,
        "mae_percent": held_out.beams.mae_percent,
        "bias_percent": held_out.beams.bias_percent,
    }


def _beam_figures(beams: BeamTimes, fold: Ints) -> dict[str, Any]:
    half_width: Floats = np.diff(beams.bounds_s(beams.spread()))[:, 0] / 2 / beams.predicted_s
    return {
        "logs": beams.delivery.size,
        "mae_percent": beams.mae_percent,
        "scatter_percent": beams.scatter_percent,
        "bias_percent": beams.bias_percent,
        "worst_percent": float(np.abs(beams.error_percent).max()),
        "half_width_percent": float(half_width.mean() * 100),
        "coverage_percent": coverage_percent(beams, fold),
    }


def _plan_figures(plan_only: PlanOnly, fold: Ints) -> dict[str, Any]:
    counts = {"pulses": plan_only.pulses, "aperture_moves": plan_only.aperture_moves}
    return _beam_figures(plan_only.beams, fold) | {
        name: {
            "sequenced": int(pairs[:, 0].sum()),
            "logged": int(pairs[:, 1].sum()),
            "beams_exact": int((pairs[:, 0] == pairs[:, 1]).sum()),
            "beams": len(pairs),
        }
        for name, pairs in counts.items()
        if pairs is not None
    }


def _headline(
    logs: int, patients: int, chosen: HeldOut, plan_only: PlanOnly | None, simulated: bool
) -> str:
    from_plan = f"{plan_only.beams.mae_percent:.1f}%" if plan_only else "not validated"
    return (
        f"{logs:,} {'simulated' if simulated else 'real'} logs of {patients} patients. Mean error "
        f"of beam time on held-out patients: {chosen.beams.mae_percent:.1f}% with the sequence "
        f"known, {from_plan} from the plan alone."
    )
