import errno
import os

import pytest

from ioncheck import IoncheckError
from ioncheck.files import whole_file, write_whole
from ioncheck.machine.registry import Machines
from ioncheck.plan.headers import walk

NOBODY = 65534


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    path = write_whole(tmp_path / "result.json", "old")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(IoncheckError, match=r"result\.json: cannot be written: No space left"):
        write_whole(path, "new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("result.json", "old")]


def test_an_interruption_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "result.json") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "look_up",
    [lambda path: list(walk([path])), Machines.load, lambda path: Machines.load(machine=path)],
    ids=["plans", "machines", "machine"],
)
def test_a_locked_path_is_not_called_missing(tmp_path, look_up):
    locked = tmp_path / "locked"
    locked.mkdir(mode=0)
    user = os.geteuid()
    os.seteuid(user or NOBODY)  # nothing is locked to root
    try:
        with pytest.raises(IoncheckError, match=r"inside.*: cannot be read: Permission denied"):
            look_up(locked / "inside")
    finally:
        os.seteuid(user)
        locked.chmod(0o700)
