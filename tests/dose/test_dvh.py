import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare.phantoms import box, circle, rectangle, structure_set
from helpers import save, small_plan
from ioncheck.dose.dvh import dvh
from ioncheck.dose.samples import sample_structure
from ioncheck.errors import IoncheckError, NotCheckable
from ioncheck.plan.structures import read_structures


def read(tmp_path, **shapes):
    return read_structures(save(structure_set(shapes), tmp_path / "structures.dcm"))


def squares(*planes_mm):
    return [rectangle(0, 10, 5, z_mm) for z_mm in planes_mm]


def test_figures_of_a_few_weighted_points():
    histogram = dvh([30, 10, 20, 99], [1, 1, 2, 0])
    assert histogram.mean == 20
    assert histogram.curve([0, 10, 10.1, 20, 30, 30.1]).tolist() == [100, 100, 75, 75, 25, 0]
    assert [histogram.dose_covering(percent) for percent in (98, 50, 2)] == [10, 20, 30]


@given(st.lists(st.tuples(st.floats(0, 80), st.floats(0.01, 10)), min_size=1, max_size=50))
def test_figures_are_ordered_and_ignore_the_unit_of_volume(points):
    doses, volumes = np.transpose(points)
    histogram, scaled = dvh(doses, volumes), dvh(doses, 1024 * volumes)
    covering = [histogram.dose_covering(percent) for percent in (98, 95, 50, 2)]
    assert covering == sorted(covering)
    assert covering == [scaled.dose_covering(percent) for percent in (98, 95, 50, 2)]
    assert histogram.mean == pytest.approx(np.average(doses, weights=volumes))
    assert histogram.volume_receiving(40) == pytest.approx(
        100 * volumes[doses >= 40].sum() / volumes.sum()
    )


@pytest.mark.parametrize("doses", [[], [1, np.nan]])
def test_no_histogram_without_a_dose_everywhere(doses):
    with pytest.raises(NotCheckable):
        dvh(doses)


@pytest.mark.parametrize(
    ("planes_mm", "length_mm"),
    [
        ((0, 2, 4), 6),
        ((4, 0, 2.004), 6),  # unordered, and rounded
        ((0, 2, 4, 20, 22), 10),  # two parts
        ((0, 2, 12, 22, 24), 10),  # an island of one slice between two parts
        ((0, 20), 4),
        ((6,), 2),
    ],
)
def test_a_contour_stands_for_its_own_slice_only(tmp_path, planes_mm, length_mm):
    structures = read(tmp_path, part=squares(*planes_mm), body=squares(*range(-2, 28, 2)))
    samples = sample_structure(structures.named("part"))
    assert samples.volume_cc.sum() == pytest.approx(length_mm / 10, rel=0.003)


def test_slices_may_change_their_thickness(tmp_path):
    samples = sample_structure(read(tmp_path, part=squares(0, 1, 2, 7, 12, 17)).named("part"))
    assert samples.volume_cc.sum() == pytest.approx(2.0)  # from -0.5 to 19.5 mm
    assert np.average(samples.points_mm[:, 2], weights=samples.volume_cc) == pytest.approx(
        9.5, 1e-3
    )


def test_a_keyhole_and_a_nested_contour_leave_the_same_hole(tmp_path):
    def keyhole(z_mm):
        outer, inner = circle(20, z_mm), circle(10, z_mm)
        return np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])

    nested = [circle(radius_mm, z_mm) for z_mm in (0, 5) for radius_mm in (20, 10)]
    for structure in read(tmp_path, keyhole=[keyhole(0), keyhole(5)], nested=nested).structures:
        samples = sample_structure(structure)
        radius_mm = np.hypot(*samples.points_mm[:, :2].T)
        assert (radius_mm.min(), radius_mm.max()) == pytest.approx((10, 20), abs=0.02)
        assert samples.volume_cc.sum() == pytest.approx(3 * np.pi, rel=1e-3)


def test_an_unusable_structure_says_why_and_spares_the_others(tmp_path):
    tilted = [contour[:, [0, 2, 1]] for contour in box()]
    structures = read(tmp_path, tilted=tilted, flat=[rectangle(0, 10, 0, 1)], good=box())
    with pytest.raises(NotCheckable, match="not in axial planes"):
        sample_structure(structures.named("tilted"))
    with pytest.raises(NotCheckable, match="no area"):
        sample_structure(structures.named("flat"))
    assert sample_structure(structures.named("good")).volume_cc.sum() == pytest.approx(8)
    with pytest.raises(IoncheckError, match="It has: tilted, flat, good"):
        structures.named("absent")


def test_bad_files_are_named(tmp_path):
    with pytest.raises(IoncheckError, match=r"plan\.dcm: not an RT Structure Set"):
        read_structures(save(small_plan(), tmp_path / "plan.dcm"))
    with pytest.raises(IoncheckError, match=r"structures\.dcm: a contour"):
        read(tmp_path, far=[rectangle(0, 1e9, 5, 0)])
    path = read(tmp_path, good=box()).path
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(IoncheckError, match="cut"):
        read_structures(path)
