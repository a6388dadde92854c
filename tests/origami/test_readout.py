import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import InputError, origami
from kappafold.origami.readout.ridge import ridge_path
from kappafold.origami.readout.sines import fit_sines
from kappafold.origami.readout.windows import Windows
from tests.origami.toy_beam import Beam
from tests.origami.toy_sheet import REST, SAG, changed, hidden, toy_campaign, toy_run

pytestmark = pytest.mark.filterwarnings("error")
STORED = Path(__file__).parents[1] / "stored" / "readout.h5"


@pytest.fixture(scope="module")
def grid():
    return toy_campaign([2, 7, 12, 17], range(4), [1.5, 3, 5])


@pytest.fixture(scope="module")
def readout(grid):
    return origami.fit(grid, grid.labels)


def two_masses(**options):
    return origami.fit([toy_run(3), toy_run(16)], {"mass_g": [3, 16]}, **options)


@given(st.floats(1.1, 8), st.floats(0, 0.3), st.floats(0, 0.3))
def test_features_of_a_sine_ignore_partial_cycles_gaps_and_uneven_times(hz, jitter, lost):
    random = np.random.default_rng(1)
    run = toy_run(hz=hz, noise=0, time=(np.arange(125) + random.uniform(-jitter, jitter, 125)) / 25)
    run = hidden(run, random.random((125, 6)) < lost).signals()
    features = fit_sines(run, Windows(2.0, run.fps, 1.0), np.arange(4), run.fps).features.mean(axis=0)
    np.testing.assert_allclose(features.pose, REST + 5 * SAG[0], atol=0.1)
    assert features.amplitude[0] == pytest.approx([0, 4], abs=0.1)
    assert features.shared_frequency_hz == pytest.approx(hz, abs=0.06)


def test_linear_is_the_pseudo_inverse_on_heights_for_several_targets():
    runs, new = [toy_run(3), toy_run(16, hz=5), toy_run(8, at=1)], toy_run(9)
    labels = {"mass_g": [3, 16, 8], "frequency_hz": [3, 5, 3]}
    states = np.vstack([run.positions[25:100, :, 1] for run in runs])
    targets = np.repeat(np.transpose(list(labels.values())), 75, axis=0)
    weights = np.linalg.pinv(np.column_stack([np.ones(225), states])) @ targets
    output = weights[0] + new.positions[:, :, 1] @ weights[1:]
    readout = origami.fit(runs, labels, method="linear", trim_s=1)
    np.testing.assert_allclose(list(readout.predict(new).values.values()), output[25:100].mean(axis=0))
    timeline = readout.follow(new)
    np.testing.assert_allclose(timeline.values["mass_g"], output[:, 0].reshape(25, 5).mean(axis=1))
    np.testing.assert_allclose(timeline.time_s, 0.08 + 0.2 * np.arange(25))


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize(("name", "values"), [("mass", (3, 9, 16)), ("hz", (2, 3.3, 6)), ("mm", (2, 5, 8))])
def test_two_runs_teach_whichever_thing_differs_and_give_no_uncertainty(name, values, noise):
    low, middle, high = (toy_run(**{name: value}, noise=noise) for value in values)
    prediction = origami.fit([low, high], {"y": values[::2]}).predict(middle)
    assert prediction.values["y"] == pytest.approx(values[1], abs=0.05)
    assert (prediction.std, prediction.unfamiliar) == ({"y": None}, ())


def test_unseen_masses_get_numbers_classes_and_an_honest_uncertainty(readout):
    tests = toy_campaign([4, 9.5, 15], range(4), [2, 2.5, 4.2])
    found = [readout.predict(run) for run in tests]
    errors = np.array([each.values["mass_g"] for each in found]) - tests.labels["mass_g"]
    assert np.abs(errors).max() < 0.1
    assert 0.4 < np.sqrt(np.mean((errors / [each.std["mass_g"] for each in found]) ** 2)) < 1.5
    assert [each.values["position"] for each in found] == list(tests.labels["position"])
    assert [each.values["frequency_hz"] for each in found] == pytest.approx(
        tests.labels["frequency_hz"], abs=0.02
    )
    assert not any(each.unfamiliar for each in found)


def test_three_values_do_not_collapse_to_the_middle_one():
    runs = toy_campaign([3, 9, 15], range(2), [2, 4, 6])
    found = origami.fit(runs, runs.labels).estimate(toy_run(5, hz=5.5))
    assert found == {
        "mass_g": pytest.approx(5, abs=0.1),
        "position": "a",
        "frequency_hz": pytest.approx(5.5, abs=0.02),
    }


def test_a_label_that_the_runs_do_not_show_gets_a_large_uncertainty(grid):
    labels = np.random.default_rng(0).normal(size=len(grid))
    assert origami.fit(grid, {"y": labels}).predict(toy_run()).std["y"] > 0.8 * labels.std()


def test_numbers_can_be_classes_and_blank_labels_are_left_out():
    runs = [toy_run(8, at) for at in (0, 1, 2, 3)]
    readout = origami.fit(runs, {"slot": [1, 2, None, 4]}, classes=["slot"])
    assert readout.estimate(toy_run(8, 3, seed=1)) == {"slot": 4}


def test_windows_follow_a_drive_that_changes():
    readout = origami.fit([toy_run(hz=hz) for hz in (2, 4, 6)], {"hz": [2, 4, 6]})
    positions = np.vstack([toy_run(hz=hz, seed=1).positions for hz in (6, 2.5)])
    timeline = readout.follow(origami.Recording(np.arange(250) / 25, positions))
    clear = np.abs(timeline.time_s - 5) > readout.window_s / 2
    assert timeline.values["hz"][clear] == pytest.approx(
        np.where(timeline.time_s < 5, 6, 2.5)[clear], abs=0.05
    )
    assert not timeline.unfamiliar


@pytest.mark.parametrize("method", ["default", "linear"])
def test_further_frames_move_no_window(method):
    readout, random = two_masses(method=method), np.random.default_rng(0)
    run = toy_run(9, time=(np.arange(100) + random.uniform(-0.1, 0.1, 100)) / 25)
    whole = readout.follow(run)
    for end_s in np.arange(60, 100) / 25 - 0.02:
        part = readout.follow(run.between(None, end_s))
        np.testing.assert_array_equal(part.time_s, whole.time_s[: len(part.time_s)])
        np.testing.assert_allclose(part.values["mass_g"], whole.values["mass_g"][: len(part.time_s)])
        assert end_s - part.time_s[-1] < 1.1 * readout.window_s


@pytest.mark.parametrize("method", ["default", "linear"])
def test_plain_channels_serve_as_markers_do(method, tmp_path):
    def gauges(mass):
        run = toy_run(mass)
        return origami.Signals(run.time_s, run.vertical, list("abcdef"), "V")

    readout = origami.fit([gauges(3), gauges(16)], {"mass_g": [3, 16]}, method=method, markers=list("bcde"))
    readout.save(tmp_path / "readout.h5")
    assert origami.load_readout(tmp_path / "readout.h5").estimate(gauges(9)) == pytest.approx(
        {"mass_g": 9}, abs=0.1
    )


def test_the_ridge_path_is_scikit_learns():
    from sklearn.linear_model import Ridge

    basis, values = np.split(np.random.default_rng(0).normal(size=(9, 21)), [20], axis=1)
    weights, intercepts = ridge_path(basis, values[:, 0], np.array([1e-3, 1]))
    expected = Ridge(9 * np.array([1e-3, 1])).fit(basis, np.tile(values, 2))
    np.testing.assert_allclose(np.vstack([weights, intercepts]), [*expected.coef_.T, expected.intercept_])


@pytest.mark.parametrize("method", ["default", "linear"])
def test_the_trim_is_remembered(method, tmp_path):
    two_masses(trim_s=(2, 0), method=method).save(tmp_path / "readout.h5")
    run = toy_run(9)
    jolted = changed(run, positions=run.positions + 50 * (run.time_s < 2)[:, None, None])
    assert origami.load_readout(tmp_path / "readout.h5").estimate(jolted)["mass_g"] == pytest.approx(
        9, abs=0.1
    )


@pytest.mark.parametrize("method", ["default", "linear"])
def test_missing_samples_are_not_zeros(method):
    lost = np.random.default_rng(0).random((3, 125, 6)) < 0.1
    low, middle, high = (hidden(toy_run(mass), where) for mass, where in zip((3, 9, 16), lost, strict=True))
    readout = origami.fit([hidden(low, np.s_[:, 2]), high], {"mass_g": [3, 16]}, method=method)
    assert readout.ignored == ("m3",)
    assert readout.estimate(middle)["mass_g"] == pytest.approx(9, abs=0.1)


def test_a_hidden_marker_is_predicted_from_the_others_or_named(readout):
    run = hidden(toy_run(9, at=2), np.s_[:, 4])
    found = readout.predict(run)
    assert found.values["mass_g"] == pytest.approx(9, abs=0.1)
    assert (found.values["position"], found.unseen) == ("c", ("m5",))
    with pytest.raises(InputError, match="hidden: m5"):
        two_masses(method="linear").predict(run)
    with pytest.raises(InputError, match="shows no marker"):
        readout.predict(hidden(run, np.s_[:]))


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (changed(toy_run(9), positions=toy_run(9).positions + 1), "m1 sits 1.4"),
        (toy_run(9, at=3), "sits|bends"),
        (toy_run(20), "outside the trained 3 to 16"),
        (toy_run(9, hz=6), "moves at 6 Hz, against 3 Hz"),
        (toy_run(9, mm=0), "swings by"),
        (hidden(toy_run(9), np.s_[:, 1:]), "only 1 of the 6"),
    ],
)
def test_an_unfamiliar_run_is_flagged(run, reason):
    with pytest.warns(origami.UnfamiliarWarning, match=reason):
        two_masses().estimate(run)


def test_a_load_between_two_trained_positions_is_flagged(readout):
    blend = (toy_run(9, 0, mm=0).positions + toy_run(9, 1, mm=8).positions) / 2
    assert readout.predict(changed(toy_run(), positions=blend)).unfamiliar


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (toy_run().select(["m1", "m2", "m3", "m4", "m5"]), "lacks the markers m6"),
        (changed(toy_run(), unit="px"), "in px, not mm"),
        (changed(toy_run(), up="-y"), "with -y up"),
        (toy_run(time=np.arange(125) / 24), "24 frames a second, not 25"),
        (toy_run().between(0, 0.2), "needs 12 frames"),
    ],
)
def test_a_recording_that_does_not_match_is_refused(readout, run, reason):
    with pytest.raises(InputError, match=reason):
        readout.predict(run)


def test_markers_go_by_name():
    run, readout = toy_run(9), two_masses(markers=["m5", "m2"])
    expected = readout.estimate(run)
    assert (
        readout.estimate(run.select(run.markers[::-1]))
        == readout.estimate(run.select(["m2", "m5"]))
        == expected
    )


@pytest.mark.parametrize(
    ("labels", "options", "reason"),
    [
        ({"y": [1, 1]}, {}, "only the value 1"),
        ({"y": [1, 2, 3]}, {}, "each of 2 runs"),
        ({"y": [1, "2 g"]}, {}, "mixes numbers with text"),
        ({"y": [1, np.inf]}, {}, "finite"),
        ([1, 2], {}, "as in"),
        ({"y": [1, 2]}, {"method": "ridge"}, "default, linear, pose"),
        ({"y": [1, 2]}, {"trim_s": 3}, "Run 1 lasts 5 s"),
        ({"y": [1, 2]}, {"trim_s": -1}, "0 s or more"),
        ({"y": [1, 2]}, {"window_s": 9}, "shortest run"),
        ({"y": [1, 2]}, {"classes": ["z"]}, "classes names z"),
        ({"y": [1, 2]}, {"markers": 6}, "list of the names"),
    ],
)
def test_bad_training_input_is_explained(labels, options, reason):
    with pytest.raises(InputError, match=reason):
        origami.fit([toy_run(3), toy_run(16)], labels, **options)


def test_a_saved_readout_gives_the_same_answers(readout, tmp_path):
    readout.save(tmp_path / "readout.h5")
    found, expected = (
        each.predict(toy_run(9, 1)) for each in (origami.load_readout(tmp_path / "readout.h5"), readout)
    )
    assert (found.values, found.std, found.read_from) == (expected.values, expected.std, expected.read_from)
    assert found.readings["mass_g"] == pytest.approx(expected.readings["mass_g"])


@pytest.mark.parametrize("name", ["readout", "readout-linear", "readout-pose", "readout-2"])
def test_a_stored_readout_gives_the_answers_that_it_gave_when_it_was_made(name, tmp_path):
    expected = json.loads(STORED.with_name("readouts.json").read_text())[name]
    origami.load_readout(STORED.with_stem(name)).save(tmp_path / "again.h5")
    run = hidden(toy_run(9.5, at=1, hz=2, time=np.arange(141) / 25), np.s_[20:30, 3])
    for path in STORED.with_stem(name), tmp_path / "again.h5":
        found = origami.load_readout(path).predict(run)
        assert found.values == pytest.approx(expected["values"])
        assert (found.std, list(found.unfamiliar)) == (expected["std"], expected["unfamiliar"])


def test_a_stored_readout_of_plain_channels_gives_its_answers():
    run = Beam(fps=250, ratios=()).struck(250, 1)
    found = origami.load_readout(STORED.with_stem("readout-2-channels")).estimate(run)
    assert (found["mass_g"], found["twice"][9]) == pytest.approx((250.0266968, -4.3490526))


def test_a_newer_foreign_or_cut_file_is_refused(grid, tmp_path):
    path = tmp_path / "readout.h5"
    path.write_bytes(STORED.read_bytes())
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="upgrade"):
        origami.load_readout(path)
    path.write_bytes(STORED.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        origami.load_readout(path)
    grid[:2].save(path, force=True)
    with pytest.raises(InputError, match="holds a kappafold campaign"):
        origami.load_readout(path)


def claim_an_array(file):
    del file["training"]
    file.create_dataset("training", (10**6, 10**4, 7), float, chunks=True)


def link_a_tree(file):
    group = file["models/0"]
    for depth in range(60):
        child = file.create_group(f"level {depth}")
        group[str(len(group))] = child
        group[str(len(group))] = child
        group = child


def shrink_the_windows(file):
    file.attrs["made_with"] = json.dumps({"method": "default", "window_s": 1e-10, "tracking": {}})


@pytest.mark.parametrize(
    ("damage", "reason"), [(claim_an_array, "claims"), (link_a_tree, "twice"), (shrink_the_windows, "empty")]
)
def test_a_small_file_that_claims_much_is_refused(damage, reason, tmp_path):
    (path := tmp_path / "readout.h5").write_bytes(STORED.read_bytes())
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(InputError, match=reason):
        origami.load_readout(path).predict(toy_run())


def test_a_run_with_one_wild_time_is_refused(readout):
    run = toy_run(time=np.append(np.arange(124) / 25, 1e9))
    for estimate in readout.predict, readout.follow, lambda run: origami.fit([run, run], {"y": [1, 2]}):
        with pytest.raises(InputError, match="Check its times"):
            estimate(run)


def test_real_tracks_are_told_apart_in_a_repeat_and_a_moved_camera_is_flagged(real_data):
    """The two files repeat one experiment, so they are one class, and a weaker copy is another."""
    first, again = (origami.load(real_data / "origami" / "openprc" / f"experiment_{n}.h5") for n in (0, 1))
    assert "cannot tell" in origami.fit([first, again], {"file": ["first", "again"]}).flaws[0]

    def scaled(run, gain):
        pose = run.positions.mean(axis=0)
        return changed(run, positions=pose + gain * (run.positions - pose))

    readout = origami.fit([scaled(first, gain) for gain in (0.2, 1)], {"drive": ["weak", "strong"]})
    gappy = hidden(again, np.random.default_rng(0).random(again.positions.shape[:2]) < 0.2)
    assert [readout.predict(run).values["drive"] for run in (gappy, scaled(again, 0.25))] == [
        "strong",
        "weak",
    ]
    assert not readout.flaws
    assert "moved camera" in readout.predict(changed(again, positions=again.positions + 60)).unfamiliar[0]
