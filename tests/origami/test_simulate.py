"""Motion in time against mathematics, and the drives, camera and batches around it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import ComputationError, InputError, origami
from kappafold.origami import Camera, Payload, Sine
from kappafold.origami.simulation import checkpoint
from kappafold.origami.simulation.statics import GRAVITY_M_S2

pytest_plugins = ["tests.cluster"]

SHEET = origami.miura()
LOAD = Payload(9, "e")


def relative_motion(run):
    return run.positions - run.drive[:, None, None] * np.array([0, 0, 1])


def test_a_run_starts_sagged_and_its_clamp_follows_the_shaker():
    run = origami.simulate(SHEET, Sine(3, 4), payload=LOAD)
    assert (run.positions.shape, run.unit, run.markers) == ((375, 28, 3), "mm", SHEET.markers)
    np.testing.assert_allclose(run.time_s, np.arange(375) / 25)
    np.testing.assert_allclose(run.drive[7:], 4 * np.sin(6 * np.pi * run.time_s[7:]), atol=1e-9)
    np.testing.assert_allclose(run.positions[0], origami.sag(SHEET, LOAD).positions_mm)
    assert np.ptp(relative_motion(run)[:, run.indices(SHEET.clamped)], axis=0).max() < 1e-9


def test_without_a_drive_nothing_moves():
    assert (
        np.ptp(origami.simulate(SHEET, Sine(1, 0), payload=LOAD, duration_s=2).positions, axis=0).max() < 1e-3
    )


@pytest.mark.parametrize("ratio", [0.5, 1.0, 2.0])
def test_transmissibility_of_a_flap(ratio):
    points = [[0, 0, 0], [0, 50, 0], [-40, 25, 0], [40, 25, 0]]
    sheet = origami.Sheet(points, [(0, 1, 2), (1, 0, 3)], ["m1", "m2", "m3"], origami.Paper(damping_per_s=4))
    load = Payload(1, "m4")
    natural = np.sqrt(sheet.mechanism.hinge_stiffness[0] / (sheet.masses_kg(load)[3] * 0.04**2))
    driven = ratio * natural
    run = origami.simulate(sheet, Sine(driven / (2 * np.pi), 1e-3), payload=load, gravity_m_s2=0).between(10)
    waves = np.column_stack([np.sin(driven * run.time_s), np.cos(driven * run.time_s)])
    response = np.linalg.lstsq(waves, run.vertical[:, 3] / 1e-3)[0] @ [1, 1j]
    expected = (natural**2 + 4j * driven) / (natural**2 - driven**2 + 4j * driven)
    assert response == pytest.approx(expected, rel=1e-3)


def test_energy_is_conserved_without_damping():
    sheet = replace(SHEET, paper=origami.Paper(damping_per_s=0))
    shake = origami.SineSequence([(Sine(3, 8), 1), (Sine(3, 0), 3)])
    run = origami.simulate(sheet, shake, payload=LOAD, camera=Camera(fps=5000, view="3d")).between(1.5)
    x, masses = run.positions / 1e3, sheet.masses_kg(LOAD)
    frames = np.arange(1, len(x) - 1, 101)
    kinetic = (((x[frames + 1] - x[frames - 1]) * 2500) ** 2).sum(axis=2) @ masses / 2
    potential = [sheet.mechanism.energy(pose) + GRAVITY_M_S2 * masses @ pose[:, 2] for pose in x[frames]]
    assert np.ptp(kinetic) > 1e-4
    assert np.ptp(kinetic + potential) < 1e-3 * np.ptp(kinetic)


def test_the_error_falls_with_the_square_of_the_step_and_is_small():
    def run(step_s):
        return origami.simulate(SHEET, Sine(4, 4), payload=LOAD, duration_s=3, step_s=step_s)

    usual = run(None)
    half, quarter = (run(usual.history[0]["step_s"] / parts).positions for parts in (2, 4))
    assert np.std(usual.positions - half) / np.std(half - quarter) == pytest.approx(4, rel=0.02)
    assert np.std(usual.positions - quarter) < 1e-3 * np.std(quarter - quarter.mean(axis=0))


def test_light_and_slow_is_rigid_while_heavy_and_fast_makes_harmonics():
    cases = [(Sine(1, 4), Payload(3)), (Sine(6, 4), Payload(17))]
    light, heavy = (run.between(5) for run in origami.simulate_many(SHEET, cases, duration_s=10))
    assert relative_motion(light).std(axis=0).max() < 0.02 * light.drive.std()
    power = (abs(np.fft.rfft(heavy.vertical, axis=0)) ** 2).sum(axis=1)
    assert power[30] < 0.99 * power[1:].sum()


def test_too_long_a_step_raises():
    with pytest.raises(ComputationError, match="9 g at e at 3 Hz diverged"):
        origami.simulate(SHEET, Sine(3, 4), payload=LOAD, duration_s=2, step_s=1.05 * SHEET.stable_step_s)


def test_a_run_that_outgrows_the_usual_step_is_repeated_with_a_shorter_one():
    sheet = origami.miura()
    vars(sheet)["stable_step_s"] = 1.2 * SHEET.stable_step_s
    run = origami.simulate(sheet, Sine(3, 4), duration_s=1, gravity_m_s2=0)
    expected = origami.simulate(SHEET, Sine(3, 4), duration_s=1, gravity_m_s2=0)
    assert run.history[0]["step_s"] < expected.history[0]["step_s"]
    np.testing.assert_allclose(run.positions, expected.positions, atol=0.01)


def test_buckling_is_reported_whether_the_load_or_the_shaking_causes_it(caplog):
    jolt = origami.SineSequence([(Sine(1, 200), 2), (Sine(1, 0), 4)])
    cases = [(Sine(2, 4), Payload(18)), (Sine(2, 4), Payload(25)), (jolt, Payload(21))]
    runs = origami.simulate_many(SHEET, cases, duration_s=6)
    assert [run.history[0]["buckled"] for run in runs] == [False, True, True]
    assert not origami.sag(SHEET, Payload(21)).buckled
    assert "buckled in 2 of 3 runs, first with 25 g at a" in caplog.text


def test_a_run_in_a_batch_equals_the_run_alone():
    drives = [Sine(2, 4), Sine(30, 0.1), origami.SineSequence([(Sine(2, 1), 0.4), (Sine(5, 2), 0.4)])]
    cases = [(drive, load) for drive in drives for load in (None, LOAD, [LOAD, Payload(2, "m14")])]
    batch = origami.simulate_many(SHEET, cases, duration_s=0.8, workers=2)
    for (drive, load), run in zip(cases, batch, strict=True):
        alone = origami.simulate(SHEET, drive, payload=load, duration_s=0.8)
        np.testing.assert_array_equal(run.positions, alone.positions)


def small_campaign(**options):
    grid = {"masses_g": [3, 8, 13], "positions": "ah", "drives": [Sine(2, 4), Sine(5, 2)]}
    return origami.simulate_campaign(SHEET, **grid, duration_s=0.4, camera=Camera(noise_mm=0.1), **options)


def assert_same_runs(first, second):
    np.testing.assert_array_equal([run.positions for run in first], [run.positions for run in second])


def test_a_campaigns_labels_belong_to_its_runs():
    campaign = small_campaign()
    [run] = campaign.where(mass_g=8, position="h", frequency_hz=5, amplitude_mm=2)
    exact = origami.simulate(SHEET, Sine(5, 2), payload=Payload(8, "h"), duration_s=0.4, camera=Camera())
    assert len(campaign) == 12
    assert np.std(run.positions - exact.positions) == pytest.approx(0.1, rel=0.1)
    assert (campaign.clamped, campaign.edges) == (SHEET.clamped, SHEET.edges)
    assert (campaign[0].positions[:, 21] != campaign[1].positions[:, 21]).all(), "each run has its own noise"


def test_a_cluster_gives_the_same_campaign(cluster):
    assert_same_runs(small_campaign(scheduler=cluster.address), small_campaign())


def test_an_interrupted_campaign_resumes(tmp_path, monkeypatch):
    def interrupt(stage, done):
        if done > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "SAVE_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        small_campaign(checkpoints=tmp_path, progress=interrupt)
    shares = []
    assert_same_runs(
        small_campaign(checkpoints=tmp_path, progress=lambda _, done: shares.append(done)), small_campaign()
    )
    assert len([share for share in shares if share < 1]) == 0
    assert_same_runs(small_campaign(checkpoints=tmp_path, seed=1), small_campaign(seed=1))


@given(st.lists(st.tuples(st.floats(0.5, 8), st.floats(0, 10), st.floats(0.5, 2)), min_size=1, max_size=4))
def test_a_sequence_is_smooth_and_each_part_is_its_sine(parts):
    sequence = origami.SineSequence([(Sine(hz, mm), seconds) for hz, mm, seconds in parts])
    acceleration = np.diff(sequence.displacement_mm(np.arange(-0.01, sequence.duration_s, 1e-4)), 2) / 1e-8
    assert abs(acceleration).max() < 2 * 10 * (2 * np.pi * 8) ** 2
    start = 0
    for hz, mm, seconds in parts:
        times = np.linspace(start + 0.25, start + seconds, 50)
        waves = np.column_stack([np.sin(2 * np.pi * hz * times), np.cos(2 * np.pi * hz * times)])
        weights, misfit, *_ = np.linalg.lstsq(waves, sequence.displacement_mm(times))
        assert (np.hypot(*weights), misfit[0]) == pytest.approx((mm, 0), abs=1e-6)
        start += seconds


@pytest.mark.parametrize("shaker", [origami.Shaker(), origami.Shaker(corner_hz=3, axis="y")])
def test_a_sampled_sine_moves_the_sheet_as_the_sine_does(shaker):
    sine, times = Sine(3, 4), np.arange(1400) / 200
    sampled = origami.Sampled(times + 100, sine.displacement_mm(times))
    exact, joined = (
        origami.simulate(SHEET, d, shaker=shaker, duration_s=6).between(5) for d in (sine, sampled)
    )
    np.testing.assert_allclose(joined.positions, exact.positions, atol=0.02)
    stroke = np.sqrt(2) * exact.positions[:, 21, "xyz".index(shaker.axis)].std()
    assert stroke == pytest.approx(4 / np.sqrt(2) if shaker.corner_hz else 4)


def test_cameras_project():
    points = np.array([[10.0, 100, 20], [10, -100, 20]])
    assert Camera().observe(points).tolist() == [[10, 20], [10, 20]]
    assert Camera(view="top").observe(points).tolist() == [[10, 100], [10, -100]]
    assert Camera(view="side").observe(points).tolist() == [[100, 20], [-100, 20]]
    np.testing.assert_allclose(
        Camera(distance_mm=300, aim_mm=(0, 0, 20)).observe(points), [[7.5, 20], [15, 20]]
    )


def test_filming_afterwards_equals_filming_at_once():
    run, filmed = (origami.simulate(SHEET, Sine(3, 4), duration_s=1, camera=c) for c in (None, Camera()))
    np.testing.assert_array_equal(Camera().film(run).positions, filmed.positions)
    np.testing.assert_array_equal(filmed.vertical, run.vertical)
    with pytest.raises(InputError, match="25 frames a second and the camera 60"):
        Camera(fps=60).film(run)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Sine(0, 4), "frequency_hz is 0"),
        (lambda: origami.SineSequence([]), "one or more"),
        (lambda: origami.Sampled([0, 1, 1], [0, 1, 2]), "rising times"),
        (lambda: origami.Sampled([0, 1], [0, np.nan]), "no NaN"),
        (lambda: Camera(view="back"), "must be front"),
        (lambda: origami.simulate(SHEET, 3.0), "must be a Sine"),
        (lambda: origami.simulate(SHEET, Sine(3, 4), payload=9), "must be a Payload"),
        (lambda: origami.simulate(SHEET, Sine(3, 4), duration_s=-1), "duration_s is -1"),
        (lambda: origami.simulate(SHEET, Sine(3, 4), camera=Camera(fps=1e9)), "GB of memory"),
        (lambda: origami.simulate(SHEET, Sine(3e9, 4)), "steps, and the limit"),
        (lambda: origami.simulate(SHEET, origami.Sampled([0, 1], [0, 1]), duration_s=5), "ends after 2 s"),
    ],
)
def test_bad_runs_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def step_error(run, sheet, drive, **options):
    finer = origami.simulate(sheet, drive, step_s=run.history[0]["step_s"] / 4, **options).positions
    return np.linalg.norm(run.positions - finer) / np.linalg.norm(finer - finer.mean(axis=0))


def test_a_run_that_does_not_repeat_is_refined_and_a_chaotic_one_says_so(caplog):
    cases = [
        (Sine(8, 4), Payload(16.5, "c")),
        (Sine(7, 4), Payload(13.5, "f")),
        (Sine(7, 4), Payload(3, "a")),
    ]
    chaotic, sensitive, steady = origami.simulate_many(SHEET, cases)
    assert [run.history[0]["chaotic"] for run in (chaotic, sensitive, steady)] == [True, False, False]
    assert "chaotic in 1 of 3 runs, first with 16.5 g at c at 8 Hz" in caplog.text
    usual_s = steady.history[0]["step_s"]
    coarse = origami.simulate(SHEET, Sine(7, 4), payload=cases[1][1], step_s=usual_s)
    assert np.std(coarse.positions - sensitive.positions) > 0.1 and coarse.history[0]["chaotic"] is None
    for run, (drive, payload) in zip((sensitive, steady), cases[1:], strict=True):
        assert step_error(run, SHEET, drive, payload=payload) < 0.005


def test_an_undamped_sheet_under_a_random_drive_is_refined():
    sheet, drive = replace(SHEET, paper=origami.Paper(damping_per_s=0)), origami.Sampled.random(8, 4)
    run = origami.simulate(sheet, drive)
    assert run.history[0]["step_s"] < 0.5 * sheet.stable_step_s and not run.history[0]["chaotic"]
    assert step_error(run, sheet, drive) < 0.005


@pytest.mark.parametrize(
    ("drive", "aliased"),
    [
        (Sine(12, 0.1), False),
        (Sine(12.5, 0.1), True),
        (Sine(20, 0), False),
        (origami.SineSequence([(Sine(3, 1), 0.3), (Sine(20, 0.1), 0.3)]), True),
        (origami.Sampled.random(0.1, 0.6), False),
        (origami.Sampled.random(0.1, 0.6, rate_hz=50), True),
    ],
)
def test_a_drive_from_half_the_frame_rate_up_is_flagged(drive, aliased, caplog):
    assert origami.simulate(SHEET, drive, duration_s=0.6).history[0]["aliased"] is aliased
    assert ("too fast for the frame rate" in caplog.text) is aliased


def test_a_readout_flags_a_run_whose_drive_aliases_to_a_trained_frequency(cli):
    *runs, fast = origami.simulate_many(SHEET, [(Sine(hz, 0.3), None) for hz in (6, 9, 17)], duration_s=3)
    assert "too fast" in origami.fit(runs, {"frequency_hz": [6, 9]}).predict(fast).unfamiliar[-1]
    ended = cli("origami", "simulate", "--frequency", 20, "--amplitude", 0.1, "--duration", 0.2)
    assert "1 aliased" in ended.out and "too fast for the frame rate" in ended.err


def test_facets_that_sink_through_others_are_reported(caplog):
    """A hook whose tip hangs 10 mm over the clamped base."""
    points = [[x, y, z] for y in (0, 40) for x, z in [(0, 0), (80, 0), (80, 40), (40, 40), (40, 10)]]
    hook = origami.Sheet(points, [(n, n + 1, n + 6, n + 5) for n in range(4)], ["m1", "m2", "m6", "m7"])
    loads = [None, [Payload(2, "m4"), Payload(2, "m9")]]
    runs = origami.simulate_many(hook, [(Sine(1, 0.1), load) for load in loads], duration_s=0.2)
    assert [run.vertical[0, 4] < 0 for run in runs] == [False, True]
    assert [run.history[0]["crossed"] for run in runs] == [False, True]
    assert "pass through each other in 1 of 2 runs" in caplog.text


@pytest.mark.parametrize(("hz", "is_copied"), [(3.5, True), (np.pi, False)])
def test_a_motion_that_has_become_periodic_is_copied_and_stays_the_same(hz, is_copied, monkeypatch):
    sheet = origami.miura(3, 3, paper=origami.Paper(damping_per_s=20))
    cases = [(origami.Sine(hz, 6), origami.Payload(mass_g)) for mass_g in (1, 12)]
    runs = origami.simulate_many(sheet, cases, duration_s=9)
    alone = origami.simulate(sheet, cases[0][0], payload=cases[0][1], duration_s=9)
    np.testing.assert_array_equal(alone.positions, runs[0].positions)
    monkeypatch.setattr("kappafold.origami.simulation.stepping._PERIODIC", 0)
    for run, stepped in zip(runs, origami.simulate_many(sheet, cases, duration_s=9), strict=True):
        difference_mm = abs(run.positions - stepped.positions).max()
        assert difference_mm < 1e-6 and (difference_mm > 0) == is_copied
