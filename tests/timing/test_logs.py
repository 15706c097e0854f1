import pytest

from helpers import save, treatment_record
from ioncheck import IoncheckError
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.timing import read_log
from ioncheck.timing.log_columns import read_column_map
from ioncheck.timing.records import read_record

HEADER = "patient,beam,time_ms,x_mm,y_mm,energy_mev,charge_pc,low_charge\n"
ROWS = "007,2,0,1.5,2,150,5,1\n007,2,1200.5,1.5,2,150,3.25,0\n"


def write(tmp_path, content, name="log.csv"):
    (tmp_path / name).write_text(content, "utf-8")
    return tmp_path / name


def test_a_log_without_leaves_or_plates(tmp_path):
    log = read_log(write(tmp_path, HEADER + ROWS))
    assert (log.patient, log.beam, log.fraction) == ("007", 2, None)
    assert log.time_ms.tolist() == [0, 1200.5]
    assert log.pulses.leaves_mm is log.pulses.plates is None


def test_leaves_and_plates_of_a_site_log(data):
    pulses = read_log(data / "site" / "logs" / "P001_b1_f1.csv.gz").pulses
    assert pulses.leaves_mm[0, [0, 7]].tolist() == [[-17.3, -47.6], [-5.3, -47.6]]
    assert "".join(map(str, pulses.plates[0].astype(int))) == "110000000000001110"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.25,0", "-1,0", "line 3: charge_pc is '-1.0'"),
        ("3.25,0", "3.25,0.5", "line 3: low_charge .* must be 0 or 1"),
        ("3.25,0", "nan,0", "line 3: charge_pc is 'nan', not a number"),
        ("1200.5", "", "line 3: time_ms"),
        ("007,2,1200", "007,3,1200", "beam changes within the file"),
        ("low_charge", "low", "no header row has the column low_charge"),
        ("patient", "leaf01_x_mm", "column leaf02_x_mm is missing"),
    ],
)
def test_a_fault_names_its_line(tmp_path, old, new, message):
    with pytest.raises(IoncheckError, match=message):
        read_log(write(tmp_path, (HEADER + ROWS).replace(old, new)))


MAP = """
file_name = '(?P<patient>[^_]+)_B(?P<beam>\\d+)'
[columns]
time_ms = { name = "Stamp", unit = "clock", format = "%d.%m.%Y %H:%M:%S.%f" }
x_mm = { name = "Target X", unit = "cm" }
charge_pc = { name = "Q", unit = "nC" }
plate = { name = "RS{n}", first = 0 }
"""


def test_a_sites_own_columns_among_300_others(tmp_path):
    others = [f"other{i}" for i in range(300)]
    plates = [f"RS{i}" for i in range(18)]
    header = [
        "Stamp",
        "Target X",
        "x_mm",
        "y_mm",
        "energy_mev",
        "Q",
        "low_charge",
        *plates,
        *others,
    ]
    rows = [
        [stamp, "1,5", "99", "0", "150", "0,005", "0", "1", *["0"] * 17, *["n/a"] * 300]
        for stamp in ("31.12.2026 23:59:59,900", "01.01.2027 00:00:00,150")
    ]
    path = write(tmp_path, "\n".join(map(";".join, [header, *rows])), "P9_B3.csv")
    log = read_log(path, read_column_map(write(tmp_path, MAP, "map.toml")))
    assert (log.patient, log.beam, log.time_ms.tolist()) == ("P9", 3, [0, 250])
    assert (log.pulses.x_mm[0], log.pulses.charge_pc[0]) == (15, 5)
    assert log.pulses.plates.tolist() == [[True] + [False] * 17]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (', unit = "cm"', "", "columns.x_mm takes a unit of mm, cm, m"),
        ("x_mm =", "x =", "columns.x is not one of"),
        ("RS{n}", "RS", "two columns have the same name"),
        ("[^_]+)", "[^_]+", "not a regular expression"),
    ],
)
def test_a_faulty_map(tmp_path, old, new, message):
    with pytest.raises(IoncheckError, match=message):
        read_column_map(write(tmp_path, MAP.replace(old, new), "map.toml"))


def test_a_treatment_record_is_put_in_the_order_of_its_times(tmp_path):
    layers = [(150, 0, [(10, 0, 2, 9.0), (0, 0, 10, 0.0)]), (140, 800, [(0, 5, 1, 0.5)])]
    path = save(treatment_record("P1", 4, layers), tmp_path / "record.dcm")
    (log,) = read_record(path, SequencerSettings(charge_pc_per_mu=2, pulse_period_ms=1.5))
    assert (log.patient, log.beam, log.fraction, log.broken_off) == ("P1", 1, 4, False)
    assert log.time_ms == pytest.approx([0, 1.5, 3, 9, 800.5])
    assert log.pulses.charge_pc == pytest.approx([20 / 3] * 3 + [4, 2])
    with pytest.raises(IoncheckError, match=r"beam 1: .*Set pulse_period_ms"):
        read_record(path, SequencerSettings(charge_pc_per_mu=2))
