"""A made-up double-scattering machine with a Kooy-type output, and a clinic's measurements."""

from pathlib import Path

import numpy as np
from msgspec import Struct

from ioncheck.arrays import Floats
from ioncheck.files import write_whole
from ioncheck.machine.settings import SETTINGS_FILE, settings_template
from ioncheck.output.fields import Fields
from ioncheck.output.options import S250_OPTIONS, Option
from ioncheck_model.folder import install_model, settings_for
from ioncheck_model.output.data import Measured, joined
from ioncheck_model.output.fitting import fit, one_thread, packaged
from ioncheck_model.output.measurements import Sheet
from ioncheck_model.simulate.plans import dicom_bytes
from ioncheck_model.simulate.scattering_plans import (
    ScatteredField,
    clinical_plan,
    verification_plan,
)

# How the output paper's fields are spread over options 1 to 24.
TRAINING_FIELDS = (
    *(55, 40, 76, 99, 68, 81, 90, 98, 90, 86, 45, 21),
    *(3, 12, 37, 49, 7, 19, 52, 105, 173, 123, 65, 50),
)
TEST_FIELDS = (8, 8, 20, 22, 18, 13, 20, 22, 19, 9, 3, 2, 0, 0, 8, 2, 1, 5, 6, 14, 11, 12, 9, 7)
MIN_MODULATION_CM = 3.0
DEMO_NAME = "demo-s250"
# Those of the simulated plans.
CONVENTIONS = """
option_from = "range_modulator_id"
range_and_modulation_from = "impac"
applicators_cm = { "LARGE" = 25, "SMALL" = 14 }
dose_type = "physical"
rt_dose_covers = "course"
beam_dose_is_at_mid_sobp = true
"""


class ScatteringMachine(Struct, frozen=True, kw_only=True):
    """Output = level (1 + a0 r^a1) (1 + slope (R - middle R)) (1 + ripple), per option."""

    seed: int
    noise: float = 0.004  # of one measurement, as a fraction
    range_shift_cm: float = 0.31  # these two convert R and M before r is taken
    modulation_factor: float = 0.81
    level_spread: float = 0.05
    shape_spread: float = 0.04  # of a0 and a1 among the options
    slope_per_cm: float = 0.004
    ripple: float = 0.0  # with modulation, as the steps of a wheel might cause

    def output(self, fields: Fields) -> Floats:
        """The true output in cGy/MU."""
        draws = np.random.default_rng([self.seed, 0]).normal(size=(5, len(S250_OPTIONS)))
        level, a0, a1, slope, phase = draws[:, fields.option - 1]
        middle_cm = np.array([(o.min_range_cm + o.max_range_cm) / 2 for o in S250_OPTIONS])
        ratio = (fields.range_cm - self.range_shift_cm) / fields.modulation_cm
        r = np.maximum(ratio / self.modulation_factor - 1, 0)
        a0, a1 = 0.44 * (1 + self.shape_spread * a0), 0.6 * (1 + self.shape_spread * a1)
        output: Floats = (
            0.71
            * np.exp(self.level_spread * level)
            * (1 + a0 * r**a1)
            * (1 + self.slope_per_cm * slope * (fields.range_cm - middle_cm[fields.option - 1]))
            * (1 + self.ripple * np.sin(fields.modulation_cm / 1.5 + 3 * phase))
        )
        return output

    def measure(self, fields: Fields, rng: np.random.Generator) -> Measured:
        output = self.output(fields) * rng.normal(1, self.noise, fields.option.size)
        return Measured(S250_OPTIONS, fields, output.round(4), np.arange(output.size) + 2)


def clinical_fields(counts: tuple[int, ...], rng: np.random.Generator) -> Fields:
    """That many of each option, shuffled. Wide modulations are the commoner."""

    def of(option: Option, count: int) -> Fields:
        range_cm = rng.uniform(option.min_range_cm, option.max_range_cm, count).round(1)
        full_cm = np.minimum(range_cm, option.max_modulation_cm)
        modulation_cm = MIN_MODULATION_CM + (full_cm - MIN_MODULATION_CM) * rng.beta(3, 2, count)
        return Fields(np.full(count, option.number, np.int64), range_cm, modulation_cm.round(1))

    fields = joined([of(*pair) for pair in zip(S250_OPTIONS, counts, strict=True)])
    return fields.take(rng.permutation(fields.option.size))


def as_csv(data: Measured) -> str:
    lines = (",".join(map(str, row)) for row in data.rows())
    return "\n".join(["option,range_cm,modulation_cm,output_cgy_per_mu", *lines, ""])


def write_measurements(path: Path, seed: int) -> None:
    """A clinic's 1,544 measured fields."""
    rng = np.random.default_rng([seed, 1])
    data = ScatteringMachine(seed=seed).measure(clinical_fields(TRAINING_FIELDS, rng), rng)
    write_whole(path, as_csv(data))


def commissioning_fields() -> Fields:
    """For each option, 4 ranges by 5 modulations, from a fifth of the range or 3 cm up to full."""

    def of(option: Option) -> Fields:
        range_cm = np.linspace(option.min_range_cm, option.max_range_cm, 4).round(1)
        least_cm = np.maximum(MIN_MODULATION_CM, range_cm / 5)
        modulation_cm = np.geomspace(least_cm, np.minimum(range_cm, option.max_modulation_cm), 5)
        numbers = np.full(modulation_cm.size, option.number, np.int64)
        return Fields(numbers, np.tile(range_cm, 5), modulation_cm.ravel().round(1))

    return joined([of(option) for option in S250_OPTIONS])


def settings_with_conventions(name: str, conventions: str = CONVENTIONS) -> str:
    """A machine.toml whose [output.plan] table has been filled in."""
    heading = "\n[output.plan]"
    return settings_template(name).replace(heading, heading + conventions)


def build_demo(machines: Path, plans: Path, seed: int) -> None:
    """Write demo-s250, and a clinical plan with its verification plan."""
    machine, folder = ScatteringMachine(seed=seed), machines / DEMO_NAME
    write_whole(folder / SETTINGS_FILE, settings_with_conventions(DEMO_NAME))
    data = machine.measure(commissioning_fields(), np.random.default_rng([seed, 2]))
    settings = settings_for(folder, DEMO_NAME).output
    with one_thread():
        fitted = fit(Sheet(data, [], {}), None, "best", settings, seed)
    card, models = packaged(fitted, simulated=True)
    install_model(folder, DEMO_NAME, "output", card, models)

    def planned(option: int, range_cm: float, modulation_cm: float, gy: float) -> ScatteredField:
        (output,) = machine.output(
            Fields(np.array([option]), np.array([range_cm]), np.array([modulation_cm]))
        )
        return ScatteredField(option, range_cm, modulation_cm, gy, round(100 * gy / output, 1))

    fields = [planned(5, 15.8, 9.0, 1.05), planned(21, 12.4, 7.5, 0.78)]
    clinical = clinical_plan("Scattering", DEMO_NAME, fields)
    write_whole(plans / "scattering.dcm", dicom_bytes(clinical))
    verification = verification_plan("Scattering QA", DEMO_NAME, fields, clinical)
    write_whole(plans / "scattering-verification.dcm", dicom_bytes(verification))
