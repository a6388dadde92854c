"""A readout's stated error is real, and one that tells nothing says so."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import InputError, origami
from kappafold.origami.readout.folds import Folds
from tests.origami.toy_sheet import toy_run


def take(seed, **options):
    """12 s in which the camera stood a little differently, so that each recording can be recognised."""
    run = toy_run(time=np.arange(300) / 25, seed=seed, **options)
    return origami.Recording(run.time_s, run.positions + np.random.default_rng(seed).normal(0, 0.3, (6, 2)))


def in_pieces(runs):
    return [run.between(start, start + 4) for run in runs for start in (0, 4, 8)]


def ringing(hz, mm=1.0, seed=0):
    random, time_s = np.random.default_rng([seed, round(100 * hz)]), np.arange(400) / 165
    wave = mm * np.sin(2 * np.pi * hz * time_s + random.uniform(0, 6)) + random.normal(0, 0.002, 400)
    return origami.Signals(time_s, wave[:, None])


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 7)), min_size=4, max_size=40), st.booleans())
def test_no_recording_is_on_both_sides_of_a_fold(pieces, is_class):
    values, sources = np.transpose([*pieces, (6, 8), (7, 9)])
    outputs = (values[:, None] == np.unique(values)) * 1.0 if is_class else values[:, None] * 1.0
    splits = Folds.of(outputs, sources).splits
    assert np.max(sum(test * 1 for _, test in splits)) <= 1
    for train, test in splits:
        assert set(sources[train]).isdisjoint(sources[test])
        assert set(values[train]) == set(values) if is_class else set(values[train]).isdisjoint(values[test])


def test_labels_that_mean_nothing_score_as_a_guess_and_are_flagged():
    classes, numbers = [], []
    for trial in range(8):
        values = np.random.default_rng(trial).normal(size=12)
        runs = in_pieces([take(100 * trial + n) for n in range(12)])
        readout = origami.fit(runs, {"side": np.repeat(list("ab" * 6), 3), "y": np.repeat(values, 3)})
        classes.append(readout.held_out_error["side"])
        numbers.append(readout.held_out_error["y"] / values.std())
    assert np.mean(classes) > 0.42 and np.mean(numbers) > 0.95
    with pytest.warns(origami.UnfamiliarWarning, match="cannot tell the values of y apart: on held-out"):
        readout.estimate(runs[0])


def test_a_sheet_of_pieces_and_its_study_hold_out_whole_files(cli, tmp_path):
    rows = ["file,glue,start_s,end_s"]
    for number in range(16):
        take(number).save(tmp_path / f"{number}.csv")
        rows += [f"{number}.csv,{'ab'[number % 2]},{start},{start + 4}" for start in (0, 4, 8)]
    (sheet := tmp_path / "runs.csv").write_text("\n".join(rows))
    [fitted] = cli("origami", "fit", sheet, "--labels", "glue", "-o", tmp_path / "readout.h5", "--json").json
    assert fitted["held_out_error"]["glue"] > 0.25 and "cannot tell" in fitted["flaws"][0]
    assert origami.load_readout(tmp_path / "readout.h5").flaws == fitted["flaws"]
    assert origami.study(origami.read_sheet(sheet)).tasks["other_labels"].scores[0].values["default"] < 80


def test_pieces_of_too_few_recordings_state_no_error():
    readout = origami.fit(in_pieces([take(0, at=0), take(1, at=1)]), {"position": np.repeat(["a", "b"], 3)})
    assert readout.held_out_error == {"position": None} and not readout.flaws
    runs = in_pieces([take(mass, mass=mass) for mass in (3, 9, 15)] + [take(1, mass=9)])
    assert origami.fit(runs, {"mass_g": np.repeat([3, 9, 15, 9], 3)}).predict(runs[0]).std == {"mass_g": None}


def test_recordings_that_each_hold_every_value_take_turns():
    def video(seed):
        offset = np.random.default_rng(seed).normal(0, 0.3, (6, 2))
        positions = np.vstack([toy_run(mass, seed=seed).positions for mass in masses]) + offset
        return origami.Recording(np.arange(len(positions)) / 25, positions)

    masses = [2, 5, 8, 11, 14]
    pieces = [[video(seed).between(5 * n, 5 * n + 5) for n in range(5)] for seed in range(22)]
    ratios = []
    for first in 0, 4, 8:
        runs = [run for each in pieces[first : first + 4] for run in each]
        readout = origami.fit(runs, {"mass_g": masses * 4}, method="pose")
        misses = [readout.predict(each[2]).values["mass_g"] - 8 for each in pieces[12:]]
        ratios.append(readout.held_out_error["mass_g"] / np.sqrt(np.mean(np.square(misses))))
    assert min(ratios) > 0.6 and np.median(ratios) < 2


def test_recognition_is_not_tested_on_pieces_of_the_recordings_that_it_learned_from():
    runs = in_pieces([take(0, hz=2), take(1, hz=5), take(2, hz=5)])
    study = origami.study(origami.Campaign(runs, {"frequency_hz": np.repeat([2, 5, 5], 3)}))
    assert list(study.tasks["frequency_recognition"].details["truth"]) == [5, 5, 5]


@pytest.mark.parametrize(
    "masses", [[128, 270, 712, 1437], [50, 400, 2000], [0, 90, 200, 500, 900, 1500, 2500]]
)
def test_a_natural_frequency_tells_the_mass(masses):
    def run(mass, seed=0):
        return ringing(np.sqrt(2.3e5 / (mass + 320)), seed=seed)

    readout = origami.fit(list(map(run, masses)), {"mass_g": masses})
    tried = [*masses, 333, 1000]
    assert [readout.estimate(run(mass, 1))["mass_g"] for mass in tried] == pytest.approx(
        tried, abs=3, rel=0.01
    )


@pytest.mark.parametrize("law", [lambda y: {"hz": 9, "mm": 1 / y}, lambda y: {"hz": 30 - 20 / y}])
def test_few_runs_on_a_curve_give_their_own_labels_back(law):
    values = [1, 2, 4, 8]
    readout = origami.fit([ringing(**law(y)) for y in values], {"y": values})
    assert [readout.predict(ringing(**law(y), seed=1)).values["y"] for y in values] == pytest.approx(
        values, abs=0.2
    )


@pytest.mark.parametrize("frames", [60, 300])
@pytest.mark.parametrize("labels", [[3, 16], [1, 2, 3], ["a", "b"], list("abc")])
def test_runs_that_differ_only_by_noise_are_refused_or_flagged(labels, frames):
    runs = [toy_run(seed=seed, time=np.arange(frames) / 25) for seed in range(len(labels))]
    try:
        reason = origami.fit(runs, {"y": labels}).predict(runs[0]).unfamiliar[-1]
    except InputError as error:
        reason = str(error)
    assert "cannot tell the values of y apart" in reason


def test_equal_runs_are_refused_and_a_baseline_that_is_blind_is_flagged(caplog):
    with pytest.raises(InputError, match="on its own training runs 50% are wrong"):
        origami.fit([toy_run(), toy_run()], {"y": ["a", "b"]})
    runs = [toy_run(hz=hz) for hz in (2, 4, 6)]
    for method in "linear", "pose":
        readout = origami.fit(runs, {"hz": [2, 4, 6]}, method=method)
        assert readout.flaws[0] in readout.follow(runs[0]).unfamiliar and readout.flaws[0] in caplog.text


@pytest.mark.parametrize("name", ["frequency_hz", "f", "Drive_Freq", "anregung_hz"])
def test_a_frequency_from_half_the_frame_rate_up_is_refused(name):
    runs = [toy_run(hz=hz) for hz in (6, 9, 15)]
    with pytest.raises(InputError, match=r"up to 15 Hz, and 25 frames a second show all from 12\.5 Hz up"):
        origami.fit(runs, {name: [6, 9, 15]})


def test_a_study_names_the_frequencies_that_alias(caplog, tmp_path):
    levels = [6, 15, 6, 15]
    study = origami.study(
        origami.Campaign([toy_run(hz=hz, seed=n) for n, hz in enumerate(levels)], {"f": levels})
    )
    study.save_report(tmp_path / "study.html")
    assert "15 look like lower" in caplog.text
    assert "too low for 15 Hz" in (tmp_path / "study.html").read_text()


def test_a_small_design_that_works_is_not_flagged():
    options = {"drives": [origami.Sine(2, 4)], "duration_s": 4, "camera": origami.Camera(noise_mm=0.1)}
    runs = origami.simulate_campaign(origami.miura(), masses_g=[3, 10, 18, 7], positions="ah", **options)
    train = runs.where(mass_g=[3, 10, 18])
    readout = origami.fit(train, {name: train.labels[name] for name in ("mass_g", "position")}, trim_s=(1, 0))
    found = readout.predict(runs.where(mass_g=7, position="h")[0])
    assert (found.values, found.unfamiliar) == ({"mass_g": pytest.approx(7, abs=0.2), "position": "h"}, ())


def test_the_uncertainty_holds_for_runs_far_shorter_than_those_of_training():
    masses = np.arange(2, 18)
    readout = origami.fit([toy_run(mass, time=np.arange(1000) / 25) for mass in masses], {"mass_g": masses})
    found = [readout.predict(toy_run(9.5, time=np.arange(40) / 25, seed=seed)) for seed in range(30)]
    assert 0.4 < np.std([(each.values["mass_g"] - 9.5) / each.std["mass_g"] for each in found]) < 1.5
