"""`ioncheck machines`."""

from typing import get_args

from ioncheck.cli.shared import JsonOption, MachinesOption, new_app, print_json
from ioncheck.errors import NotCheckable
from ioncheck.machine import Card, Machine, Machines, ModelKind, Provenance
from ioncheck.status import SIMULATED

app = new_app()


@app.command()
def machines(machines: MachinesOption = None, json: JsonOption = False) -> None:
    """List the machines found, and what each was validated on."""
    from ioncheck.report.console import say

    found = [(machine, *_models(machine)) for machine in Machines.load(machines).found]
    if json:
        listed = [
            {
                "name": machine.name,
                "aliases": machine.settings.aliases,
                "folder": str(machine.folder),
                "models": models,
                "errors": errors,
            }
            for machine, models, errors in found
        ]
        print_json({"machines": listed})
        return
    for machine, models, errors in found:
        say(", ".join((machine.name, *machine.settings.aliases)), style="bold")
        say(f"  {machine.folder}", style="dim")
        for model in models:
            say(f"  {model.model}: {SIMULATED if model.simulated else model.release}")
            say(f"    {model.validated_on}")
        for error in errors or ([] if models else ["No model yet."]):
            say(f"  {error}", style="red")


def _models(machine: Machine) -> tuple[list[Provenance], list[str]]:
    models, errors = [], []
    for kind in filter(machine.has, get_args(ModelKind)):
        try:
            model = machine.model(kind, Card)
            model.verify_files()
            models.append(model.provenance())
        except NotCheckable as error:
            errors.append(str(error))
    return models, errors
