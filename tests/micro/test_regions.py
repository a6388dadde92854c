"""Masks, and the part of a masked sample that is solved along each axis."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import InputError, micro
from kappafold.micro.regions import largest_box, regions

DISC = np.hypot(*np.ogrid[-11.5:12, -12.5:13]) < 11


def random_core(seed=0, outside=0):
    labels = np.random.default_rng(seed).integers(0, 2, (5, 12, 13)).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    return micro.Sample(np.where(DISC, labels, outside), mask=DISC)


@given(st.integers(0, 10**6))
def test_the_largest_rectangle_is_that_of_a_full_search(seed):
    mask = np.random.default_rng(seed).random((7, 8)) < 0.8
    boxes = [mask[a:b, c:d] for a, b in combinations(range(8), 2) for c, d in combinations(range(9), 2)]
    found = mask[largest_box(mask)]
    assert found.all() and found.size == max(box.size for box in boxes if box.all())


@pytest.mark.parametrize("axis", range(3))
def test_a_core_is_whole_along_its_axis_and_a_box_across(axis):
    mask = np.moveaxis(np.pad(np.tile(DISC, (30, 1, 1)), [(3, 2), (0, 0), (0, 0)]), 0, axis)
    along, across = regions(micro.Sample(np.zeros(mask.shape), mask=mask))
    assert along.axes == (axis,) and along.box[axis] == across.box[axis] == slice(3, 33)
    assert along.section.sum() == DISC.sum() and across.section is None
    assert mask[across.box].all() and mask[across.box].size == 30 * DISC[largest_box(DISC)].size


def test_a_ball_gets_nearly_its_inscribed_cube():
    ball = sum(x**2 for x in np.ogrid[-30:31, -30:31, -30:31]) <= 30**2
    box = ball[largest_box(ball)]
    assert box.all() and box.size > 0.93 * (60 / 3**0.5) ** 3


def test_fibres_along_a_core_give_the_mean_over_its_section():
    section = np.random.default_rng(0).integers(0, 2, DISC.shape)
    result = micro.solve(micro.Sample(np.tile(section, (6, 1, 1)), mask=DISC), [1, 9])
    mean = 1 + 8 * section[DISC].mean()
    assert result.fractions[1] == pytest.approx(section[DISC].mean())
    for end in (result.tensor, result.lower, result.upper, result.wiener[1]):
        assert end[0, 0] == pytest.approx(mean, rel=2e-4)
    assert result.tortuosity.value[0] == pytest.approx(1, rel=2e-4)
    assert result.sensitivity[1][0, 0] == pytest.approx(section[DISC].mean(), rel=1e-3)


@pytest.mark.parametrize("values", [[1, 9], [0, 1]])
def test_what_lies_outside_changes_nothing(values):
    one, other = (micro.solve(random_core(outside=label), values, fields=True) for label in (1, 7))
    for name in ("tensor", "wiener", "hashin_shtrikman"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    box = micro.solve(random_core().labels[:, *largest_box(DISC)], values, boundary="plates")
    np.testing.assert_allclose(one.tensor.diagonal()[1:], box.tensor.diagonal()[1:], rtol=2e-4)
    np.testing.assert_allclose(one.tortuosity.value[1:], box.tortuosity.value[1:], rtol=2e-4)
    assert np.isnan(one.fields.temperature[:, :, ~DISC]).all() and not one.fields.flux[..., ~DISC].any()
    assert -one.fields.flux[0, 0][:, DISC].mean() == pytest.approx(one.lower[0, 0], rel=2e-3)


def test_other_tools_take_the_box_or_the_solver_or_refuse():
    core = random_core()
    flat, box = micro.Sample(core.labels[0], mask=DISC), core.labels[0][largest_box(DISC)]
    expected = micro.solve(box, [1, 9], boundary="plates").tensor
    np.testing.assert_allclose(micro.response(flat)([1, 9]), expected, rtol=1e-3)
    np.testing.assert_allclose(micro.predict(flat, [1, 9]).tensor, expected, rtol=0.02)
    np.testing.assert_array_equal(micro.describe(flat).values, micro.describe(box).values)
    np.testing.assert_allclose(micro.predict(core, [1, 9]).tensor, micro.solve(core, [1, 9]).tensor)
    with pytest.raises(InputError, match="needs a box"):
        micro.response(core)


@pytest.mark.parametrize(("mask", "message"), [(np.ones((3, 3)), "shape"), (np.zeros((4, 5)), "nothing")])
def test_bad_masks(mask, message):
    with pytest.raises(InputError, match=message):
        micro.Sample(np.zeros((4, 5)), mask=mask)
