"""A scanned beam to the pulses that the machine is assumed to deliver."""

import numpy as np

from ioncheck.arrays import Bools, Floats, Ints, changes
from ioncheck.errors import NotCheckable
from ioncheck.limits import MAX_PULSES_PER_BEAM
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan import Beam, Spots
from ioncheck.timing.leaves import place_leaves
from ioncheck.timing.plates import plates_for
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.route import plan_route

PARTICLE_PC = 1.602e-7
ROUNDING = 1 + 1e-6  # weights are float32: 8.000001 pC is one pulse of 8, not two


def beam_spots(beam: Beam) -> Spots:
    if beam.problem or beam.spots is None:
        raise NotCheckable(beam.problem or f"It is a {beam.kind} beam, which has no spots to time.")
    return beam.spots


def spot_charges_pc(beam: Beam, settings: SequencerSettings) -> Floats:
    spots = beam_spots(beam)
    if not beam.meterset:
        raise NotCheckable(
            "The plan gives this beam no meterset. Calculate its MU and export again."
        )
    return spots.share * (beam.meterset * charge_pc_per_unit(beam.meterset_unit, settings))


def charge_pc_per_unit(unit: str, settings: SequencerSettings) -> float:
    if unit == "NP":
        return PARTICLE_PC
    if unit != "MU":
        raise NotCheckable(f"The meterset unit is {unit or 'missing'}, not MU or NP.")
    if settings.charge_pc_per_mu is None:
        raise NotCheckable(
            "The machine's charge per MU is unknown. Commission it from logs with --plans, or set "
            "charge_pc_per_mu in machine.toml."
        )
    return settings.charge_pc_per_mu


def split_into_pulses(charge_pc: Floats, max_pulse_pc: float) -> tuple[Ints, Floats]:
    """Share each spot's charge evenly among the fewest pulses that can carry it."""
    counts = _pulse_counts(charge_pc, max_pulse_pc).astype(np.intp)
    spot = np.repeat(np.arange(charge_pc.size), counts)
    return spot, charge_pc[spot] / counts[spot]


def is_converted(beam: Beam, charge_pc: Floats, settings: SequencerSettings) -> bool:
    """Whether the spot maps already list single pulses, in the order of their delivery."""
    if beam.repainted:
        return False
    # The slack allows for a learned charge per MU that is a little off the converter's own.
    single_pulses = charge_pc.max() <= settings.max_pulse_pc * 1.02
    fixed = all(layer.fixed_order for layer in beam.layers)
    return bool(
        single_pulses
        and (
            beam.converter_data or (fixed and _low_charge_entries(beam, charge_pc, settings).any())
        )
    )


def opening_pass(
    x_mm: Floats, y_mm: Floats, energy_mev: Floats, charge_pc: Floats, low_charge_pc: float
) -> Bools:
    """In a list of pulses, the low-charge layer: small pulses, up to the first return to a spot."""
    first_layer = int(np.append(energy_mev != energy_mev[0], True).argmax())
    _, first_visits = np.unique(x_mm[:first_layer] + 1j * y_mm[:first_layer], return_index=True)
    length = first_visits.size
    found = (
        length < first_layer
        and first_visits.max() == length - 1
        and charge_pc[:length].max() <= low_charge_pc * 1.02
    )
    return np.arange(x_mm.size) < (length if found else 0)


def sequence(beam: Beam, settings: SequencerSettings) -> Pulses:
    spots = beam_spots(beam)
    charge_pc = spot_charges_pc(beam, settings)
    energy_mev = np.array([layer.energy_mev for layer in beam.layers])
    converted = is_converted(beam, charge_pc, settings)
    keep_order = np.array([converted or layer.fixed_order for layer in beam.layers])
    route = plan_route(spots, keep_order, settings)

    if converted:
        place, pulse_pc = route.order, charge_pc
        low_charge = _low_charge_entries(beam, charge_pc, settings)
    else:
        layers = layer_order(energy_mev, bool(keep_order.any()), settings)
        place, pulse_pc, low_charge = _deliver(beam, charge_pc[route.order], layers, settings)
    spot = route.order[place]
    return Pulses(
        x_mm=spots.x_mm[spot],
        y_mm=spots.y_mm[spot],
        energy_mev=energy_mev[spots.layer[spot]],
        charge_pc=pulse_pc,
        low_charge=low_charge,
        spot=spot,
        aperture=route.group[place],
        stack=spots.layer[spot],
        leaves_mm=place_leaves(beam, spots, route, settings),
        plates=plates_for(energy_mev, settings),
    )


def _pulse_counts(charge_pc: Floats, max_pulse_pc: float) -> Floats:
    return np.ceil(charge_pc / (max_pulse_pc * ROUNDING))


def _low_charge_entries(beam: Beam, charge_pc: Floats, settings: SequencerSettings) -> Bools:
    spots = beam_spots(beam)
    energy_mev = np.array([layer.energy_mev for layer in beam.layers])[spots.layer]
    return opening_pass(spots.x_mm, spots.y_mm, energy_mev, charge_pc, settings.low_charge_pc)


def layer_order(energy_mev: Floats, fixed: bool, settings: SequencerSettings) -> Ints:
    # A plan that comes back to an energy spells out its own repainting; sorting would undo it.
    returns = changes(energy_mev).sum() > len(set(energy_mev.tolist()))
    if fixed or returns or settings.layer_order == "plan":
        return np.arange(energy_mev.size)
    descending = settings.layer_order == "descending"
    return np.argsort(-energy_mev if descending else energy_mev, kind="stable")


def _paintings_in_order(layers: Ints, paintings: Ints, settings: SequencerSettings) -> Ints:
    """Each layer once for each of its paintings."""
    if settings.repainting == "layer":
        return np.repeat(layers, paintings[layers])
    passes = [layers[paintings[layers] > done] for done in range(paintings.max())]
    step = {"same": len(passes), "reversed": 1, "alternating": 2}[settings.repaint_order]
    if settings.repaint_order != "same":
        passes[1::step] = [one_pass[::-1] for one_pass in passes[1::step]]
    return np.concatenate(passes)


def _deliver(
    beam: Beam, charge_pc: Floats, layers: Ints, settings: SequencerSettings
) -> tuple[Ints, Floats, Bools]:
    """Each pulse's place on the route, its charge and its low-charge flag."""
    layer = beam_spots(beam).layer
    paintings = np.array([stated.paintings for stated in beam.layers])
    low_pc = np.where(layer == layers[0], np.minimum(charge_pc, settings.low_charge_pc), 0)
    low_pc = np.where((low_pc > 0) & (charge_pc <= low_pc * ROUNDING), charge_pc, low_pc)
    painting_pc = (charge_pc - low_pc) / paintings[layer]

    opening = np.flatnonzero(low_pc)
    count = opening.size + _pulse_counts(painting_pc, settings.max_pulse_pc) @ paintings[layer]
    if not 0 < count <= MAX_PULSES_PER_BEAM:
        raise NotCheckable(
            f"The beam needs {count:.3g} pulses; 1 to {MAX_PULSES_PER_BEAM:,} can be timed. "
            "Check its meterset and the unit."
        )
    edges = np.searchsorted(layer, np.arange(paintings.size + 1))
    visits = np.concatenate(
        [
            np.arange(edges[i], edges[i + 1])
            for i in _paintings_in_order(layers, paintings, settings)
        ]
    )
    visit, pulse_pc = split_into_pulses(painting_pc[visits], settings.max_pulse_pc)
    place = np.concatenate([opening, visits[visit]])
    return place, np.concatenate([low_pc[opening], pulse_pc]), np.arange(place.size) < opening.size
