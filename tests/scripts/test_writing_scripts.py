import ast
import re

import pytest

from helpers import ioncheck
from ioncheck.machine.registry import DEMO_MACHINES


def settings_in(folder):
    lines = re.findall(
        r"(?m)^([A-Z_]+) = ([\[\"\d].*)", (folder / "ioncheck_raystation.py").read_text()
    )
    return {name: ast.literal_eval(value) for name, value in lines}


def test_paths_are_made_absolute_and_a_windows_path_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(DEMO_MACHINES.parent)
    monkeypatch.setenv("IONCHECK_MACHINES", "machines")
    python = r"\\server\new é\python.exe"
    options = ("--python", python, "--reports", "r", "--pdf", "--send", "PACS@pacs.invalid:104")
    assert ioncheck("scripts", "--out", tmp_path, *options).code == 0
    settings = settings_in(tmp_path)
    assert settings["ENGINE"][0] == python
    assert settings["MACHINE_OPTIONS"] == ["--machines", str(DEMO_MACHINES)]
    assert settings["REPORTS"] == str(DEMO_MACHINES.parent / "r")
    assert settings["CHECK_OPTIONS"][:2] == ["--pdf", "--send=PACS@pacs.invalid:104"]
    assert r'{"\\\\server\\new \u00e9\\python.exe", ' in (tmp_path / "IonCheck.cs").read_text(
        "ascii"
    )


@pytest.mark.parametrize("option", ["--machines=missing", "--machine=missing", "--timeout-s=0"])
def test_a_wrong_setting_writes_no_script(option, tmp_path):
    assert ioncheck("scripts", "--out", tmp_path, option).code == 2
    assert not list(tmp_path.iterdir())
