"""Scattered beams through `ioncheck check`."""

import numpy as np
import pytest
from msgspec.structs import replace

from helpers import ioncheck, save
from ioncheck import check_plans
from ioncheck.machine.registry import DEMO_PLANS
from ioncheck.output import calculate_mu
from ioncheck.output.fields import Fields
from ioncheck.plan import private
from ioncheck_model.simulate.plans import item
from ioncheck_model.simulate.scattering_plans import (
    ScatteredField,
    clinical_plan,
    phantom_dose,
    verification_plan,
)

EFFECTIVE = ('dose_type = "physical"', 'dose_type = "effective"\nrbe = 1.1')
DELETE = object()


@pytest.fixture(scope="module")
def field(commissioned):
    """With the MU that `ioncheck mu` gives it."""
    asked = {"option": 20, "range_cm": 14.2, "modulation_cm": 9.0, "dose_gy": 1.2}
    return ScatteredField(**asked, mu=calculate_mu(asked, machine=commissioned[0]).fields[0].mu)


@pytest.fixture
def check(site, tmp_path):
    """The first beam of the first dataset, checked together with the others."""

    def run(*datasets, settings=(), machine=None, **given):
        paths = [save(d, tmp_path / "plans" / f"{n}.dcm") for n, d in enumerate(datasets)]
        result = check_plans(paths, machine=machine or site(*settings), **given)
        return result.plans[0].beams[0]

    return run


def edited(plan, /, **by_place):
    """Change or delete elements of the plan, its first beam, control point, group or reference."""
    beam, group = plan.IonBeamSequence[0], plan.FractionGroupSequence[0]
    places = {
        "plan": plan,
        "beam": beam,
        "point": beam.IonControlPointSequence[0],
        "group": group,
        "reference": group.ReferencedBeamSequence[0],
    }
    for place, changes in by_place.items():
        for keyword, value in changes.items():
            if value is DELETE:
                del places[place][keyword]
            else:
                setattr(places[place], keyword, value)
    return plan


def qa(field, clinical=None, **by_place):
    return edited(verification_plan("QA", "S", [field], clinical), **by_place)


def said(beam):
    return " ".join(beam.reasons)


def test_the_demo_plans_are_ok_and_compared():
    beams = [b for p in check_plans(DEMO_PLANS).plans for b in p.beams if b.kind == "scattered"]
    assert len(beams) == 4
    assert all(b.status == "ok" and abs(b.mu / b.meterset - 1) < 0.01 for b in beams)


def test_beam_dose_gives_the_mu(check, field):
    beam = check(qa(field))
    assert (beam.status, beam.option, beam.range_cm, beam.modulation_cm) == ("ok", 20, 14.2, 9)
    assert beam.mu == field.mu and beam.dose_source.startswith("Beam Dose (physical)")
    assert check(qa(replace(field, mu=1.04 * field.mu))).status == "fail"
    assert check(qa(replace(field, mu=None))).mu_check == "MU calculated, not compared"


def test_the_users_dose_comes_first(site, field, tmp_path):
    path = save(qa(field), tmp_path / "qa.dcm")
    ran = ioncheck("check", path, "--machine", site(), "--dose-gy", "1=0.6", "--json")
    (beam,) = ran.json["plans"][0]["beams"]
    assert (beam["status"], beam["mu"]) == ("fail", pytest.approx(field.mu / 2, abs=1e-3))
    assert "given by the user" in beam["dose_source"]


def test_a_new_machine_takes_nothing_from_a_plan(check, field, commissioned):
    beam = check(qa(field), machine=commissioned[0], dose_gy={1: 1.2})
    assert (beam.status, beam.output_cgy_per_mu) == ("not_checked", None)
    assert "[output.plan]" in said(beam)


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"SnoutSequence": [item(SnoutID="LARGE")]}, "is for the 14 cm applicator"),
        ({"SnoutSequence": [item(SnoutID="X")]}, "Snout X is not among"),
        ({"SnoutSequence": DELETE}, "names no snout"),
        ({"RangeModulatorSequence": [item(RangeModulatorID="OPT21")]}, "outside option 21"),
        ({"RangeModulatorSequence": [item(RangeModulatorID="20_2")]}, "does not name one option"),
        ({0x300B100E: DELETE}, "no range or no modulation"),
        ({"TreatmentMachineName": "other"}, "never taken from another machine"),
    ],
)
def test_an_inconsistent_beam_gets_no_number(edits, reason, check, field):
    beam = check(qa(field, beam=edits))
    assert (beam.status, beam.output_cgy_per_mu, beam.mu) == ("not_checked", None, None)
    assert reason in said(beam)


@pytest.mark.parametrize(
    ("edits", "settings", "reason"),
    [
        ({}, [('dose_type = "physical"', "")], "Set dose_type"),
        ({}, [("\nbeam_dose_is_at_mid_sobp = true", "")], "Beam Dose is not used"),
        ({}, [EFFECTIVE], "labelled PHYSICAL"),
        ({"reference": {"BeamDoseType": "EFFECTIVE"}}, [], "labelled EFFECTIVE"),
        ({"group": {"BeamDoseMeaning": "FRACTION_LEVEL"}}, [], "nominal"),
        ({"reference": {"BeamDose": DELETE}}, [], "no Beam Dose"),
        ({"plan": {"PlanIntent": DELETE}}, [], "No verification plan"),
        ({"beam": {"NumberOfCompensators": 1}}, [], "has a compensator"),
        ({"point": {"SurfaceEntryPoint": [0, -110, 0]}}, [], "SSD is 189.0 cm"),
        ({"reference": {"BeamDosePointSSD": 2000.0}}, [], "SSD is 200.0 cm"),
        ({"reference": {"BeamDoseSpecificationPoint": [0, -60, 0]}}, [], "depth of 4.0 cm"),
        ({"reference": {"BeamDoseSpecificationPoint": [30, -3, 0]}}, [], "cm across"),
        ({"beam": {"NumberOfBlocks": 2}}, [], "width is unknown"),
    ],
)
def test_a_doubtful_dose_gives_no_mu_even_if_confirmed(edits, settings, reason, check, field):
    beam = check(qa(field, **edits), settings=settings, geometry_confirmed=True)
    assert (beam.status, beam.mu, beam.mu_check) == ("review", None, "MU not checked")
    assert beam.output_cgy_per_mu and reason in said(beam)


def test_the_user_can_confirm_what_the_plan_leaves_open(check, field):
    plan = qa(field, point={"SurfaceEntryPoint": DELETE})
    assert check(plan).mu is None
    assert check(plan, geometry_confirmed=True).mu == field.mu


@pytest.mark.parametrize("given", [{}, {"dose_gy": {1: 1.2}}])
def test_a_narrow_field_gets_no_mu(given, check, field):
    beam = check(qa(replace(field, radius_mm=24)), **given)
    assert beam.mu is None and "4.78 cm across" in said(beam)


def test_other_places_for_option_range_and_modulation(check, field):
    depths = item(
        DistalDepth=142.0,
        DistalDepthFraction=0.9,
        NominalRangeModulatedRegionDepths=[52.0, 142.0],
        NominalRangeModulationFractions=[0.95, 0.9],
    )
    gone = {"RangeModulatorSequence": DELETE, 0x300B1004: DELETE}
    plan = qa(field, beam=gone | {"DepthDoseParametersSequence": [depths]})
    settings = [
        ('\noption_from = "range_modulator_id"', '\noption_from = "applicator_and_range"'),
        (
            '\nrange_and_modulation_from = "impac"',
            '\nrange_and_modulation_from = "depth_dose_parameters"',
        ),
    ]
    assert check(plan, settings=settings).mu == field.mu
    depths.NominalRangeModulationFractions = [0.95, 0.98]
    assert check(plan, settings=settings).status == "not_checked"

    live = qa(field, beam=gone)
    for target, element, vr, value in (
        (live, private.LIVE_SOURCE, "LO", "Eclipse"),
        (live.IonBeamSequence[0], private.LIVE_OPTION, "LO", "Small 3"),
        (live.IonBeamSequence[0], private.LIVE_RANGE_MM, "FL", 142.0),
        (live.IonBeamSequence[0], private.LIVE_MODULATION_MM, "FL", 90.0),
    ):
        target.private_block(*element[:2], create=True).add_new(element.offset, vr, value)
    assert check(live).status == "not_checked"
    assert (
        check(live, settings=[('# option_ids = { "L1"', 'option_ids = { "Small 3" = 20, "L1"')]).mu
        == field.mu
    )


def sloping_dose(plan, field):
    """From the patient's left, and open only around y = -50, z = 0. It falls off linearly."""
    x, y, z = np.arange(-70, 101, 2.5), np.arange(-90, 21, 2.5), np.arange(-40, 41, 4.0)
    zz, yy, xx = np.meshgrid(z, y, x, indexing="ij")
    depth = 100 - xx
    gy = 33 * (1 + 0.0002 * (depth - 97) + 0.0005 * (yy + 50)) * (np.hypot(yy + 50, zz) < 35)
    gy = np.where(depth > 135, np.minimum(gy, 33 * (0.9 - 0.04 * (depth - 142))).clip(0), gy)
    dose = phantom_dose(plan, 1, replace(field, radius_mm=1))
    dose.update(
        {
            "ImagePositionPatient": [x[0], y[0], z[0]],
            "PixelSpacing": [2.5, 2.5],
            "GridFrameOffsetVector": (z - z[0]).tolist(),
            "NumberOfFrames": z.size,
            "Rows": y.size,
            "Columns": x.size,
            "DoseType": "EFFECTIVE",
            "DoseGridScaling": 0.001,
            "PixelData": (1000 * gy).round().astype("<u2").tobytes(),
        }
    )
    return dose


def test_rt_dose_gives_the_mu_of_an_independent_calculation(check, field, truth):
    # Turned by 90 degrees, the aperture's +y is the gantry's -x, which here is anterior.
    field = replace(field, radius_mm=35, centre_mm=(0, 50))
    clinical = clinical_plan("Clinical", "S", [field])
    plan = qa(
        field,
        clinical,
        point={"GantryAngle": 90, "BeamLimitingDeviceAngle": 90, "SurfaceEntryPoint": DELETE},
        group={"NumberOfFractionsPlanned": 25},
        reference={"BeamDose": DELETE},
    )
    beam = check(clinical, plan, sloping_dose(plan, field), settings=[EFFECTIVE])
    assert beam.status == "ok" and beam.mu_check.startswith("MU compared")
    assert beam.dose_gy == pytest.approx(33 / 25 / 1.1, rel=2e-4)
    assert beam.mu == pytest.approx(120 / beam.output_cgy_per_mu, rel=2e-4)
    assert beam.mu == pytest.approx(
        120 / truth.output(Fields(*map(np.array, (20, 14.2, 9)))), rel=0.005
    )
    for part in ("divided by 1.1", "25 fractions", "50 mm off the axis", "at (3.0, -49.9, 0.0) mm"):
        assert part in beam.dose_source


@pytest.mark.parametrize(
    ("changes", "fractions", "settings", "dose_gy"),
    [
        ({}, 1, [('\nrt_dose_covers = "course"', "")], 1.2),
        ({}, 4, [], 0.3),
        ({}, 4, [('\nrt_dose_covers = "course"', '\nrt_dose_covers = "fraction"')], 1.2),
        ({"DoseSummationType": "BEAM_SESSION"}, 4, [], 1.2),
        ({"DoseSummationType": "PLAN"}, 4, [], 0.3),
        ({}, 4, [('\nrt_dose_covers = "course"', "")], "Set rt_dose_covers"),
        ({}, None, [], "number of fractions is missing"),
        ({"DoseType": "EFFECTIVE"}, 1, [], "labelled EFFECTIVE"),
        ({"DoseUnits": "RELATIVE"}, 1, [], "not in Gy"),
        ({"FrameOfReferenceUID": "1.2.3"}, 1, [], "frames of reference"),
        ({"ImagePositionPatient": [-58, -110, -58]}, 1, [], "not 13.2 cm"),
        ({"ImagePositionPatient": [-18, -100, -58]}, 1, [], "not flat"),
        ({"ImagePositionPatient": [200, -100, -58]}, 1, [], "distal edge"),
        ({"PixelData": b"\0\0"}, 1, [], "damaged"),
    ],
)
def test_an_rt_dose_is_used_only_as_what_it_is(changes, fractions, settings, dose_gy, check, field):
    plan = qa(field, group={"NumberOfFractionsPlanned": fractions})
    dose = phantom_dose(plan, 1, field)
    dose.update(changes)
    beam = check(plan, dose, settings=settings)
    if isinstance(dose_gy, str):
        assert (beam.status, beam.mu) == ("review", None) and dose_gy in said(beam)
    else:
        assert beam.dose_gy == pytest.approx(dose_gy, rel=1e-4)
        assert ("Beam Dose is 1.2 Gy" in said(beam)) == (dose_gy != 1.2)


def test_each_beam_takes_its_own_dose_and_only_one(check, field):
    other = replace(field, dose_gy=2.0)
    plan = verification_plan("QA", "S", [field, other])
    doses = [phantom_dose(plan, 2, other), phantom_dose(plan, 1, field)]
    beam = check(plan, *doses)
    assert beam.dose_source.startswith("RT Dose") and beam.dose_gy == pytest.approx(1.2, rel=1e-4)
    stale = phantom_dose(plan, 1, other)
    stale.SOPInstanceUID = "1.2.3"
    assert "2 RT Doses" in said(check(plan, *doses, stale))


def test_beams_pair_by_content_and_the_clinical_meterset_is_compared(check, field):
    other = ScatteredField(5, 15.8, 10, 0.7)
    clinical = clinical_plan("Clinical", "S", [replace(field, mu=1.05 * field.mu), other])
    plan = verification_plan("QA", "S", [other, replace(field, mu=None)], clinical)
    beam = check(clinical, plan)
    assert (beam.status, beam.mu, beam.mu_difference_percent) == ("fail", field.mu, 5)
    assert beam.dose_source.startswith(f"beam 2 of verification plan {plan.SOPInstanceUID}")


@pytest.mark.parametrize(
    ("changes", "edits", "status", "reason"),
    [
        ({"range_cm": 14.3}, {}, "review", "differs in range"),
        ({"modulation_cm": 9.1}, {}, "review", "differs in modulation"),
        ({"option": 6}, {}, "review", "differs in option"),
        ({"radius_mm": 41}, {}, "review", "differs in aperture"),
        ({"mu": None}, {"beam": {"FinalCumulativeMetersetWeight": 2}}, "review", "in scaling"),
        ({"mu": 200}, {}, "fail", "scaled differently"),
        ({}, {"plan": {"ReferencedRTPlanSequence": DELETE}}, "review", "No verification plan"),
        ({}, {"beam": {"TreatmentMachineName": "other"}}, "review", "No verification plan"),
    ],
)
def test_without_a_pair_there_is_only_the_sanity_check(
    changes, edits, status, reason, check, field
):
    clinical = clinical_plan("Clinical", "S", [field])
    beam = check(clinical, qa(replace(field, **changes), clinical, **edits))
    assert (beam.status, beam.mu, beam.mu_check) == (status, None, "MU not checked")
    assert reason in said(beam) and "would give 1.200 Gy in the phantom" in said(beam)


def test_the_sanity_check_fails_a_gross_error(check, field):
    plan = clinical_plan("Clinical", "S", [replace(field, mu=2 * field.mu)])
    assert check(plan).status == "fail" and "+100.0%" in said(check(plan))
    prescribed = {"DoseReferenceSequence": [item(TargetPrescriptionDose=66)]}
    edited(plan, plan=prescribed, reference={"BeamDose": DELETE})
    beam = check(plan, settings=[EFFECTIVE])
    assert beam.status == "review" and "2.400 Gy share" in said(beam)


def test_unconfirmed_scaling_is_never_ok(check, field):
    clinical = clinical_plan("Clinical", "S", [field])
    beam = check(clinical, qa(replace(field, mu=1.02 * field.mu), clinical))
    assert (beam.status, beam.mu) == ("review", field.mu)
    field = replace(field, mu=None)
    clinical = clinical_plan("Clinical", "S", [field])
    beam = check(clinical, qa(field, clinical))
    assert beam.status == "review" and beam.mu
    assert check(clinical, qa(replace(field, dose_gy=2.4), clinical)).mu is None


def test_two_verification_plans_are_ambiguous(check, field):
    clinical = clinical_plan("Clinical", "S", [field])
    second = verification_plan("Again", "S", [replace(field, dose_gy=1.3)], clinical)
    assert check(clinical, qa(field, clinical), qa(field, clinical)).status == "ok"  # a copy
    assert "2 verification beams match" in said(check(clinical, qa(field, clinical), second))


SHIFTER = {"RangeShifterSequence": [item(RangeShifterNumber=1, RangeShifterID="RS")]}


@pytest.mark.parametrize(
    ("of_clinical", "of_qa", "words"),
    [
        ({}, {"plan": {"ApprovalStatus": "REJECTED"}}, "has been rejected"),
        ({"beam": SHIFTER}, {}, "differs in range shifter"),
        ({"beam": SHIFTER}, {"beam": SHIFTER}, "Export its RT Dose too"),
        ({}, {"reference": {"BeamDosePointDepth": 20.0}}, "a depth of 2.0 cm"),
        ({}, {"point": {"SourceToExternalContourDistance": 1700.0}}, "SSD is 170.0 cm"),
        ({"reference": {"BeamDose": 0.6}}, {}, "+100.0% from the beam's 0.600 Gy"),
    ],
)
def test_a_pair_that_proves_too_little(check, field, of_clinical, of_qa, words):
    clinical = edited(clinical_plan("Clinical", "S", [field]), **of_clinical)
    beam = check(clinical, qa(field, clinical, **of_qa))
    assert beam.status == "review" and words in said(beam)


def test_a_closed_gate_hides_no_gross_error(check, field):
    narrow = replace(field, radius_mm=15.0, mu=10 * field.mu)
    beam = check(clinical_plan("Clinical", "S", [narrow]), dose_gy={1: 1.2})
    assert (beam.status, beam.mu) == ("fail", None) and "+900.0% from" in said(beam)
