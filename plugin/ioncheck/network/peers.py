"""Who is talked to, and how securely."""

import re
import ssl
from pathlib import Path
from typing import Any

from msgspec import Struct

from ioncheck.errors import IoncheckError

TIMEOUT_S = 30
_ADDRESS = re.compile(
    r"(?P<title>.+)@(?:\[(?P<ipv6>[^]]+)]|(?P<host>[\w.-]+)):(?P<port>[0-9]{1,5})"
)


def ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip(" ")):
        raise IoncheckError(
            f"{title!r} is not an AE title: 1 to 16 ASCII characters, without a backslash."
        )
    return title


class _Listening(ssl.SSLContext):
    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        """Shake hands in the connection's own thread, or one silent caller blocks all others."""
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **options)


class Tls(Struct, frozen=True):
    """PEM files. With an authority, the other side must show a certificate from it."""

    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None

    def for_listening(self) -> ssl.SSLContext:
        if self.certificate is None:
            raise IoncheckError("To listen with TLS, give a certificate with --tls-cert.")
        return self._loaded(_Listening(ssl.PROTOCOL_TLS_SERVER))

    def for_calling(self) -> ssl.SSLContext:
        if self.authority is None:
            raise IoncheckError("To send with TLS, give the archive's authority with --send-ca.")
        return self._loaded(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def _loaded(self, context: ssl.SSLContext) -> ssl.SSLContext:
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        path = self.authority
        try:
            if self.authority:
                context.load_verify_locations(self.authority)
                context.verify_mode = ssl.CERT_REQUIRED
            if path := self.certificate or self.key:
                # Without a password to try, OpenSSL would wait for one at the terminal.
                context.load_cert_chain(path, self.key, password="")
        except OSError as error:
            raise IoncheckError(
                f"{path}: cannot be used for TLS ({error.strerror}). Certificates and keys must "
                "be PEM files, the key without a password."
            ) from error
        return context


class Archive(Struct, frozen=True):
    """Where reports are sent."""

    title: str
    host: str
    port: int
    calling_title: str
    tls: Tls | None = None

    @classmethod
    def parse(
        cls, address: str, calling_title: str = "IONCHECK", tls: Tls | None = None
    ) -> Archive:
        """From an address such as PACS@pacs.example.org:104."""
        parts = _ADDRESS.fullmatch(address)
        if parts is None or not 0 < int(parts["port"]) < 2**16:
            raise IoncheckError(f"{address}: give the archive as AE@HOST:PORT.")
        if tls:
            tls.for_calling()  # so that a wrong file is reported before any work
        host = parts["ipv6"] or parts["host"]
        return cls(ae_title(parts["title"]), host, int(parts["port"]), ae_title(calling_title), tls)

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"
