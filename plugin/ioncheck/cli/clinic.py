"""`ioncheck scripts` and `ioncheck serve`."""

from __future__ import annotations

import contextlib
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ioncheck.cli.shared import MachineOption, MachinesOption, new_app
from ioncheck.errors import IoncheckError

if TYPE_CHECKING:
    from ioncheck.network import Archive

AE_TITLE = "IONCHECK"


def _file_option(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=help)
    return option


PdfOption = Annotated[
    bool, typer.Option("--pdf", help="Also write each report as PDF and DICOM Encapsulated PDF.")
]
AeTitleOption = Annotated[str, typer.Option(metavar="AE", help="ioncheck's own AE title.")]
SendOption = Annotated[
    str | None, typer.Option(metavar="AE@HOST:PORT", help="Send the DICOM reports to this archive.")
]
SendCaOption = Annotated[
    Path | None, _file_option("Send over TLS, to an archive that this authority certified.")
]
SendCertOption = Annotated[Path | None, _file_option("A certificate to show to the archive.")]
KeyOption = Annotated[Path | None, _file_option("Its key, if in a file of its own.")]

app = new_app()


def archive_of(
    address: str | None, ae_title: str, ca: Path | None, cert: Path | None, key: Path | None
) -> Archive | None:
    if address is None:
        if ca or cert or key:
            raise IoncheckError("--send-ca, --send-cert and --send-key need --send.")
        return None
    from ioncheck.network import Archive, Tls

    return Archive.parse(address, ae_title, Tls(cert, key, ca) if ca or cert or key else None)


def stop_cleanly_when_terminated(exit_status: int = 128 + signal.SIGTERM) -> None:
    """Treat a service manager's stop like Ctrl+C, which leaves no file half written."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(exit_status))


@app.command()
def scripts(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the two scripts go.")],
    machines: MachinesOption = None,
    machine: MachineOption = None,
    reports: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For reports. Default: each user's ioncheck-reports."),
    ] = None,
    python: Annotated[
        Path | None, _file_option("The engine's Python, as workstations see it. Default: this one.")
    ] = None,
    timeout_s: Annotated[int, typer.Option(metavar="T", help="How long a script waits.")] = 120,
    pdf: PdfOption = False,
    send: SendOption = None,
    ae_title: AeTitleOption = AE_TITLE,
    send_ca: SendCaOption = None,
    send_cert: SendCertOption = None,
    send_key: KeyOption = None,
) -> None:
    """Write the RayStation and Eclipse scripts for this site."""
    from ioncheck.launchers import write_scripts
    from ioncheck.report.console import say

    options = ["--pdf"] * pdf
    if archive_of(send, ae_title, send_ca, send_cert, send_key):
        files = {"ca": send_ca, "cert": send_cert, "key": send_key}
        options += [f"--send={send}", f"--ae-title={ae_title}"]
        options += [f"--send-{name}={path.absolute()}" for name, path in files.items() if path]
    for path in write_scripts(
        out,
        machines=machines,
        machine=machine,
        reports=reports,
        python=python,
        timeout_s=timeout_s,
        check_options=options,
    ):
        say(f"Wrote {path}")


@app.command()
def serve(
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="AE", help="A calling AE title to accept. Repeat for each."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where plans, reports and the queue are kept.")
    ] = Path("ioncheck-receiver"),
    machines: MachinesOption = None,
    machine: MachineOption = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0: any.")] = 11112,
    ae_title: AeTitleOption = AE_TITLE,
    tls_cert: Annotated[Path | None, _file_option("Listen with TLS, and this certificate.")] = None,
    tls_key: KeyOption = None,
    tls_ca: Annotated[
        Path | None, _file_option("Accept only callers that this authority certified.")
    ] = None,
    pdf: PdfOption = False,
    send: SendOption = None,
    send_ca: SendCaOption = None,
    send_cert: SendCertOption = None,
    send_key: KeyOption = None,
) -> None:
    """Receive plans over DICOM, check them, and send the reports on."""
    import logging

    from ioncheck.network import Receiver, Tls

    receiver = Receiver(
        folder=out,
        allow=allow or (),
        title=ae_title,
        host=host,
        port=port,
        tls=Tls(tls_cert, tls_key, tls_ca) if tls_cert or tls_key or tls_ca else None,
        archive=archive_of(send, ae_title, send_ca, send_cert, send_key),
        machines=machines,
        machine=machine,
        pdf=pdf,
    )
    # Only ioncheck's own lines: the libraries' logs and warnings quote patients' data.
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger("ioncheck").addHandler(handler)
    logging.getLogger("ioncheck").setLevel(logging.INFO)
    logging.captureWarnings(True)
    stop_cleanly_when_terminated(exit_status=0)
    with contextlib.suppress(KeyboardInterrupt), receiver.listening():
        while True:
            time.sleep(3600)
