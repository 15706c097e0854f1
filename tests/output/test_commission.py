"""`ioncheck-model output`, `suggest` and `validate`."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

from helpers import dicom_errors, ioncheck_model, save
from ioncheck.machine import load_machine
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.machine.registry import DEMO_MACHINES, DEMO_PLANS
from ioncheck.output import OutputCard, calculate_mu
from ioncheck.output.fields import Fields
from ioncheck_model.folder import install_model
from ioncheck_model.output import commission_output, suggest_measurements
from ioncheck_model.output.data import joined
from ioncheck_model.output.fitting import fit, packaged
from ioncheck_model.output.measurements import Sheet, screened
from ioncheck_model.simulate.scattering import as_csv, clinical_fields
from ioncheck_model.simulate.scattering_plans import ScatteredField, phantom_dose, verification_plan


def quickly(data, folder):
    """Commission without the report."""
    fitted = fit(screened(Sheet(data, [], {})), None, "best", OutputSettings(), seed=0)
    install_model(folder, "S", "output", *packaged(fitted, simulated=True))
    return folder


def get_mu(machine, fields):
    rows = [
        dict(zip(fields._fields, row, strict=True), dose_gy=1) for row in zip(*fields, strict=True)
    ]
    return calculate_mu(rows, machine=machine).to_dataframe().mu.notna().to_numpy()


def test_the_command_reports_rows_models_and_needs(commissioned):
    folder, ran = commissioned
    assert "Line 138, left out: Range 19 cm is outside option 5" in ran.out
    assert re.search(r"shared curve +primary", ran.out)
    page = (folder / "output-report.html").read_text("utf-8")
    assert page.count("data:image/png") == 4 and "http" not in re.sub(r'"data:.*?"', "", page)
    assert "Range 19 cm is outside option 5" in page and "the option is 14 short" in page
    assert load_machine(folder).settings.output == OutputSettings()


def test_the_papers_pair_on_another_option_table(measured, tmp_path):
    own = measured.take(measured.fields.option == 21)
    own = replace(own, fields=own.fields._replace(option=own.fields.option + 100))
    (tmp_path / "outputs.csv").write_text(as_csv(own))
    (tmp_path / "options.csv").write_text(
        "Option,Min range (mm),Max range (mm),Max modulation (mm),Applicator (cm)\n"
        "121,112,132,132,14"
    )
    where = {"name": "<b>", "out": tmp_path / "M", "simulated": True}
    first = commission_output(
        tmp_path / "outputs.csv", options=tmp_path / "options.csv", recipe="paper", **where
    )
    assert (first.card.primary, first.card.cross_check) == ("exponential", "quadratic")
    assert get_mu(tmp_path / "M", own.fields).all()
    assert first.to_dataframe().model.nunique() == 8
    page = (tmp_path / "M" / "output-report.html").read_text("utf-8")
    assert "<b>" not in page and "simulated, not for patients" in page
    again = commission_output(tmp_path / "outputs.csv", **where)  # the table stays
    assert [option.number for option in again.card.options] == [121] and again.previous.is_dir()


def test_too_few_rows_write_nothing(measured, tmp_path):
    (tmp_path / "few.csv").write_text(as_csv(measured.take(np.arange(9))))
    ran = ioncheck_model("output", tmp_path / "few.csv", "--name", "S", "--out", tmp_path / "S")
    assert ran.code == 2 and "9 usable rows" in ran.err and not (tmp_path / "S").exists()


def test_no_mu_where_repeated_measurements_contradict_the_model(measured, truth, tmp_path):
    odd = Fields(np.array([5, 5]), np.array([15.8, 15.9]), np.array([10.0, 10.2]))
    data = replace(
        measured,
        fields=joined([measured.fields, odd]),
        output=np.r_[measured.output, 1.06 * truth.output(odd)],
        line=np.arange(len(measured) + 2),
    )
    asked = Fields(np.array([5, 5, 20]), np.array([15.8, 15.8, 14.2]), np.array([10.1, 12.0, 10.1]))
    assert get_mu(quickly(data, tmp_path), asked).tolist() == [False, True, True]


def test_suggested_measurements_open_what_they_promise(commissioned, measured, truth, tmp_path):
    rng = np.random.default_rng(1)
    wanted = clinical_fields([100 * (n in (5, 13, 21)) for n in range(1, 25)], rng)
    (tmp_path / "wanted.csv").write_text(as_csv(truth.measure(wanted, rng)))
    result = suggest_measurements(commissioned[0], fields=tmp_path / "wanted.csv", count=18)
    table = result.to_dataframe()
    assert result.open_now == get_mu(commissioned[0], wanted).sum()
    assert table.opens[table.option == 13].tolist() == [0] * 13 + [100] and len(table) == 18
    # With just enough for the thin option, no tempting single measurement may crowd it out.
    tight = suggest_measurements(commissioned[0], fields=tmp_path / "wanted.csv", count=14)
    assert {measurement.option for measurement in tight.measurements} == {13}
    made = truth.measure(Fields(*(table[key].to_numpy() for key in Fields._fields)), rng)
    more = replace(
        measured,
        fields=joined([measured.fields, made.fields]),
        output=np.r_[measured.output, made.output],
        line=np.arange(len(measured) + 18),
    )
    gained = get_mu(quickly(more, tmp_path / "S"), wanted).sum() - result.open_now
    assert gained == pytest.approx(table.opens.sum(), rel=0.1)
    assert "expected fields get an MU" in ioncheck_model("suggest", commissioned[0]).out


@pytest.fixture
def newer(truth, tmp_path):
    def write(factor=lambda fields: 1):
        rng = np.random.default_rng(9)
        data = truth.measure(
            clinical_fields([0] * 4 + [10] + [0] * 14 + [40, 40, 0, 0, 0], rng), rng
        )
        data = replace(data, output=data.output * factor(data.fields))
        (tmp_path / "newer.csv").write_text(as_csv(data))
        return tmp_path / "newer.csv"

    return write


@pytest.mark.parametrize(
    ("factor", "code", "says"),
    [
        (lambda fields: 1, 0, "new fields pass the gate"),
        (lambda fields: 1.015, 1, "bias -1."),
        (lambda fields: 1 + 0.018 * (fields.option == 5), 1, "Option 5 is off by -2.0% in 10"),
        (lambda fields: 1 + 0.05 * (np.arange(90) == 0), 1, "Line 2: The model's"),
    ],
)
def test_validate_on_newer_measurements(factor, code, says, site, newer):
    machine = site()
    ran = ioncheck_model("validate", machine, newer(factor))
    assert ran.code == code and says in ran.out
    released = load_machine(machine).model("output", OutputCard).unreleased_because() is None
    assert released == (code == 0)


def test_the_training_rows_validate_nothing(site, commissioned):
    ran = ioncheck_model("validate", site(), commissioned[0].parent / "outputs.csv")
    assert ran.code == 2 and "nothing was validated" in ran.err


@pytest.mark.parametrize(
    ("scale", "shift_cm", "code", "says"),
    [(1, 0, 0, "tested on 1"), (1.1, 0, 1, "+10.0% from"), (1, 0.13, 1, "not among the")],
)
def test_validate_checks_conventions_on_plans(
    scale, shift_cm, code, says, site, measured, tmp_path
):
    option, range_cm, modulation_cm = (values[0].item() for values in measured.fields)
    field = ScatteredField(
        option, range_cm, modulation_cm + shift_cm, scale * measured.output[0], 100
    )
    save(verification_plan("QA", "S", [field]), tmp_path / "plans" / "qa.dcm")
    (tmp_path / "one.csv").write_text(as_csv(measured.take([0])))
    call = (tmp_path / "one.csv", "--plans", tmp_path / "plans")
    ran = ioncheck_model("validate", site(), *call)
    assert ran.code == code and says in ran.out
    assert ioncheck_model("validate", site(conventions=""), *call).code == 2


def test_the_demo_machine_and_its_plans(tmp_path):
    folder = DEMO_MACHINES / "demo-s250"
    card = load_machine(folder).model("output", OutputCard).card
    assert card.simulated and [len(option.range_cm) for option in card.options] == [20] * 24
    assert sum(path.stat().st_size for path in folder.iterdir()) < 1.8e6
    field = ScatteredField(12, 5.5, 4, 1.0)
    dose = save(phantom_dose(verification_plan("QA", "S", [field]), 1, field), tmp_path / "d.dcm")
    for path in (dose, *DEMO_PLANS.glob("scattering*.dcm")):
        assert dicom_errors(path) == []


def test_only_new_fields_lift_a_failure_on_new_fields(site, newer, measured, tmp_path):
    machine = site()
    assert ioncheck_model("validate", machine, newer(lambda fields: 1.05)).code == 1
    field = ScatteredField(*(v[0].item() for v in measured.fields), measured.output[0], 100)
    save(verification_plan("QA", "S", [field]), tmp_path / "plans" / "qa.dcm")
    (tmp_path / "old.csv").write_text(as_csv(measured.take([0])))
    ran = ioncheck_model("validate", machine, tmp_path / "old.csv", "--plans", tmp_path / "plans")
    assert ran.code == 2 and "failed validation stands" in ran.err
    assert ioncheck_model("release", machine, "--by", "Physicist").code == 2
    assert ioncheck_model("validate", machine, newer()).code == 0
    assert ioncheck_model("release", machine, "--by", "Physicist").code == 0
