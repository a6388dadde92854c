"""Calibration against sheets and cameras whose true values are known."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

from kappafold import InputError, origami
from kappafold.origami import Camera, Payload, Sine
from kappafold.origami.noise import noise_level
from kappafold.origami.simulation.calibration.table import LEAD_S, read_table
from kappafold.origami.simulation.sweep import labels_of

# A small sheet keeps these quick.
SHAPE = {"rows": 3, "columns": 4, "a_mm": 45, "b_mm": 70}
PAPER = origami.Paper(modulus_gpa=1.3, crease_ratio=0.4, damping_per_s=7)
CASES = [(Sine(3, 4), Payload(2, "a")), (Sine(3, 4), Payload(9, "h")), (Sine(5, 3), Payload(2, "h"))]
GUESS = origami.miura(**SHAPE)


def filmed(sheet, camera, cases=CASES):
    runs = origami.simulate_many(sheet, cases, camera=camera, duration_s=3, step_s=0.9 * sheet.stable_step_s)
    return origami.Campaign(runs, labels_of(cases))


def test_videos_calibrate_a_simulation_whose_readout_weighs_from_videos(cli, tmp_path):
    camera = Camera(turn_deg=(10, -6, 2), distance_mm=600)
    runs = filmed(origami.miura(**SHAPE, paper=PAPER), camera, [*CASES, (Sine(3, 4), Payload(5.5, "h"))])
    for number, run in enumerate(runs):
        origami.render(run, tmp_path / f"{number}.mp4", size=(320, 320), radius_px=4, noise=2)
    (tmp_path / "runs.csv").write_text(
        "File;Weight (kg);Place\n0.mp4;0,002;A\n1.mp4;0,009;H\n2.mp4;0,002;h\n"
    )
    shape = ["--rows", "3", "--columns", "4", "--side-a", "45", "--side-b", "70", "--at", "h", "--json"]
    [found] = cli("origami", "calibrate", tmp_path / "runs.csv", *shape, "-o", tmp_path / "twin.h5").json
    truth = {"modulus_gpa": 1.3, "crease_ratio": 0.4, "damping_per_s": 7, "yaw_deg": 10, "distance_mm": 600}
    assert {name: found["parameters"][name] for name in truth} == pytest.approx(truth, rel=0.05)
    twin = origami.load_campaign(tmp_path / "twin.h5").where(frequency_hz=3)
    readout = origami.fit([run.between(1, 4) for run in twin], {"mass_g": twin.labels["mass_g"]})
    unseen = origami.read_run(tmp_path / "3.mp4", **origami.settings_of(twin[0]))
    assert readout.predict(unseen.between(1)).values["mass_g"] == pytest.approx(5.5, abs=0.3)


def test_a_sheet_that_is_folded_otherwise_and_seen_with_gaps_is_found_within_its_errors(caplog):
    """It is mirrored, folded less and shaken sideways, one mass is mislabelled, and a fixed marker stands by."""
    random, sheet = np.random.default_rng(0), origami.miura(**SHAPE, tilt_deg=45, paper=PAPER)
    sheet = replace(sheet, positions_mm=sheet.positions_mm * [1, -1, 1])
    camera = Camera(
        noise_mm=0.02, unit="px", scale=2.5, centre=(640, 360), turn_deg=(-15, 8, 0), distance_mm=500
    )
    cases = [*CASES, (Sine(3, 4), Payload(4, "e"))]
    runs = origami.simulate_many(sheet, cases, camera=camera, shaker=origami.Shaker(axis="x"), duration_s=4)

    def spoiled(run):
        positions = np.concatenate([run.positions, np.full((100, 1, 2), 50.0)], axis=1)
        positions[random.random((100, 13)) < 0.05] = np.nan
        kept = (random.random(100) > 0.05) & (run.time_s > 1.5)
        return origami.Recording(run.time_s[kept], positions[kept], [*run.markers, "post"], "px")

    labels = labels_of(cases) | {"mass_g": [2, 9, 2, 8]}
    found = origami.calibrate(GUESS, origami.Campaign(map(spoiled, runs), labels))
    assert "Run 4 is left out" in caplog.text and list(found.run_residuals_mm) == ["Run 1", "Run 2", "Run 3"]
    truth = {"modulus_gpa": 1.3, "crease_ratio": 0.4, "damping_per_s": 7, "scale": 2.5, "distance_mm": 500}
    for name, value in truth.items():
        assert abs(found.parameters[name] - value) < 4 * found.std[name] < 0.1 * value, name
    assert found.to_frame().set_index("parameter").value.to_dict() == found.parameters and "3 runs" in str(
        found
    )
    assert [bar.get_width() for bar in found.plot(Figure().subplots()).patches] == [
        *found.run_residuals_mm.values()
    ]
    assert found.parameters["fold_ratio"] == pytest.approx(0.9, abs=0.02) and found.shaker.axis == "x"
    assert (found.residual_mm, found.camera.noise_mm) == pytest.approx((0.02, 0.02), rel=0.2)
    [twin] = found.simulate(masses_g=[4], positions="e", drives=[Sine(3, 4)], duration_s=4)
    assert twin.markers[-1] == "post"
    misses = twin.positions[:, :12] - runs[3].positions
    assert misses.std() < 2.5 * 0.04 and abs(misses.mean(axis=(0, 1))).max() < 0.02


@pytest.mark.parametrize("start_s", [0, 2.1])
@pytest.mark.parametrize("drive", [Sine(6, 3), origami.SineSequence([(Sine(2, 4), 5), (Sine(5, 1), 5)])])
def test_the_shaker_is_read_between_the_frames(drive, start_s):
    time_s, per_mm = np.arange(175) / 25, np.array([[0.3, -2.0], [0.3, -2.2]])
    clamp = drive.displacement_mm(time_s + start_s)[:, None, None] * per_mm + [[100, 200], [140, 200]]
    table = read_table(time_s, clamp + np.random.default_rng(0).normal(0, 0.02, clamp.shape), per_mm)
    fine_s = np.linspace(*time_s[table.compared][[0, -1]], 1000)
    assert (
        np.std(table.drive.displacement_mm(fine_s + LEAD_S) - drive.displacement_mm(fine_s + start_s)) < 0.02
    )
    if isinstance(drive, Sine):
        assert (table.sine.frequency_hz, table.sine.amplitude_mm) == pytest.approx((6, 3), rel=2e-3)
    else:
        assert table.sine is None


def test_noise_is_told_from_motion():
    random = np.random.default_rng(0)
    motion = random.normal(size=(125, 8)) @ random.normal(size=(8, 28))
    assert noise_level(motion + random.normal(0, 0.01, motion.shape)) == pytest.approx(0.01, rel=0.05)


def test_a_turned_camera_is_one_of_the_named_views():
    points = np.random.default_rng(0).normal(0, 50, (5, 3))
    for view, turn_deg in (("side", (90, 0, 0)), ("top", (0, 90, 0))):
        turned, named = Camera(turn_deg=turn_deg, distance_mm=400), Camera(view=view, distance_mm=400)
        np.testing.assert_allclose(turned.observe(points), named.observe(points))
    rolled = Camera(turn_deg=(0, 0, 90), unit="px", scale=2, centre=(100, 50))
    np.testing.assert_allclose(rolled.observe(np.array([[10.0, 0, 0]])), [[100, 30]])


@pytest.mark.parametrize(
    ("labels", "change", "message"),
    [
        ({"mass_g": [2, None, 2]}, {}, "Run 2: Its mass is not given"),
        ({"position": ["a", "", "h"]}, {}, "Run 2: Its payload's position is not given"),
        ({"position": [1, 8, 8]}, {}, "no point '1'"),
        ({"frequency_hz": [3, 3, 13]}, {}, "cannot follow 13 Hz"),
        ({}, {"time_s": np.arange(75) / 50}, "labelled 3 Hz, and its clamp moves at 6 Hz"),
        ({}, {"markers": list("abcdefghijkl")}, "shows 0 of the sheet's markers"),
        ({}, {"markers": [f"m{n}" for n in (1, 5, 9, 2, 6, 10, 3, 7, 11, 4, 8, 12)]}, "From no side"),
    ],
)
def test_runs_that_cannot_calibrate_are_refused(labels, change, message):
    campaign = filmed(GUESS, Camera())
    with pytest.raises(InputError, match=message):
        origami.calibrate(
            GUESS, origami.Campaign([replace(run, **change) for run in campaign], campaign.labels | labels)
        )
