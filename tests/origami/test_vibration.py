"""The default readout on ring-downs, random drives and sensors without a pose."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import detrend

from kappafold import InputError, origami
from kappafold.origami.readout.curves import _interpolated, link_series
from kappafold.origami.readout.modes import find_modes
from kappafold.origami.studies.disturbances import AgedSheet
from tests.origami.toy_beam import Beam
from tests.origami.toy_sheet import changed, hidden, toy_campaign, toy_run

pytestmark = pytest.mark.filterwarnings("error")
BEAM, MASSES, OTHERS = Beam(), [50, 250, 500, 900], [120, 400, 800]


def weighed(make, masses=MASSES, **options):
    """A readout from `make(mass, seed)`, and what it finds under other masses."""
    readout = origami.fit([make(mass, 0) for mass in masses], {"mass_g": masses}, **options)
    found = [readout.predict(make(mass, 1)) for mass in OTHERS]
    assert not any(each.unfamiliar for each in found)
    return readout, [each.values["mass_g"] for each in found]


@given(st.floats(8, 60), st.floats(0.003, 0.05), st.sampled_from([0, 2]), st.floats(0.01, 0.8))
def test_a_ring_down_gives_its_pole(hz, zeta, order, start_s):
    run = Beam(hz=hz, zeta=zeta, order=order, noise=1e-4).struck(0, start_s=start_s)
    lowest = find_modes(run.values - run.values.mean(), 1000)[0]
    assert lowest.frequency_hz == pytest.approx(hz * np.sqrt(1 - zeta**2), rel=2e-3)
    assert lowest.decay_per_s == pytest.approx(2 * np.pi * hz * zeta, rel=0.05)


def test_noise_has_no_modes():
    noise = np.random.default_rng(0).normal(size=(40, 1000, 1))
    records = detrend([*noise[:20], *noise[20:].cumsum(axis=1)], axis=1)
    assert sum(len(find_modes(each, 100)) for each in records) <= 1


@pytest.mark.parametrize("masses", [[50, 900], [50, 50, 900], MASSES, [0, 100, 200, 350, 500, 700, 900]])
@pytest.mark.parametrize("order", [0, 2])
def test_blows_of_any_strength_tell_the_mass(masses, order):
    readout, found = weighed(replace(BEAM, order=order, drift=0.01).struck, masses)
    assert readout.read_from == {"mass_g": "resonance"} and found == pytest.approx(OTHERS, abs=3)


@pytest.mark.parametrize(("drive", "error_g"), [(False, 25), (True, 1)])
def test_a_random_drive_tells_the_mass_and_better_if_it_was_recorded(drive, error_g):
    beam = replace(BEAM, duration_s=20, fps=400, ratios=(6.3,))
    readout, found = weighed(lambda mass, seed: beam.shaken(mass, seed, drive=drive))
    assert found == pytest.approx(OTHERS, abs=error_g)
    assert readout.estimate(beam.shaken(400, 2))["mass_g"] == pytest.approx(400, abs=25)


def test_the_mains_hide_no_mode_that_passes_them():
    beam = replace(BEAM, hz=78, hum=0.05, zeta=0.02, fps=2000, duration_s=1.5)
    assert beam.natural_hz(400) == pytest.approx(51, abs=0.1)
    assert weighed(beam.struck)[1] == pytest.approx(OTHERS, abs=5)


def test_a_thermometer_that_follows_the_masses_by_chance_is_passed_over_in_any_unit():
    def run(mass, seed, gains=(1, 1)):
        ring, random = BEAM.struck(mass, seed), np.random.default_rng([mass, seed])
        level = 20 + (mass / 1000 if seed == 0 else 0) + random.normal(0, 0.01) + random.normal(0, 1e-3, 3000)
        return origami.Signals(ring.time_s, np.column_stack([level, ring.values]) * gains)

    readout, found = weighed(run)
    assert found == pytest.approx(OTHERS, abs=3)
    assert weighed(lambda *case: run(*case, gains=(1e6, 1e-7)))[1] == pytest.approx(found)
    with pytest.raises(InputError, match=r"resonance between 6.2\d and 29.6 Hz.*does not show c2"):
        readout.predict(run(400, 1), exclude=["c2"])


def test_a_gauge_whose_zero_drifts_is_overruled_by_its_resonance():
    gauge = replace(BEAM, order=0, sag=1.0, duration_s=6, fps=300, ratios=(), zeta=0.04)
    masses = [0, 150, 300, 450, 600, 750, 900]
    readout, run = origami.fit(list(map(gauge.shaken, masses)), {"mass_g": masses}), gauge.shaken(400, 1)
    assert readout.predict(run).read_from == readout.read_from == {"mass_g": "pose"}
    found = readout.predict(changed(run, values=run.values + 450))
    assert (
        found.read_from == {"mass_g": "resonance"} and "readings of mass_g disagree" in found.unfamiliar[-1]
    )
    assert found.readings["mass_g"]["pose"] == pytest.approx(850, abs=5)
    assert abs(found.values["mass_g"] - 400) < 2 * found.std["mass_g"] < 200


@pytest.mark.parametrize(
    ("change", "values", "source"),
    [
        (lambda y: {"zeta": y}, [0.004, 0.01, 0.03], "decay"),
        (lambda y: {"hz": 2 * y**0.5}, [100, 250, 400], "resonance"),
    ],
)
def test_a_damper_and_a_tension_are_read_by_their_own_laws(change, values, source):
    low, middle, high = values
    runs = [
        replace(BEAM, **change(y)).struck(0, seed) for seed, y in enumerate([*values, (low + middle) / 2])
    ]
    readout = origami.fit(runs[:3], {"y": [low, middle, high]})
    assert readout.read_from == {"y": source}
    assert readout.estimate(runs[3])["y"] == pytest.approx((low + middle) / 2, rel=0.01)


def test_three_masses_keep_the_transfer_function_as_a_check_on_the_pose():
    sheet, drive, camera = origami.miura(), origami.Sine(4, 4), origami.Camera()
    cases = [(drive, origami.Payload(mass, at)) for mass in (3, 9, 15) for at in "ac"]
    runs = origami.simulate_many(sheet, cases, duration_s=8, camera=camera)
    readout = origami.fit(runs, {"mass_g": [load.mass_g for _, load in cases]}, trim_s=1.5)
    aged = AgedSheet.of(sheet, left_under=origami.Payload(9))
    found = readout.predict(
        origami.simulate(aged, drive, payload=origami.Payload(6), duration_s=8, camera=camera)
    )
    assert found.read_from == {"mass_g": "transfer"} and found.values["mass_g"] == pytest.approx(6, abs=0.5)


def test_many_masses_keep_it_too():
    rig = origami.rig("fitted")
    grid = {
        "masses_g": [*range(3, 19, 2), 18],
        "positions": "aceg",
        "drives": [origami.Sine(6, rig.amplitude_mm)],
    }
    runs = origami.simulate_campaign(rig.sheet, **grid, duration_s=4, camera=rig.camera, shaker=rig.shaker)
    found = origami.fit(runs, {"mass_g": runs.labels["mass_g"]}, trim_s=(2, 0)).predict(runs[1])
    assert found.readings["mass_g"]["transfer"] == pytest.approx(5, abs=0.1)


def test_a_crack_is_a_class_of_ring_down():
    runs = [replace(BEAM, hz=hz + 0.01 * seed).struck(0, seed) for seed in range(5) for hz in (20, 19.4)]
    readout = origami.fit(runs[:4], {"state": ["whole", "cracked"] * 2})
    assert [readout.estimate(run)["state"] for run in runs[4:]] == ["whole", "cracked"] * 3


@pytest.mark.parametrize("reference", ["drive", "channel"])
def test_accelerometers_under_a_sine_of_any_stroke_weigh_by_their_transfer_function(reference):
    def run(mass, seed):
        random, time_s = np.random.default_rng([mass, seed]), np.arange(400) / 100
        base = random.uniform(1, 3) * np.exp(2j * np.pi * (12 * time_s + random.random()))
        tip = base / (1 - (12 / BEAM.natural_hz(mass)) ** 2 + 0.2j)
        values = np.real([tip, base]).T + random.normal(0, 0.01, (400, 2)) + random.normal(0, 0.1, 2)
        if reference == "drive":
            return origami.Signals(time_s, values[:, 0], drive=values[:, 1])
        return origami.Signals(time_s, values)

    readout, found = weighed(run)
    assert readout.read_from == {"mass_g": "transfer"} and found == pytest.approx(OTHERS, abs=5)


def test_three_loads_give_a_linear_structures_whole_curve():
    random = np.random.default_rng(0)
    dynamic = random.normal(size=(5, 5)) + 1j * random.normal(size=(5, 5))

    def response(masses):
        return np.array(
            [np.linalg.solve(dynamic - np.diag([m, 0, 0, 0, 0]), [1 + m, 1, 1, 1, 1]) for m in masses]
        )

    levels, grid = np.array([0.0, 1.5, 4]), np.linspace(-1, 5, 13)
    np.testing.assert_allclose(_interpolated(levels, response(levels)[None], grid)[0], response(grid))


@given(st.integers(0, 1000))
def test_poses_that_grow_with_the_load_are_linked_by_their_position(seed):
    random = np.random.default_rng(seed)
    mass, place = random.permutation(np.mgrid[1:5, :6].reshape(2, -1), axis=1)
    series = link_series(mass, mass[:, None] * random.normal(size=(6, 8))[place])
    assert len(set(zip(series, place, strict=True))) == 6


@pytest.mark.parametrize("axes", [2, 3])
def test_a_moved_camera_is_taken_out_and_named(axes):
    def seen(run, matrix=None, shift=0):
        points = np.dstack([run.positions, run.positions[:, :, :1] % 70])[..., :axes]
        return changed(run, positions=points @ (np.eye(axes) if matrix is None else matrix) + shift, up="y")

    runs, (cos, sin) = toy_campaign([2, 7, 12, 17], [0, 1]), (np.cos(np.radians(2)), np.sin(np.radians(2)))
    readout = origami.fit(list(map(seen, runs)), {name: runs.labels[name] for name in ("mass_g", "position")})
    matrix = 1.03 * np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])[:axes, :axes]
    for run in toy_run(9, 1), hidden(toy_run(9, 1), np.s_[:, 3]):
        found = readout.predict(seen(run, matrix, 4))
        assert found.values == {"mass_g": pytest.approx(9, abs=0.15), "position": "b"}
        assert "a turn of 2.0° and a zoom of +3.0% were taken out" in found.unfamiliar[1]


@pytest.mark.parametrize(("columns", "end_s"), [([2], 3), ([1, 2, 3], 3), ([1, 2, 3], 1.2), ("drive", 3)])
def test_the_real_beam_is_weighed_from_its_raw_columns(real_data, columns, end_s):
    files = sorted((real_data / "origami" / "beam").iterdir())
    masses, tables = np.array([float(re.match(r"\d+", f.name)[0]) for f in files]), map(np.loadtxt, files)
    channels, drive = ([2], 3) if columns == "drive" else (columns, None)
    runs = [
        origami.Signals(t[:, 0], t[:, channels], drive=drive and t[:, drive]).between(0, end_s)
        for t in tables
    ]
    misses = []
    for held in np.flatnonzero(masses < masses.max()):
        readout = origami.fit(runs[:held] + runs[held + 1 :], {"mass_g": np.delete(masses, held)})
        assert readout.read_from == {"mass_g": "resonance"}
        misses.append(readout.estimate(runs[held])["mass_g"] - masses[held])
    assert np.sqrt(np.mean(np.square(misses))) < 40
