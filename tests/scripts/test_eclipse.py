import json
import subprocess
from pathlib import Path

import pytest
from pydicom import dcmread

from helpers import dicom_errors, grid_layer, installed, save
from ioncheck import check_plans
from ioncheck_model.simulate.plans import ds, plan_dataset, scanned_beam
from ioncheck_model.simulate.scattering_plans import clinical_plan, verification_plan
from scattered_set import FIELD

STAND_INS = Path(__file__).parent / "stand_ins" / "Esapi.cs"
NUMBERS = (
    *("number", "meterset", "layers", "spots", "pulses", "time_s", "time_interval_s", "option"),
    *("range_cm", "modulation_cm", "output_cgy_per_mu", "dose_gy", "mu", "mu_check"),
)
# German for its decimal comma, and Turkish, where "i" has another capital too.
HOST = """
using System.Globalization;
using VMS.TPS.Common.Model.API;
using VMS.TPS.Common.Model.Types;
class Host {{
    static IonSpot Spot(double x, double y, float weight) {{
        return new IonSpot {{ Position = new VVector {{ x = x, y = y }}, Weight = weight }};
    }}
    static void Main() {{
        System.Threading.Thread.CurrentThread.CurrentCulture = new CultureInfo("{culture}");
        if (1.5.ToString() != "1,5") throw new System.Exception("no decimal comma");
        {setup}
        new VMS.TPS.Script().Execute(context);
    }}
}}
"""


def new(kind, more=None, **members):
    """A C# object initialiser. The members in `more` exist only in the fuller stand-ins."""
    extra = "".join(f"{name} = {value},\n" for name, value in (more or {}).items())
    listed = "".join(f"{name} = {value}, " for name, value in members.items())
    return f"new {kind} {{ {listed}" + (f"\n#if MORE\n{extra}#endif\n}}" if more else "}")


def many(kind, values):
    return f"new Collection<{kind}> {{ {', '.join(values)} }}"


def text(value):
    return json.dumps(str(value))


def esapi_point(point, first):
    xy, weights = point.get("ScanSpotPositionMap", []), point.get("ScanSpotMetersetWeights", [])
    spots = zip(xy[::2], xy[1::2], weights, strict=True)
    return new(
        "IonControlPoint",
        GantryAngle=first.GantryAngle,
        MetersetWeight=point.CumulativeMetersetWeight,
        LeafPositions="new float[0, 0]",
        NominalBeamEnergy=point.get("NominalBeamEnergy", first.NominalBeamEnergy),
        NumberOfPaintings=point.get("NumberOfPaintings", 0),
        FinalSpotList=many("IonSpot", (f"Spot({x}, {y}, {weight}f)" for x, y, weight in spots)),
        SnoutPosition="double.NaN",
    )


def esapi_beam(beam, reference, nominal, unit):
    points, scattered = beam.IonControlPointSequence, beam.ScanMode == "NONE"
    members = {"ScanMode": "IonBeamScanMode.Modulated", "NominalRange": "double.NaN"}
    more = {"Id": text(beam.BeamName), "Blocks": many("Block", [])}
    if scattered:
        xy = beam.IonBlockSequence[0].BlockData
        outline = ", ".join(new("Point", X=x, Y=y) for x, y in zip(xy[::2], xy[1::2], strict=True))
        more["Blocks"] = many("Block", [new("Block", Outline=f"new[] {{ new[] {{ {outline} }} }}")])
        depth_mm = 10 * (FIELD.range_cm - FIELD.modulation_cm / 2)
        dose = {"Dose": 100 * reference.BeamDose, "Unit": f"DoseValue.DoseUnit.{unit}"}
        point = new(
            "FieldReferencePoint",
            {"RefPointLocation": new("VVector", y=depth_mm - 100)},
            FieldDose=new("DoseValue", dose),
            IsFieldDoseNominal=str(nominal).lower(),
            IsPrimaryReferencePoint="true",
            EffectiveDepth=depth_mm,
            SSD=1900,
        )
        members = {
            "NominalRange": 10 * FIELD.range_cm,
            "NominalSOBPWidth": 10 * FIELD.modulation_cm,
            "OptionId": text(beam.RangeModulatorSequence[0].RangeModulatorID),
            "SnoutId": text(beam.SnoutSequence[0].SnoutID),
            "FieldReferencePoints": many(
                "FieldReferencePoint", ["new FieldReferencePoint()", point]
            ),
        }
    return new(
        "IonBeam",
        more,
        BeamNumber=beam.BeamNumber,
        TreatmentUnit=new("ApiDataObject", {"Id": text(beam.TreatmentMachineName)}),
        Meterset=new("MetersetValue", Value=reference.BeamMeterset, Unit="DosimeterUnit.MU"),
        VirtualSADX=beam.VirtualSourceAxisDistances[0],
        VirtualSADY=beam.VirtualSourceAxisDistances[1],
        IonControlPoints=many("IonControlPoint", (esapi_point(p, points[0]) for p in points)),
        **members,
    )


def esapi_plan(path, *, nominal=False, unit="cGy", verifies="null"):
    """The plan in this file, as ESAPI would hold it."""
    plan = dcmread(path)
    references = plan.FractionGroupSequence[0].ReferencedBeamSequence
    pairs = zip(plan.IonBeamSequence, references, strict=True)
    beams = [esapi_beam(beam, reference, nominal, unit) for beam, reference in pairs]
    intent = text(plan.get("PlanIntent", ""))
    return new(
        "IonPlanSetup",
        {"Id": text(plan.RTPlanLabel), "PlanIntent": intent, "VerifiedPlan": verifies},
        UID=text(plan.SOPInstanceUID),
        SeriesUID=text(plan.SeriesInstanceUID),
        Series=new("Series", Study=new("Study", UID=text(plan.StudyInstanceUID))),
        IonBeams=many("IonBeam", [*beams, new("IonBeam", BeamNumber=99, IsSetupField="true")]),
    )


def run_in_eclipse(site, plan, *others, more=True, culture="de-DE"):
    """The message that the plug-in shows."""
    course = new("Course", IonPlanSetups=many("IonPlanSetup", ["open", *others]))
    patient = {
        "Id": text("A\\1"),
        "LastName": text('Łęcka"'),
        "FirstName": text("Zoë"),
        "DateOfBirth": "new System.DateTime(1980, 2, 3)",
        "Courses": many("Course", [course]),
    }
    context = new("ScriptContext", IonPlanSetup="open", Patient=new("Patient", patient))
    setup = f"IonPlanSetup open = {plan};\nvar context = {context};"
    folder = site.opened.parent
    (folder / "Host.cs").write_text(HOST.format(culture=culture, setup=setup))
    (folder / "IonCheck.cs").write_text((site.root / "IonCheck.cs").read_text("ascii"))
    compiler = [
        installed("mcs"),
        "-langversion:5",
        "-warnaserror",
        "-out:host.exe",
        *["-d:MORE"] * more,
    ]
    subprocess.run([*compiler, "Host.cs", "IonCheck.cs", STAND_INS], cwd=folder, check=True)
    return subprocess.run(
        [installed("mono"), "host.exe"],
        cwd=folder,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    ).stdout


def live_result(site, path):
    (result,) = site.reports.glob(f"*/{dcmread(path).SOPInstanceUID}-*.json")
    return result, json.loads(result.read_text())["plans"][0]


def assert_same_numbers(live, checked):
    beams = json.loads(checked.to_json())["plans"][0]["beams"]
    *treated, setup = live["beams"]
    assert setup["status"] == "skipped"
    assert [[b[key] for key in NUMBERS] for b in treated] == [
        [b[key] for key in NUMBERS] for b in beams
    ]


@pytest.fixture
def scanned(tmp_path):
    layers = [grid_layer(150.25, 4, 3, 7.3, 2.7), grid_layer(146.5, 2, 2, 6.1, 11.3)]
    beams = [scanned_beam(n, "demo-s250i", layers, paintings=n) for n in (1, 2)]
    return save(plan_dataset('Été "1"', beams, metersets=[91.37, 120.5]), tmp_path / "plan.dcm")


def test_a_scanned_plan_gives_the_numbers_of_check_and_says_that_it_is_live(site, scanned):
    site.scripts()
    message = run_in_eclipse(site, esapi_plan(scanned), culture="tr-TR")
    path, live = live_result(site, scanned)
    assert_same_numbers(live, check_plans(scanned))
    assert message.startswith('Plan Été "1" (from the live plan, not an export): review')
    assert f"planned 91.37 MU; {live['beams'][0]['time_s']:.1f} s" in message
    assert message.endswith(f": {path.with_suffix('.html')}")
    assert (live["source"], live["approval"]) == ("live plan", "APPROVED")
    assert "from the live plan" in path.with_suffix(".html").read_text("utf-8")
    report = dcmread(path.with_suffix(".dcm"))
    assert dicom_errors(path.with_suffix(".dcm")) == []
    assert (report.PatientName, report.PatientBirthDate) == ('Łęcka"^Zoë', "19800203")


def test_a_real_plan_needs_only_the_members_that_are_compiled_in(site, data):
    path = data / "real" / "eclipse_mono.dcm"
    site.scripts("--machine", "demo-s250i")
    assert "what-if" in run_in_eclipse(site, esapi_plan(path), more=False)
    assert_same_numbers(live_result(site, path)[1], check_plans(path, machine="demo-s250i"))


@pytest.fixture
def scattered(tmp_path):
    clinical = clinical_plan("Clinical", "demo-s250", [FIELD])
    verification = verification_plan("QA", "demo-s250", [FIELD], clinical)
    clinical.FractionGroupSequence[0].ReferencedBeamSequence[0].BeamDose = ds(1.155)
    return save(clinical, tmp_path / "a.dcm"), save(verification, tmp_path / "b.dcm")


def test_a_scattered_plan_gets_its_mu_from_its_verification_plan(site, scattered):
    site.scripts()
    clinical, verification = scattered
    message = run_in_eclipse(
        site, esapi_plan(clinical, nominal=True), esapi_plan(verification, verifies="open")
    )
    checked = check_plans(scattered)
    assert_same_numbers(live_result(site, clinical)[1], checked)
    assert "option 5, R 15.8 cm, M 9 cm" in message
    assert f"calculated {checked.plans[0].beams[0].mu:.1f} MU" in message


@pytest.mark.parametrize(
    ("dose", "why"), [({"nominal": True}, "only a nominal"), ({"unit": "Percent"}, "no Beam Dose")]
)
def test_a_nominal_or_relative_dose_gives_no_mu(dose, why, site, scattered):
    site.scripts()
    message = run_in_eclipse(site, esapi_plan(scattered[1], **dose))
    assert "cGy/MU" in message and why in message and "MU not checked" in message
    assert live_result(site, scattered[1])[1]["beams"][0]["mu"] is None


def test_what_stands_in_the_way_is_explained(site, scanned):
    site.scripts(python=site.root / "missing")
    assert "proton plans only" in run_in_eclipse(site, "null")
    assert "could not be started" in run_in_eclipse(site, esapi_plan(scanned))
    site.scripts("--timeout-s", 1, python=site.program("engine", "exec sleep 9"))
    assert "gave no result within 1 s" in run_in_eclipse(site, esapi_plan(scanned))
