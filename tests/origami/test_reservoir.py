"""The reservoir benchmarks on reservoirs whose abilities are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from kappafold import InputError, origami
from kappafold.origami.studies.reservoir.narma import narma_series

RANDOM = np.random.default_rng(0)
DRIVE = RANDOM.uniform(-1, 1, 4000)
NOISE = RANDOM.normal(size=(4000, 20))


def ago(lag, signal=DRIVE):
    return np.roll(signal, lag)


def recording(*signals, drive=DRIVE):
    """Each pair of signals is one marker."""
    states = np.column_stack(signals)
    return origami.Recording(np.arange(len(drive)) / 25, states.reshape(len(drive), -1, 2), drive=drive)


def test_narma_follows_its_equations():
    u = (DRIVE - DRIVE.min()) / np.ptp(DRIVE) / 2
    y = narma_series(DRIVE, 2)
    assert y[101] == pytest.approx(0.4 * y[100] + 0.4 * y[100] * y[99] + 0.6 * u[100] ** 3 + 0.1)
    y = narma_series(DRIVE, 10)
    assert y[101] == pytest.approx(
        0.3 * y[100] + 0.05 * y[100] * y[91:101].sum() + 1.5 * u[100] * u[91] + 0.1
    )
    assert narma_series(DRIVE, 30) is None


def test_narma_is_perfect_when_a_state_holds_it_and_worthless_on_noise():
    second, tenth, thirtieth = origami.benchmark(
        recording(narma_series(DRIVE, 2), NOISE[:, 0]), orders=[2, 10, 30]
    ).narma
    assert second.nmse < 1e-20 < 0.1 < second.baseline_nmse
    assert tenth.nmse > 0.5
    assert np.isnan(thirtieth.nmse)
    assert origami.benchmark(recording(NOISE)).narma[0].nmse == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("drive", [DRIVE, NOISE[:, 0]], ids=["uniform", "gaussian"])
def test_capacity_counts_known_functions_by_degree(drive):
    first, second, third = (ago(lag, drive) for lag in (1, 2, 7))
    scores = origami.benchmark(
        recording(first, third, first * third, second**2, first * second * third, second, drive=drive)
    )
    np.testing.assert_allclose(scores.capacity.by_degree, [3, 2, 1], atol=1e-3)
    assert np.flatnonzero(scores.capacity.by_lag > 0.5).tolist() == [1, 2, 7]
    assert scores.capacity.bound == 6
    np.testing.assert_allclose(scores.baseline_capacity.by_degree, [10, 0, 0], atol=1e-3)


def test_a_leaky_integrator_forgets_geometrically():
    scores = origami.benchmark(recording(lfilter([1], [1, -0.8], DRIVE), 0 * DRIVE))
    np.testing.assert_allclose(scores.capacity.by_lag[:6], 0.36 * 0.64 ** np.arange(6), atol=0.03)
    assert scores.capacity.total == pytest.approx(1, abs=0.06)


def test_chance_is_taken_out():
    assert origami.benchmark(recording(NOISE[:400], drive=DRIVE[:400])).capacity.total == 0
    half = (ago(3) / DRIVE.std() + NOISE[:, 0])[:400]
    scores = origami.benchmark(recording(half, RANDOM.normal(size=(400, 79)), drive=DRIVE[:400]))
    assert scores.capacity.total == pytest.approx(0.5, abs=0.08)


def test_a_binary_drive_has_no_squares():
    bits = np.sign(DRIVE)
    scores = origami.benchmark(recording(ago(1, bits), ago(1, bits) * ago(2, bits), drive=bits))
    np.testing.assert_allclose(scores.capacity.by_degree, [1, 1, 0], atol=0.02)


def test_markers_that_repeat_the_drive_are_named_and_left_out():
    copies = [5 - 3 * DRIVE, NOISE[:, 0], NOISE[:, 1], DRIVE + 0.05 * NOISE[:, 2]]
    stiff = [DRIVE + 0.05 * ago(1), 0 * DRIVE]
    scores = origami.benchmark(recording(*copies, *stiff, np.where(np.arange(4000) % 2, np.nan, 1), ago(2)))
    assert scores.markers == ("m3",)
    assert scores.left_out == {
        "m1": "repeats the drive",
        "m2": "repeats the drive",
        "m4": "seen in only 50% of the frames",
    }


def logistic_map():
    values = [0.3]
    for _ in range(3999):
        values.append(4 * values[-1] * (1 - values[-1]))
    return np.array(values)


@pytest.mark.parametrize("drive", [lfilter([1], [1, -0.3], DRIVE), np.sin(np.arange(4000)), logistic_map()])
def test_capacity_is_refused_for_a_drive_that_depends_on_its_past(drive):
    scores = origami.benchmark(recording(NOISE[:, :2], drive=drive))
    assert scores.capacity is scores.baseline_capacity is None
    assert "correlated with the drive's past" in scores.capacity_refused


def test_a_held_drive_is_scored_with_a_stride():
    held = np.repeat(DRIVE, 3)
    run = recording(ago(3, held), ago(6, held), drive=held)
    assert origami.benchmark(run).capacity is None
    assert origami.benchmark(run, stride=3).capacity.memory == pytest.approx(2, abs=0.02)


def test_dropped_frames_and_gaps_keep_the_lags_right():
    run = recording(np.where(np.arange(4000) % 40 == 5, np.nan, ago(20)), ago(30))
    kept = np.arange(4000) % 100 != 50
    scores = origami.benchmark(
        origami.Recording(run.time_s[kept], run.positions[kept], drive=run.drive[kept])
    )
    assert scores.capacity.by_lag[[20, 30]] == pytest.approx([1, 1], abs=0.03)


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        (origami.Recording([0, 1], np.zeros((2, 1, 2))), {}, "no drive signal"),
        (recording(NOISE, drive=0 * DRIVE), {}, "never changes"),
        (recording(NOISE[:60], drive=DRIVE[:60]), {}, "too few to fit"),
        (recording(DRIVE, DRIVE), {}, "No marker is left"),
        (recording(NOISE), {"orders": [1]}, "order is 1"),
        (recording(NOISE), {"max_lag": 2000}, "200,000 targets"),
    ],
)
def test_what_cannot_be_scored_is_refused(run, options, message):
    with pytest.raises(InputError, match=message):
        origami.benchmark(run, **options)


def test_the_command_scores_a_simulated_sheet(cli, tmp_path):
    assert (
        cli(
            "origami", "simulate", "--random", 2, "--duration", 80, "--noise", 0.01, "-o", tmp_path / "a.h5"
        ).code
        == 0
    )
    [scores] = cli("origami", "benchmark", tmp_path / "a.h5", "--json").json
    assert list(scores["left_out"]) == ["m15", "m16", "m22", "m23"]
    assert 2 < scores["capacity"]["memory"] < scores["capacity"]["total"] < scores["capacity"]["bound"]
    assert "total capacity" in cli("origami", "benchmark", tmp_path / "a.h5").out


def test_crumpled_paper(cli, real_data):
    [scores] = cli("origami", "benchmark", real_data / "origami/crumpled_paper.mat", "--json").json
    assert scores["narma"][0] == pytest.approx({"order": 2, "nmse": 0.061, "baseline_nmse": 0.082}, abs=5e-4)


@pytest.mark.parametrize("name", ["experiment_0", "experiment_1"])
def test_openprcs_recordings_leak_their_input_and_define_no_capacity(real_data, name):
    scores = origami.benchmark(origami.load(real_data / f"origami/openprc/{name}.h5"))
    assert scores.left_out == {"0": "repeats the drive"}
    assert scores.capacity is None


@pytest.fixture(scope="module")
def shaken():
    drive, camera = origami.Sampled.random(2, 60), origami.Camera(noise_mm=0.01)
    return origami.simulate(origami.miura(), drive, payload=origami.Payload(9), camera=camera, step_s=2e-4)


@pytest.mark.parametrize("frames", [np.s_[1400:], np.s_[1300:1302], np.s_[1280:1350]])
def test_markers_that_swap_in_the_test_frames_are_named_and_left_out(shaken, frames):
    positions = shaken.positions.copy()
    positions[frames, [4, 5]] = positions[frames, [5, 4]]
    scores = origami.benchmark(origami.Recording(shaken.time_s, positions, drive=shaken.drive))
    assert {name for name, reason in scores.left_out.items() if "mistracked" in reason} == {"m5", "m6"}
    assert scores.narma == origami.benchmark(shaken.select(scores.markers)).narma


def test_a_score_far_worse_than_the_mean_comes_with_a_warning(shaken, caplog):
    noise = np.random.default_rng(0).normal(size=shaken.positions.shape) * (shaken.time_s > 55)[:, None, None]
    scores = origami.benchmark(origami.Recording(shaken.time_s, shaken.positions + noise, drive=shaken.drive))
    assert scores.narma[0].nmse > 3 and "unlike the rest" in caplog.text


def test_plain_channels_are_scored():
    scores = origami.benchmark(origami.Signals(np.arange(4000), np.c_[ago(1), ago(4), DRIVE], drive=DRIVE))
    assert (scores.capacity.memory, scores.left_out) == (
        pytest.approx(2, abs=0.01),
        {"c3": "repeats the drive"},
    )


def test_a_memory_that_outlasts_the_longest_lag_is_pointed_out(caplog):
    origami.benchmark(recording(ago(2), lfilter([1], [1, -0.9], DRIVE)), max_lag=5)
    assert "still remembers the drive after 5 frames" in caplog.text
