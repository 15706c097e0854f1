import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy.spatial import ConvexHull

from ioncheck.output.polygons import convex_hull, depth_inside
from ioncheck.output.verification_point import clearance_mm, open_point_mm
from ioncheck.plan.scattering import Aperture

seeds = st.integers(0, 2**32 - 1)


def box(left, bottom, right, top):
    return np.array([[left, bottom], [right, bottom], [right, top], [left, top]], dtype=float)


@given(seeds)
def test_hull_matches_qhull(seed):
    points = np.random.default_rng(seed).uniform(5, 9, (30, 2)).round(1)
    assert set(map(tuple, convex_hull(points))) == set(
        map(tuple, points[ConvexHull(points).vertices])
    )


@given(seeds, st.booleans())
def test_inside_matches_matplotlib_for_concave_outlines(seed, reverse):
    rng = np.random.default_rng(seed)
    angle = np.sort(rng.uniform(0, 2 * np.pi, 12))[:: -1 if reverse else 1]
    star = rng.uniform(1, 5, (12, 1)) * np.column_stack([np.cos(angle), np.sin(angle)])
    points = rng.uniform(-5, 5, (200, 2))
    points[:12, 1] = star[:, 1]  # rays through corners
    assert ((depth_inside(star, points) > 0) == Path(star).contains_points(points)).all()


def test_distances_also_from_hulls_without_area():
    points = np.array([[1.0, 2.0], [7.0, 8.0]])
    assert depth_inside(box(0, 0, 4, 4), points) == pytest.approx([1, -5])
    line = convex_hull(np.array([[0.0, 0], [2, 0], [4, 0]]))
    assert depth_inside(line, points) == pytest.approx([-2, -np.hypot(3, 8)])
    assert depth_inside(convex_hull(np.array([[4.0, 4]] * 3)), points)[1] == pytest.approx(-5)


@pytest.mark.parametrize(
    ("openings", "shields", "point", "clear"),
    [
        ([box(-30, -30, 90, 90)], [], (0, 0), 30),  # the axis will do
        ([box(10, -70, 70, -10)], [], (40, -40), 30),
        ([box(-5, -5, 5, 5), box(20, -30, 80, 30)], [], (50, 0), 30),  # side by side
        ([box(-90, -90, 90, 90), box(20, -30, 80, 30)], [], (50, 0), 30),  # one behind the other
        ([box(-20, -40, 70, 40)], [box(-10, -50, 10, 50)], (40, 0), 30),
        ([], [], (0, 0), 70),
    ],
)
def test_the_point_leaves_the_axis_only_when_it_must(openings, shields, point, clear):
    aperture = Aperture(tuple(openings), tuple(shields))
    found = open_point_mm(aperture, 140, 25)
    assert found == pytest.approx(point, abs=0.2)
    assert clearance_mm(aperture, 140, found[None])[0] == pytest.approx(clear, abs=0.1)
