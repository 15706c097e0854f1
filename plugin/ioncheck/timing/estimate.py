"""A beam's predicted timeline, with its interval and every reason to doubt it."""

from collections.abc import Iterator
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from ioncheck.machine import Machine, Model
from ioncheck.machine.sequencer_settings import ApertureMode, SequencerSettings
from ioncheck.plan import Beam
from ioncheck.status import Finding, review
from ioncheck.timing.card import Spread, TimingCard
from ioncheck.timing.predict import known_sequence, predict
from ioncheck.timing.pulses import Pulses
from ioncheck.timing.route import spot_tiles
from ioncheck.timing.sequencer import beam_spots, is_converted, sequence, spot_charges_pc
from ioncheck.timing.timeline import Timeline

LEAST_PULSE_PC = 0.01


class Estimate(Struct, frozen=True, kw_only=True):
    timeline: Timeline
    interval_s: tuple[float, float] | None  # 95%, for one delivery
    outside_percent: float  # of the time, in steps unlike any in the training logs
    findings: list[Finding]  # about this beam; `Model.findings` has those about the model
    assumptions: dict[str, str] = msgspec.field(default_factory=dict)


class Sequencing(Struct, frozen=True):
    """The sequencer settings for one beam, and where each comes from."""

    settings: SequencerSettings
    sources: dict[str, str]
    findings: list[Finding]

    @classmethod
    def of(cls, beam: Beam, machine: Machine, card: TimingCard) -> Self:
        written = machine.settings.sequencer
        validated = asdict(card.sequencer)
        settings = msgspec.convert(validated | written, SequencerSettings)
        sources = {name: "learned" if name in card.learned else "default" for name in validated}
        sources |= dict.fromkeys(written, "machine.toml")

        findings = []
        if card.plan_only is None:
            findings.append(
                review(
                    "The sequencer is not calibrated, so the order of pulses is a guess and the "
                    "time has no interval. Commission with --plans."
                )
            )
        elif changed := [name for name in written if getattr(settings, name) != validated[name]]:
            findings.append(
                review(f"machine.toml overrides the validated sequencer: {', '.join(changed)}.")
            )
        if sources["repainting"] == "default" and beam.repainted:
            findings.append(
                review(
                    f"The beam is repainted, and {settings.repainting} repainting is only assumed. "
                    "Set `repainting` in machine.toml, or commission with such a beam."
                )
            )
        modes = machine.settings.collimation_modes
        if beam.collimation_mode not in (None, *modes):
            findings.append(
                review(
                    f"The plan's collimation mode {beam.collimation_mode} is unknown. "
                    "List it under [collimation_modes] in machine.toml."
                )
            )
        # What the plan says about its aperture comes before the machine's habit.
        if mode := plan_aperture(beam, modes):
            settings, sources["aperture"] = replace(settings, aperture=mode), "plan"
        if card.plan_only and (kind := beam_kind(beam, settings)) not in card.apertures:
            findings.append(review(f"No validated beam was like this one: aperture {kind}."))
        if beam.block_without_outline:
            findings.append(review("An aperture block has no outline, so it is timed as absent."))
        return cls(settings, sources, findings)

    def assumptions(self, beam: Beam) -> dict[str, str]:
        listed = {
            name: f"{spell_setting(name, value)} ({self.sources[name]})"
            for name, value in asdict(self.settings).items()
            if value is not None and value != ()
        }
        if is_converted(beam, spot_charges_pc(beam, self.settings), self.settings):
            listed["order"] = "the spot maps are single pulses, kept as they are (plan)"
        elif any(layer.fixed_order for layer in beam.layers):
            listed["order"] = "file order, where reordering is not allowed (plan)"
        if _has_outline(beam) and self.settings.aperture != "none":
            listed["outline"] = "the leaves trace the plan's own aperture (plan)"
        return listed


def estimate_beam(
    beam: Beam, machine: Machine, model: Model[TimingCard], sequencing: Sequencing | None = None
) -> Estimate:
    """From the plan alone. Raises `NotCheckable` when the beam can get no time."""
    sequencing = sequencing or Sequencing.of(beam, machine, model.card)
    estimate = _estimate(sequence(beam, sequencing.settings), machine, model, model.card.plan_only)
    findings = sequencing.findings + estimate.findings
    interval_s = estimate.interval_s
    if interval_s and model.card.plan_only:
        for other in _equally_likely(beam, sequencing.settings, model.card):
            other_s = predict(sequence(beam, other), model)[0].time_s
            low_s, high_s = model.card.plan_only.interval_s(other_s)
            if not interval_s[0] <= other_s <= interval_s[1]:
                findings.append(
                    review(
                        "The training logs leave open how rows this far apart are grouped, so the "
                        f"time could also be {other_s:.1f} s. The interval covers both."
                    )
                )
            interval_s = min(interval_s[0], low_s), max(interval_s[1], high_s)
    if beam.converter_data:
        findings.append(
            review(
                "The plan holds Spot Map Converter data that ioncheck cannot read, so the "
                "machine's real sequence may differ from the one timed."
            )
        )
    assumptions = sequencing.assumptions(beam)
    return replace(estimate, interval_s=interval_s, findings=findings, assumptions=assumptions)


def estimate_pulses(pulses: Pulses, machine: Machine, model: Model[TimingCard]) -> Estimate:
    """For a known sequence, which is timed as it stands."""
    return _estimate(known_sequence(pulses, model.card), machine, model, model.card.known_sequence)


def _estimate(
    pulses: Pulses, machine: Machine, model: Model[TimingCard], spread: Spread | None
) -> Estimate:
    timeline, outside = predict(pulses, model)
    time_s = timeline.time_s
    outside_percent = float(timeline.wait_ms[outside].sum()) / 10 / time_s if time_s else 0.0
    findings = list(_undeliverable(pulses, machine, model.card))
    if outside_percent > machine.settings.timing.outside_domain_percent:
        findings.append(
            review(
                f"{outside_percent:.0f}% of the time is in moves or at energies beyond the "
                "training logs. The forest is flat there, so the real time may be outside the "
                "interval."
            )
        )
    return Estimate(
        timeline=timeline,
        interval_s=spread.interval_s(time_s) if spread else None,
        outside_percent=outside_percent,
        findings=findings,
    )


def _undeliverable(pulses: Pulses, machine: Machine, card: TimingCard) -> Iterator[Finding]:
    """The forest sees only the steps between pulses, and would time these like any other."""
    field_mm = machine.settings.timing.field_size_mm
    most_mev = machine.settings.sequencer.get("max_energy_mev", card.sequencer.max_energy_mev)
    reach_mm = max(abs(pulses.x_mm).max(), abs(pulses.y_mm).max())
    if reach_mm > field_mm / 2:
        yield review(
            f"A spot lies {reach_mm:.1f} mm from the axis, outside the machine's "
            f"{field_mm:g} mm field."
        )
    if (energy_mev := pulses.energy_mev.max()) > most_mev:
        yield review(f"{energy_mev:g} MeV is above the machine's {most_mev:g} MeV.")
    if (charge_pc := pulses.charge_pc.max()) < LEAST_PULSE_PC:
        yield review(f"No pulse holds more than {charge_pc:.2g} pC. Check the meterset's unit.")


def _equally_likely(
    beam: Beam, settings: SequencerSettings, card: TimingCard
) -> Iterator[SequencerSettings]:
    """Settings that the logs support as well as these, and that group this beam differently."""
    if card.group_height_range_mm and settings.group_height_mm == card.sequencer.group_height_mm:
        spots = beam_spots(beam)
        tiles = spot_tiles(spots, settings)
        for height_mm in card.group_height_range_mm:
            other = replace(settings, group_height_mm=height_mm)
            if (spot_tiles(spots, other) != tiles).any():
                yield other


def _has_outline(beam: Beam) -> bool:
    return bool(beam.block_outline_mm) or any(layer.outline_mm for layer in beam.layers)


def beam_kind(beam: Beam, settings: SequencerSettings) -> str:
    """The machine moves differently in each kind, so each is validated apart."""
    outlined = _has_outline(beam) and settings.aperture != "none"
    aperture = f"{settings.aperture}, {'along' if outlined else 'without'} an outline in the plan"
    shifters_mm = {layer.range_shifter_wet_mm for layer in beam.layers}
    traits = {
        "with a fixed order of spots": any(layer.fixed_order for layer in beam.layers),
        "with a snout that moves": len({lay.snout_position_mm for lay in beam.layers}) > 1,
        "with a range shifter that moves": len(shifters_mm) > 1,
    }
    return ", ".join([aperture, *(trait for trait in traits if traits[trait])])


def plan_aperture(beam: Beam, modes: dict[str, ApertureMode]) -> ApertureMode | None:
    """The aperture mode that the plan states, or that its outlines imply."""
    if beam.collimation_mode in modes:
        return modes[beam.collimation_mode]
    if any(layer.outline_mm for layer in beam.layers):
        return "per_layer"
    return "static" if beam.block_outline_mm else None


def spell_setting(name: str, value: Any) -> str:
    if value is None or value == ():
        return "not set"
    if name == "plate_table":
        return f"{len(value)} energies"
    if isinstance(value, tuple):
        return " ".join(f"{part:g}" for part in value)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
