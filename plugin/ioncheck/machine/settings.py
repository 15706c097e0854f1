"""machine.toml: what a physicist edits."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from ioncheck.errors import IoncheckError
from ioncheck.files import decode_toml
from ioncheck.machine.beam_data import BeamData
from ioncheck.machine.output_settings import OutputSettings
from ioncheck.machine.room_settings import RoomSettings
from ioncheck.machine.section import FORMAT_VERSION, Section
from ioncheck.machine.sequencer_settings import ApertureMode, SequencerSettings, TimingSettings

SETTINGS_FILE = "machine.toml"
TEMPLATE = Path(__file__).parent / "template"

Name = Annotated[str, msgspec.Meta(pattern=r"\S")]


class Settings(Section, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    name: Name
    aliases: tuple[Name, ...] = ()
    timing: TimingSettings = TimingSettings()
    # Kept as written: only the keys that the site has set may override learned ones.
    sequencer: dict[str, Any] = msgspec.field(default_factory=dict)
    collimation_modes: dict[str, ApertureMode] = msgspec.field(default_factory=dict)
    output: OutputSettings = OutputSettings()
    room: RoomSettings = RoomSettings()
    beam_data: BeamData | None = None

    def answers_to(self, machine_name: str) -> bool:
        names = (self.name, *self.aliases)
        return machine_name.casefold().split() in (name.casefold().split() for name in names)


class _Versioned(msgspec.Struct):
    format: int = FORMAT_VERSION


def check_format(version: int, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise IoncheckError(
            f"{path}: format {version}, but this ioncheck reads format {FORMAT_VERSION}. "
            "Install a newer ioncheck."
        )


def decode_settings(content: bytes, path: Path) -> Settings:
    # The version comes first: a newer format's unknown keys are not the user's mistake.
    check_format(decode_toml(content, _Versioned, path).format, path)
    settings = decode_toml(content, Settings, path)
    try:
        msgspec.convert(settings.sequencer, SequencerSettings)
    except msgspec.ValidationError as error:
        raise IoncheckError(f"{path}: [sequencer]: {str(error).replace('`$.', '`')}") from error
    return settings


def settings_template(name: str) -> str:
    """A commented machine.toml for a new machine."""
    sections = (path.read_text("utf-8") for path in sorted(TEMPLATE.glob("*.toml")))
    return "\n".join(sections).replace('"MACHINE NAME"', msgspec.json.encode(name).decode(), 1)
