import json
import socket
import subprocess
import time
import urllib.request

import pytest

from helpers import installed


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.03)
    return value


class Orthanc:
    """Debian's archive, started by the test. Until then, its ports are held and refuse callers."""

    def __init__(self, folder, **settings):
        self._held = [socket.socket(), socket.socket()]
        for held in self._held:
            held.bind(("127.0.0.1", 0))
        self.port, self._http_port = (held.getsockname()[1] for held in self._held)
        self.address, self._process = f"ARCHIVE@127.0.0.1:{self.port}", None
        folder.mkdir()
        self._settings = folder / "orthanc.json"
        settings |= {
            "StorageDirectory": str(folder),
            "IndexDirectory": str(folder),
            "DicomAet": "ARCHIVE",
            "DicomCheckCalledAet": True,
            "DicomPort": self.port,
            "HttpPort": self._http_port,
            "RemoteAccessAllowed": False,
        }
        self._settings.write_text(json.dumps(settings))

    def start(self):
        for held in self._held:
            held.close()
        self._process = subprocess.Popen(
            [installed("Orthanc"), self._settings], stderr=subprocess.PIPE
        )
        assert any(b"Orthanc has started" in line for line in self._process.stderr)

    def stop(self):
        for held in self._held:
            held.close()
        if self._process:
            self._process.kill()
            self._process.communicate()

    def instances(self):
        """The files that it holds."""
        return [self._get(f"instances/{name}/file") for name in json.loads(self._get("instances"))]

    def _get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self._http_port}/{path}") as response:
            return response.read()


@pytest.fixture
def orthanc(tmp_path):
    archive = Orthanc(tmp_path / "orthanc")
    yield archive
    archive.stop()


@pytest.fixture
def until():
    return wait_until


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """Self-signed, so each is its own authority: name to certificate and key."""
    folder, made = tmp_path_factory.mktemp("tls"), {}
    for name in ("server", "client", "stranger"):
        made[name] = certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
        request = [
            installed("openssl"),
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-days",
            "2",
        ]
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*request, *names, "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
    return made
