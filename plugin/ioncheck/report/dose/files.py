"""The report files of the dose commands."""

from pathlib import Path
from typing import Any

import numpy as np

from ioncheck.dose import DoseRates, InterplayResult, SplitResult
from ioncheck.files import whole_file, write_whole
from ioncheck.machine.registry import PathArgument
from ioncheck.report.check.files import file_stem
from ioncheck.report.dose import tables

_KINDS = {InterplayResult: "interplay", SplitResult: "phases", DoseRates: "dose-rate"}


def write_dose_reports(
    found: InterplayResult | SplitResult | DoseRates, out: PathArgument
) -> list[Path]:
    """The JSON and the page, and for dose rates each beam's maps as NumPy arrays."""
    from ioncheck.report.dose import plots
    from ioncheck.report.page import TEMPLATES, render_page

    result, maps = (found.result, found.maps) if isinstance(found, DoseRates) else (found, [])
    kind = _KINDS[type(found)]
    stem = Path(out) / f"{file_stem(result.uid, result.sha256)}-{kind}"
    page = render_page(
        TEMPLATES / f"{kind}.html",
        result=result,
        maps=maps,
        simulated=result.simulated,
        tables=tables,
        plots=plots,
    )
    written = [
        write_whole(Path(f"{stem}.json"), result.to_json()),
        write_whole(Path(f"{stem}.html"), page),
    ]
    for beam in maps:
        arrays: dict[str, Any] = {f"{name}_gy_per_s": rate for name, rate in beam.gy_per_s.items()}
        for axis, name in enumerate(("x_mm", "y_mm", "depth_mm")):
            arrays[name] = beam.grid.axis_mm(axis)
        note = f"{result.status}; {result.covers}"
        written.append(Path(f"{stem}-beam{beam.beam}.npz"))
        with whole_file(written[-1]) as file:
            np.savez_compressed(file, dose_gy=beam.dose_gy, note=note, **arrays)
    return written
