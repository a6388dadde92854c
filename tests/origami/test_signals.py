import numpy as np
import pytest

from kappafold import InputError, origami
from tests.origami.toy_sheet import changed, toy_run


def test_a_recording_gives_its_coordinates_as_channels():
    run = changed(toy_run(), up="-y", drive=np.arange(125))
    signals = run.signals()
    assert (signals.names[:3], signals.sensors, signals.unit) == (("m1_x", "m1_y", "m2_x"), run.markers, "mm")
    np.testing.assert_array_equal(signals.values[:, 3], run.positions[:, 1, 1])
    part = signals.select(["m3", "m1"]).between(1, 2)
    assert part.names == ("m3_x", "m3_y", "m1_x", "m1_y")
    np.testing.assert_array_equal(part.vertical, -run.positions[25:50, [2, 0], 1])
    np.testing.assert_array_equal(part.drive, np.arange(25, 50))


def test_each_plain_channel_is_a_sensor():
    signals = origami.Signals([0, 0.5], [[1, 2], [3, np.nan]], unit="V")
    assert (signals.sensors, signals.fps, signals.duration_s) == (("c1", "c2"), 2, 1)
    np.testing.assert_array_equal(signals.vertical, signals.values)
    with pytest.raises(InputError, match="no channel c3"):
        signals.select(["c3"])


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.ones((2, 2, 2)), {}, r"must be \(frames, channels\)"),
        ([[1], [np.inf]], {}, "holds infinity"),
        ([[1], [2], [3]], {}, "there are 3 frames"),
        (np.ones((2, 2)), {"names": "aa"}, "repeat: a"),
        (np.ones((2, 3)), {"sensors": "ab"}, "2 sensor names for 3"),
        (np.ones((2, 2)), {"up": "y"}, "one of x, -x"),
    ],
)
def test_bad_signals_are_refused(values, options, message):
    with pytest.raises(InputError, match=message):
        origami.Signals([0, 1], values, **options)


def test_pieces_know_their_source_however_they_were_cut(tmp_path):
    run = toy_run()
    run.save(tmp_path / "run.h5")
    run.between(3).save(tmp_path / "end.h5")
    pieces = [
        origami.fill_gaps(run.between(1, 4)).select(["m2"]).between(2),
        origami.load(tmp_path / "run.h5").between(0, 2),
        origami.load(tmp_path / "end.h5"),
        run.signals().between(1, 2),
        origami.Recording(run.time_s[:20], run.positions[:20]),
    ]
    assert {piece.source for piece in pieces} == {run.source}
    assert toy_run(seed=1).between(3).source != run.source
