"""The fast solver against a direct solution of the same equations, on hard pictures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from kappafold import micro
from kappafold.micro.solver import problem
from kappafold.micro.solver.backends import cpu
from tests.micro.direct import TENSOR, split_element_tensor

BOUNDARIES = ("periodic", "plates")


def blobs(shape, seed=0, blur=1.2, share=0.5):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur, mode="wrap")
    return (field > np.quantile(field, 1 - share)).astype(np.uint8)


def serpentine(size=41):
    """One long channel, which a stopping rule that looks at the residual takes for converged."""
    image = np.zeros((size, size), np.uint8)
    image[1::2] = 1
    image[1::4, -2] = image[3::4, 1] = 0
    image[:, [0, -1]] = 1
    return image


def tilted(dimensions, seed=0):
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(dimensions, dimensions)))[0]
    return turn @ np.diag(np.arange(1.0, dimensions + 1) ** 2) @ turn.T


def distance(found, exact):
    """The largest error of a defined term, relative to the diagonal terms in its row and column."""
    sizes = np.sqrt(np.maximum(exact.diagonal(), 1e-11))
    return np.nanmax(np.abs(found - exact) / np.outer(sizes, sizes))


@given(
    shape=st.lists(st.integers(1, 8), min_size=2, max_size=3).map(tuple),
    seed=st.integers(0, 1000),
    conductivities=st.lists(st.sampled_from([0, 1e-6, 0.01, 0.3, 1, 50]), min_size=3, max_size=3),
    stretched=st.booleans(),
)
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_both_ends_of_the_bracket_on_any_small_picture(boundary, shape, seed, conductivities, stretched):
    random = np.random.default_rng(seed)
    image, spacing = random.integers(0, 3, shape), random.uniform(1, 4, len(shape)) if stretched else None
    result = micro.solve(image, dict(enumerate(conductivities)), boundary=boundary, spacing=spacing)
    lower = TENSOR["volume"](image, conductivities, boundary, spacing)
    upper = split_element_tensor(image, conductivities, boundary, spacing)
    assert max(distance(result.lower, lower), distance(result.upper, upper)) <= 1e-4
    slack = 1e-12 * max(conductivities)
    assert np.linalg.eigvalsh(lower - np.nan_to_num(result.lower))[0] >= -slack
    assert np.linalg.eigvalsh(np.nan_to_num(result.upper) - upper)[0] >= -slack


@pytest.mark.parametrize("scheme", TENSOR)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("k", [0.2, 0.01, 100, 1e-6, 1e6, 0])
@pytest.mark.parametrize(
    "image", [blobs((47, 53), share=0.4), serpentine(), blobs((9, 11, 10))], ids=["2D", "serpentine", "3D"]
)
def test_the_stated_error_holds(image, k, boundary, scheme):
    result = micro.solve(image, [1, k], boundary=boundary, scheme=scheme)
    assert (
        distance(result.tensor, TENSOR[scheme](image, [1, k], boundary)) <= result.error + 1e-9 <= 1.0001e-4
    )


@pytest.mark.parametrize("scheme", TENSOR)
@pytest.mark.parametrize("k", [0.01, 100])
def test_plates_with_two_prime_sides(k, scheme):
    image = blobs((3, 31, 37), share=0.3)
    result = micro.solve(image, [1, k], boundary="plates", scheme=scheme)
    assert distance(result.tensor, TENSOR[scheme](image, [1, k], "plates")) <= result.error <= 1e-4


@pytest.mark.parametrize("tol", [1e-2, 1e-7, 1e-11])
@pytest.mark.parametrize("k", [0.02, 0])
def test_any_tolerance(k, tol):
    image = blobs((30, 31), share=0.3)
    result = micro.solve(image, [1, k], scheme="element", tol=tol)
    assert distance(result.tensor, TENSOR["element"](image, [1, k])) <= tol


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(21, 18), (6, 7, 5)])
def test_tensor_phases(shape, boundary):
    image, d = blobs(shape), len(shape)
    diagonal = [np.arange(1, d + 1), np.arange(d, 0, -1) / 7]
    result = micro.solve(image, diagonal, boundary=boundary)
    assert distance(result.lower, TENSOR["volume"](image, diagonal, boundary)) <= 1e-4
    assert distance(result.upper, TENSOR["element"](image, diagonal, boundary)) <= 1e-4

    barely_turned = [np.diag(diagonal[0]) + 1e-7, diagonal[1]]
    assert (
        distance(micro.solve(image, barely_turned, boundary=boundary).lower, np.nan_to_num(result.lower))
        < 0.05
    )


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("other", [0, 0.05, 1e-5])
def test_a_tilted_phase_has_a_bracket_that_closes(other, boundary):
    image, phases = blobs((20, 22), blur=2, share=0.3), [tilted(2), other]
    coarse, fine = (micro.solve(image, phases, boundary=boundary, refine=refine) for refine in (1, 4))
    assert distance(coarse.upper, split_element_tensor(image, phases, boundary)) <= 1e-4
    assert np.linalg.eigvalsh(np.nan_to_num(fine.upper - coarse.lower))[0] > 0
    assert np.linalg.eigvalsh(np.nan_to_num(fine.upper - fine.lower))[0] > 0
    assert fine.gap < coarse.gap / 2


def test_a_weak_principal_value_between_the_axes_is_within_tol():
    rows, columns = np.indices((32, 32))
    image = ((rows + columns) % 16 < 8).astype(int)
    found = micro.solve(image, [1, 1e-4], scheme="element", boundary="periodic").principal_values
    np.testing.assert_allclose(found, np.linalg.eigvalsh(TENSOR["element"](image, [1, 1e-4])), rtol=5e-4)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("k", [0.1, 0])
def test_the_path_for_large_images_gives_the_same(k, boundary, monkeypatch):
    image = blobs((12, 14, 18))
    usual = micro.solve(image, [1, k], boundary=boundary)
    monkeypatch.setattr(cpu, "SHARED_FROM", 0)
    monkeypatch.setattr(cpu, "_CACHED", 900)
    monkeypatch.setattr(problem, "_KEEP_RHS_UP_TO", 0)
    large = micro.solve(image, [1, k], boundary=boundary)
    assert large.steps == usual.steps
    assert distance(large.tensor, usual.tensor) < 1e-6


@pytest.mark.parametrize("scheme", TENSOR)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(33, 40), (8, 7, 9)])
def test_response_at_every_contrast(shape, boundary, scheme):
    image, spacing = blobs(shape), np.arange(1.0, len(shape) + 1)
    response = micro.response(image, boundary=boundary, spacing=spacing, scheme=scheme)
    for k in (0, 1e-4, 0.01, 0.2, 1, 3, 100):
        found = response([7, 7 * k])
        assert distance(found, TENSOR[scheme](image, [7, 7 * k], boundary, spacing)) <= 1e-4
        assert np.isnan(found[0, 1]) == (boundary == "plates")


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize(
    "image",
    [
        blobs((30, 26), blur=0.7),
        blobs((1, 9, 8)),
        np.indices((32, 32)).sum(axis=0) % 16 // 8,
        np.eye(12, dtype=int),
    ],
    ids=["rough", "thin", "oblique", "corners"],
)
def test_response_gives_what_solve_gives(image, boundary):
    response = micro.response(image, boundary=boundary, max_contrast=1e4)
    for k in (0, 1e-4, 0.02, 1, 30, 5e3):
        result = micro.solve(image, [1, k], boundary=boundary, tol=1e-6)
        for found, exact in zip(
            response.bracket([1, k]), (result.tensor, result.lower, result.upper), strict=True
        ):
            assert distance(found, np.nan_to_num(exact)) <= 2e-4


def test_steps_count_those_before_an_iteration_is_resumed(monkeypatch):
    counted, minimise = [], problem.minimise

    def counting(*arguments):
        counted.append((solved := minimise(*arguments)).steps.sum())
        return solved

    monkeypatch.setattr(problem, "minimise", counting)
    y, x = np.indices((32, 32))
    stripes = ((y + x) % 16 < 8) ^ blobs((32, 32)).astype(bool) & (y < 4)
    result = micro.solve(stripes, [1, 150], boundary="periodic")
    assert len(counted) > 2 and result.steps == sum(counted)
