"""`ioncheck interplay`, `split-phases`, `sum-phases` and `dose-rate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ioncheck.cli.shared import (
    JsonOption,
    MachineOption,
    MachinesOption,
    OutOption,
    new_app,
    print_json,
)

app = new_app()

PlanArgument = Annotated[Path, typer.Argument(help="An RT Ion Plan.")]
Logs = Annotated[
    list[Path] | None,
    typer.Option(
        "--log", metavar="FILE", help="A beam's log, or its pulses without times. Repeat it."
    ),
]
Columns = Annotated[
    Path | None, typer.Option(metavar="MAP.toml", help="The site's own column names and units.")
]
BeamNumber = Annotated[int | None, typer.Option(metavar="N", help="Only this beam.")]
Group = Annotated[int | None, typer.Option(metavar="N", help="Default: the first.")]

Amplitude = Annotated[float | None, typer.Option(metavar="A", help="Peak to peak.")]
CosPower = Annotated[int, typer.Option(metavar="2N", help="Breathe as cos^2N; 2 is a sinusoid.")]
Trace = Annotated[
    Path | None, typer.Option(metavar="FILE.csv", help="Measured breathing: time_s, position_mm.")
]
Direction = Annotated[
    str,
    typer.Option(
        metavar="D",
        help="The way the target goes on inhaling: superior-inferior, posterior-anterior, "
        "right-left, their opposites, or x,y,z in DICOM patient coordinates.",
    ),
]

Structures = Annotated[Path | None, typer.Option(metavar="FILE", help="An RT Structure Set.")]
Target = Annotated[
    str | None, typer.Option(metavar="NAME", help="A structure. Default: the high-dose region.")
]
Isodose = Annotated[
    float, typer.Option(metavar="P", help="The high-dose region's edge, of the near-maximum dose.")
]
GridStep = Annotated[float, typer.Option(metavar="MM", help="The dose grid.")]
Depth = Annotated[
    float | None,
    typer.Option(metavar="MM", help="In water. Default: the Bragg peaks centre on the target."),
]
Shifter = Annotated[
    float | None,
    typer.Option(metavar="MM", help="Its water-equivalent thickness, where the plan has none."),
]


@app.command()
def interplay(
    plan: PlanArgument,
    machines: MachinesOption = None,
    machine: MachineOption = None,
    log: Logs = None,
    columns: Columns = None,
    beam: BeamNumber = None,
    fraction_group: Group = None,
    amplitude_mm: Amplitude = None,
    period_s: Annotated[
        list[float] | None, typer.Option(metavar="T", help="Repeat it. Default: 2, 4 and 5.")
    ] = None,
    cos_power: CosPower = 2,
    trace: Trace = None,
    direction: Direction = "superior-inferior",
    start_phases: Annotated[int, typer.Option(metavar="N", help="So many, evenly spaced.")] = 10,
    start_phase: Annotated[
        list[float] | None, typer.Option(metavar="P", help="Or this one, from 0 to 1. Repeat it.")
    ] = None,
    samples: Annotated[
        int, typer.Option(metavar="N", help="Draws of the uncertain order and times, a scenario.")
    ] = 3,
    fractions: Annotated[int | None, typer.Option(metavar="N", help="Default: the plan's.")] = None,
    d98_goal: Annotated[
        float | None, typer.Option(metavar="P", help="Find the least repainting that meets this.")
    ] = None,
    structures: Structures = None,
    target: Target = None,
    isodose_percent: Isodose = 90.0,
    grid_mm: GridStep = 2.0,
    isocentre_depth_mm: Depth = None,
    range_shifter_mm: Shifter = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Screen a moving target's coverage, in water."""
    from ioncheck.dose import Motion, Phantom, simulate_interplay
    from ioncheck.report.dose.files import write_dose_reports
    from ioncheck.report.dose.terminal import show_interplay, show_written

    result = simulate_interplay(
        plan,
        Motion(
            amplitude_mm=amplitude_mm,
            periods_s=period_s or (),
            cos_power=cos_power,
            trace=trace,
            direction=direction,
        ),
        Phantom(structures, target, isodose_percent, grid_mm, isocentre_depth_mm, range_shifter_mm),
        start_phases=start_phase or start_phases,
        samples=samples,
        fractions=fractions,
        d98_goal=d98_goal,
        machines=machines,
        machine=machine,
        logs=log or (),
        columns=columns,
        beam=beam,
        fraction_group=fraction_group,
    )
    (print_json if json else show_interplay)(result)
    show_written(write_dose_reports(result, out) if out else [])
    raise typer.Exit(result.exit_status)


@app.command()
def split_phases(
    plan: PlanArgument,
    phases: Annotated[int, typer.Option(metavar="N", help="The number of 4DCT phases.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the phase plans go.")],
    machines: MachinesOption = None,
    machine: MachineOption = None,
    log: Logs = None,
    columns: Columns = None,
    beam: BeamNumber = None,
    fraction_group: Group = None,
    period_s: Annotated[float | None, typer.Option(metavar="T", help="Or give a trace.")] = None,
    cos_power: CosPower = 2,
    trace: Trace = None,
    binning: Annotated[
        Literal["phase", "amplitude"], typer.Option(help="As the 4DCT was binned.")
    ] = "phase",
    start_phase: Annotated[
        float, typer.Option(metavar="P", help="Of every beam, from 0 (inhaled) to 1.")
    ] = 0.0,
    amplitude_mm: Annotated[
        float | None, typer.Option(metavar="A", help="Peak to peak, for the shifts in phases.csv.")
    ] = None,
    direction: Direction = "superior-inferior",
    json: JsonOption = False,
) -> None:
    """Write one RT Ion Plan for each breathing phase, not for treatment."""
    from ioncheck import dose
    from ioncheck.report.dose.files import write_dose_reports
    from ioncheck.report.dose.terminal import show_split, show_written

    result = dose.split_phases(
        plan,
        dose.Motion(
            amplitude_mm=amplitude_mm,
            periods_s=() if period_s is None else (period_s,),
            cos_power=cos_power,
            trace=trace,
            direction=direction,
        ),
        phases=phases,
        out=out,
        start_phase=start_phase,
        binning=binning,
        machines=machines,
        machine=machine,
        logs=log or (),
        columns=columns,
        beam=beam,
        fraction_group=fraction_group,
    )
    (print_json if json else show_split)(result)
    show_written(write_dose_reports(result, out) if result.phases else [])
    raise typer.Exit(result.exit_status)


@app.command()
def sum_phases(
    table: Annotated[Path, typer.Argument(help="phases.csv, with each phase's shift.")],
    out: Annotated[Path, typer.Option(metavar="FILE.dcm", help="The RT Dose to write.")],
    doses: Annotated[
        list[Path] | None, typer.Argument(help="RT Doses or folders, unless the table names them.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Sum the planning system's phase doses under rigid shifts."""
    from ioncheck import dose
    from ioncheck.report.dose.terminal import show_sum

    result = dose.sum_phases(table, doses or (), out=out)
    (print_json if json else show_sum)(result)
    raise typer.Exit(0 if result.status.passed else 1)


@app.command()
def dose_rate(
    plan: PlanArgument,
    machines: MachinesOption = None,
    machine: MachineOption = None,
    log: Logs = None,
    columns: Columns = None,
    beam: BeamNumber = None,
    fraction_group: Group = None,
    dose_gy: Annotated[
        float | None,
        typer.Option(metavar="D", help="The target's mean dose in one fraction of these beams."),
    ] = None,
    structures: Structures = None,
    target: Target = None,
    isodose_percent: Isodose = 90.0,
    grid_mm: GridStep = 2.0,
    isocentre_depth_mm: Depth = None,
    range_shifter_mm: Shifter = None,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Map each beam's mean, dose-averaged and percentile dose rate, in water."""
    from ioncheck.dose import Phantom, dose_rates
    from ioncheck.report.dose.files import write_dose_reports
    from ioncheck.report.dose.terminal import show_dose_rates, show_written

    rates = dose_rates(
        plan,
        Phantom(structures, target, isodose_percent, grid_mm, isocentre_depth_mm, range_shifter_mm),
        dose_gy=dose_gy,
        machines=machines,
        machine=machine,
        logs=log or (),
        columns=columns,
        beam=beam,
        fraction_group=fraction_group,
    )
    (print_json if json else show_dose_rates)(rates.result)
    show_written(write_dose_reports(rates, out) if out else [])
    raise typer.Exit(rates.result.exit_status)
