"""The bracket holds in every direction, and what carries no heat does not move the estimate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from kappafold import micro
from tests.micro.direct import TENSOR, split_element_tensor
from tests.micro.test_solver_reference import BOUNDARIES, blobs, distance, serpentine


def crystal(random, d, ratio):
    turn = np.linalg.qr(random.normal(size=(d, d)))[0]
    return turn @ np.diag(ratio ** random.permutation(np.linspace(0, 1, d))) @ turn.T


def assert_ordered(*tensors):
    """Each is at most the next in every direction, but for round-off relative to the last one's diagonal."""
    sizes = np.sqrt(np.maximum(tensors[-1].diagonal(), 1e-11))
    for step in np.diff(np.nan_to_num(tensors), axis=0):
        assert np.linalg.eigvalsh(step / np.outer(sizes, sizes))[0] >= -1e-8


@given(
    shape=st.lists(st.integers(1, 6), min_size=2, max_size=3).map(tuple),
    seed=st.integers(0, 1000),
    strengths=st.lists(st.sampled_from([0, 1e-5, 0.02, 1]), min_size=3, max_size=3),
    ratio=st.sampled_from([1, 10, 300]),
    stretch=st.sampled_from([1, 4, 100]),
)
@settings(max_examples=60)
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_tilted_phases_stretched_pixels_and_pores_in_any_mix(
    boundary, shape, seed, strengths, ratio, stretch
):
    random, d = np.random.default_rng(seed), len(shape)
    image, spacing = random.integers(0, 3, shape), stretch ** random.permutation(np.linspace(0, 1, d))
    phases = [
        k * (crystal(random, d, ratio) if ratio > 1 and at else np.eye(d)) for at, k in enumerate(strengths)
    ]
    coarse, fine = (
        micro.solve(image, dict(enumerate(phases)), boundary=boundary, spacing=spacing, refine=n)
        for n in (1, 3)
    )
    assert distance(coarse.upper, split_element_tensor(image, phases, boundary, spacing)) <= 1e-4
    assert_ordered(coarse.lower, coarse.tensor, coarse.upper)
    assert_ordered(coarse.lower, fine.upper)
    assert_ordered(fine.lower, coarse.upper)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("stretch", [30, 1000, 1 / 30])
@pytest.mark.parametrize(
    "image", [serpentine(), np.arange(32)[:, None].repeat(9, 1) // 8 % 2], ids=["channel", "layers"]
)
@pytest.mark.parametrize("k", [0, 0.1])
def test_the_stated_error_holds_with_stretched_pixels(k, image, stretch, boundary):
    spacing = np.array([stretch, 1])
    for scheme, exact in TENSOR.items():
        result = micro.solve(image, [1, k], boundary=boundary, spacing=spacing, scheme=scheme)
        assert (
            distance(result.tensor, exact(image, [1, k], boundary, spacing))
            <= result.error + 1e-8
            <= 1.001e-4
        )


def test_a_grounded_grain_does_not_hide_a_floating_one_from_multigrid():
    for seed in range(8):
        image = blobs((47, 53), seed, share=0.4)
        result = micro.solve(image, [1, 1e6], boundary="plates", scheme="element")
        assert distance(result.tensor, TENSOR["element"](image, [1, 1e6], "plates")) <= result.error


@pytest.mark.parametrize("shape", [(40, 44), (14, 12, 13)])
def test_pieces_that_carry_nothing_change_nothing(shape):
    image = blobs(shape, seed=3, blur=0.6, share=0.62 if len(shape) == 2 else 0.3)
    pieces, _ = ndimage.label(image)
    through = np.setdiff1d(np.intersect1d(pieces[0], pieces[-1]), 0)
    whole, pruned = (
        micro.solve(each, [0, 1], boundary="plates") for each in (image, np.isin(pieces, through))
    )
    assert whole.upper[0, 0] == pytest.approx(pruned.upper[0, 0], rel=1e-4) and pruned.lower[0, 0] > 0
    assert (
        micro.solve(image, [0, 1], boundary="plates", scheme="element").tensor[0, 0] > 1.1 * whole.upper[0, 0]
    )


@pytest.mark.parametrize("poor", [0, 1e-12, 1e-8])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_bypass_of_corner_contacts_carries_nothing(boundary, poor):
    image = np.zeros((12, 10), int)
    image[:, 1] = image[::2, 4] = image[1::2, 5] = 1
    assert micro.solve(image, [poor, 1], boundary=boundary).tensor[0, 0] == pytest.approx(0.1, rel=2e-3)


@pytest.mark.parametrize("side", [1, 5])
def test_an_edge_conducts_the_geometric_mean(side):
    board = np.kron(np.eye(2, dtype=int), np.ones((side, side), int))
    for image in (board, np.array([board] * 3)):
        found = micro.solve(image, [1e-6, 1], boundary="periodic").tensor.diagonal()[-2:]
        np.testing.assert_allclose(found, 1e-3, rtol=0.01)


def test_the_lower_bound_of_strongly_anisotropic_grains_does_not_drag_the_estimate():
    random = np.random.default_rng(0)
    seeds = np.ones((32, 32), bool)
    seeds[tuple(random.integers(0, 32, (2, 6)))] = False
    nearest = ndimage.distance_transform_edt(seeds, return_distances=False, return_indices=True)
    grains = np.unique(nearest[0] * 32 + nearest[1], return_inverse=True)[1]
    phases = [crystal(random, 2, 50) for _ in range(grains.max() + 1)]
    coarse, fine = (micro.solve(grains, phases, boundary="periodic", refine=n) for n in (1, 6))
    assert_ordered(0.97 * fine.lower, coarse.tensor, 1.03 * fine.upper)


def test_the_binder_of_a_real_electrode(real_data):
    binder = micro.load(real_data / "micro/nmc_binder.tif", crop="0:100,0:100,0:100") == 2
    assert (
        0.00053 < micro.solve(binder, [0, 1], boundary="plates").tensor[0, 0] < 0.00063
    )  # as refine=2 proves
