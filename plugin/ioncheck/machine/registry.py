"""Which machine a beam is checked on."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from msgspec import Struct

from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.files import exists, sha256
from ioncheck.machine.folder import Machine, load_machine
from ioncheck.machine.settings import SETTINGS_FILE

DEMO = Path(__file__).parents[1] / "demo"
DEMO_MACHINES = DEMO / "machines"
DEMO_PLANS = DEMO / "plans"
MACHINES_VARIABLE = "IONCHECK_MACHINES"

PathArgument = str | os.PathLike[str]


def as_paths(given: PathArgument | Iterable[PathArgument]) -> list[Path]:
    """One path or several. A string is one, though it can be iterated."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


class Machines(Struct, frozen=True):
    """The site's machines and the bundled ones, or the one machine chosen for every beam."""

    found: tuple[Machine, ...]
    chosen: Machine | None = None

    @classmethod
    def load(
        cls, machines: PathArgument | None = None, machine: PathArgument | None = None
    ) -> Self:
        """`machines` is a folder of machine folders; `machine` is one folder, or a name."""
        if machine is not None and exists(Path(machine) / SETTINGS_FILE):
            chosen = load_machine(Path(machine))
            return cls((chosen,), chosen)
        site = machines or os.environ.get(MACHINES_VARIABLE)
        found = (*(_machines_in(Path(site)) if site else ()), *_machines_in(DEMO_MACHINES))
        if machine is None:
            return cls(found)
        if (named := cls(found).named(os.fspath(machine))) is None:
            raise IoncheckError(
                f"{os.fspath(machine)}: neither a folder with a {SETTINGS_FILE} nor the name of a "
                f"machine ({', '.join(known.name for known in found)})."
            )
        return cls(found, named)

    def named(self, name: str) -> Machine | None:
        matches = [machine for machine in self.found if machine.settings.answers_to(name)]
        # A site's copy of a bundled machine takes its place.
        own = [machine for machine in matches if machine.folder.parent != DEMO_MACHINES]
        if len(own) > 1:
            raise NotCheckable(
                f"{own[0].folder} and {own[1].folder} both answer to {name}. Keep only one."
            )
        return matches[0] if matches else None

    def for_beam(self, machine_name: str) -> tuple[Machine, bool]:
        """The machine for a beam, and whether using it is a what-if."""
        if self.chosen is not None:
            return self.chosen, not self.chosen.settings.answers_to(machine_name)
        if (machine := self.named(machine_name)) is None:
            unknown = (
                f"Machine {machine_name} is unknown" if machine_name else "No machine is named"
            )
            raise NotCheckable(
                f"{unknown}. Commission it with `ioncheck-model` and give its parent folder as "
                "--machines, or ask for a what-if with --machine demo-s250i."
            )
        return machine, False


def is_demo_plan(plan_sha256: str) -> bool:
    return any(sha256(path.read_bytes()) == plan_sha256 for path in DEMO_PLANS.glob("*.dcm"))


def _machines_in(parent: Path) -> list[Machine]:
    if exists(parent / SETTINGS_FILE):
        return [load_machine(parent)]
    if not parent.is_dir():
        raise IoncheckError(f"{parent}: no such folder of machines.")
    return [load_machine(path.parent) for path in sorted(parent.glob(f"*/{SETTINGS_FILE}"))]
