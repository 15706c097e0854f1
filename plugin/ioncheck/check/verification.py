"""The dose that a verification beam gives at mid-SOBP, and whether it can be trusted."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ioncheck.arrays import Floats
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.machine.output_settings import OutputSettings, PlanConventions
from ioncheck.output.estimate import Field
from ioncheck.output.monitor_units import percent_from
from ioncheck.output.planned import WHERE
from ioncheck.output.verification_point import clearance_mm, find_mid_sobp, open_point_mm
from ioncheck.plan import Beam, Plan, scattering
from ioncheck.plan.doses import DoseLabel, read_dose, read_dose_label
from ioncheck.plan.geometry import beam_frame
from ioncheck.plan.headers import Header, Holds

VERIFICATION = "VERIFICATION"
CONFIRM = "If it is, say so with --confirm-geometry."


class PointDose(Struct, frozen=True):
    dose_gy: float | None  # physical, one fraction; None where the field is too narrow to read it
    source: str | None
    width_cm: float  # of the field around the point
    doubts: tuple[str, ...] = ()


class Setup(Struct, frozen=True):
    """A beam on the water phantom, as it is when outputs are measured."""

    plan: Plan
    beam: Beam
    field: Field
    settings: OutputSettings

    @property
    def source_mm(self) -> float:
        """From the isocentre to the source that SSD is counted from."""
        if nominal_cm := self.settings.geometry.source_axis_distance_cm:
            return 10 * nominal_cm
        stated_mm = self.beam.source_axis_distances_mm
        if not stated_mm or min(stated_mm) <= 0:
            raise NotCheckable("The beam states no usable Virtual Source-Axis Distances.")
        return sum(stated_mm) / len(stated_mm)

    @property
    def depth_mm(self) -> float:
        return 10 * (self.field.range_cm - self.field.modulation_cm / 2)

    @property
    def magnification(self) -> float:
        """From the isocentre plane to mid-SOBP."""
        return (10 * self.settings.geometry.ssd_cm + self.depth_mm) / self.source_mm

    def open_point_mm(self) -> Floats:
        needed_mm = 10 * self.settings.min_field_width_cm / 2 / self.magnification
        applicator_mm = 10 * self.field.option.applicator_cm
        return open_point_mm(scattering.aperture(self.beam), applicator_mm, needed_mm)

    def width_cm(self, through_mm: Floats) -> float:
        """The widest circle at mid-SOBP around the ray through this point of the aperture."""
        applicator_mm = 10 * self.field.option.applicator_cm
        (clear_mm,) = clearance_mm(scattering.aperture(self.beam), applicator_mm, through_mm[None])
        return round(float(2 * clear_mm * self.magnification / 10), 2)


def given_dose(setup: Setup, dose_gy: float) -> PointDose:
    source = f"given by the user, as physical dose at mid-SOBP in {setup.settings.geometry}"
    return PointDose(dose_gy, source, setup.width_cm(setup.open_point_mm()))


def planned_dose(setup: Setup, companions: tuple[Header, ...], *, confirmed: bool) -> PointDose:
    """From the beam's RT Dose if it has one, or else its Beam Dose. `NotCheckable` says why not."""
    if setup.settings.plan.dose_type is None:
        raise NotCheckable(
            f"Whether doses in plans are physical or RBE-weighted is not yet known. Set dose_type "
            f"{WHERE}."
        )
    modifier = scattering.has_compensator_or_bolus(setup.beam)
    if modifier or (modifier is None and not confirmed):
        raise NotCheckable(
            "The verification beam has a compensator or bolus, but outputs are measured without."
            if modifier
            else f"The plan does not say that the beam is without a compensator. {CONFIRM}"
        )
    ssd_is_stated = _check_stated_ssd(setup)
    if label := _dose_file(setup, companions):
        return _from_rt_dose(setup, label)
    point = _from_beam_dose(setup, ssd_is_stated=ssd_is_stated, confirmed=confirmed)
    # One may be part of the nozzle. Only an RT Dose shows whether it has moved the distal edge.
    doubt = "The verification beam has a range shifter or wedge. Export its RT Dose too."
    return replace(point, doubts=(doubt,)) if scattering.absorbers(setup.beam) else point


def physical_gy(dose_gy: float, dose_type: str, conventions: PlanConventions) -> tuple[float, str]:
    """The physical dose, and how it was come by. The label and machine.toml must agree."""
    if dose_type and dose_type.lower() != conventions.dose_type:
        raise NotCheckable(
            f"The dose is labelled {dose_type}, but dose_type {WHERE} is {conventions.dose_type}."
        )
    if conventions.dose_type == "effective" and conventions.rbe:
        return dose_gy / conventions.rbe, f"RBE-weighted, divided by {conventions.rbe:g}"
    return dose_gy, "physical"


def _check_stated_ssd(setup: Setup) -> bool:
    """Whether the plan states an SSD. One that it states must be the right one."""
    geometry, ssds_mm = setup.settings.geometry, scattering.stated_ssds_mm(setup.beam)
    if entry_mm := scattering.surface_entry_mm(setup.beam):
        frame = beam_frame(setup.plan, setup.beam)
        ssds_mm.append(setup.source_mm - float(frame.to_gantry(np.array(entry_mm))[2]))
    for ssd_mm in ssds_mm:
        if abs(ssd_mm - 10 * geometry.ssd_cm) > geometry.tolerance_mm:
            raise NotCheckable(
                f"The verification beam's SSD is {ssd_mm / 10:.1f} cm, but outputs are measured "
                f"at {geometry.ssd_cm:g} cm."
            )
    return bool(ssds_mm)


def _dose_file(setup: Setup, companions: tuple[Header, ...]) -> DoseLabel | None:
    plan, beam = setup.plan, setup.beam
    try:
        labels = [
            read_dose_label(header.path)
            for header in companions
            if header.holds is Holds.DOSE and plan.uid in header.plan_uids
        ]
    except IoncheckError as error:
        raise NotCheckable(str(error)) from error
    own = [
        label
        for label in labels
        if label.summation_type in ("BEAM", "BEAM_SESSION")
        and label.beam_numbers == (beam.number,)
        and label.fraction_group in (None, *beam.fraction_groups)
    ]
    if not own and scattering.treatment_beams(plan) == 1:
        own = [label for label in labels if label.summation_type == "PLAN"]
    # A planning system may export both the physical and the RBE-weighted dose.
    typed = [label for label in own if label.dose_type.lower() == setup.settings.plan.dose_type]
    if len(distinct := {label.uid: label for label in typed or own}) > 1:
        raise NotCheckable(
            f"{len(distinct)} RT Doses are for this beam. Keep only the current one."
        )
    return next(iter(distinct.values()), None)


def _from_rt_dose(setup: Setup, label: DoseLabel) -> PointDose:
    plan, beam, geometry = setup.plan, setup.beam, setup.settings.geometry
    through_mm = setup.open_point_mm()
    if (width_cm := setup.width_cm(through_mm)) < setup.settings.min_field_width_cm:
        return PointDose(None, None, width_cm)
    if label.units != "GY":
        raise NotCheckable(f"The RT Dose is in {label.units or 'unstated'} units, not in Gy.")
    if scattering.frame_of_reference(plan) not in ("", label.frame_of_reference_uid):
        raise NotCheckable("The RT Dose and its plan are in different frames of reference.")
    fractions = _fractions_in(label, setup)
    try:
        dose = read_dose(label.path)
    except IoncheckError as error:
        raise NotCheckable(str(error)) from error
    gantry_mm = through_mm @ scattering.device_axes(beam)
    mid = find_mid_sobp(
        dose, beam_frame(plan, beam), gantry_mm, setup.source_mm, 10 * setup.field.modulation_cm
    )
    # Only water, with its surface at the SSD and no compensator, puts the distal edge here.
    depth_mm = setup.source_mm - 10 * geometry.ssd_cm - mid.distal_z_mm
    if abs(depth_mm - 10 * setup.field.range_cm) > geometry.tolerance_mm:
        raise NotCheckable(
            f"The RT Dose is not in {geometry}: its distal 90% would then lie at a depth of "
            f"{setup.field.range_cm:g} cm, not {depth_mm / 10:.1f} cm."
        )
    dose_gy, kind = physical_gy(mid.dose_gy / fractions, label.dose_type, setup.settings.plan)
    doubts = _against_beam_dose(setup, mid.dose_gy / fractions, label)
    source = (
        f"RT Dose {label.uid} ({kind}{f', divided by {fractions} fractions' * (fractions > 1)}) at "
        f"mid-SOBP, {_off_axis(through_mm, setup)}, {_coordinates(mid.patient_mm)}; {geometry} "
        "confirmed from the dose"
    )
    return PointDose(dose_gy, source, width_cm, doubts)


def _fractions_in(label: DoseLabel, setup: Setup) -> int:
    """How many fractions the RT Dose holds."""
    covers = "course" if label.summation_type == "PLAN" else setup.settings.plan.rt_dose_covers
    planned = scattering.fractions_of(setup.plan, setup.beam, label.fraction_group)
    if label.summation_type == "BEAM_SESSION" or planned == 1 or covers == "fraction":
        return 1
    if covers is None:
        raise NotCheckable(
            f"Whether an RT Dose holds one fraction or the course is not yet known. Set "
            f"rt_dose_covers {WHERE}."
        )
    if planned is None:
        raise NotCheckable("The RT Dose holds the course, and the number of fractions is missing.")
    return planned


def _against_beam_dose(setup: Setup, read_gy: float, label: DoseLabel) -> tuple[str, ...]:
    """Two statements of one dose that differ betray a wrong convention, or a stale file."""
    stated = scattering.beam_dose(setup.plan, setup.beam)
    if (
        stated
        and not stated.nominal
        and stated.dose_type in ("", label.dose_type)
        and setup.settings.plan.beam_dose_is_at_mid_sobp
        and abs(percent_from(stated.dose_gy, read_gy)) > setup.settings.mu_percent
    ):
        return (
            f"The RT Dose gives {read_gy:.4g} Gy a fraction at mid-SOBP, but the plan's Beam Dose "
            f"is {stated.dose_gy:.4g} Gy.",
        )
    return ()


def _from_beam_dose(setup: Setup, *, ssd_is_stated: bool, confirmed: bool) -> PointDose:
    stated, geometry = scattering.beam_dose(setup.plan, setup.beam), setup.settings.geometry
    advice = "Export the beam's RT Dose with the plan, or give --dose-gy."
    if stated is None or stated.nominal:
        why = "no Beam Dose" if stated is None else "only a nominal Beam Dose"
        raise NotCheckable(f"The verification beam has {why}. {advice}")
    if not setup.settings.plan.beam_dose_is_at_mid_sobp:
        raise NotCheckable(
            f"Beam Dose is not used, as beam_dose_is_at_mid_sobp is not set {WHERE}. {advice}"
        )
    if not (ssd_is_stated or confirmed):
        raise NotCheckable(f"The plan does not say that the beam is in {geometry}. {CONFIRM}")
    dose_gy, kind = physical_gy(stated.dose_gy, stated.dose_type, setup.settings.plan)

    through_mm, depths_mm = np.zeros(2), list(stated.depths_mm)
    point = "at a point that the plan does not locate, taken to be on the axis"
    if stated.point_mm:
        *lateral_mm, z_mm = beam_frame(setup.plan, setup.beam).to_gantry(np.array(stated.point_mm))
        depths_mm.append(setup.source_mm - 10 * geometry.ssd_cm - z_mm)
        through_mm = scattering.device_axes(setup.beam) @ lateral_mm / setup.magnification
        point = f"{_off_axis(through_mm, setup)}, {_coordinates(np.array(stated.point_mm))}"
    quarter_sobp_mm = 10 * setup.field.modulation_cm / 4
    for depth_mm in depths_mm:
        if abs(depth_mm - setup.depth_mm) > quarter_sobp_mm:
            raise NotCheckable(
                f"The Beam Dose is for a depth of {depth_mm / 10:.1f} cm, but mid-SOBP is at "
                f"{setup.depth_mm / 10:.1f} cm."
            )
    whose = "the plan's SSD" if ssd_is_stated else "the user"
    source = f"Beam Dose ({kind}), {point}; {geometry} confirmed by {whose} and machine.toml"
    return PointDose(dose_gy, source, setup.width_cm(through_mm))


def _off_axis(through_mm: Floats, setup: Setup) -> str:
    off_mm = float(np.hypot(*through_mm)) * setup.magnification
    return f"{off_mm:.0f} mm off the axis" if off_mm >= 0.5 else "on the axis"


def _coordinates(patient_mm: Floats) -> str:
    return f"at ({', '.join(f'{mm:z.1f}' for mm in patient_mm)}) mm"
