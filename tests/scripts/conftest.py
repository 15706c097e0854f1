import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from helpers import ioncheck
from ioncheck.machine.registry import DEMO_MACHINES


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A site whose every path has spaces and accents, and whose browser only takes note."""
    root = tmp_path / "Hôpital d'été; $(x) & %y% \N{ROCKET}"
    scratch, reports, programs = (root / name for name in ("temp é", "comptes rendus", "bin"))
    scratch.mkdir(parents=True)
    programs.mkdir()
    shutil.copytree(DEMO_MACHINES, root / "machines")
    (root / "env").symlink_to(sys.prefix)

    def program(name, body):
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
        return programs / name

    browser = tmp_path / "browser"
    browser.symlink_to(program("browser", f'printf %s "$1" > {tmp_path}/opened'))
    monkeypatch.setenv("BROWSER", str(browser))
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.delenv("DISPLAY", raising=False)

    engine = root / "env" / Path(sys.executable).relative_to(sys.prefix)

    def scripts(*options, python=engine):
        places = ("--out", root, "--machines", root / "machines", "--reports", reports)
        assert ioncheck("scripts", *places, "--python", python, *options).code == 0

    yield SimpleNamespace(
        root=root, reports=reports, scripts=scripts, program=program, opened=tmp_path / "opened"
    )
    assert not list(scratch.glob("ioncheck*")), "an export was left behind"
