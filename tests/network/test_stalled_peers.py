"""A peer that falls silent midway, as behind a broken link, holds nothing up for ever."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import save, small_plan
from ioncheck import check_plans
from ioncheck.network import Archive, Receiver, archive, send_reports

HALF_A_HEADER = b"\x01\x00\x00"

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")


def listening(folder):
    return Receiver(folder=folder, allow=["TPS"], port=0).listening()


@pytest.mark.parametrize("sent", [b"", HALF_A_HEADER])
def test_the_receiver_stops_with_a_caller_on_the_line(sent, tmp_path):
    with socket.socket() as caller:
        caller.settimeout(10)
        with listening(tmp_path) as port:
            caller.connect(("127.0.0.1", port))
            caller.sendall(sent)
            # Callers are taken in turn, so this answer shows that the first is on the line.
            with socket.create_connection(("127.0.0.1", port), timeout=10) as second:
                second.sendall(b"no PDU")
                assert second.recv(1) == b"\x07"  # A-ABORT
        assert caller.recv(1) == b""


def test_the_receiver_hangs_up_on_half_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "TIMEOUT_S", 0.2)
    with listening(tmp_path) as port, socket.create_connection(("127.0.0.1", port), 10) as caller:
        caller.sendall(HALF_A_HEADER)
        assert caller.recv(1) == b""


def test_half_an_answer_from_the_archive_is_none(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "TIMEOUT_S", 0.5)
    plans = check_plans(save(small_plan(), tmp_path / "plan.dcm"), out=tmp_path).plans
    with ThreadPoolExecutor() as thread, socket.create_server(("127.0.0.1", 0)) as server:
        address = Archive.parse(f"ARCHIVE@127.0.0.1:{server.getsockname()[1]}")
        errors = thread.submit(send_reports, plans, address)
        with server.accept()[0] as line:
            line.recv(1)
            line.sendall(HALF_A_HEADER)
            assert "does not answer" in errors.result(timeout=10)[0]
