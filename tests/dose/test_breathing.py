import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ioncheck.dose.breathing import Binning, Breathing, Motion, read_trace
from ioncheck.errors import IoncheckError


def write_trace(path, time_s, signal, header="time_s,position_mm"):
    np.savetxt(path, np.column_stack([time_s, signal]), "%.4f", ",", header=header, comments="")
    return path


@given(st.floats(0.5, 10), st.floats(0, 1), st.floats(0, 300))
def test_a_sinusoid_from_any_start_phase(period_s, start, time_s):
    found_mm = Breathing.regular(period_s, 12).at_mm(np.array([time_s]), start)
    assert found_mm[0] == pytest.approx(
        6 * np.cos(2 * np.pi * (time_s / period_s + start)), abs=1e-3
    )


def test_cos4_is_centred_on_its_mean_of_three_eighths():
    found_mm = Breathing.regular(4, 8, n=2).at_mm(np.array([0, 1, 2.0]), 0)
    assert found_mm == pytest.approx([5, -1, -3], abs=1e-6)


def test_phase_bins_are_centred_and_amplitude_bins_follow_the_height():
    breathing, time_s = Breathing.regular(4, 10), np.array([0, 0.19, 0.21, 2, 3.79, 3.81, 8.4])
    assert breathing.bins(time_s, 0, 10, Binning.PHASE).tolist() == [0, 0, 1, 5, 9, 0, 1]
    assert breathing.bins(time_s[:1], 0.3, 10, Binning.PHASE).tolist() == [3]
    # Four bins: the top quarter of the swing, the middle half going out, the bottom, and back in.
    bins = breathing.bins(breathing.even_times_s(), 0, 4, Binning.AMPLITUDE)
    assert np.bincount(bins) / bins.size == pytest.approx([1 / 3, 1 / 6, 1 / 3, 1 / 6], abs=0.002)
    assert breathing.bins(np.array([1, 3.0]), 0, 4, Binning.AMPLITUDE).tolist() == [1, 3]


def test_a_noisy_irregular_trace_keeps_its_own_breaths(tmp_path):
    time_s = np.arange(0, 20, 0.04)
    peaks_s = [-2, 1, 4, 9, 13, 19, 23]
    signal = 50 + 7 * np.cos(2 * np.pi * np.interp(time_s, peaks_s, range(7)))
    signal += np.random.default_rng(0).normal(0, 0.05, time_s.size)
    path = write_trace(tmp_path / "trace.csv", time_s * 1000, signal, "Time (ms),Amplitude (mm)")
    breathing = read_trace(path)
    assert (breathing.breaths, breathing.period_s) == (4, pytest.approx(4.5, abs=0.05))
    assert breathing.amplitude_mm == pytest.approx(14, abs=0.3)
    troughs_s = np.array([1.5, 5.5, 10, 15, 19.5])
    assert breathing.bins(troughs_s, 0, 10, Binning.PHASE).tolist() == [5] * 5
    assert breathing.at_mm(troughs_s, 0) == pytest.approx(-7, abs=0.3)
    assert read_trace(path, 5).amplitude_mm == pytest.approx(5)


TIMES_S = np.arange(0, 20, 0.1)


@pytest.mark.parametrize(
    ("time_s", "signal", "words"),
    [
        (TIMES_S, TIMES_S * 0, "no whole breath"),
        (TIMES_S[:1], TIMES_S[:1], "no whole breath"),
        (TIMES_S[::-1], np.cos(TIMES_S), "line 3: time moves by -0.1 s"),
        (TIMES_S * 1000, np.cos(TIMES_S), "at most 1 s"),
        (TIMES_S / 60, np.cos(TIMES_S), "too short"),
        (TIMES_S, 900 * np.cos(TIMES_S), "Check the unit"),
        (TIMES_S, 1e300 * np.cos(TIMES_S), "impossibly large"),
        (TIMES_S, np.nan * TIMES_S, "line 2"),
    ],
)
def test_bad_traces(tmp_path, time_s, signal, words):
    with pytest.raises(IoncheckError, match=words):
        read_trace(write_trace(tmp_path / "trace.csv", time_s, signal))


@pytest.mark.parametrize(
    "wrong",
    [
        {"amplitude_mm": -1},
        {"amplitude_mm": np.nan},
        {"periods_s": [0]},
        {"cos_power": 3},
        {"direction": "up"},
        {"direction": "0,0,0"},
        {"direction": "nan,1,1"},
        {"trace": "trace.csv", "periods_s": [4]},
    ],
)
def test_bad_motions(wrong):
    with pytest.raises(IoncheckError):
        Motion(**wrong)


def test_one_glitch_does_not_shrink_the_motion(tmp_path):
    time_s = np.arange(0, 60, 0.05)
    signal = 5 * np.cos(np.pi * time_s / 2)
    signal[400] = 150
    breathing = read_trace(write_trace(tmp_path / "trace.csv", time_s, signal), amplitude_mm=10)
    assert np.ptp(breathing.at_mm(np.arange(0, 4, 0.05), 0)) == pytest.approx(10, abs=0.01)
