import math

import numpy as np
import pytest

from ioncheck.timing import Cause, Pulses, Timeline
from ioncheck.timing.card import Spread
from ioncheck.timing.features import FEATURES, PAPER_FEATURES, Steps, feature_matrix


@pytest.fixture
def pulses():
    """A low-charge pulse, three on the same spot, a scan, a leaf move, then all at once."""
    leaves_mm = np.zeros((3, 14, 2))
    leaves_mm[1, 0, 0] = 1.5
    leaves_mm[2] = leaves_mm[1]
    leaves_mm[2, :2] += [[6, 0], [0, 8]]
    plates = np.zeros((2, 18), bool)
    plates[1, [0, 5, 17]] = True
    return Pulses(
        x_mm=np.array([0, 0, 0, 0, 0.5, 0.5, 3.5]),
        y_mm=np.array([0, 0, 0, 0, 0, 0, 4.0]),
        energy_mev=np.array([150] * 6 + [90.0]),
        charge_pc=np.array([5, 7, 7, 7, 7, 7, 4.0]),
        low_charge=np.arange(7) == 0,
        spot=np.array([0, 0, 0, 0, 1, 1, 2]),
        aperture=np.array([0, 0, 0, 0, 0, 1, 2]),
        stack=np.array([0] * 6 + [1]),
        leaves_mm=leaves_mm,
        plates=plates,
    )


def features_of(pulses, pulse):
    steps = Steps(pulses)
    row = feature_matrix(steps, list(FEATURES))[steps.of_pulse[pulse]]
    return dict(zip(FEATURES, row.tolist(), strict=True))


def test_the_papers_twenty_features_worked_by_hand(pulses):
    total = math.sqrt(10**2 + 5**2 + 60**2)
    expected = [10, 5, -60, -3, 4, 0, 0, math.log(11), math.log(6), math.log(61), 50, 600, 300]
    expected += [2, 1, 1, 1, 1, total, math.log(1 + total)]
    found = features_of(pulses, 6)
    assert [found[name] for name in PAPER_FEATURES] == pytest.approx(expected)


def test_mechanical_features_worked_by_hand(pulses):
    found = features_of(pulses, 6)
    assert (found["slowest_leaf_mm"], found["carriage_y_mm"], found["plates_moved"]) == (6, 8, 3)
    assert found["carriage_x_mm"] == pytest.approx(6 / 7)
    assert found["slowest_leaf_on_carriage_mm"] == pytest.approx(6 - 6 / 7)


def test_flags(pulses):
    def pulses_with(name):
        return [i for i in range(len(pulses)) if features_of(pulses, i)[name]]

    assert pulses_with("is_first_pulse") == [0]
    assert pulses_with("is_tx_pulse") == [1]
    assert pulses_with("is_major_spot_change") == [6]
    assert pulses_with("is_major_aperture_change") == [5, 6]  # 1.5 mm counts, as in Table 1


def test_each_wait_has_one_cause(pulses):
    timeline = Timeline.logged(pulses, np.array([0, 1000, 1001, 1002, 1005, 1205, 1905.0]))
    assert timeline.cause[1] == Cause.LOW_CHARGE_PAUSE
    assert timeline.breakdown_s() == pytest.approx(
        {"pulses": 0.002, "scanning": 0.003, "aperture": 0.2, "plates": 0.7, "low_charge_pause": 1}
    )


def test_an_interval_grows_in_proportion_past_the_longest_validated_beam():
    spread = Spread(low=-0.1, high=0.2, exponent=0.5, longest_s=25)
    assert spread.interval_s(16) == pytest.approx((15.6, 16.8))
    assert spread.interval_s(250) == pytest.approx((245, 260))
