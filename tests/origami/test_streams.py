"""Labels that are series in time, and estimates as samples arrive."""

import tracemalloc

import numpy as np
import pytest

from kappafold import InputError, origami
from tests.origami.toy_beam import Beam
from tests.origami.toy_sheet import changed, hidden, toy_campaign, toy_run

pytestmark = pytest.mark.filterwarnings("error")


def echo(seed, frames=600, noise=0.01):
    """Three channels, and a series that is made of two of them and their past."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(frames + 3, 3))
    y = 5 + 2 * x[3:, 0] - x[:-3, 1] + random.normal(0, noise, frames)
    return origami.Signals(np.arange(frames) / 50, x[3:] * [1, 1e4, 1e-3] + 7), y


def test_cross_validation_finds_the_taps_and_states_the_error(tmp_path):
    origami.fit(*(lambda run, y: (run, {"force": y}))(*echo(0))).save(tmp_path / "readout.h5")
    readout, (run, truth) = origami.load_readout(tmp_path / "readout.h5"), echo(1)
    found = readout.predict(run)
    assert len(readout.series["force"].weights) == 4 and not found.unfamiliar
    assert np.std(found.values["force"][3:] - truth[3:]) == pytest.approx(found.std["force"], rel=0.15)
    assert found.std["force"] < 0.012
    np.testing.assert_allclose(readout.follow(run).values["force"], found.values["force"])
    assert "c2 lie far outside" in readout.predict(changed(run, values=run.values * [1, 5, 1])).unfamiliar[0]


def test_the_weights_are_scikit_learns_whatever_the_gaps_and_trim():
    from sklearn.linear_model import Ridge

    (first, a), (second, b) = echo(0, noise=1), echo(1, 300, noise=1)
    a[100:140] = b[::7] = np.nan
    readout = origami.fit([first, second], {"y": [a, b[:, None]]}, taps=5, ridge=0.1, trim_s=(1, 0))
    kept = [first.values[50:], second.values[50:]]
    scale, y = np.vstack(kept).std(axis=0), np.concatenate([a[54:], b[54:]])
    design = np.vstack([np.hstack([x[4 - k : len(x) - k] / scale for k in range(5)]) for x in kept])
    known = ~np.isnan(y)
    expected = Ridge(0.1 * known.sum()).fit(design[known], y[known]).predict(design[-246:])
    np.testing.assert_allclose(readout.estimate(second)["y"][54:], expected)


def test_a_short_gap_is_held_and_a_long_one_gives_no_estimate():
    (run, y), values = echo(0), echo(1)[0].values.copy()
    readout = origami.fit([run], {"y": [y]}, taps=4)
    values[100:105, 0] = values[200:230, 0] = np.nan
    assert list(np.flatnonzero(np.isnan(readout.estimate(changed(run, values=values))["y"]))) == list(
        range(210, 233)
    )
    with pytest.raises(InputError, match="hidden: c1"):
        readout.predict(run, exclude="c1")


def test_a_series_that_the_channels_do_not_show_is_flagged():
    assert "cannot follow y" in origami.fit([echo(0)[0]], {"y": [echo(1)[1]]}).flaws[0]


@pytest.mark.parametrize(
    ("series", "options", "reason"),
    [
        (np.arange(599), {}, "each of its 600 frames"),
        (np.ones((600, 2)), {}, "a name each"),
        (np.ones(600), {}, "never changes"),
        (np.arange(600), {"taps": 0}, "from 1 up"),
        (np.arange(600), {"taps": 599}, "Record for longer"),
        (np.arange(600), {"ridge": -1}, "from 0 up"),
        (np.arange(600), {"method": "pose"}, "default one"),
        (np.arange(600), {"exclude": ["c4"]}, "no channel c4"),
        (np.arange(600), {"exclude": ["c1", "c2", "c3"]}, "No channel is left"),
        (3, {}, "at least two runs"),
    ],
)
def test_a_bad_series_is_explained(series, options, reason):
    with pytest.raises(InputError, match=reason):
        origami.fit([echo(0)[0]], {"y": [series]}, **options)


@pytest.fixture(scope="module")
def cases():
    """Readouts of each kind, and for each a run with uneven times, gaps and a change."""
    random, grid, beam = (
        np.random.default_rng(0),
        toy_campaign([2, 7, 12, 17], [0, 1]),
        Beam(fps=250, ratios=()),
    )
    labels = {name: grid.labels[name] for name in ("mass_g", "position")}
    time_s = np.delete(np.arange(160) + random.uniform(-0.35, 0.35, 160), np.r_[40:70]) / 25
    halves = np.vstack([toy_run(4, time=time_s[:65]).positions, toy_run(9, time=time_s[65:]).positions])
    run = hidden(origami.Recording(time_s, halves), random.random((130, 6)) < 0.03)
    height = {"height": [each.vertical[:, 3] for each in grid]}
    blows = origami.Signals(np.arange(1500) / 250, np.vstack([beam.struck(m, 1).values for m in (200, 700)]))
    return [
        (origami.fit(grid, labels, exclude=["m2"]), run),
        (origami.fit(grid, labels, method="linear"), run),
        (origami.fit(grid, labels | height, exclude=["m4"], taps=3), run),
        (origami.fit([beam.struck(m) for m in (0, 400, 900)], {"mass_g": [0, 400, 900]}), blows),
    ]


@pytest.mark.parametrize(("share", "seed"), [(0.02, 0), (0.3, 1), (1, 2)])
@pytest.mark.parametrize("case", range(4))
def test_a_stream_gives_what_follow_gives_however_the_samples_are_cut(cases, case, share, seed):
    readout, run = cases[case]
    expected, stream, run = readout.follow(run), readout.stream(), run.signals()
    cuts = np.flatnonzero(np.random.default_rng(seed).random(len(run.time_s)) < share)
    parts = list(map(stream.push, np.split(run.time_s, cuts), np.split(run.by_sensor, cuts)))
    np.testing.assert_array_equal(np.concatenate([part.time_s for part in parts]), expected.time_s)
    for name, values in expected.values.items():
        check = np.testing.assert_array_equal if values.dtype == object else np.testing.assert_allclose
        check(np.concatenate([part.values[name] for part in parts]), values)


def test_a_stream_weighs_each_blow_and_says_from_what(cases):
    readout, run = cases[3]
    timeline = readout.stream().push(run.time_s, run.values[:, 0])
    assert timeline.values["mass_g"][[0, 4]] == pytest.approx([200, 700], abs=5)
    assert timeline.read_from["mass_g"][0] == "resonance"


@pytest.mark.parametrize("case", [0, 2])
def test_a_stream_keeps_no_more_as_it_goes_on(cases, case):
    stream, run, used = cases[case][0].stream(), toy_run(), []
    tracemalloc.start()
    for turn in range(24):
        stream.push(run.time_s + 5 * turn, run.positions)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] - used[7] < 4 * run.positions.nbytes


def test_bad_samples_are_refused_and_the_stream_goes_on(cases):
    stream, run = cases[0][0].stream(), toy_run(9)
    assert not stream.push(run.time_s[0], run.positions[0])
    for time_s, values, reason in [
        (0.0, run.positions[1], "goes from 0 to 0"),
        (np.nan, run.positions[1], "must be finite"),
        (1e9, run.positions[1], "Check its times"),
        (0.04, np.ones(7), "7 values.*6 markers with 2 coordinates"),
        ([0.04, 0.08], run.positions[:3], "one time for each frame"),
        (0.04, np.inf * run.positions[1], "infinity"),
    ]:
        with pytest.raises(InputError, match=reason):
            stream.push(time_s, values)
    assert stream.push(run.time_s[1:], run.positions[1:]).values["mass_g"] == pytest.approx(9, abs=0.2)
    with pytest.raises(InputError, match="50 frames a second, not 25"):
        cases[0][0].stream().push(run.time_s / 2, run.positions)
