import gzip

import pandas as pd
import pytest

from ioncheck import IoncheckError, tables
from ioncheck.tables import read_table

CLEAN = "range_cm,dose_gy,note\n15.5,1.25,a\n8,2,b\n"


def read(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name, ["range_cm", "dose_gy"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",a", ',"a, b\nc"'),
        CLEAN.replace(",a", ",\xe4").encode("cp1252"),
        "Outputs, room 2\n\nsep=,\n" + CLEAN.replace("a\n", "a\n\n,,\n") + " \n",
        'Note,"Dose (Gy)",RANGE CM\na,"1,25","15,5"\nb,2,8\n',
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    table = read(tmp_path, content)
    assert table[["range_cm", "dose_gy"]].to_numpy().tolist() == [[15.5, 1.25], [8, 2]]


def test_gzip_and_xlsx(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz").dose_gy.tolist() == [1.25, 2]
    rows = [["A title", None], [None, None], ["Range (cm)", "Dose (Gy)"], [15.5, 1.25]]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    table = read_table(tmp_path / "t.xlsx", ["range_cm", "dose_gy"])
    assert table.dose_gy.to_dict() == {4: 1.25}


def test_the_one_sheet_with_the_columns_is_read(tmp_path):
    def workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
            for name, columns in sheets.items():
                pd.DataFrame(columns).to_excel(writer, sheet_name=name, index=False)
        return read_table(tmp_path / "t.xlsx", ["dose_gy"])

    notes, doses = {"About": ["dose in Gy"]}, {"Dose (Gy)": [1.25]}
    assert workbook(Notes=notes, Empty={}, Room1=doses).dose_gy.tolist() == [1.25]
    with pytest.raises(IoncheckError, match=r"2 sheets have these columns \(Room1, Room2\)"):
        workbook(Room1=doses, Room2=doses)


def test_a_header_alone_with_a_text_column(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,note\n")
    with pytest.raises(IoncheckError, match="no rows"):
        read_table(tmp_path / "t.csv", ["b"], ["note"], text=["note"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n" + CLEAN.replace("8,2", "8,two"), "line 4: dose_gy is 'two', not a number"),
        (CLEAN.replace("8,2", "8,"), "line 3: dose_gy is empty"),
        (CLEAN.replace("8,2", "8,inf"), "line 3: dose_gy is 'inf'"),
        (CLEAN.replace(".", ","), "line 2: 5 cells under 3 headings"),
        ("range_cm,dose_gy,note\n8,2,\n15,5,2,\n", "line 3: 4 cells under 3 headings"),
        ("range_cm;dose_gy\n1.234;1,5\n", "either could mark thousands"),
        (CLEAN.replace("note", "Dose Gy"), "two columns are named dose_gy"),
        (CLEAN.replace("dose_gy", "dose"), "no header row has the column dose_gy"),
        (CLEAN.encode("utf-16"), "must be UTF-8"),
        ("range_cm,dose_gy\n", "no rows"),
        ("", "no header row"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(IoncheckError, match=rf"table\.csv.*{message}"):
        read(tmp_path, content)


def test_a_small_file_cannot_unpack_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 2**20)
    with pytest.raises(IoncheckError, match="unpacks past the limit of 1 MB"):
        read(tmp_path, gzip.compress(CLEAN.encode() + b"1,1,a\n" * 2**18), "t.csv.gz")
