"""Linking and naming, on exact blobs in place of video."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold.origami.video.detect import Sightings
from kappafold.origami.video.link import link
from kappafold.origami.video.naming import order_like, reading_order, track_order
from tests.origami.footage import grid, shaken

SHEET = grid(4, 7, 100.0)
TIME_S = np.arange(150)[:, None] / 25


def assert_linked(truth, strays=None, *, lost=0.0):
    """Every track is one marker throughout, and at most the share `lost` of the sightings is dropped."""
    points = truth if strays is None else np.concatenate([truth, strays], axis=1)
    frame, marker = np.nonzero(np.isfinite(points[:, :, 0]))
    order = np.lexsort([points[frame, marker, 1], frame])
    ones = np.ones(len(frame), np.float32)
    starts = np.searchsorted(frame, np.arange(len(points) + 1))
    tracks = link(
        Sightings(starts, points[frame, marker][order], 9000 * ones, 150 * ones, 14 * ones), truth.shape[1]
    ).points
    own = tracks[:, (tracks[:, :, None] == truth[:, None]).all(axis=3).sum(axis=0).argmax(axis=0)]
    seen = np.isfinite(own)
    np.testing.assert_array_equal(own[seen], truth[seen])
    assert (np.isfinite(truth) & ~seen).mean() <= lost


def xy(points):
    return np.stack([points.real, points.imag], axis=-1)


@given(st.floats(1, 8), st.floats(5, 200), st.integers(0, 99))
def test_any_shaking_with_markers_that_come_and_go(frequency_hz, amplitude, seed):
    truth = shaken(SHEET, frames=120, frequency_hz=frequency_hz, amplitude=amplitude).positions.copy()
    truth[np.repeat(np.random.default_rng(seed).random((20, 28)) < 0.08, 6, axis=0)] = np.nan
    assert_linked(truth, lost=0.002)


def test_a_hidden_outer_row_does_not_shift_the_names():
    truth = shaken(SHEET, frames=150, frequency_hz=6, amplitude=120).positions.copy()
    truth[90:130, :7] = truth[:25, 21:] = np.nan
    assert_linked(truth)


def test_a_jump_of_just_one_spacing():
    assert_linked(SHEET + (TIME_S > 3)[:, :, None] * [0, 100.0])


def test_markers_that_are_never_all_in_view():
    truth = shaken(SHEET, frames=140, amplitude=30).positions.copy()
    truth[np.arange(140), np.arange(140) // 5] = np.nan
    assert_linked(truth)


def test_a_stray_passes_a_hidden_marker_and_a_still_one_stands_in_the_sheet():
    truth = shaken(SHEET, frames=150, frequency_hz=6, amplitude=60).positions.copy()
    truth[60:100, 10] = np.nan
    passing = SHEET[10] + (TIME_S - 3.2) * [250, 0] + [15, 0]
    assert_linked(truth, np.stack([passing, np.tile(SHEET[19] + [48, 40], (150, 1))], axis=1), lost=0.002)


def test_rows_that_slide_past_each_other():
    shape = SHEET * [0.7, 1.4]
    sway = np.linspace(0, 1, 150)[:, None] * np.sin(19 * TIME_S) * (3 - np.arange(28) // 7) ** 2 * 14
    assert_linked(shape + xy(sway + 10j * np.sin(38 * TIME_S)))


def test_markers_that_each_move_in_their_own_way():
    generator = np.random.default_rng(0)
    phases = TIME_S[:, :, None] * generator.uniform(5, 30, (28, 2)) + generator.uniform(0, 6, (28, 2))
    assert_linked(SHEET + np.sin(phases) * [15, 30], lost=0.002)


@given(
    st.sampled_from([(1, 2), (2, 3), (4, 7)]),
    st.sampled_from(["and back", "for good", "in orbit"]),
    st.sampled_from([0, 25]),
    st.integers(0, 3),
)
def test_markers_that_pass_each_other(shape, how, shaking, row):
    places, share, first = grid(*shape, 80.0) @ [1, 1j], TIME_S / TIME_S[-1], row % shape[0] * shape[1]
    done = (1 - np.cos((2 if how == "and back" else 1) * np.pi * np.clip(2 * share - 0.2, 0, 1))) / 2
    detour = (
        40 - 40 * np.exp(4j * np.pi * share) if how == "in orbit" else 80 * done + 10j * np.sin(np.pi * done)
    )
    pair = np.subtract(*np.eye(len(places))[first : first + 2])
    truth = xy(places + 1j * shaking * np.sin(25 * TIME_S) + detour * pair)
    assert_linked(truth)
    np.testing.assert_array_equal(track_order(truth[:, ::-1]), np.arange(len(places))[::-1])


def test_a_marker_is_hidden_for_a_moment_while_it_passes_another():
    done = np.clip(TIME_S / 3 - 0.5, 0, 1)
    truth = SHEET + xy((100 * done + 12j * np.sin(np.pi * done)) * (np.eye(28)[9] - np.eye(28)[10]))
    truth[73:77, 9] = np.nan
    assert_linked(truth)


def test_a_double_pendulum():
    assert_linked(
        xy(np.cumsum(100 * np.exp(1j * np.hstack([0 * TIME_S, 2 * np.sin(3 * TIME_S), 5 * TIME_S])), 1))
    )


@given(
    st.sampled_from([(0, 0), (120, 0), (0, 45)]),
    st.floats(-15, 15),
    st.floats(0, 200),
    st.permutations(range(28)),
)
def test_names_go_row_by_row_on_a_sagging_sheet(zigzag, tilt_deg, sag, shuffle):
    row, column = np.divmod(np.arange(28), 7)
    flat = SHEET + np.column_stack([row % 2, column % 2]) * zigzag
    bent = xy((flat @ [1, 1j] + 1j * sag * (column / 6) ** 2) * np.exp(1j * np.radians(tilt_deg)))
    shuffle, motion = np.array(shuffle), np.ones(28)
    np.testing.assert_array_equal(shuffle[reading_order(bent[shuffle], motion)], np.arange(28))
    np.testing.assert_array_equal(shuffle[order_like(bent[shuffle], motion, flat)], np.arange(28))


@pytest.mark.parametrize("seed", range(4))
def test_scattered_markers_keep_the_names_of_a_layout(seed):
    generator = np.random.default_rng(seed)
    layout = (SHEET + generator.uniform(-35, 35, (28, 2)))[generator.permutation(28)[:17]]
    moved = xy((layout @ [1, 1j] + 1j * layout[:, 0] ** 2 / 6000) * 1.3 * np.exp(0.2j) + 500)
    np.testing.assert_array_equal(order_like(moved[::-1], np.ones(17), layout), np.arange(17)[::-1])


def test_another_sheet_gets_no_names():
    assert order_like(np.random.default_rng(0).uniform(0, 600, (28, 2)), np.ones(28), SHEET) is None
