"""What-if variants of a beam. They exist only in memory, to be timed."""

from typing import NamedTuple, Self, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ioncheck.arrays import Floats, changes, run_index
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.limits import MAX_PAINTINGS
from ioncheck.machine.sequencer_settings import ApertureMode, SequencerSettings
from ioncheck.plan import Beam, Spots
from ioncheck.timing.sequencer import ROUNDING, beam_spots, is_converted, spot_charges_pc

FASTEST_ORDER = "fastest-order"
SPELLINGS = (
    "layer-repainting=N, volumetric-repainting=N, aperture=static, aperture=per_layer, "
    f"aperture=none, min-spot-mu=MU, drop-layers=N or {FASTEST_ORDER}"
)
_MOST = {
    "layer-repainting": MAX_PAINTINGS,
    "volumetric-repainting": MAX_PAINTINGS,
    "drop-layers": 1000,
    "min-spot-mu": 1000,
}


class Varied(NamedTuple):
    beam: Beam
    overrides: dict[str, str]  # of the sequencer's settings
    moved: float = 0.0  # shares of the original beam's meterset
    lost: float = 0.0
    changes_dose: bool = False


class Variant(Struct, frozen=True):
    kind: str
    amount: float = 0.0
    aperture: str = ""

    @classmethod
    def parse(cls, spelt: str) -> Self:
        kind, _, value = (part.strip() for part in spelt.partition("="))
        mode = value.replace("-", "_")
        if kind == "aperture" and mode in get_args(ApertureMode):
            return cls(kind, aperture=mode)
        if kind == FASTEST_ORDER and not value:
            return cls(kind)
        if kind not in _MOST:
            raise IoncheckError(f"Variant {spelt!r} is unknown. Give {SPELLINGS}.")
        try:
            amount = float(value) if kind == "min-spot-mu" else int(value)
        except ValueError:
            amount = 0
        if not 0 < amount <= _MOST[kind]:
            number = "number" if kind == "min-spot-mu" else "whole number"
            raise IoncheckError(
                f"Variant {spelt!r}: give {kind}= a {number} above 0 and up to {_MOST[kind]}."
            )
        return cls(kind, amount)

    def __str__(self) -> str:
        if self.kind == FASTEST_ORDER:
            return self.kind
        return f"{self.kind}={self.aperture or format(self.amount, 'g')}"

    def apply(self, beam: Beam, settings: SequencerSettings) -> Varied:
        """Raises `NotCheckable` where the variant makes no sense for the beam."""
        if self.kind == FASTEST_ORDER:
            if any(layer.fixed_order for layer in beam.layers):
                raise NotCheckable("The plan does not allow its spots to be reordered.")
            return Varied(beam, {})
        if is_converted(beam, spot_charges_pc(beam, settings), settings):
            raise NotCheckable(
                "Its spots are already converted to pulses. Try variants on the plan as it was "
                "before conversion."
            )
        if self.kind == "aperture":
            return _with_aperture(beam, self.aperture, settings)
        if self.kind == "min-spot-mu":
            return _with_min_spot(beam, self.amount)
        if self.kind == "drop-layers":
            return _without_layers(beam, int(self.amount))
        layers = tuple(replace(layer, paintings=int(self.amount)) for layer in beam.layers)
        return Varied(replace(beam, layers=layers), {"repainting": self.kind.partition("-")[0]})


def _with_aperture(beam: Beam, mode: str, settings: SequencerSettings) -> Varied:
    if mode == settings.aperture:
        return Varied(beam, {})
    # One outline for all layers must enclose the outline of each.
    outlines = {id(polygon): polygon for layer in beam.layers for polygon in layer.outline_mm}
    block_mm = (tuple(outlines.values()) or beam.block_outline_mm) if mode == "static" else ()
    layers = tuple(replace(layer, outline_mm=()) for layer in beam.layers)
    varied = replace(beam, layers=layers, block_outline_mm=block_mm)
    return Varied(varied, {"aperture": mode}, changes_dose=True)


def _with_min_spot(beam: Beam, least_mu: float) -> Varied:
    """A light spot goes to the nearest spot of its layer that stays, or is lost if none does."""
    from scipy.spatial import KDTree

    if beam.meterset_unit != "MU":
        raise NotCheckable("Its meterset is not in MU.")
    spots = beam_spots(beam)
    paintings = np.array([layer.paintings for layer in beam.layers])[spots.layer]
    light = spots.share * (beam.meterset or 0) / paintings * ROUNDING < least_mu
    if light.all():
        raise NotCheckable(f"No spot has {least_mu:g} MU a painting.")
    moves = light & np.isin(spots.layer, spots.layer[~light])
    # Layers are set far apart along a third axis, so that one search serves them all.
    places = np.column_stack([spots.x_mm, spots.y_mm, spots.layer * 1e4])
    heir = np.flatnonzero(~light)[KDTree(places[~light]).query(places[moves])[1]]
    share = spots.share * ~light
    np.add.at(share, heir, spots.share[moves])
    moved, lost = float(spots.share[moves].sum()), float(spots.share[light & ~moves].sum())
    return Varied(_with_shares(beam, share), {}, moved, lost, bool(light.any()))


def _without_layers(beam: Beam, count: int) -> Varied:
    spots = beam_spots(beam)
    if count >= len(beam.layers):
        raise NotCheckable(f"Dropping {count} of {len(beam.layers)} layers leaves none.")
    lightest = np.argsort(np.bincount(spots.layer, spots.share), kind="stable")[:count]
    dropped = np.isin(spots.layer, lightest)
    varied = _with_shares(beam, np.where(dropped, 0, spots.share))
    return Varied(varied, {}, lost=float(spots.share[dropped].sum()), changes_dose=True)


def _with_shares(beam: Beam, share: Floats) -> Beam:
    """The shares are of the old meterset. Spots and layers that get none are taken out."""
    spots, kept, total = beam_spots(beam), share > 0, float(share.sum())
    return replace(
        beam,
        meterset=(beam.meterset or 0) * total,
        layers=tuple(beam.layers[i] for i in np.unique(spots.layer[kept])),
        spots=Spots(
            x_mm=spots.x_mm[kept],
            y_mm=spots.y_mm[kept],
            share=share[kept] / total,
            layer=run_index(changes(spots.layer[kept])),
            entry=spots.entry[kept],
        ),
    )
