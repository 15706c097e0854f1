import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ioncheck
from ioncheck.errors import IoncheckError
from ioncheck.output import calculate_mu
from ioncheck.output.fields import Fields

FIELD = {"option": 5, "range_cm": 15.8, "modulation_cm": 10, "dose_gy": 1.5}
ARGUMENTS = ("--option", 5, "--range-cm", 15.8, "--modulation-cm", 10, "--dose-gy", 1.5)


@pytest.fixture(scope="module")
def true_output(truth):
    return truth.output(Fields(np.array([5]), np.array([15.8]), np.array([10.0])))[0]


def one(machine, **changes):
    return calculate_mu(FIELD | changes, machine=machine).fields[0]


def test_mu_is_dose_over_output(site, true_output):
    ran = ioncheck("mu", "--machine", site(), *ARGUMENTS, "--json")
    (field,) = ran.json["fields"]
    assert (ran.code, field["status"], field["mu_check"]) == (
        0,
        "ok",
        "MU calculated, not compared",
    )
    assert field["mu"] == pytest.approx(150 / field["output_cgy_per_mu"], rel=1e-5)
    low, high = field["output_interval_cgy_per_mu"]
    assert low < true_output < high < 1.025 * low
    assert field["reasons"] == ["Assumed that the field is 5 cm or more across."]


def test_an_unreleased_or_simulated_model_is_never_ok(commissioned):
    assert "not released" in one(commissioned[0]).reasons[0]
    ran = ioncheck("mu", "--machine", "demo-s250", *ARGUMENTS)
    assert ran.code == 1 and "review" in ran.out and "simulated, not for patients" in ran.out


@pytest.mark.parametrize(
    ("changes", "setting", "reason"),
    [
        ({"modulation_cm": 2.4}, None, "Modulation 2.4 cm is below the"),
        ({"option": 13, "range_cm": 31, "modulation_cm": 7}, None, "has 6 of the 20"),
        ({"option": 10, "range_cm": 8, "modulation_cm": 5}, None, "has 0 of the 20"),
        ({"field_width_cm": 4.9}, None, "4.9 cm across"),
        ({}, ("# min_measurements = 20", "min_measurements = 51"), "has 50 of the 51"),
        ({}, ("# agreement_percent = 2", "agreement_percent = 0.001"), "two models differ"),
        ({}, ("# interval_percent = 3", "interval_percent = 0.5"), "wider than ±0.5%"),
    ],
)
def test_each_condition_of_the_gate_holds_a_field_back(changes, setting, reason, site):
    field = one(site(*[setting] * bool(setting)), **changes)
    said = " ".join(field.reasons)
    assert (field.status, field.mu, field.mu_check) == ("review", None, "MU not checked")
    assert field.output_cgy_per_mu > 0 and reason in said and "Measure this field." in said


def test_the_region_ends_2_mm_beyond_the_hull(site, measured):
    own = measured.take(measured.fields.option == 21).fields
    lowest = own.modulation_cm.argmin()
    machine = site(("# agreement_percent = 2", "agreement_percent = 50"))
    at = {"option": 21, "range_cm": own.range_cm[lowest]}
    assert one(machine, **at, modulation_cm=own.modulation_cm[lowest] - 0.2).mu
    assert one(machine, **at, modulation_cm=own.modulation_cm[lowest] - 0.21).mu is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"option": 25}, "not in this machine's option table"),
        ({"option": 5.5}, "not in this machine's option table"),
        ({"range_cm": 16.8}, "outside option 5"),
        ({"range_cm": 158}, "outside option 5"),
        ({"modulation_cm": 0}, "outside option 5"),
        ({"dose_gy": 150}, "Was it given in cGy?"),
        ({"dose_gy": -1}, "is refused"),
        ({"option": 21, "range_cm": 12, "field_width_cm": 20}, "does not fit the 14 cm applicator"),
        ({"planned_mu": -5}, "not a possible"),
        ({"measured_output_cgy_per_mu": 0}, "not a possible"),
    ],
)
def test_an_impossible_field_gets_no_number(changes, reason, commissioned):
    field = one(commissioned[0], **changes)
    assert (field.status, field.output_cgy_per_mu, field.mu) == ("not_checked", None, None)
    assert reason in field.reasons[0]


@pytest.mark.parametrize(("factor", "status"), [(1.029, "ok"), (1.031, "fail"), (0.969, "fail")])
def test_a_planned_mu_fails_past_3_percent(factor, status, site):
    machine = site()
    field = one(machine, planned_mu=factor * one(machine).mu)
    assert (field.status, field.mu_difference_percent) == (status, round(100 * factor - 100, 2))
    assert field.mu_check == f"MU compared (planned {100 * factor - 100:+.1f}%, tolerance 3%)"


def test_a_measured_output_is_held_against_both_models(site, true_output):
    machine = site()
    good = one(machine, measured_output_cgy_per_mu=true_output)
    assert good.status == "ok" and "from the model and" in good.reasons[0]
    assert one(machine, measured_output_cgy_per_mu=1.05 * true_output).status == "fail"
    beyond = one(machine, modulation_cm=2.4, measured_output_cgy_per_mu=1.25)
    assert (beyond.status, beyond.mu) == ("review", None)
    assert "the dose takes 120.0 MU" in " ".join(beyond.reasons)


@pytest.mark.parametrize("copies", [1, 70])
def test_a_table_keeps_its_order_past_a_bad_row(copies, site, tmp_path):
    path, machine = tmp_path / "fields.csv", site()
    rows = "5;158;100;1,5;\n99;158;100;1,5;\n5;158;100;3;4\n" * copies
    path.write_text("Option;Range (mm);Modulation (mm);Dose (Gy);Field width (cm)\n" + rows)
    table = calculate_mu(path, machine=machine).to_dataframe()
    assert table.status.tolist() == ["ok", "not_checked", "review"] * copies
    assert table.mu[0] == one(machine).mu
    ran = ioncheck("mu", "--machine", machine, "--fields", path)
    assert ran.code == 1 and ran.out.count(f"{table.mu[0]:.1f}") == copies
    assert "MU calculated, not compared" in ran.out and "4 cm across" in ran.out


@pytest.mark.parametrize(
    "arguments", [ARGUMENTS[:6], (*ARGUMENTS, "--fields", "x.csv"), (*ARGUMENTS[:7], "nan")]
)
def test_a_wrong_call_exits_with_2(arguments):
    assert ioncheck("mu", "--machine", "demo-s250", *arguments).code == 2


def test_a_misspelt_key_is_an_error():
    with pytest.raises(IoncheckError, match="field_width_mm"):
        one("demo-s250", field_width_mm=30)


@given(st.floats(4, 33), st.floats(-1, 21), st.floats(allow_nan=False, allow_infinity=False))
def test_no_field_gives_an_absurd_number(range_cm, modulation_cm, dose_gy):
    rows = [
        {"option": n, "range_cm": range_cm, "modulation_cm": modulation_cm, "dose_gy": gy}
        for n in range(1, 25)
        for gy in (1, dose_gy)
    ]
    for field in calculate_mu(rows, machine="demo-s250").fields:
        assert field.output_cgy_per_mu is None or 0 < field.output_cgy_per_mu < 100
        assert field.mu is None or 0.5 < 100 * field.dose_gy / field.mu < 2.5


def test_a_field_size_is_never_overlooked(tmp_path):
    path = tmp_path / "fields.csv"
    path.write_text("option,range_cm,modulation_cm,dose_gy,Field size (mm)\n5,15.8,10,1,40")
    assert calculate_mu(path, machine="demo-s250").fields[0].mu is None
    path.write_text(path.read_text().replace(" (mm)", ""))
    with pytest.raises(IoncheckError, match="must name its unit"):
        calculate_mu(path, machine="demo-s250")
