"""The receiver's folder. All its state is here, so a restart carries on where a kill left off.

inbox/     plans and doses as they came, named by UID and hash
checked/   for each plan, what its last check saw and gave
outbox/    reports that the archive has not yet confirmed
reports/   as `ioncheck check --out` writes them
"""

import contextlib
import os
import secrets
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from ioncheck.check import Job
from ioncheck.check.discover import link
from ioncheck.errors import IoncheckError
from ioncheck.files import sha256, write_whole
from ioncheck.plan import read_plan
from ioncheck.plan.doses import read_dose_label
from ioncheck.plan.headers import Header, Holds, read_header
from ioncheck.report.check.evidence import evidence_of
from ioncheck.report.check.files import file_stem


class Unusable(IoncheckError):
    """No check of this object could ever succeed, so its sender must hear of it."""


class Record(Struct, frozen=True):
    companions: frozenset[str] | None = None  # None until a check has been completed
    result_sha256: str = ""  # of the result whose reports were last queued


class Spool:
    def __init__(self, folder: Path) -> None:
        self.inbox, self.outbox = folder / "inbox", folder / "outbox"
        self.reports, self._checked = folder / "reports", folder / "checked"
        self._headers: dict[Path, Header] = {}
        for part in (self.inbox, self.outbox, self.reports, self._checked):
            # Only the reports are meant for other accounts to read.
            part.mkdir(0o777 if part == self.reports else 0o700, parents=True, exist_ok=True)
            for left_by_a_kill in part.glob(".*.partial"):
                left_by_a_kill.unlink()
        _sync(folder)

    def accept(self, content: bytes) -> Header:
        """Once this returns, the object survives a power cut and its plans are due."""
        arriving = write_whole(self.inbox / f".{secrets.token_hex(8)}.partial", content)
        try:
            header = _usable(arriving)
            path = self.inbox / f"{file_stem(header.uid, sha256(content))}.dcm"
            self._record_path(path).unlink(missing_ok=True)  # sending again asks for a new check
            if not path.exists():
                arriving.replace(path)
        finally:
            arriving.unlink(missing_ok=True)
        _sync(self._checked)
        _sync(self.inbox)
        return header

    def due(self) -> list[Job]:
        """Plans not yet checked, and those whose verification plan or dose has come since."""
        paths = sorted(self.inbox.glob("*.dcm"))
        headers = list(filter(None, (self._headers.get(p) or read_header(p) for p in paths)))
        # A name holds its file's hash, so a header that could be read once stays true.
        self._headers = {header.path: header for header in headers if header.uid}
        return [
            job
            for job in link(headers)
            if (seen := self.record(job).companions) is None or not companions_of(job) <= seen
        ]

    def record(self, job: Job) -> Record:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._record_path(job.path).read_bytes(), type=Record)
        return Record()

    def remember(self, job: Job, record: Record) -> None:
        write_whole(self._record_path(job.path), msgspec.json.encode(record))

    def queue(self, report: Path) -> None:
        write_whole(self.outbox / f"{time.time_ns()}-{report.name}", report.read_bytes())
        _sync(self.outbox)

    def queued(self) -> list[Path]:
        """The oldest first."""
        return sorted(self.outbox.glob("*.dcm"))

    def _record_path(self, plan: Path) -> Path:
        return self._checked / f"{plan.stem}.json"


def companions_of(job: Job) -> frozenset[str]:
    return frozenset(header.path.name for header in job.companions)


def _usable(path: Path) -> Header:
    header = read_header(path)
    if header is None or header.holds not in (Holds.PLAN, Holds.DOSE):
        raise Unusable("neither an RT Ion Plan nor an RT Dose.")
    try:
        if header.holds is Holds.PLAN:
            evidence_of(read_plan(path))
        else:
            read_dose_label(path)
    except IoncheckError as error:
        raise Unusable(str(error).removeprefix(f"{path}: ")) from error
    return header


def _sync(folder: Path) -> None:
    """A new name is on disk only once its folder is. Windows cannot open a folder to flush it."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
