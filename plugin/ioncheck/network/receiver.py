"""A DICOM storage node that checks the plans sent to it. docs/batch.md states its conformance."""

import contextlib
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from pydicom import Dataset
from pynetdicom import AE, evt
from pynetdicom.events import Event

from ioncheck.batch.checker import Checker
from ioncheck.check import Job
from ioncheck.errors import IoncheckError
from ioncheck.files import sha256
from ioncheck.limits import MAX_DICOM_BYTES
from ioncheck.machine import Machines
from ioncheck.machine.registry import PathArgument
from ioncheck.network.archive import (
    TRANSFER_SYNTAXES,
    connection_of,
    dicom_reports,
    limit_silence,
    store,
)
from ioncheck.network.peers import TIMEOUT_S, Archive, Tls, ae_title
from ioncheck.network.spool import Record, Spool, Unusable, companions_of
from ioncheck.plan.headers import Holds
from ioncheck.report.check.files import explain
from ioncheck.report.text import printable

VERIFICATION = "1.2.840.10008.1.1"
STORED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
# Waiting for a pause lets a plan's doses come before its first report goes out.
PAUSE_S, MAX_PAUSE_WAIT_S = 1.0, 30.0
FIRST_RETRY_S, LAST_RETRY_S = 1.0, 60.0

log = logging.getLogger("ioncheck.receiver")


class Receiver(Struct, frozen=True, kw_only=True):
    """What `ioncheck serve` runs."""

    folder: PathArgument
    allow: Sequence[str]  # calling AE titles
    title: str = "IONCHECK"
    host: str = "127.0.0.1"
    port: int = 11112  # 0 for any free one
    tls: Tls | None = None
    archive: Archive | None = None
    machines: PathArgument | None = None
    machine: PathArgument | None = None
    pdf: bool = False

    @contextlib.contextmanager
    def listening(self) -> Iterator[int]:
        """Receive, check and send for as long as the block runs. Gives the port."""
        if not self.allow or isinstance(self.allow, str):
            raise IoncheckError("List each AE title that may send plans, with --allow.")
        Machines.load(self.machines, self.machine)  # so that a wrong folder is reported at once
        entity = AE(ae_title(self.title))
        entity.require_calling_aet = [ae_title(title) for title in self.allow]
        entity.require_called_aet = True
        entity.acse_timeout = entity.dimse_timeout = TIMEOUT_S
        for sop_class in (VERIFICATION, Holds.PLAN.value, Holds.DOSE.value):
            entity.add_supported_context(sop_class, [*TRANSFER_SYNTAXES])
        context = self.tls.for_listening() if self.tls else None
        work = _Work(self, Spool(Path(self.folder)))
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, limit_silence),
            (evt.EVT_C_STORE, work.on_store),
            (evt.EVT_REJECTED, _on_rejected),
        ]
        try:
            server = entity.start_server(
                (self.host, self.port), block=False, ssl_context=context, evt_handlers=handlers
            )
        except (OSError, UnicodeError) as error:
            raise IoncheckError(f"Cannot listen on {self.host}:{self.port}: {error}.") from error
        assert server is not None  # as it does not block
        port = int(server.server_address[1])
        log.info("%s listens on %s:%d%s.", self.title, self.host, port, " with TLS" * bool(context))
        with work.running():
            try:
                yield port
            finally:
                server.shutdown()
                _hang_up(entity)


class _Work:
    """Checking and sending have a thread each, so that a dead archive delays no check."""

    def __init__(self, settings: Receiver, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self._stopping, self._arrived, self._queued = (threading.Event() for _ in range(3))
        self._last_arrival_s = -PAUSE_S

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        steps = ((self._check_due, self._arrived), (self._send_queued, self._queued))
        threads = [threading.Thread(target=self._repeat, args=step, daemon=True) for step in steps]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            for event in (self._stopping, self._arrived, self._queued):
                event.set()
            for thread in threads:
                thread.join()

    def on_store(self, event: Event) -> Dataset:
        caller, reply = event.assoc.requestor.ae_title, Dataset()
        try:
            if len(content := event.encoded_dataset()) > MAX_DICOM_BYTES:
                raise Unusable(f"larger than the limit of {MAX_DICOM_BYTES // 2**20} MB.")
            header = self._spool.accept(content)
        except (IoncheckError, OSError) as error:
            log.error("Refused an object from %s: %s", caller, printable(str(error)))
            if isinstance(error, Unusable):
                reply.Status, reply.ErrorComment = (
                    CANNOT_UNDERSTAND,
                    "Unusable. See ioncheck's log.",
                )
            else:
                reply.Status, reply.ErrorComment = OUT_OF_RESOURCES, "It could not be stored."
            return reply
        log.info("Stored %s %s from %s.", header.holds.name.lower(), printable(header.uid), caller)
        self._last_arrival_s = time.monotonic()
        self._arrived.set()
        reply.Status = STORED
        return reply

    def _repeat(self, step: Callable[[], bool], wake: threading.Event) -> None:
        """Run the step whenever woken, and ever less often for as long as it fails."""
        retry_s = FIRST_RETRY_S
        while True:
            wake.clear()
            if self._stopping.is_set():
                return
            try:
                finished = step()
            except Exception as error:  # what was acknowledged must still be finished later
                why = error if isinstance(error, OSError) else explain(error, self._spool.inbox)
                log.error("%s Trying again in %g s.", printable(str(why)), retry_s)
                finished = False
            wake.wait(None if finished else retry_s)
            retry_s = FIRST_RETRY_S if finished else min(2 * retry_s, LAST_RETRY_S)

    def _check_due(self) -> bool:
        latest_s = time.monotonic() + MAX_PAUSE_WAIT_S
        while (wait_s := min(self._last_arrival_s + PAUSE_S, latest_s) - time.monotonic()) > 0:
            time.sleep(wait_s)
        finished = [self._check(job) for job in self._spool.due() if not self._stopping.is_set()]
        return all(finished)

    def _check(self, job: Job) -> bool:
        settings, spool = self._settings, self._spool
        # Loaded afresh, so that an edit of machine.toml needs no restart.
        machines = Machines.load(settings.machines, settings.machine)
        result = Checker(machines, out=spool.reports, pdf=settings.pdf).check(job)
        result_sha256 = sha256(msgspec.json.encode(result))
        if settings.archive and result_sha256 != spool.record(job).result_sha256:
            for report in dicom_reports(result):
                spool.queue(report)
            self._queued.set()
        spool.remember(job, Record(None if result.error else companions_of(job), result_sha256))
        if result.beams:
            covers = " / ".join(dict.fromkeys(beam.covers for beam in result.beams))
            log.info("Checked %s: %s (%s).", job.path.stem, result.status, printable(covers))
        if result.error:
            log.error("%s It will be checked again.", printable(result.error))
        return result.error is None

    def _send_queued(self) -> bool:
        archive, finished = self._settings.archive, True
        if archive and (queued := self._spool.queued()):
            for path, error in store(queued, archive):
                if error:
                    log.error("%s It will be sent again.", printable(error))
                    finished = False
                else:
                    path.unlink()
                    log.info("Sent %s to %s.", path.name, archive)
                if self._stopping.is_set():
                    break
        return finished


def _hang_up(entity: AE) -> None:
    """`AE.shutdown` would wait for a stalled caller, and fail on one that has not yet spoken."""
    for association in entity.active_associations:
        if connection := connection_of(association):
            with contextlib.suppress(OSError):  # it has just ended by itself
                connection.shutdown(socket.SHUT_RDWR)


def _on_rejected(event: Event) -> None:
    request = event.assoc.requestor.primitive
    titles = (getattr(request, f"{who}_ae_title", "") for who in ("calling", "called"))
    log.warning("Rejected %r calling %r from %s.", *titles, event.assoc.requestor.address)
