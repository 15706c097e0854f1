import pytest

from compare.phantoms import (
    GRIDS_MM,
    SHAPES,
    box,
    on_structures,
    rectangle,
    rt_dose,
    shape_errors_percent,
    structure_set,
    write_planned,
)
from helpers import grid_layer, ioncheck, save
from ioncheck import compare_plans
from ioncheck_model.simulate.plans import plan_dataset, scanned_beam

CORD = [rectangle(20, 30, 5, z_mm) for z_mm in range(-9, 10, 2)]


def flat(dose_gy):
    return lambda x, y, z: dose_gy


def by_name(comparison):
    return {row.name.removesuffix(".dcm"): row for row in comparison.plans}


@pytest.fixture
def folder(tmp_path):
    save(structure_set({"PTV": box(), "Cord": CORD}), tmp_path / "structures.dcm")
    return tmp_path


@pytest.mark.parametrize("name", SHAPES)
def test_figures_match_analytic_shapes(name, tmp_path):
    for spacing_mm in GRIDS_MM:
        errors_percent = shape_errors_percent(SHAPES[name], spacing_mm, tmp_path)
        assert errors_percent == pytest.approx(dict.fromkeys(errors_percent, 0), abs=0.5)


@pytest.mark.parametrize("doses", [["dose_plan"], ["dose_beam_a", "dose_beam_b"]])
def test_the_ramp_has_its_published_mean_dose(data, doses):
    files = [data / "real" / "ramp" / f"{name}.dcm" for name in ("plan", "structures", *doses)]
    quality = compare_plans(files, machine="demo-s250i").plans[0].quality
    assert quality.target == "Cube101010"
    assert quality.structures[0].mean_gy == pytest.approx(2.060, rel=0.005)


def test_only_plans_that_none_beats_are_non_dominated(folder):
    for name, layers, slope in (("fast", 2, 0.4), ("good", 5, 0.1), ("poor", 9, 0.2)):
        write_planned(folder, name, lambda x, y, z, slope=slope: 60 - slope * x, layers=layers)

    def front(**options):
        rows = by_name(compare_plans(folder, **options))
        return {name for name, row in rows.items() if row.quality.non_dominated}

    assert front() == {"fast", "good"}
    assert front(quality="Cord:D2") == {"fast"}  # the steepest dose spares the cord most
    fast = by_name(compare_plans(folder))["fast"].quality
    assert fast.score_percent == pytest.approx(100 * (60 - 0.4 * 9.6) / 60, abs=0.02)
    assert fast.structures[0].v95_percent == pytest.approx(87.5, abs=0.1)
    curve, step_gy = fast.structures[0].dvh_percent, fast.structures[0].dvh_step_gy
    assert (curve[0], curve[-1]) == (100, 0)
    assert curve[185] == pytest.approx((64 - 185 * step_gy) / 8 * 100, abs=0.1)

    (page,) = (p for p in compare_plans(folder, out=folder / "out").reports if p.endswith("html"))
    assert (folder / page).read_text("utf-8").count("data:image/png") == 3

    save(structure_set({"PTV": box(), "CTV": box()}, ("PTV", "CTV")), folder / "structures.dcm")
    assert front(quality="CTV:d98") == {"fast", "good"}


def test_beam_doses_on_differing_grids_add_up_only_when_all_are_there(folder):
    beams = [scanned_beam(number, "demo-s250i", [grid_layer(150)]) for number in (1, 2)]
    plan = on_structures(plan_dataset("two", beams))
    save(plan, folder / "two.dcm")
    save(rt_dose(plan, lambda x, y, z: 30 + 0.3 * x, beam=1), folder / "b1.dcm")
    assert "one dose for each" in compare_plans(folder).plans[0].left_out["quality"]
    save(rt_dose(plan, lambda x, y, z: 30 - 0.3 * x, (5, 4, 7), beam=2), folder / "b2.dcm")
    save(rt_dose(plan, lambda x, y, z: 30 - 0.3 * x, (5, 4, 7), beam=2), folder / "copy.dcm")
    target = compare_plans(folder).plans[0].quality.structures[0]
    assert (target.d98_gy, target.d2_gy) == pytest.approx((60, 60), abs=1e-3)


def test_the_effective_dose_comes_first_and_two_of_a_kind_are_refused(folder):
    plan = write_planned(folder, "plan", flat(54.5), DoseType="PHYSICAL")
    (row,) = compare_plans(folder).plans
    assert any("RBE-weighted" in reason for reason in row.reasons)
    save(rt_dose(plan, flat(60)), folder / "effective.dcm")
    assert compare_plans(folder).plans[0].quality.structures[0].mean_gy == pytest.approx(60)
    save(rt_dose(plan, flat(61), DoseComment="again"), folder / "other.dcm")
    assert "both its dose" in compare_plans(folder).plans[0].left_out["quality"]


@pytest.mark.parametrize(
    ("dose", "reason"),
    [
        ({"FrameOfReferenceUID": "1.2.3"}, "frames of reference"),
        ({"DoseUnits": "RELATIVE"}, "No RT Dose in Gy"),
        ({"DoseSummationType": "BEAM_SESSION"}, "No RT Dose in Gy"),
        ({"half_mm": 6}, "of PTV lies outside the dose grid"),
    ],
)
def test_a_dose_that_does_not_fit_gives_no_figures(folder, dose, reason):
    write_planned(folder, "plan", flat(60), **dose)
    (row,) = compare_plans(folder).plans
    assert (row.rank, row.quality) == (1, None)
    assert reason in row.left_out["quality"]


def test_a_structure_beyond_the_grid_is_left_out_alone(folder):
    write_planned(folder, "plan", flat(60), half_mm=24)  # its voxels end at 25.5 mm
    (row,) = compare_plans(folder).plans
    assert [dose.name for dose in row.quality.structures] == ["PTV"]
    assert row.left_out["structure Cord"] == "45% of Cord lies outside the dose grid."


def test_files_are_matched_by_reference_only(folder):
    write_planned(folder, "a", flat(60))
    write_planned(folder, "b", flat(62))
    (folder / "dose-a.dcm").replace(folder / "dose-b.dcm")
    rows = by_name(compare_plans(folder))
    assert rows["a"].quality.structures[0].mean_gy == pytest.approx(60)
    assert "No RT Dose of this plan" in rows["b"].left_out["quality"]
    save(structure_set({"PTV": box()}, SOPInstanceUID="1.2.3"), folder / "structures.dcm")
    assert "Structure Set" in by_name(compare_plans(folder))["a"].left_out["quality"]


def test_all_plans_share_one_kind_of_reference_dose(folder):
    write_planned(folder, "a", flat(58))
    write_planned(folder, "b", flat(50), prescription_gy=None)
    rows = by_name(compare_plans(folder))
    assert [rows[name].quality.reference_gy for name in "ab"] == [58, 50]
    assert any("1.67 to 1.93 Gy by their mean target dose" in r for r in rows["a"].reasons)
    rows = by_name(compare_plans(folder, prescription_gy=60))
    assert [rows[name].quality.structures[0].v95_percent for name in "ab"] == [100, 0]


def test_the_terminal_shows_the_figures(folder):
    write_planned(folder, "plan", lambda x, y, z: 60 - 0.4 * x)
    lines = ioncheck("compare", folder, "--target", "Cord").out.splitlines()
    assert "Cord A 2.0 48.08 48.20 51.92 50.00 0.0" in [" ".join(line.split()) for line in lines]
    assert "It has: PTV, Cord" in ioncheck("compare", folder, "--target", "cord").out
