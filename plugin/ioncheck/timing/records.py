"""RT Ion Beams Treatment Records as a second source of logs."""

from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DA, TM

from ioncheck.arrays import Floats, changes, run_index
from ioncheck.errors import NotCheckable
from ioncheck.files import read_bytes
from ioncheck.limits import MAX_PLAN_BYTES, MAX_PULSES_PER_BEAM
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan.dataset import parse_dataset, reading
from ioncheck.plan.elements import decimal, floats, integer, items, text
from ioncheck.timing.logs import Log
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.sequencer import charge_pc_per_unit, opening_pass, split_into_pulses


def read_record(path: Path, settings: SequencerSettings) -> list[Log]:
    """One log for each beam with spots. A record holds no leaves or plates."""
    content = read_bytes(path, MAX_PLAN_BYTES)
    with reading(path):
        record = parse_dataset(content, path)
        plans = items(record, "ReferencedRTPlanSequence")
        logs = []
        for beam in items(record, "TreatmentSessionIonBeamSequence"):
            if text(beam, "TreatmentDeliveryType") == "SETUP":
                continue
            number = integer(beam, "ReferencedBeamNumber")
            try:
                unit_pc = charge_pc_per_unit(text(record, "PrimaryDosimeterUnit"), settings)
                pulses, time_ms = _pulses(_spots(beam), unit_pc, settings)
            except NotCheckable as error:
                raise NotCheckable(f"beam {number}: {error}") from error
            logs.append(
                Log(
                    path=path,
                    pulses=pulses,
                    time_ms=time_ms,
                    patient=text(record, "PatientID"),
                    plan_uid=text(plans[0], "ReferencedSOPInstanceUID") if plans else "",
                    beam=number,
                    fraction=integer(beam, "CurrentFractionNumber"),
                    broken_off=text(beam, "TreatmentTerminationStatus") != "NORMAL"
                    or text(beam, "TreatmentDeliveryType") == "CONTINUATION",
                )
            )
    return logs


def _spots(beam: Dataset) -> Floats:
    """Start time in ms, x, y, energy and meterset of each delivered spot, as recorded."""
    columns, energy_mev, start = [], None, None
    for index, point in enumerate(items(beam, "IonControlPointDeliverySequence")):
        energy_mev = decimal(point, "NominalBeamEnergy") or energy_mev
        meterset = floats(point, "ScanSpotMetersetsDelivered")
        if not (meterset > 0).any():
            continue
        offset_us = floats(point, "ScanSpotTimeOffset")
        position_mm = floats(point, "ScanSpotPositionMap")
        if not energy_mev or not 2 * offset_us.size == position_mm.size == 2 * meterset.size:
            raise NotCheckable(
                f"control point {index} needs an energy, and a position and a Scan Spot Time "
                "Offset for each spot."
            )
        began = datetime.combine(
            DA(point.TreatmentControlPointDate), TM(point.TreatmentControlPointTime)
        )
        start = start or began
        time_ms = (began - start).total_seconds() * 1e3 + offset_us / 1e3
        spots = np.column_stack(
            [time_ms, position_mm.reshape(-1, 2), np.full(meterset.size, energy_mev), meterset]
        )[meterset > 0]
        columns.append(spots[np.argsort(spots[:, 0], kind="stable")])
    if not columns:
        raise NotCheckable("no spot was delivered.")
    return np.concatenate(columns).T


def _pulses(spots: Floats, unit_pc: float, settings: SequencerSettings) -> tuple[Pulses, Floats]:
    start_ms, x_mm, y_mm, energy_mev, meterset = spots
    if meterset.sum() * unit_pc / settings.max_pulse_pc > MAX_PULSES_PER_BEAM:
        raise NotCheckable(f"more than the limit of {MAX_PULSES_PER_BEAM:,} pulses.")
    spot, charge_pc = split_into_pulses(meterset * unit_pc, settings.max_pulse_pc)
    within_spot = np.arange(spot.size) - np.flatnonzero(changes(spot))[spot]
    if within_spot.any() and settings.pulse_period_ms is None:
        raise NotCheckable(
            "its spots take several pulses, which a record does not time. "
            "Set pulse_period_ms in machine.toml."
        )
    x_mm, y_mm, energy_mev = x_mm[spot], y_mm[spot], energy_mev[spot]
    pulses = Pulses(
        x_mm=x_mm,
        y_mm=y_mm,
        energy_mev=energy_mev,
        charge_pc=charge_pc,
        low_charge=opening_pass(x_mm, y_mm, energy_mev, charge_pc, settings.low_charge_pc),
        spot=run_index(changes(x_mm, y_mm, energy_mev)),
        aperture=np.zeros_like(spot),
        stack=np.zeros_like(spot),
        leaves_mm=None,
        plates=None,
    )
    # The pulses of a spot cannot run past the start of the next one.
    room_ms = np.append(np.diff(start_ms).clip(0), np.inf) / np.bincount(spot)
    period_ms = np.minimum(settings.pulse_period_ms or 0, room_ms)[spot]
    return pulses, start_ms[spot] - start_ms[0] + within_spot * period_ms
