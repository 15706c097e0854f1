"""Learning the sequencer's settings from plans and the logs of their delivery."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from msgspec.structs import replace

from ioncheck.arrays import Bools, Floats, changes
from ioncheck.machine.sequencer_settings import LEAF_PAIRS, SequencerSettings
from ioncheck.timing import Pulses
from ioncheck.timing.estimate import plan_aperture
from ioncheck.timing.leaves import leaf_offsets_mm, place_leaves
from ioncheck.timing.plates import range_in_water_mm
from ioncheck.timing.route import plan_route, spot_tiles
from ioncheck.timing.sequencer import sequence
from ioncheck_model.timing.pairs import Pair

Changes = dict[str, Any]
# For some settings, how well each pair is explained; higher is better.
Score = Callable[[SequencerSettings], Floats]

MAX_SEARCHED_PAIRS = 30
TIE = 1e-9
NEAR_MM = np.arange(-90, 91) / 10
ONE_GROUP_MM = 1000.0
HEIGHTS_MM = (*np.arange(10.0, 70, 2).tolist(), *np.arange(70.0, 160, 5).tolist(), ONE_GROUP_MM)
WIDTHS_MM = np.arange(20.0, 160, 5).tolist()


class Calibrator:
    """Scores are kept for each pair, so calibrating on each fold's share of them costs little."""

    def __init__(self, pairs: list[Pair], start: SequencerSettings, written: Iterable[str]) -> None:
        self.pairs, self.start, self.written = pairs, start, set(written)
        # Evenly spaced, but repainted beams first: they are rare, and alone in showing repainting.
        stride = math.ceil(len(pairs) / MAX_SEARCHED_PAIRS)
        spaced = [pair for pair in pairs if pair.beam.repainted][:5] + pairs[::stride]
        self.searched = list(dict.fromkeys(spaced))
        self.group_score = self._scorer(_group_agreement)
        self.order_score = self._scorer(_order_agreement)
        self.leaf_score = self._scorer(lambda pair, s: -_leaf_error_mm(pair, s))
        self.layer_score = self._scorer(_layer_agreement)

    def calibrate(self, deliveries: Iterable[int]) -> tuple[SequencerSettings, tuple[str, ...]]:
        """The settings that these deliveries support, and the names of those they settled."""
        numbers = set(deliveries)
        pairs = [pair for pair in self.pairs if pair.number in numbers]
        used = np.array([pair.number in numbers for pair in self.searched])
        if not used.any():
            return self.start, ()
        learned = self._own(_charges(pairs) | _plate_table(pairs, self.start))
        learned |= self._route(used)
        if pairs[0].delivery.pulses.leaves_mm is not None:
            learned |= self._leaves(used & [not _outlined(pair) for pair in self.searched])
        learned |= self._layers(used)
        return replace(self.start, **learned), tuple(sorted(learned))

    def _scorer(self, agreement: Callable[[Pair, SequencerSettings], float]) -> Score:
        return cache(lambda settings: np.array([agreement(p, settings) for p in self.searched]))

    def _own(self, found: Changes) -> Changes:
        """What machine.toml states is not for calibration to change."""
        return {name: value for name, value in found.items() if name not in self.written}

    def _best(
        self, score: Score, used: Bools, base: Changes, candidates: Iterable[Changes]
    ) -> list[Changes]:
        """All the candidates that tie for the best score, in the order given."""
        tried = [base | self._own(candidate) for candidate in candidates]
        scores = np.array([score(replace(self.start, **one))[used].mean() for one in tried])
        return [tried[i] for i in np.flatnonzero(scores >= scores.max() - TIE)]

    def grouping(self) -> Changes:
        """How all the pairs were cut into groups."""
        return self._groups(np.ones(len(self.searched), dtype=bool))

    def height_range_mm(self, settings: SequencerSettings) -> tuple[float, float]:
        """The lowest and highest group height that explain the logs as well as this one does."""
        score = self.group_score(settings).mean()
        alike = [
            changed["group_height_mm"]
            for changed in _near("group_height_mm", settings.group_height_mm)
            if self.group_score(replace(settings, **changed)).mean() >= score - TIE
        ]
        return min(alike), max(alike)

    def _route(self, used: Bools) -> Changes:
        scans = _grid(scan_order=("serpentine", "raster", "plan"), row_start=("left", "right"))
        return self._best(self.order_score, used, self._groups(used), scans)[0]

    def _groups(self, used: Bools) -> Changes:
        best: Changes = {}
        bands = _grid(
            row_order=("up", "down"),
            banding=("fixed", "greedy", "even"),
            group_height_mm=HEIGHTS_MM,
        )
        for candidates in (bands, _grid(group_width_mm=(None, *WIDTHS_MM))):
            best = self._best(self.group_score, used, best, candidates)[0]
        for name in ("group_height_mm", "group_width_mm"):
            if (coarse_mm := best.get(name)) is not None:
                ties = self._best(self.group_score, used, best, _near(name, coarse_mm))
                best = ties[len(ties) // 2]  # the middle is the safest for other spot spacings
        return best

    def _leaves(self, used: Bools) -> Changes:
        pairs = [pair for pair, chosen in zip(self.searched, used, strict=True) if chosen]
        if not pairs:
            return {}
        if not any(pair.delivery.pulses.aperture.any() for pair in pairs):
            return self._own({"aperture": "none"})
        base = self._own(_leaf_widths(pairs, self.start))
        rules = _grid(
            aperture=("per_layer", "static"),
            leaf_centre=("middle", "centroid"),
            leaf_follows=("layer", "group"),
            leaf_reach=("covered", "nearest"),
        )
        best = self._best(self.leaf_score, used, base, rules)[0]
        settings = replace(self.start, **best)
        gaps_mm = np.concatenate([_leaf_gaps_mm(pair, settings)[0] for pair in pairs])
        margin_mm = round(settings.leaf_margin_mm + float(np.median(gaps_mm)), 1)
        return best | self._own({"leaf_margin_mm": min(max(margin_mm, -100), 100)})

    def _layers(self, used: Bools) -> Changes:
        # Only the order of the layers is scored, so any charge per MU will do.
        base = {"charge_pc_per_mu": 1.0}
        orders = _grid(layer_order=("descending", "ascending", "plan"))
        if (used & [pair.beam.repainted for pair in self.searched]).any():
            ways = _grid(
                repainting=("layer", "volumetric"),
                repaint_order=("reversed", "same", "alternating"),
            )
            orders = [order | way for order, way in product(orders, ways)]
        best = self._best(self.layer_score, used, base, orders)[0]
        return {name: value for name, value in best.items() if name not in base}


def _grid(**options: Iterable[Any]) -> list[Changes]:
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def _near(name: str, size_mm: float) -> list[Changes]:
    return _grid(**{name: np.maximum(size_mm + NEAR_MM, 1).round(1).tolist()})


def _outlined(pair: Pair) -> bool:
    """The leaves of such a beam follow the plan, and say nothing of the machine's own rule."""
    return plan_aperture(pair.beam, {}) is not None


def _charges(pairs: list[Pair]) -> Changes:
    logged = [pair.delivery.pulses for pair in pairs]
    low_pc = max(float(p.charge_pc[p.low_charge].max(initial=0)) for p in logged)
    learned = {"low_charge_pc": round(low_pc, 2)}
    if ratios := [pair.charge_pc_per_mu for pair in pairs if pair.charge_pc_per_mu]:
        learned["charge_pc_per_mu"] = float(f"{np.median(ratios):.5g}")
    # The largest pulse shows the limit only if some spot was too large for one pulse.
    if any((~changes(p.spot, p.low_charge)).any() for p in logged):
        largest_pc = max(float(p.charge_pc[~p.low_charge].max(initial=0)) for p in logged)
        learned["max_pulse_pc"] = math.ceil(round(largest_pc * 100, 3)) / 100
    return learned


def _plate_table(pairs: list[Pair], settings: SequencerSettings) -> Changes:
    """The usual pattern at each logged range, to a quarter of a step."""
    seen: dict[int, Counter[tuple[float, str]]] = defaultdict(Counter)
    for pulses in (pair.delivery.pulses for pair in pairs):
        if pulses.plates is not None:
            for row in np.flatnonzero(changes(pulses.energy_mev)):
                energy_mev = float(pulses.energy_mev[row])
                pattern = "".join(map(str, pulses.plates[pulses.stack[row]].astype(int)))
                quarter = round(4 * float(range_in_water_mm(energy_mev)) / settings.plate_step_mm)
                seen[quarter][energy_mev, pattern] += 1
    table = tuple(sorted(counts.most_common(1)[0][0] for counts in seen.values()))
    return {"plate_table": table} if table else {}


def _leaf_widths(pairs: list[Pair], settings: SequencerSettings) -> Changes:
    """Widths from the spacing of the centres, given that the middle three leaves are alike."""
    centres_mm = np.concatenate([_logged_leaves_mm(pair)[:, :LEAF_PAIRS, 1] for pair in pairs])
    spacing_mm = np.diff(centres_mm, axis=1).mean(axis=0)
    if np.allclose(spacing_mm, np.diff(leaf_offsets_mm(settings.leaf_widths_mm)), atol=0.1):
        return {}
    middle = LEAF_PAIRS // 2
    widths_mm = np.full(LEAF_PAIRS, spacing_mm[middle - 1 : middle + 1].mean())
    for leaf in range(middle + 1, LEAF_PAIRS):
        mirror = LEAF_PAIRS - 1 - leaf
        widths_mm[leaf] = 2 * spacing_mm[leaf - 1] - widths_mm[leaf - 1]
        widths_mm[mirror] = 2 * spacing_mm[mirror] - widths_mm[mirror + 1]
    widths_mm = widths_mm.round(1)
    return {"leaf_widths_mm": tuple(widths_mm.tolist())} if widths_mm.min() > 0 else {}


def _group_agreement(pair: Pair, settings: SequencerSettings) -> float:
    """Less the share of the aperture moves within layers that only one side makes."""
    within = ~changes(pair.spots.layer[pair.route.order])
    cut = changes(spot_tiles(pair.spots, settings)[pair.route.order]) & within
    logged_cut = changes(pair.route.group) & within
    return -float((cut != logged_cut).sum() / (cut.sum() + logged_cut.sum() + 1))


def _order_agreement(pair: Pair, settings: SequencerSettings) -> float:
    """The share of the logged steps that the route also takes."""
    keep_order = np.array([layer.fixed_order for layer in pair.beam.layers])
    place = np.argsort(plan_route(pair.spots, keep_order, settings).order)[pair.route.order]
    return float((np.diff(place, prepend=0) == 1).mean())


def _logged_leaves_mm(pair: Pair) -> Floats:
    pulses = pair.delivery.pulses
    assert pulses.leaves_mm is not None
    return pulses.leaves_mm[pulses.aperture[pair.first_pulse[changes(pair.route.group)]]]


def _leaf_gaps_mm(pair: Pair, settings: SequencerSettings) -> tuple[Floats, Floats]:
    """For the logged groups: how much wider each tip stood than assumed, and how much higher."""
    gap_mm = _logged_leaves_mm(pair) - place_leaves(pair.beam, pair.spots, pair.route, settings)
    return (gap_mm[..., 0] * np.repeat([-1, 1], LEAF_PAIRS)).ravel(), gap_mm[..., 1].ravel()


def _leaf_error_mm(pair: Pair, settings: SequencerSettings) -> float:
    if _outlined(pair):
        return 0.0
    wider_mm, higher_mm = _leaf_gaps_mm(pair, settings)
    return float(np.abs(wider_mm - np.median(wider_mm)).mean() + np.abs(higher_mm).mean())


def _layer_agreement(pair: Pair, settings: SequencerSettings) -> float:
    def energies(pulses: Pulses) -> list[float]:
        return list(pulses.energy_mev[changes(pulses.energy_mev)].round().tolist())

    assumed, logged = energies(sequence(pair.beam, settings)), energies(pair.delivery.pulses)
    return SequenceMatcher(None, assumed, logged, autojunk=False).ratio()
