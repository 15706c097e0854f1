"""The commissioning report of an output model: one HTML page."""

from pathlib import Path

import numpy as np

from ioncheck.machine.output_settings import OutputSettings
from ioncheck.output.card import OutputCard
from ioncheck.report.page import render_page
from ioncheck.report.text import number
from ioncheck_model.output import figures, studies
from ioncheck_model.output.data import Measured, random_fields
from ioncheck_model.output.figures import OptionMap
from ioncheck_model.output.fitting import Fitted
from ioncheck_model.output.models import CROSS_CHECK_MODEL, MODELS, PAPER_PRIMARY
from ioncheck_model.output.studies import Errors

TEMPLATE = Path(__file__).with_name("report.html")
MAP_POINTS = 1000
SIZES_IN_ALL = (25, 50, 100, 200, 400, 800)
SIZES_IN_OPTION = (5, 10, 20, 40, 80)


def render_report(name: str, card: OutputCard, fitted: Fitted, settings: OutputSettings) -> str:
    rng, data = np.random.default_rng(fitted.figures.seed), fitted.data
    maps = []
    for option in card.options:
        fields = random_fields(option, MAP_POINTS, rng)
        outcome = studies.gate_of(fitted.pair, card.options, fields, settings)
        maps.append(OptionMap(option, fields, *outcome))
    measured = [one for one in maps if one.option.range_cm]
    curves = _learning_curves(data, fitted.primary, rng)
    return render_page(
        TEMPLATE,
        name=name,
        simulated=card.simulated,
        card=card,
        figures=fitted.figures,
        settings=settings,
        titles={key: recipe.title for key, recipe in MODELS.items()},
        held_out_fields=len(fitted.held_out.test),
        error_rows=[
            [
                MODELS[key].title,
                *_error_cells(fitted.figures.cross_validated[key]),
                *_error_cells(fitted.figures.held_out[key]),
            ]
            for key in MODELS
        ],
        need_rows=[_need_row(one, settings) for one in maps],
        histograms=figures.histograms(
            *(
                {key: studies.model_errors_percent(trials, key) for key in MODELS}
                for trials in (fitted.folds, [fitted.held_out])
            )
        ),
        fits=figures.fits([one.option for one in measured], fitted.pair),
        learning=figures.learning_curves(curves) if curves else None,
        agreement=figures.agreement_maps(measured, settings.agreement_percent),
    )


def _learning_curves(
    data: Measured, primary: str, rng: np.random.Generator
) -> dict[str, dict[str, dict[int, float]]]:
    fullest = sorted(data.by_option(), key=lambda pair: -len(pair[1]))[:2]
    panels = {
        "Measurements in all options": {
            MODELS[name].title: studies.learning_curve(data, name, SIZES_IN_ALL, rng)
            for name in dict.fromkeys((primary, "shared_curve", PAPER_PRIMARY))
        },
        "Measurements in one option": {
            f"Quadratic, option {option.number}": studies.learning_curve(
                own, CROSS_CHECK_MODEL, SIZES_IN_OPTION, rng
            )
            for option, own in fullest
        },
    }
    return {label: curves for label, curves in panels.items() if any(curves.values())}


def _error_cells(errors: Errors) -> list[str]:
    percents = errors.mean_percent, errors.rms_percent, errors.worst_percent
    return [number(errors.fields), *(number(percent, 2) for percent in percents)]


def _need_row(one: OptionMap, settings: OutputSettings) -> list[str]:
    option, gate = one.option, one.gate
    count = len(option.range_cm)
    if count < settings.min_measurements:
        need = f"Every field: the option is {settings.min_measurements - count} short"
    else:
        places = []
        for name, measured_cm, mapped_cm in (
            ("M", option.modulation_cm, one.fields.modulation_cm),
            ("R", option.range_cm, one.fields.range_cm),
        ):
            beyond_cm = mapped_cm[gate.outside]
            margin_cm = settings.region_margin_mm / 10
            if (beyond_cm < min(measured_cm) - margin_cm).any():
                places.append(f"{name} below {min(measured_cm):g} cm")
            if (beyond_cm > max(measured_cm) + margin_cm).any():
                places.append(f"{name} above {max(measured_cm):g} cm")
        if option.disputed_cm:
            places.append(f"near {len(option.disputed_cm)} fields that contradict the model")
        if (doubtful := (gate.disagree | gate.uncertain) & ~gate.outside).any():
            share = f"{max(doubtful.mean(), 0.01):.0%}"
            places.append(f"{share} inside the hull, where the models differ or are unsure")
        need = "; ".join(places)
    return [str(option.number), need, str(count), f"{gate.passed.mean():.0%}"]
