"""One commissioned model: its card, its ONNX files and its sign-off."""

import datetime
import functools
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct
from numpy.typing import NDArray

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.files import read_bytes, sha256
from ioncheck.machine.runtime import open_session
from ioncheck.machine.section import FORMAT_VERSION
from ioncheck.status import SIMULATED, Finding, review

ModelKind = Literal["timing", "output"]
MAX_MODEL_BYTES = 2**31  # protobuf's own limit


class ModelFile(Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\.onnx$")]
    sha256: str


class Card(Struct, frozen=True, kw_only=True):
    """What every model card holds. Commissioning writes it once; nothing changes it."""

    format: int = FORMAT_VERSION
    commissioned: datetime.date
    simulated: bool
    validated_on: str  # one sentence: the data and the headline error
    files: dict[str, ModelFile]  # by role
    libraries: dict[str, str]


class Release(Struct, frozen=True, kw_only=True):
    by: str
    on: datetime.date
    review_by: datetime.date
    settings_sha256: str


class Validation(Struct, frozen=True, kw_only=True):
    on: datetime.date
    passed: bool
    summary: str
    tested: tuple[str, ...] = ()  # the kinds of data that it had


class SignOff(Struct, frozen=True, kw_only=True):
    """What people have decided about the card with this hash."""

    format: int = FORMAT_VERSION
    card_sha256: str
    release: Release | None = None
    validations: tuple[Validation, ...] = ()


class Provenance(Struct, frozen=True, kw_only=True):
    """Which model and settings gave a number."""

    machine: str
    model: ModelKind
    simulated: bool
    validated_on: str
    model_sha256: dict[str, str]
    card_sha256: str
    settings_sha256: str
    release: str


class Model[C: Card](Struct, frozen=True, kw_only=True):
    folder: Path
    machine_name: str
    kind: ModelKind
    card: C
    sign_off: SignOff
    settings_sha256: str

    def run(self, role: str, inputs: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        if role not in self.card.files:
            raise NotCheckable(f"The {self.kind} card in {self.folder} lists no {role} model.")
        file = self.card.files[role]
        return list(_session(self.folder / file.name, file).run(None, inputs))

    def onnx(self, role: str) -> bytes:
        file = self.card.files[role]
        return _verified_bytes(self.folder / file.name, file)

    def verify_files(self) -> None:
        for role in self.card.files:
            self.onnx(role)

    def unreleased_because(self) -> str | None:
        release, validations = self.sign_off.release, self.sign_off.validations
        if validations and not validations[-1].passed:
            return f"it failed validation on {validations[-1].on}"
        if release is None:
            return "no physicist has signed it off"
        if release.settings_sha256 != self.settings_sha256:
            return "machine.toml has changed since its release"
        if release.review_by < datetime.date.today():
            return f"its review date, {release.review_by}, has passed"
        return None

    def findings(self, *, on_demo_plan: bool = False) -> list[Finding]:
        """Why no result of this model can be `ok`, if that is so."""
        subject = f"The {self.kind} model of {self.machine_name} is"
        if self.card.simulated:
            return [] if on_demo_plan else [review(f"{subject} {SIMULATED}.")]
        if because := self.unreleased_because():
            return [review(f"{subject} not released: {because}. See `ioncheck-model release`.")]
        return []

    def provenance(self) -> Provenance:
        release, because = self.sign_off.release, self.unreleased_because()
        return Provenance(
            machine=self.machine_name,
            model=self.kind,
            simulated=self.card.simulated,
            validated_on=self.card.validated_on,
            model_sha256={role: file.sha256 for role, file in self.card.files.items()},
            card_sha256=self.sign_off.card_sha256,
            settings_sha256=self.settings_sha256,
            release=f"released by {release.by} on {release.on}, for review by {release.review_by}"
            if release and not because
            else f"not released: {because}",
        )


@functools.lru_cache(maxsize=16)
def _session(path: Path, file: ModelFile) -> Any:
    return open_session(_verified_bytes(path, file))


def _verified_bytes(path: Path, file: ModelFile) -> bytes:
    advice = "Restore it, or commission the model again."
    try:
        content = read_bytes(path, MAX_MODEL_BYTES)
    except IoncheckError as error:
        raise NotCheckable(f"{error} {advice}") from error
    if sha256(content) != file.sha256:
        raise NotCheckable(f"{path} is not the file that its model card describes. {advice}")
    return content
