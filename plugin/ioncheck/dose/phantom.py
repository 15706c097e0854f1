"""Each beam in its own tank of water, and the target that they all irradiate."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from pydicom import Dataset

from ioncheck.arrays import Floats, Floats32
from ioncheck.dose.bounds import require_within
from ioncheck.dose.deliveries import Source
from ioncheck.dose.optics import ranges_mm
from ioncheck.dose.pencils import Grid, Pencils, WaterBeam
from ioncheck.dose.results import TargetUsed
from ioncheck.dose.samples import Samples, sample_structure
from ioncheck.dose.session import Session, TimedBeam
from ioncheck.dose.trimming import Leaves
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine.beam_data import BeamData
from ioncheck.machine.registry import PathArgument
from ioncheck.machine.sequencer_settings import SequencerSettings
from ioncheck.plan import Beam, Plan
from ioncheck.plan.elements import integer, items, text
from ioncheck.plan.geometry import BeamFrame, beam_frame
from ioncheck.plan.structures import read_structures
from ioncheck.status import Finding, Status, review
from ioncheck.timing.sequencer import beam_spots

if TYPE_CHECKING:
    from scipy.sparse import csr_array


TARGET_POINTS = 20_000
LEAST_PEAKS_HELD = 0.15  # spots lie around a target as well as in it, but not this many
_INTO_WATER = np.array([1, 1, -1])


class Phantom(Struct, frozen=True):
    """The target and the water. Without a structure, the target is the static high-dose region."""

    structures: PathArgument | None = None
    target: str | None = None
    isodose_percent: float = 90.0  # of the near-maximum dose
    grid_mm: float = 2.0
    isocentre_depth_mm: float | None = None  # by default each beam's peaks centre on the target
    range_shifter_mm: float | None = None  # for a shifter whose thickness the plan leaves out

    def __post_init__(self) -> None:
        if (self.structures is None) != (self.target is None):
            raise IoncheckError("--structures and --target go together.")
        require_within("--isodose-percent", self.isodose_percent, 50, 99)
        require_within("--grid-mm", self.grid_mm, 0.5, 5)
        require_within("--isocentre-depth-mm", self.isocentre_depth_mm, 0, 500)
        require_within("--range-shifter-mm", self.range_shifter_mm, 0, 300)


class PlacedBeam(Struct, frozen=True, eq=False):
    timed: TimedBeam
    data: BeamData
    frame: BeamFrame
    water: WaterBeam

    def to_water(self, patient_mm: Floats) -> Floats:
        """Points as x, y and depth."""
        gantry_mm = self.frame.to_gantry(patient_mm)
        return np.asarray(gantry_mm * _INTO_WATER + (0, 0, self.water.surface_mm))

    def to_patient(self, water_mm: Floats) -> Floats:
        return self.frame.to_patient((water_mm - (0, 0, self.water.surface_mm)) * _INTO_WATER)

    def heading(self, direction: Floats) -> Floats:
        """A direction in the patient, along x, y and depth."""
        return np.asarray(self.frame.axes @ direction * _INTO_WATER)

    def static_dose(self, pencils: Pencils) -> Floats32:
        return pencils.dose(np.arange(self.water.first_spot[-1]), self.timed.spot_metersets)


class Scene(Struct, frozen=True, eq=False):
    beams: list[PlacedBeam]
    target: Samples
    described: TargetUsed


def in_water[T](session: Session, phantom: Phantom, work: Callable[[Scene], T]) -> T | None:
    """Do the work if every beam can have a dose. If not, the session's findings say why."""
    try:
        structure = _structure(session.plan, phantom)
        framed, beams = [], []
        for timed in (timed for timed in session.beams if timed.usable):
            with timed.refusing():
                framed.append((timed, _frame(timed, session.plan, structure)))
        for timed, frame in framed:
            around_mm = structure.points_mm if structure else _crossing_mm(framed, frame)
            with timed.refusing():
                beams.append(_place(timed, frame, phantom, around_mm))
        if not session.usable:
            return None
        if len({placed.timed.beam.meterset_unit for placed in beams}) > 1:
            raise NotCheckable("The beams' metersets are in different units. Choose one --beam.")
        target = structure or _high_dose_region(beams, phantom, session.findings)
        name = phantom.target or f"static dose above {phantom.isodose_percent:g}% of near-maximum"
        volume_cc = round(float(target.volume_cc.sum()), 2)
        described = TargetUsed(name=name, volume_cc=volume_cc, grid_mm=phantom.grid_mm)
        return work(Scene(beams, target, described))
    except NotCheckable as error:
        session.findings.append(Finding(Status.NOT_CHECKED, str(error)))
        return None


def interpolation(grid: Grid, points_mm: Floats) -> csr_array[np.float32]:
    """The matrix that reads flattened values at points, trilinearly; 0 outside the grid."""
    from scipy.sparse import csr_array

    place = (points_mm - grid.first_mm) / grid.step_mm
    inside = ((place > -1e-6) & (place < grid.counts - 1 + 1e-6)).all(axis=1, keepdims=True)
    low = np.clip(np.floor(place), 0, grid.counts - 2).astype(np.intp)
    x, y, z = (np.column_stack([1 - part, part]) for part in (place - low).T.astype(np.float32))
    weight = z[:, :, None, None] * y[:, None, :, None] * (x * inside)[:, None, None, :]
    corners = np.ravel_multi_index(tuple(np.indices((2, 2, 2)).reshape(3, -1)), grid.shape)
    voxel = np.ravel_multi_index(tuple(low.T[::-1]), grid.shape)[:, None] + corners
    return csr_array(
        (weight.ravel(), voxel.ravel(), np.arange(len(place) + 1) * corners.size),
        shape=(len(place), int(grid.counts.prod())),
    )


def _structure(plan: Plan, phantom: Phantom) -> Samples | None:
    if phantom.structures is None or phantom.target is None:
        return None
    structure = read_structures(phantom.structures).named(phantom.target)
    if structure.frame_of_reference_uid != text(plan.dataset, "FrameOfReferenceUID"):
        raise IoncheckError(
            f"{phantom.structures}: {structure.name} is not in the plan's frame of reference."
        )
    return sample_structure(structure, TARGET_POINTS)


def _frame(timed: TimedBeam, plan: Plan, structure: Samples | None) -> BeamFrame:
    if structure is None and not items(plan.dataset, "PatientSetupSequence"):
        timed.findings.append(
            review("The plan states no Patient Position. Directions are for head first, supine.")
        )
        plan = _head_first_supine(plan, timed.beam)
    return beam_frame(plan, timed.beam)


def _crossing_mm(framed: list[tuple[TimedBeam, BeamFrame]], own: BeamFrame) -> Floats:
    """Where the beams around this isocentre cross, shape (1, 3). The target need not be on it."""
    isocentre_mm, across, middles_mm = own.to_patient(np.zeros(3)), [], []
    for timed, frame in framed:
        if np.allclose(frame.to_patient(np.zeros(3)), isocentre_mm, rtol=0, atol=1):
            spots = beam_spots(timed.beam)
            across += list(frame.axes[:2])
            middles_mm += [(mm.min() + mm.max()) / 2 for mm in (spots.x_mm, spots.y_mm)]
    # Beams that are nearly parallel fix no depth, which then stays that of the isocentre.
    offset_mm = np.linalg.lstsq(np.array(across), np.array(middles_mm), rcond=0.2)[0]
    return np.asarray((isocentre_mm + offset_mm)[None])


def _place(timed: TimedBeam, frame: BeamFrame, phantom: Phantom, around_mm: Floats) -> PlacedBeam:
    beam, machine = timed.beam, timed.machine
    if machine is None or (data := machine.settings.beam_data) is None:
        raise NotCheckable(
            "The machine has no beam data, so it gets no dose. Add [beam_data] to its machine.toml."
        )
    if phantom.range_shifter_mm is not None:
        given_mm = dict.fromkeys(beam.range_shifters, phantom.range_shifter_mm)
        data = replace(data, range_shifters_mm=given_mm)
    if beam.range_shifters:
        listed = (f"{name} {mm:g}" for name, mm in data.range_shifters_mm.items())
        timed.assumptions["range_shifters_mm"] = ", ".join(["the plan's where it says", *listed])

    surface_mm, source = phantom.isocentre_depth_mm, "given"
    if surface_mm is None:
        peaks_mm = ranges_mm(beam, data)
        heights_mm = frame.to_gantry(around_mm)[:, 2]
        surface_mm = (
            float(peaks_mm.min() + peaks_mm.max() + heights_mm.min() + heights_mm.max()) / 2
        )
        source = "so that the peaks centre on the target"
    leaves = _leaves(timed)
    outlined = beam.block_outline_mm or any(layer.outline_mm for layer in beam.layers)
    trims = ["the leaves"] * (leaves is not None) + ["the plan's outline"] * bool(outlined)
    stated = all(layer.spot_fwhm_mm for layer in beam.layers)
    timed.assumptions |= {
        "beam_data": f"{data.kind.replace('_', ' ')} ({machine.name}, {machine.settings_sha256})",
        "isocentre_depth_mm": f"{surface_mm:.1f} ({source})",
        "spot_size": "the plan's" if stated else "from the beam data, by air gap",
        "trimmed_by": " and ".join(trims) or "nothing",
    }
    return PlacedBeam(timed, data, frame, WaterBeam.of(beam, data, surface_mm, leaves))


def _head_first_supine(plan: Plan, beam: Beam) -> Plan:
    setup, dataset = Dataset(), Dataset()
    setup.PatientPosition = "HFS"
    setup.PatientSetupNumber = integer(beam.item or Dataset(), "ReferencedPatientSetupNumber")
    dataset.PatientSetupSequence = [setup]
    return replace(plan, dataset=dataset)


def _leaves(timed: TimedBeam) -> Leaves | None:
    """Those of the log, or of the sequencer if the machine's logs have shown it to have leaves."""
    delivery, model = timed.delivery(), timed.model
    leaves_mm = delivery.leaves_at_spots_mm()
    if leaves_mm is None or (
        delivery.source is Source.PLAN and model and not model.card.has_leaves
    ):
        return None
    learned = model.card.sequencer if model else SequencerSettings()
    written = timed.machine.settings.sequencer if timed.machine else {}
    return Leaves(leaves_mm, tuple(written.get("leaf_widths_mm", learned.leaf_widths_mm)))


def _high_dose_region(
    beams: list[PlacedBeam], phantom: Phantom, findings: list[Finding]
) -> Samples:
    """The near-maximum is the 95th percentile of the dose where it is above half its maximum."""
    from scipy.ndimage import affine_transform

    grids = [placed.water.whole_grid(phantom.grid_mm) for placed in beams]
    doses = [p.static_dose(Pencils(p.water, grid)) for p, grid in zip(beams, grids, strict=True)]
    # Wherever the sum is high, some beam gives its part of it.
    level = 0.4 * max(dose.max() for dose in doses) / len(beams)
    if level <= 0:
        raise NotCheckable("The aperture stops the whole beam.")
    high_mm = np.concatenate(
        [
            placed.to_patient(grid.centres_mm(np.flatnonzero(dose >= level)))
            for placed, grid, dose in zip(beams, grids, doses, strict=True)
        ]
    )
    through_mm = beams[0].to_patient(np.zeros(3))
    box = Grid.around(high_mm.min(0), high_mm.max(0), phantom.grid_mm, through_mm)
    total = np.zeros(box.shape, np.float32)
    for placed, grid, dose in zip(beams, grids, doses, strict=True):
        turn = placed.frame.axes * _INTO_WATER[:, None]
        offset = (placed.to_water(box.first_mm) - grid.first_mm) / grid.step_mm
        total += affine_transform(dose, turn[::-1, ::-1], offset[::-1].round(6), box.shape, order=1)
    near_maximum = np.percentile(total[total >= total.max() / 2], 95)
    edge = near_maximum * phantom.isodose_percent / 100
    peaks_mm = np.concatenate([placed.to_patient(placed.water.peaks_mm()) for placed in beams])
    if (held := np.mean(interpolation(box, peaks_mm) @ total.ravel() >= edge)) < LEAST_PEAKS_HELD:
        findings.append(
            review(
                f"The dose in water is not flat: the high-dose region holds only {held:.0%} of the "
                "Bragg peaks. Give a --target, or a lower --isodose-percent."
            )
        )
    voxels = np.flatnonzero(total >= edge)
    count = min(voxels.size, TARGET_POINTS)
    drawn = np.sort(np.random.default_rng(0).choice(voxels, count, replace=False))
    volume_cc = voxels.size * phantom.grid_mm**3 / 1000
    return Samples(box.centres_mm(drawn), np.full(count, volume_cc / count))
