import errno
import os

import pytest

from ioncheck import IoncheckError
from ioncheck.files import whole_file, write_whole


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
