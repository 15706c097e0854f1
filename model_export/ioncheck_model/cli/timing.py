"""`ioncheck-model timing` and `explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ioncheck.cli.shared import JsonOption, OutOption, new_app, print_json
from ioncheck.report.console import say, show_table
from ioncheck_model.cli.shared import (
    ColumnsOption,
    FolderArgument,
    FolderOption,
    NameOption,
    SeedOption,
    SimulatedOption,
    say_commissioned,
)

if TYPE_CHECKING:
    from ioncheck_model.timing.validate import TimingValidation

SHOWN_FEATURES = 10

app = new_app()


@app.command()
def timing(
    logs: Annotated[Path, typer.Argument(help="A folder of logs or treatment records.")],
    name: NameOption,
    out: FolderOption,
    plans: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The logs' plans, to calibrate with.")
    ] = None,
    columns: ColumnsOption = None,
    recipe: Annotated[
        Literal["default", "paper"], typer.Option(help="The paper's is slow and large.")
    ] = "default",
    search: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="With the paper's recipe, try N random settings."),
    ] = 0,
    simulated: SimulatedOption = False,
    seed: SeedOption = 0,
) -> None:
    """Commission a delivery-time model from machine logs."""
    from ioncheck_model.timing.commission import commission_timing

    done = commission_timing(
        logs,
        name=name,
        out=out,
        plans=plans,
        columns=columns,
        recipe=recipe,
        search=search,
        simulated=simulated,
        seed=seed,
    )
    for note in (*(entry.describe() for entry in done.left_out), *done.unpaired):
        say("Left out: ", note, stderr=True)
    say_commissioned(out, "timing", done.card, done.previous)


@app.command()
def explain(
    machine: FolderArgument,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Explain a beam of this plan.")
    ] = None,
    beam: Annotated[int | None, typer.Option(metavar="N", help="The beam's number.")] = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Show which features a timing model's predictions rest on, by TreeSHAP."""
    from ioncheck_model.timing.explain import explain_timing, page_path

    found = explain_timing(machine, plan=plan, beam=beam, out=out)
    if json:
        print_json(found)
    else:
        say(f"{found.provenance.machine}, {found.subject}.")
        say(f"Mean |SHAP| in {found.unit}, over {found.trees} trees:")
        show_table(
            ("Group", "All pulses", *found.by_band),
            [
                (group, *(f"{v:.2f}" for v in (mean, *(b[group] for b in found.by_band.values()))))
                for group, mean in found.by_group.items()
            ],
        )
        say()
        leading = list(found.by_feature.items())[:SHOWN_FEATURES]
        show_table(("Feature", "All pulses"), [(name, f"{mean:.2f}") for name, mean in leading])
        for reason in found.reasons:
            say(reason)
    if out:
        say(f"Wrote {page_path(out)}", stderr=True)


def show_validation(result: TimingValidation) -> None:
    cases = {f"Fraction {number}": found for number, found in result.by_fraction.items()}
    cases["All, sequence known"] = result.known_sequence
    if result.plan_only:
        cases["All, plan alone"] = result.plan_only
    show_table(
        ("", "Logs", "Bias %", "Mean error %", "Inside interval %"),
        [
            (
                case,
                str(found.logs),
                f"{found.bias_percent:+z.2f}",
                f"{found.mae_percent:.2f}",
                f"{found.coverage_percent:.0f}",
            )
            for case, found in cases.items()
        ],
    )
    if result.drift_percent is not None:
        say(f"Drift from the earlier fractions to the later: {result.drift_percent:+z.2f}%.")
    for note in result.left_out:
        say("Left out: ", note, stderr=True)
    for reason in result.reasons:
        say(reason)
    say("Passed. " if result.passed else "Failed. ", result.summary, style="bold")
