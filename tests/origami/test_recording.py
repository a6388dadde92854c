import numpy as np
import pytest

from kappafold import InputError, origami
from tests.origami.footage import shaken


def test_a_recording_keeps_its_own_frozen_copy():
    points = np.zeros((375, 2, 3))
    run = origami.Recording(time_s=np.arange(375) / 25, positions=points)
    points[:] = 1
    assert not run.positions.any() and not run.positions.flags.writeable
    assert (run.markers, run.unit) == (("m1", "m2"), "mm")
    assert (run.fps, run.duration_s) == pytest.approx((25, 15))
    assert len(run.between(5, 10).time_s) == 125 and run.between(5, 10).time_s[0] == 5


@pytest.mark.parametrize(
    ("point", "options", "height"),
    [([1, 2], {"unit": "px"}, -2), ([1, 2], {}, 2), ([1, 2, 3], {}, 3), ([1, 2, 3], {"up": "-x"}, -1)],
)
def test_vertical_grows_upwards(point, options, height):
    assert origami.Recording([0], [[point]], **options).vertical.item() == height


def test_all_faults_come_at_once():
    with pytest.raises(InputError, match=r"must rise.*repeat: a.*'cm'.*drive has shape"):
        origami.Recording([0, 0], np.zeros((2, 2, 2)), ["a", "a"], "cm", drive=[1])


def test_dropped_frames_do_not_change_the_rate():
    time_s = np.delete(np.arange(100) / 30, [5, 6, 50]).round(3)
    assert origami.Recording(time_s, np.zeros((97, 1, 2))).fps == pytest.approx(30, rel=1e-3)


def test_short_gaps_are_filled_from_the_neighbours_and_recorded():
    truth = shaken(frames=100, frequency_hz=6, amplitude=20)
    points = truth.positions.copy()
    points[40:45, 5] = points[60:66, 5] = points[:2, 7] = np.nan
    filled = origami.fill_gaps(origami.Recording(truth.time_s, points), 0.2)
    points[40:45, 5] = truth.positions[40:45, 5]
    np.testing.assert_allclose(filled.positions, points, atol=1e-6)
    assert filled.history[-1] == {"step": "fill_gaps", "settings": {"max_gap_s": 0.2}, "filled": {"m6": 5}}


def test_a_lone_marker_is_filled_along_a_line():
    run = origami.Recording([0, 1, 4], [[[0, 0]], [[np.nan] * 2], [[4, 8]]])
    np.testing.assert_allclose(origami.fill_gaps(run, 5).positions[1, 0], [1, 2])


def test_reference_markers_undo_a_moved_camera_and_the_scale_is_the_layouts():
    first = shaken()
    moved = (first.positions @ [1, 1j]) * 1.1 * np.exp(0.05j) + 7 - 3j
    second = origami.Recording(first.time_s, np.stack([moved.real, moved.imag], axis=2), unit="px")
    back = origami.remove_camera_shift(second, first, ["m9", "m12"])
    np.testing.assert_allclose(back.positions, first.positions)
    scaled = origami.to_millimetres(second, between=["m1", "m4"], distance_mm=66, layout=first)
    np.testing.assert_allclose(scaled.vertical, second.vertical / 2)
