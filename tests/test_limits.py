"""Small files that ask for enormous work are refused, by a command that may use only 1 GB."""

import io
import subprocess
import sys
import zlib

import pydicom
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian

from helpers import grid_layer, save, small_plan
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck_model.simulate.scattering_plans import ScatteredField, phantom_dose, verification_plan

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
from ioncheck.cli import main
main()
"""


def capped(*arguments, folder):
    command = [sys.executable, "-c", CAPPED, *map(str, arguments)]
    one_thread = {"OPENBLAS_NUM_THREADS": "1"}  # each one reserves memory
    ran = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=one_thread)
    assert (ran.returncode > 0, "Traceback" in ran.stderr) == (True, False), ran.stderr
    return " ".join((ran.stdout + ran.stderr).split())


def inflating_to_2_gb(dataset, path):
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    pydicom.dcmwrite(file := io.BytesIO(), dataset, enforce_file_format=True)
    head = file.getvalue()[: 144 + int.from_bytes(file.getvalue()[140:144], "little")]
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = deflater.compress(bytes(2**24)) + deflater.flush(zlib.Z_FULL_FLUSH)
    path.write_bytes(head + block * 2**7 + deflater.flush())


@pytest.mark.parametrize(
    "command",
    [
        "check",
        "compare",
        "timeline --out pulses.csv",
        "interplay --amplitude-mm 5",
        "split-phases --period-s 4 --phases 2 --out phases",
    ],
)
def test_billions_of_pulses(tmp_path, command):
    save(small_plan(grid_layer(150, mu=1e9)), tmp_path / "plan.dcm")
    assert "2,000,000" in capped(*command.split(), "plan.dcm", folder=tmp_path)


def test_a_billion_paintings(tmp_path):
    save(small_plan(paintings=10**9), tmp_path / "plan.dcm")
    assert "1 to 100 are allowed" in capped("check", "plan.dcm", folder=tmp_path)


def test_a_huge_file(tmp_path):
    with save(small_plan(), tmp_path / "plan.dcm").open("r+b") as file:
        file.truncate(2**31)
    assert "limit of 128 MB" in capped("check", ".", folder=tmp_path)


def test_a_plan_that_inflates(tmp_path):
    inflating_to_2_gb(small_plan(), tmp_path / "plan.dcm")
    assert "inflates past the limit of 128 MB" in capped("check", ".", folder=tmp_path)


def test_a_huge_dose_grid(tmp_path):
    field = ScatteredField(5, 15.8, 9, 1.05)
    plan = verification_plan("QA", "demo-s250", [field])
    dose = phantom_dose(plan, 1, field, 10)
    dose.Rows = dose.Columns = 60_000
    save(plan, tmp_path / "plan.dcm"), save(dose, tmp_path / "dose.dcm")
    assert "over the limit of 100,000,000" in capped("check", ".", folder=tmp_path)

    inflating_to_2_gb(dose, tmp_path / "dose.dcm")
    (tmp_path / "t.csv").write_text("shift_x_mm,shift_y_mm,shift_z_mm,dose_file\n0,0,0,dose.dcm")
    assert "inflates past" in capped("sum-phases", "t.csv", "--out", "sum.dcm", folder=tmp_path)


def test_a_computed_dose_grid(tmp_path):
    save(small_plan(grid_layer(220, spacing_mm=150)), tmp_path / "plan.dcm")
    said = capped("dose-rate", "plan.dcm", "--grid-mm", 0.5, folder=tmp_path)
    assert "Choose a larger --grid-mm" in said


def test_ordinary_work_fits_under_the_same_cap(tmp_path):
    assert "D98" in capped(
        "interplay", DEMO_PLANS / "scanning.dcm", "--amplitude-mm", 5, folder=tmp_path
    )
