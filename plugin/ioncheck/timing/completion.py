"""Assumed leaves and plates for logs that hold none, so that one model form serves every log."""

import numpy as np
from msgspec.structs import replace

from ioncheck.arrays import Ints, changes, run_index
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan import Beam, Kind, Layer, Spots
from ioncheck.timing.leaves import place_leaves
from ioncheck.timing.plates import plates_for
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.route import plan_route


def as_delivered(pulses: Pulses) -> tuple[Beam, Spots, Ints]:
    """A beam of fixed order with one spot for each visit, and the first pulse of each."""
    first = np.flatnonzero(changes(pulses.x_mm, pulses.y_mm, pulses.energy_mev))
    new_layer = changes(pulses.energy_mev[first])
    spots = Spots(
        x_mm=pulses.x_mm[first],
        y_mm=pulses.y_mm[first],
        share=np.full(first.size, 1 / first.size),
        layer=run_index(new_layer),
        entry=np.arange(first.size),
    )
    layers = tuple(
        Layer(control_point=index, energy_mev=energy_mev, paintings=1, fixed_order=True)
        for index, energy_mev in enumerate(pulses.energy_mev[first][new_layer].tolist())
    )
    return Beam(number=0, kind=Kind.SCANNED, layers=layers, spots=spots), spots, first


def completed(pulses: Pulses, settings: SequencerSettings) -> Pulses:
    """The pulses in their own order, with the sequencer's leaves and plates if they have none."""
    if pulses.leaves_mm is None:
        beam, spots, first = as_delivered(pulses)
        route = plan_route(spots, np.ones(len(beam.layers), dtype=bool), settings)
        pulses = replace(
            pulses,
            aperture=np.repeat(route.group, np.diff(first, append=len(pulses))),
            leaves_mm=place_leaves(beam, spots, route, settings),
        )
    if pulses.plates is None:
        new_layer = changes(pulses.energy_mev)
        plates = plates_for(pulses.energy_mev[new_layer], settings)
        pulses = replace(pulses, stack=run_index(new_layer), plates=plates)
    return pulses
