import json

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian

from helpers import grid_layer, save, small_plan
from ioncheck import IoncheckError, read_plan
from ioncheck.plan import Kind
from ioncheck_model.simulate.plans import SpotLayer, dicom_bytes, item, plan_dataset, scanned_beam


@pytest.fixture
def read(tmp_path):
    return lambda dataset: read_plan(save(dataset, tmp_path / "plan.dcm"))


def points(dataset):
    return dataset.IonBeamSequence[0].IonControlPointSequence


def test_real_plans_agree_with_pydicom_alone(data):
    expected = json.loads((data / "real" / "expected.json").read_text())
    assert len(expected) == 10
    for name, beams in expected.items():
        found = [
            {
                "number": b.number,
                "layers": len(b.layers),
                "spots": len(b.spots),
                "meterset": b.meterset,
            }
            for b in read_plan(data / "real" / name).beams
        ]
        assert found == [pytest.approx(beam) for beam in beams], name


def test_weights_are_scaled_to_the_meterset(read):
    dataset = small_plan(grid_layer(150, 2, 1, mu=1), grid_layer(140, 1, 1, mu=6))
    dataset.FractionGroupSequence[0].ReferencedBeamSequence[0].BeamMeterset = 200
    (beam,) = read(dataset).beams
    assert beam.spots.share * beam.meterset == pytest.approx([25, 25, 150])


def test_zero_weights_are_no_spots_but_keep_the_others_places(read):
    layer = grid_layer(150, 3, 1)._replace(mu=np.array([1.0, 0, 3]))
    (beam,) = read(small_plan(layer)).beams
    assert beam.spots.x_mm.tolist() == [0, 20]
    assert beam.spots.entry.tolist() == [0, 2]


def test_values_are_carried_across_control_points(read):
    dataset = small_plan(grid_layer(150), grid_layer(150), paintings=4)
    points(dataset)[0].ScanSpotReorderingAllowed = "NOT ALLOWED"
    for point in points(dataset)[1:]:
        del point.NominalBeamEnergy, point.NumberOfPaintings
    second = read(dataset).beams[0].layers[1]
    assert (second.energy_mev, second.paintings, second.fixed_order) == (150, 4, True)


@pytest.mark.parametrize(
    "syntax", [ImplicitVRLittleEndian, ExplicitVRBigEndian, DeflatedExplicitVRLittleEndian]
)
def test_every_transfer_syntax_gives_the_same_spots(tmp_path, syntax):
    dataset = small_plan()
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(tmp_path / "plan", dataset, enforce_file_format=True)
    assert read_plan(tmp_path / "plan").beams[0].spots.y_mm[:4].tolist() == [0, 0, 0, 10]


MM = st.floats(-200, 200, width=32)
SPOTS = st.lists(st.tuples(MM, MM, st.sampled_from([0, 0.01, 1, 250])), min_size=1, max_size=5)


@given(
    st.lists(SPOTS.filter(lambda spots: any(w for *_, w in spots)), min_size=1, max_size=4),
    st.floats(0.5, 1e6).map(lambda mu: round(mu, 3)),
    st.sampled_from(["explicit", "implicit", "json"]),
)
def test_any_plan_reads_back_as_it_was_written(tmp_path_factory, layers, meterset, form):
    layers = [np.array(spots) for spots in layers]
    written = [SpotLayer(200 - i, spots[:, :2], spots[:, 2]) for i, spots in enumerate(layers)]
    dataset = plan_dataset("Any", [scanned_beam(7, "M", written)], metersets=[meterset])
    path = tmp_path_factory.getbasetemp() / "any"
    if form == "json":
        path.write_text(dataset.to_json())
    else:
        dataset.save_as(path, implicit_vr=form == "implicit", little_endian=True)
    (beam,) = read_plan(path).beams
    x_mm, y_mm, weight = np.array([spot for spots in layers for spot in spots if spot[2]]).T
    assert (beam.number, len(beam.layers)) == (7, len(layers))
    assert (beam.spots.x_mm.tolist(), beam.spots.y_mm.tolist()) == (x_mm.tolist(), y_mm.tolist())
    assert beam.spots.share * beam.meterset == pytest.approx(weight / weight.sum() * meterset)


def test_bare_dataset_and_dicom_json(tmp_path):
    small_plan().save_as(tmp_path / "bare", implicit_vr=True, little_endian=True)
    (tmp_path / "plan.json").write_text(small_plan().to_json(), "utf-8-sig")
    for path in tmp_path.iterdir():
        (beam,) = read_plan(path).beams
        assert (len(beam.spots), beam.meterset, beam.layers[1].energy_mev) == (18, 36, 146)


def test_a_beam_is_listed_once_for_each_of_its_metersets(read):
    dataset = small_plan()
    for number, meterset in ((2, 36), (3, 10)):
        reference = item(ReferencedBeamNumber=1, BeamMeterset=meterset)
        dataset.FractionGroupSequence.append(
            item(FractionGroupNumber=number, ReferencedBeamSequence=[reference])
        )
    found = [(beam.meterset, beam.fraction_groups) for beam in read(dataset).beams]
    assert found == [(36, (1, 2)), (10, (3,))]


def test_leaves_blocks_and_range_shifters(read):
    dataset = small_plan(grid_layer(150), grid_layer(140))
    beam = dataset.IonBeamSequence[0]
    beam.IonBeamLimitingDeviceSequence = [
        item(RTBeamLimitingDeviceType="MLCX", LeafPositionBoundaries=[-10, 0, 10, 20])
    ]
    positions = item(RTBeamLimitingDeviceType="MLCX", LeafJawPositions=[0, -5, -7, 0, 25, 27])
    points(dataset)[0].BeamLimitingDevicePositionSequence = [positions]
    beam.IonBlockSequence = [
        item(BlockType="APERTURE", BlockData=[0, 0, 9, 0, 0, 9]),
        item(BlockType="SHIELDING", BlockData=[1, 1, 2, 1, 1, 2]),
    ]
    beam.RangeShifterSequence = [item(RangeShifterNumber=1, RangeShifterID="RS")]
    for point, setting in ((0, "IN"), (2, "OUT")):
        points(dataset)[point].RangeShifterSettingsSequence = [
            item(
                ReferencedRangeShifterNumber=1,
                RangeShifterSetting=setting,
                RangeShifterWaterEquivalentThickness=30.0,
            )
        ]
    (found,) = read(dataset).beams
    assert found.layers[1].outline_mm[0].tolist() == [
        *([-5, 0], [-5, 10], [-7, 10], [-7, 20], [27, 20], [27, 10], [25, 10], [25, 0])
    ]
    assert [block.tolist() for block in found.block_outline_mm] == [[[0, 0], [9, 0], [0, 9]]]
    assert [layer.range_shifter_wet_mm for layer in found.layers] == [30, 0]


@pytest.mark.parametrize(
    ("point", "keyword", "value", "reason"),
    [
        (None, "RadiationType", "ION", "only protons"),
        (None, "ScanMode", "UNIFORM", "Scan Mode is UNIFORM"),
        (None, "ModulatedScanModeType", "LINEAR", "MODULATED LINEAR"),
        (None, "NumberOfControlPoints", 6, "4 control points but states 6"),
        (None, "FinalCumulativeMetersetWeight", 50, "not from 0 to the final 50"),
        (2, "GantryAngle", 10, "arcs are not checked"),
        (2, "PatientSupportAngle", 10, "arcs are not checked"),
        (0, "NominalBeamEnergy", None, "Control point 0: Nominal Beam Energy is missing"),
        (0, "NominalBeamEnergy", -5, "Energy is -5"),
        (0, "NumberOfPaintings", 0, "Paintings is 0"),
        (0, "NumberOfPaintings", 10**6, "1 to 100 are allowed"),
        (0, "NumberOfScanSpotPositions", 8, "9 positions and 9 weights for 8"),
        (2, "ScanSpotMetersetWeights", [1.0] * 9, "Control point 2: spot weights add up to 9"),
        (3, "ScanSpotMetersetWeights", [2.0] * 9, "rises by 0"),
        (0, "ScanSpotMetersetWeights", [20.0, -2.0] + [0.0] * 7, "negative"),
        (0, "ScanSpotMetersetWeights", [np.nan] * 9, "not a number"),
        (0, "ScanSpotPositionMap", [1e9] * 18, "from the axis"),
        (1, "CumulativeMetersetWeight", None, "Control point 1 has no Cumulative"),
    ],
)
def test_a_faulty_beam_says_what_is_wrong(read, point, keyword, value, reason):
    dataset = small_plan()
    setattr(dataset.IonBeamSequence[0] if point is None else points(dataset)[point], keyword, value)
    (beam,) = read(dataset).beams
    assert reason in beam.problem
    assert beam.spots is None


def test_a_setup_beam_is_not_examined(read):
    dataset = small_plan()
    dataset.IonBeamSequence[0].update(item(TreatmentDeliveryType="SETUP", RadiationType="PHOTON"))
    (beam,) = read(dataset).beams
    assert (beam.kind, beam.problem) == (Kind.SETUP, None)


@pytest.mark.parametrize("undefined_length", [False, True])
def test_a_cut_file_is_never_a_shorter_plan(tmp_path, undefined_length):
    dataset = small_plan()
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = undefined_length
    del dataset.ApprovalStatus  # the beams now end the file
    whole = dicom_bytes(dataset)
    for length in range(0, len(whole), 7):
        (tmp_path / "cut.dcm").write_bytes(whole[:length])
        with pytest.raises(IoncheckError, match=r"cut\.dcm"):
            read_plan(tmp_path / "cut.dcm")


def test_a_reference_to_a_missing_beam_refuses_the_plan(read):
    dataset = small_plan()
    dataset.FractionGroupSequence[0].ReferencedBeamSequence.append(item(ReferencedBeamNumber=7))
    with pytest.raises(IoncheckError, match="lists beam 7, which the plan lacks"):
        read(dataset)
