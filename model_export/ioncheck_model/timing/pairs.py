"""Planned beams matched with their deliveries, spot by spot."""

from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.spatial import KDTree

from ioncheck.arrays import Ints, changes, run_index
from ioncheck.errors import IoncheckError
from ioncheck.machine import Settings
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan import Beam, Spots, read_plan
from ioncheck.plan.headers import Holds, read_header, walk
from ioncheck.report.console import progress
from ioncheck.timing.completion import as_delivered
from ioncheck.timing.estimate import plan_aperture
from ioncheck.timing.route import Route
from ioncheck_model.timing.rows import SLOW_MS
from ioncheck_model.timing.sources import Delivery

MATCH_DISTANCE = 1.0  # in mm, and in MeV
MATCHED_SHARE = 0.98
CHARGE_SPREAD = 0.1  # a beam further than this from the usual charge per MU was rescaled, or cut


class Pair(Struct, frozen=True, kw_only=True, eq=False):
    number: int  # index into the deliveries
    beam: Beam
    spots: Spots
    delivery: Delivery
    route: Route  # the order in which the machine first came to the spots, and its groups
    first_pulse: Ints  # of each entry of the route

    @property
    def charge_pc_per_mu(self) -> float | None:
        if self.beam.meterset and self.beam.meterset_unit == "MU":
            return float(self.delivery.pulses.charge_pc.sum()) / self.beam.meterset
        return None

    def sequencer(self, machine_own: SequencerSettings, settings: Settings) -> SequencerSettings:
        """With the aperture mode of the plan, if it has one."""
        aperture = plan_aperture(self.beam, settings.collimation_modes) or machine_own.aperture
        return replace(machine_own, aperture=aperture)


def pair_with_plans(deliveries: list[Delivery], plans: Path) -> tuple[list[Pair], list[str]]:
    """The pairs, and a note for each plan or beam that could not be used."""
    wanted = {delivery.plan_uid for delivery in deliveries}
    beams: dict[tuple[str, int | None], Beam] = {}
    notes = []
    files = list(walk([plans]))
    for path in progress(files, "Reading plans", len(files)):
        header = read_header(path)
        if header and header.holds is Holds.PLAN and header.uid in (*wanted, ""):
            try:
                plan = read_plan(path)
            except IoncheckError as error:
                notes.append(str(error))
            else:
                beams |= {(plan.uid, beam.number): beam for beam in reversed(plan.beams)}

    pairs = []
    for number, delivery in enumerate(deliveries):
        beam = beams.get((delivery.plan_uid, delivery.beam))
        if beam is None or beam.spots is None or beam.problem or not beam.meterset:
            why = "no such plan or beam" if beam is None else beam.problem or "no spots or meterset"
            notes.append(_note(delivery, why))
        elif pair := _match(number, beam, beam.spots, delivery):
            pairs.append(pair)
        else:
            notes.append(_note(delivery, "the logged positions and energies are not the plan's"))

    ratios = [pair.charge_pc_per_mu for pair in pairs if pair.charge_pc_per_mu]
    usual = float(np.median(ratios)) if ratios else 1.0
    odd = [p for p in pairs if abs((p.charge_pc_per_mu or usual) / usual - 1) > CHARGE_SPREAD]
    notes += [_note(pair.delivery, "its charge does not fit its MU") for pair in odd]
    pairs = [pair for pair in pairs if pair not in odd]
    if not pairs:
        raise IoncheckError(f"{plans}: no plan matches a log by UID and beam number. {notes[0]}")
    return pairs, list(dict.fromkeys(notes))


def _note(delivery: Delivery, why: str) -> str:
    return f"Plan {delivery.plan_uid or '(no UID)'}, beam {delivery.beam}: {why.rstrip('.')}."


def _match(number: int, beam: Beam, spots: Spots, delivery: Delivery) -> Pair | None:
    pulses = delivery.pulses
    energy_mev = np.array([layer.energy_mev for layer in beam.layers])[spots.layer]
    planned = np.column_stack([spots.x_mm, spots.y_mm, energy_mev])
    visits = np.flatnonzero(changes(pulses.spot))
    logged = np.column_stack([pulses.x_mm, pulses.y_mm, pulses.energy_mev])[visits]
    distance, spot = map(np.asarray, KDTree(planned).query(logged))
    if np.mean(distance < MATCH_DISTANCE) < MATCHED_SHARE:
        return None
    first = np.sort(np.unique(spot, return_index=True)[1])
    return _pair(number, beam, spots, delivery, spot[first], visits[first])


def pair_with_itself(number: int, delivery: Delivery) -> Pair:
    """A log needs no plan to show how its spots were grouped."""
    beam, spots, first_pulse = as_delivered(delivery.pulses)
    return _pair(number, beam, spots, delivery, np.arange(len(spots)), first_pulse)


def _pair(
    number: int, beam: Beam, spots: Spots, delivery: Delivery, order: Ints, first_pulse: Ints
) -> Pair:
    pulses = delivery.pulses
    setting = pulses.aperture
    if pulses.leaves_mm is None:  # a slow step within a layer is then the only sign of a move
        paused = np.diff(pulses.low_charge, prepend=pulses.low_charge[0])
        setting = np.cumsum((np.fmin.reduce(delivery.waits_ms) > SLOW_MS) & ~paused)
    group = run_index(changes(spots.layer[order], setting[first_pulse]))
    return Pair(
        number=number,
        beam=beam,
        spots=spots,
        delivery=delivery,
        route=Route(order, group),
        first_pulse=first_pulse,
    )
