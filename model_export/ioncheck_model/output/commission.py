"""From a table of measured outputs to a model in a machine folder."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine import load_machine
from ioncheck.machine.folder import card_path
from ioncheck.machine.registry import PathArgument
from ioncheck.output.card import OutputCard
from ioncheck.output.options import S250_OPTIONS, Option
from ioncheck_model.folder import install_model, is_marked_simulated, settings_for
from ioncheck_model.output.fitting import Figures, OutputRecipe, fit, one_thread, packaged
from ioncheck_model.output.measurements import (
    read_measurements,
    read_options,
    screened,
)
from ioncheck_model.output.report import render_report
from ioncheck_model.output.shift import refuse_shift

if TYPE_CHECKING:
    import pandas as pd

MIN_ROWS = 10


class CommissionedOutput(Struct, frozen=True, kw_only=True):
    folder: Path
    card: OutputCard
    figures: Figures
    thin_options: list[int]  # with too few measurements for any MU
    previous: Path | None  # where the model before this one was kept

    def to_dataframe(self) -> pd.DataFrame:
        """The cross-validated errors, one row a model."""
        import pandas as pd

        errors = self.figures.cross_validated
        return pd.DataFrame([{"model": name, **asdict(errors[name])} for name in errors])


def commission_output(
    measurements: PathArgument,
    *,
    name: str,
    out: PathArgument,
    options: PathArgument | None = None,
    held_out: PathArgument | None = None,
    recipe: OutputRecipe = "best",
    simulated: bool = False,
    seed: int = 0,
) -> CommissionedOutput:
    """Fit, compare, export and install an output model, as `ioncheck-model output` does."""
    path, folder = Path(measurements), Path(out)
    if recipe not in ("best", "paper"):
        raise IoncheckError(f"The recipe is best or paper, not {recipe}.")
    settings = settings_for(folder, name).output
    table = read_options(Path(options)) if options else _options_in_use(folder)
    sheet = read_measurements(path, table)
    if len(sheet.data) < MIN_ROWS:
        raise IoncheckError(f"{path}: {len(sheet.data)} usable rows; a model needs {MIN_ROWS}.")
    later = read_measurements(Path(held_out), table) if held_out else None
    with one_thread():
        kept = screened(sheet)
        refuse_shift(path, sheet, kept.data, settings.validation_bias_percent)
        fitted = fit(kept, later, recipe, settings, seed)
        card, models = packaged(fitted, simulated=simulated or is_marked_simulated(path))
        report = render_report(name, card, fitted, settings)
    previous = install_model(folder, name, "output", card, models, report)
    thin = [o.number for o in card.options if len(o.range_cm) < settings.min_measurements]
    return CommissionedOutput(
        folder=folder, card=card, figures=fitted.figures, thin_options=thin, previous=previous
    )


def _options_in_use(folder: Path) -> tuple[Option, ...]:
    """A table given once stays with the machine. A damaged card is simply replaced."""
    if card_path(folder, "output").exists():
        with contextlib.suppress(NotCheckable):
            card = load_machine(folder).model("output", OutputCard).card
            return msgspec.convert(card.options, tuple[Option, ...], from_attributes=True)
    return S250_OPTIONS
