"""Dose-rate maps and histograms, beam by beam: the time between beams is not known."""

from typing import Any, Literal, Unpack

import numpy as np
from msgspec import Struct
from pydicom import Dataset

from ioncheck.arrays import Floats, Floats32
from ioncheck.dose.bounds import require_within
from ioncheck.dose.dvh import dvh
from ioncheck.dose.pencils import Grid, Pencils
from ioncheck.dose.phantom import Phantom, PlacedBeam, Scene, in_water, interpolation
from ioncheck.dose.rates import PlaneRates, PulseTrain
from ioncheck.dose.results import DoseRateResult, RateHistogram
from ioncheck.dose.session import Inputs, Session, TimedBeam, open_session
from ioncheck.errors import NotCheckable
from ioncheck.machine.registry import PathArgument
from ioncheck.plan.elements import decimal
from ioncheck.status import review
from ioncheck.timing import Cause, estimate_pulses

IRRADIATED = 0.1  # of a beam's maximum dose; other voxels get no rate
DOSES_GY = (0.001, 1000.0)
DEFINITIONS = {
    "mean": "A voxel's dose over the whole time of the beam.",
    "dose_averaged": "Each pulse's rate over the pulse period, weighted by its share of the "
    "voxel's dose. Waits do not count.",
    "percentile": "The middle 98% of a voxel's dose over the time that it took, with each pulse "
    "spread over the pulse period. Waits count.",
    "dose_averaged_in_pulse": "Each pulse's rate within the pulse, weighted by its share of the "
    "voxel's dose.",
}
_DEFAULT_PHANTOM = Phantom()


class RateMaps(Struct, frozen=True, eq=False):
    """One beam, along its own x, y and depth in water. Arrays are (depth, y, x)."""

    beam: int
    grid: Grid
    dose_gy: Floats32
    gy_per_s: dict[str, Floats32]  # by definition; NaN outside the irradiated volume


class DoseRates(Struct, frozen=True, eq=False):
    result: DoseRateResult
    maps: list[RateMaps]


def dose_rates(
    plan: PathArgument,
    phantom: Phantom = _DEFAULT_PHANTOM,
    *,
    dose_gy: float | None = None,
    **inputs: Unpack[Inputs],
) -> DoseRates:
    """As `ioncheck dose-rate`. `dose_gy` is the target's mean dose from the chosen beams."""
    require_within("--dose-gy", dose_gy, *DOSES_GY)
    session = open_session(plan, for_dose=True, **inputs)
    session.require_one_fraction()
    found, maps = in_water(session, phantom, lambda s: _study(session, s, dose_gy)) or ({}, [])
    return DoseRates(DoseRateResult(**session.header(), **found), maps)


def _study(
    session: Session, scene: Scene, given_gy: float | None
) -> tuple[dict[str, Any], list[RateMaps]]:
    dose_gy, source = (given_gy, "given") if given_gy else _planned_gy(session)
    grids = [placed.water.whole_grid(scene.described.grid_mm) for placed in scene.beams]
    doses, readers = [], []
    for placed, grid in zip(scene.beams, grids, strict=True):
        doses.append(placed.static_dose(Pencils(placed.water, grid)))
        readers.append(interpolation(grid, placed.to_water(scene.target.points_mm)))
    in_target = sum(reader @ dose.ravel() for reader, dose in zip(readers, doses, strict=True))
    if (mean := dvh(in_target, scene.target.volume_cc).mean) <= 0:
        raise NotCheckable("The beams give the target no dose in water.")

    maps, histograms = [], []
    for placed, grid, dose, reader in zip(scene.beams, grids, doses, readers, strict=True):
        maps.append(beam_maps := _maps(placed, grid, dose, dose_gy / mean))
        for definition, rate in beam_maps.gy_per_s.items():
            rated = np.isfinite(rate).ravel()
            weight = reader @ rated.astype(np.float32)
            inside = weight > 0.5
            at_points = (reader @ np.nan_to_num(rate).ravel())[inside] / weight[inside]
            if inside.any():
                volume_cc = scene.target.volume_cc[inside]
                histograms.append(_histogram(beam_maps, definition, "target", at_points, volume_cc))
            voxel_cc = np.full(rated.sum(), grid.step_mm**3 / 1000)
            histograms.append(
                _histogram(beam_maps, definition, "irradiated", rate.ravel()[rated], voxel_cc)
            )
    used = {histogram.definition for histogram in histograms}
    return {
        "target": scene.described,
        "dose_gy": dose_gy,
        "dose_source": source,
        "definitions": {name: words for name, words in DEFINITIONS.items() if name in used},
        "histograms": histograms,
    }, maps


def _planned_gy(session: Session) -> tuple[float, str]:
    stated = [decimal(timed.beam.reference or Dataset(), "BeamDose") for timed in session.beams]
    total_gy = sum(gy for gy in stated if gy)
    if all(gy and gy > 0 for gy in stated) and DOSES_GY[0] <= total_gy <= DOSES_GY[1]:
        doubt = (
            "The rates are scaled to the plan's Beam Dose, which may be nominal or RBE-weighted."
        )
        session.findings.append(review(f"{doubt} Give --dose-gy."))
        return total_gy, "the plan's Beam Dose"
    session.findings.append(
        review("The plan states no Beam Dose, so the rates are for each 1 Gy. Give --dose-gy.")
    )
    return 1.0, "none stated: rates for each Gy"


def _maps(placed: PlacedBeam, grid: Grid, dose: Floats32, gy_per_unit: float) -> RateMaps:
    timed = placed.timed
    if dose.max() <= 0:
        raise NotCheckable(f"The aperture stops the whole of beam {timed.beam.number}.")
    period_ms, source = _pulse_period_ms(timed)
    timed.assumptions["pulse_period_ms"] = f"{period_ms:.3g} ({source})"
    total = timed.spot_metersets.sum() * gy_per_unit
    on_plane = PlaneRates(PulseTrain.of(timed.delivery(), total, period_ms / 1000))
    pencils, dose_gy = Pencils(placed.water, grid), dose * gy_per_unit
    least_gy = IRRADIATED * float(dose_gy.max())
    planes = [on_plane(*pencils.factors(depth_mm), least_gy) for depth_mm in grid.axis_mm(2)]
    gy_per_s = dict(zip(DEFINITIONS, np.stack(planes, axis=1), strict=False))
    length_us = placed.data.pulse_length_us
    if length_us is not None:
        if length_us > 1000 * period_ms:
            raise NotCheckable("pulse_length_us in machine.toml is longer than the pulse period.")
        gy_per_s["dose_averaged_in_pulse"] = gy_per_s["dose_averaged"] * (
            1000 * period_ms / length_us
        )
    timed.assumptions["pulse_length_us"] = (
        f"{length_us:g} (machine.toml)" if length_us else "not set, so no rate within a pulse"
    )
    return RateMaps(timed.beam.number, grid, dose_gy, gy_per_s)


def _pulse_period_ms(timed: TimedBeam) -> tuple[float, str]:
    if timed.machine and (written := timed.machine.settings.sequencer.get("pulse_period_ms")):
        return float(written), "machine.toml"
    timeline = timed.delivery().timeline
    waits_ms = timeline.wait_ms[1:][timeline.cause[1:] == Cause.PULSES]
    if waits_ms.size:
        # The mean copes with a coarse clock, once the machine's hesitations are left out.
        usual_ms = waits_ms[waits_ms <= 1.5 * np.median(waits_ms) + 0.5]
        if usual_ms.any():
            return float(usual_ms.mean()), "the usual wait between pulses on one spot"
    if timed.model is None:
        raise NotCheckable("The pulse period is unknown. Set pulse_period_ms in machine.toml.")
    twice = timeline.pulses.take(np.array([-1, -1]))
    return 1000 * estimate_pulses(twice, *timed.predictor()).timeline.time_s, "timing model"


def _histogram(
    maps: RateMaps,
    definition: str,
    region: Literal["target", "irradiated"],
    gy_per_s: Floats32,
    volume_cc: Floats,
) -> RateHistogram:
    histogram = dvh(gy_per_s, volume_cc)
    rates = [float(f"{histogram.dose_covering(100 - step):.4g}") for step in range(101)]
    return RateHistogram(
        beam=maps.beam,
        definition=definition,
        region=region,
        volume_cc=round(float(volume_cc.sum()), 2),
        r95_gy_per_s=rates[5],
        median_gy_per_s=rates[50],
        r5_gy_per_s=rates[95],
        rates_gy_per_s=rates,
    )
