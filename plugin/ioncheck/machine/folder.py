"""The files of a machine folder."""

from pathlib import Path

import msgspec

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.files import read_bytes, sha256
from ioncheck.limits import MAX_SETTINGS_BYTES
from ioncheck.machine.model import Card, Model, ModelKind, SignOff
from ioncheck.machine.settings import SETTINGS_FILE, Settings, check_format, decode_settings

MAX_CARD_BYTES = 32 * 2**20


def card_path(folder: Path, kind: ModelKind) -> Path:
    return folder / f"{kind}-card.json"


def sign_off_path(folder: Path, kind: ModelKind) -> Path:
    return folder / f"{kind}-signoff.json"


class Machine(msgspec.Struct, frozen=True):
    folder: Path
    settings: Settings
    settings_sha256: str

    @property
    def name(self) -> str:
        return self.settings.name

    def has(self, kind: ModelKind) -> bool:
        return card_path(self.folder, kind).exists()

    def model[C: Card](self, kind: ModelKind, card_type: type[C]) -> Model[C]:
        """Read afresh on each call, so that a withdrawn release takes effect at once."""
        if not self.has(kind):
            raise NotCheckable(
                f"Machine {self.name} has no {kind} model. "
                f"Commission one with `ioncheck-model {kind}`."
            )
        card, card_sha256 = _read_json(card_path(self.folder, kind), card_type)
        sign_off = SignOff(card_sha256=card_sha256)
        if (path := sign_off_path(self.folder, kind)).exists():
            stored, _ = _read_json(path, SignOff)
            # A sign-off for another card belongs to an earlier model, or the card was edited.
            sign_off = stored if stored.card_sha256 == card_sha256 else sign_off
        return Model(
            folder=self.folder,
            machine_name=self.name,
            kind=kind,
            card=card,
            sign_off=sign_off,
            settings_sha256=self.settings_sha256,
        )


def load_machine(folder: Path) -> Machine:
    path = folder / SETTINGS_FILE
    content = read_bytes(path, MAX_SETTINGS_BYTES)
    return Machine(folder, decode_settings(content, path), sha256(content))


class _Versioned(msgspec.Struct):
    format: int


def _read_json[T](path: Path, kind: type[T]) -> tuple[T, str]:
    try:
        content = read_bytes(path, MAX_CARD_BYTES)
        check_format(msgspec.json.decode(content, type=_Versioned).format, path)
        return msgspec.json.decode(content, type=kind), sha256(content)
    except IoncheckError as error:
        raise NotCheckable(str(error)) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise NotCheckable(f"{path} is damaged: {error}. Restore it.") from error
