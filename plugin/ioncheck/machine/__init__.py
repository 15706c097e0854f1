"""Machine folders: a site's settings, its models, and who has released them."""

from ioncheck.machine.folder import Machine, load_machine
from ioncheck.machine.model import Card, Model, ModelKind, Provenance
from ioncheck.machine.registry import Machines
from ioncheck.machine.settings import Settings

__all__ = [
    "Card",
    "Machine",
    "Machines",
    "Model",
    "ModelKind",
    "Provenance",
    "Settings",
    "load_machine",
]
