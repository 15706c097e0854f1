"""C-STORE of reports to an archive."""

import socket
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydicom import dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.status import code_to_category

from ioncheck.check import PlanResult
from ioncheck.errors import IoncheckError
from ioncheck.network.peers import TIMEOUT_S, Archive
from ioncheck.plan.dataset import reading

TRANSFER_SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


def send_reports(plans: Iterable[PlanResult], archive: Archive) -> list[str]:
    """Send each plan's SR, and its Encapsulated PDF if it has one. Returns what went wrong."""
    paths = list(dict.fromkeys(path for plan in plans for path in dicom_reports(plan)))
    return _unsent(paths, archive)


def send_after(
    plans: Iterable[PlanResult], archive: Archive, errors: list[str]
) -> Iterator[PlanResult]:
    """Pass the results on, then send their reports and add to `errors` what went wrong."""
    paths: dict[Path, None] = {}
    for plan in plans:
        paths.update(dict.fromkeys(dicom_reports(plan)))
        yield plan
    errors += _unsent(list(paths), archive)


def dicom_reports(plan: PlanResult) -> list[Path]:
    return [Path(path) for path in plan.reports if path.endswith(".dcm")]


def store(paths: Sequence[Path], archive: Archive) -> Iterator[tuple[Path, str | None]]:
    """Each file, with why it was not stored. Raises `IoncheckError` if the archive is down."""
    association = _associate(archive)
    try:
        for path in paths:
            if not association.is_established:
                association = _associate(archive)
            try:
                _store_one(association, path, archive)
            except IoncheckError as error:
                yield path, str(error)
            else:
                yield path, None
    finally:
        association.release()


def limit_silence(event: Event) -> None:
    """For a new connection: pynetdicom would wait for ever for the rest of a message."""
    if connection := connection_of(event.assoc):
        connection.settimeout(TIMEOUT_S)


def connection_of(association: Association) -> socket.socket | None:
    return association.dul.socket.socket if association.dul.socket else None


def _unsent(paths: list[Path], archive: Archive) -> list[str]:
    errors, tried = [], 0
    try:
        for _, error in store(paths, archive) if paths else ():
            errors += [error] if error else []
            tried += 1
    except IoncheckError as error:
        errors.append(f"{error} {len(paths) - tried} of {len(paths)} reports were not sent.")
    return errors


def _associate(archive: Archive) -> Association:
    entity = AE(archive.calling_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_S
    for sop_class in (uid.ComprehensiveSRStorage, uid.EncapsulatedPDFStorage):
        entity.add_requested_context(sop_class, [*TRANSFER_SYNTAXES])
    tls = (archive.tls.for_calling(), archive.host) if archive.tls else None
    try:
        association = entity.associate(
            archive.host,
            archive.port,
            ae_title=archive.title,
            tls_args=tls,
            evt_handlers=[(evt.EVT_CONN_OPEN, limit_silence)],
        )
    except (OSError, UnicodeError) as error:
        raise IoncheckError(f"{archive}: the host cannot be found.") from error
    if association.is_established:
        return association
    if association.is_rejected:
        raise IoncheckError(f"{archive} rejected {archive.calling_title}. Check both AE titles.")
    if association.rejected_contexts:
        raise IoncheckError(f"{archive} takes neither SR nor Encapsulated PDF.")
    raise IoncheckError(f"{archive} does not answer{', or TLS with it failed' * bool(tls)}.")


def _store_one(association: Association, path: Path, archive: Archive) -> None:
    with reading(path):
        report = dcmread(path)
        sop_class = report.SOPClassUID
    if sop_class not in (context.abstract_syntax for context in association.accepted_contexts):
        raise IoncheckError(f"{path}: {archive} does not take {sop_class.name}.")
    try:
        with warnings.catch_warnings(action="ignore"):  # they may quote the patient's name
            status = association.send_c_store(report).get("Status")
    except RuntimeError:  # the association ended a moment ago
        status = None
    if status is None:
        raise IoncheckError(f"{path}: {archive} broke off before it confirmed the report.")
    if code_to_category(status) not in ("Success", "Warning"):
        raise IoncheckError(f"{path}: {archive} refused it with status {status:04X}.")
