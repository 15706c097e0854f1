import numpy as np
import openpyxl
import pytest
from msgspec.structs import replace

from ioncheck.errors import IoncheckError
from ioncheck.output.options import S250_OPTIONS
from ioncheck_model.output.measurements import read_measurements, read_options, screened
from ioncheck_model.output.studies import hold_out
from ioncheck_model.simulate.scattering import TRAINING_FIELDS, as_csv, clinical_fields

HEADER = "option,range_cm,modulation_cm,output_cgy_per_mu\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "outputs.csv").write_text(text, encoding="utf-8")
        return read_measurements(tmp_path / "outputs.csv", S250_OPTIONS)

    return from_text


def rows_of(sheet):
    return np.column_stack([*sheet.data.fields, sheet.data.output]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "5,15.5,9.2,1.05\n",
        "Outputs of room 1\n\nOption;Range (mm);Modulation [mm];Output (cGy/MU)\n5;155;92;1,05\n",
        "Output\tM (cm)\tR (g/cm²)\tOption no.\tBy\n1.05\t9.2\t15.5\t5\tAB\n",
        "option,R cm,M cm,Output,Measured output\n5,15.5,9.2,1.02,1.05\n",
        "option,range_mm,SOBP width (cm),output\n5,155,9.2,1.05\n",
    ],
)
def test_tables_as_people_keep_them(text, read):
    assert rows_of(read(text)) == [[5, 15.5, 9.2, 1.05]]


def test_xlsx(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Log"], [], ["Option", "R (mm)", "M (mm)", "Output"], [5, 155, 92, 1.05]):
        book.active.append(row)
    book.save(tmp_path / "log.xlsx")
    sheet = read_measurements(tmp_path / "log.xlsx", S250_OPTIONS)
    assert (rows_of(sheet), sheet.data.line.tolist()) == ([[5, 15.5, 9.2, 1.05]], [4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("option,range,modulation_cm,output\n5,15.5,9,1\n", "range_cm or range_mm"),
        ("option,range_cm,range_mm,m_cm,output\n5,15.5,155,9,1\n", "Keep one"),
        (HEADER + "5,155,92,1.05\n", "Check the units.*Line 2: Range 155 cm"),
        (HEADER + "5,15.5,9.2,0.0105\n", "0.0105 is not between"),
        (HEADER + "5,15.5,9.2,1\n5,15.5,9.2,n/a\n", "line 3"),
    ],
)
def test_a_wrong_table_is_refused(text, message, read):
    with pytest.raises(IoncheckError, match=message):
        read(text)


def test_every_row_is_used_or_reported(read, measured, truth):
    lines = as_csv(measured).splitlines()
    first, good = len(lines) + 1, truth.output(measured.fields)
    option, range_cm, modulation_cm = (values[0] for values in measured.fields)
    wrong = {
        "25,15,9,1": "not in this machine's option table",
        "5.5,15,9,1": "not in this machine's option table",
        "5,17,9,1": "outside option 5",
        "13,30,11,1": "allows up to 10 cm",
        "5,15,9,-1": "typing error",
        lines[1]: "exact copy of line 2",
        f"{option},{range_cm},{modulation_cm},{good[0] * 1.04:.4f}": "typing error",
    }
    sheet = screened(read("\n".join([*lines, *wrong])))
    assert sheet.data.line.tolist() == list(range(2, first))
    for line, reason in enumerate(wrong.values(), first):
        assert any(n.line == line and reason in n.note and not n.used for n in sheet.notes)
    assert any("with its repeat on line 2 " in note.note for note in sheet.notes)
    assert not sheet.data.disputed


def test_many_typing_errors_do_not_hide_each_other(read, truth):
    rng = np.random.default_rng(3)
    data = truth.measure(clinical_fields(TRAINING_FIELDS, rng), rng)
    rows = rng.choice(np.flatnonzero(data.fields.option != 13), 75, replace=False)
    output = data.output.copy()
    output[rows] *= rng.choice([0.5, 0.9, 0.95, 1.05, 1.1, 2], rows.size)
    sheet = screened(read(as_csv(replace(data, output=output))))
    left_out = {n.line for n in sheet.notes if not n.used and "copy" not in n.note}
    assert left_out == set(data.line[rows].tolist())


def test_the_newest_rows_are_held_out(read, measured):
    header, *lines = as_csv(measured.take(np.arange(20))).splitlines()
    dated = [f"{line},2026-01-{25 - day:02}" for day, line in enumerate(lines)]
    trial, which = hold_out(read("\n".join([f"{header},date", *dated])), np.random.default_rng(0))
    assert (sorted(trial.test.line), which) == ([2, 3, 4], "the newest 15%")
    assert not read(f"{header},date\n{lines[0]},01/02/2026").dates


@pytest.mark.parametrize(
    "row", ["1,5,9,8,14\n1,9,12,8,14", "1.5,5,9,8,14", "1,9,5,8,14", "1,50,900,8,14"]
)
def test_a_wrong_option_table_is_refused(row, tmp_path):
    path = tmp_path / "options.csv"
    path.write_text(f"option,min_range_cm,max_range_cm,max_modulation_cm,applicator_cm\n{row}")
    with pytest.raises(IoncheckError, match=r"options\.csv, line"):
        read_options(path)
