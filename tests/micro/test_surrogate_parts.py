"""The surrogate's pieces, against a few lines of slow numpy and against mathematics."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold.micro.solver.backends import backend_for
from kappafold.micro.surrogate.circuit import Circuit
from kappafold.micro.surrogate.estimate import windows_of
from kappafold.micro.surrogate.geometry import Geometry
from kappafold.micro.surrogate.layout import lay_out
from kappafold.micro.surrogate.windows import MIXED

KERNELS = backend_for("cpu", np.float32)
CASES = [(Geometry(2, 8, 2), (39, 46)), (Geometry(2, 4, 2), (3, 18)), (Geometry(3, 4, 1), (11, 8, 15))]
each_case = pytest.mark.parametrize(("geometry", "shape"), CASES)
each_boundary = pytest.mark.parametrize("periodic", [True, False])


def speckled(shape, seed=0):
    """Noise in one corner, so that some cells are mixed and some are not."""
    image = np.zeros(shape, np.uint8)
    corner = tuple(slice(max(3, n // 2)) for n in shape)
    image[corner] = np.random.default_rng(seed).integers(2, size=image[corner].shape)
    return image


@given(st.integers(1, 300), st.sampled_from([4, 8]), st.booleans())
def test_cells_cover_every_pixel_equally(length, cell, periodic):
    image = np.random.default_rng(length).integers(2, size=(1, length, 16), dtype=np.uint8)
    layout = lay_out(image, cell, 0, periodic)
    cells, narrow = layout.pixels[0].reshape(-1, cell), layout.narrow[:, 0] & 1
    kept = [np.delete(row, cell // 2) if flag else row for row, flag in zip(cells, narrow, strict=True)]
    visits = np.bincount(np.concatenate(kept), minlength=length)
    assert visits.min() == visits.max() > 0
    assert abs(layout.stretch[0, 0]) == pytest.approx(visits.sum() / cells.size)


@each_case
@each_boundary
def test_windows_are_the_turned_pixels_round_each_mixed_cell(geometry, shape, periodic):
    image = speckled(shape)
    windows = windows_of(image[None], geometry, periodic)
    rows = iter(zip(windows.read(slice(None)), windows.turns, strict=True))
    for index in np.ndindex(windows.states.shape[1:]):
        places = zip(windows.layout.pixels, index, strict=True)
        window = image[np.ix_(*(along[0, at * geometry.cell :][: geometry.side] for along, at in places))]
        assert windows.states[0][index] == (MIXED if np.ptp(window) else window.max())
        if np.ptp(window):
            inputs, turn = next(rows)
            np.testing.assert_array_equal(
                inputs[: window.size] + 0.5, window.ravel()[geometry.turns[0][turn]]
            )
            leans = geometry.moments @ inputs[: window.size]
            assert (np.diff([*leans, 0]) <= 0).all()
            edges = sum(np.count_nonzero(np.diff(window, axis=axis)) for axis in range(window.ndim))
            assert inputs[-1] == pytest.approx(edges * geometry.side / window.size / (2 * window.ndim))


@each_case
@each_boundary
def test_without_corrections_the_circuit_is_exact_to_first_order(geometry, shape, periodic):
    image, t = speckled(shape), 0.01
    windows = windows_of(image[None], geometry, periodic)
    factors = np.exp(-t * (windows.read(slice(None)) @ geometry.fractions + 0.5))
    tensor = Circuit(windows, factors, np.array([t]), KERNELS).tensor[0]
    np.testing.assert_allclose(tensor, math.exp(-t * image.mean()) * np.eye(len(shape)), atol=t * t / 10)


@each_case
@each_boundary
def test_drops_give_the_slope_of_the_tensor(geometry, shape, periodic):
    windows, random = windows_of(speckled(shape)[None], geometry, periodic), np.random.default_rng(1)
    size = (len(windows.read(slice(None))), len(geometry.links))
    factors, change = (
        random.uniform(0.2, 1, size).astype("f4"),
        random.uniform(-0.02, 0.02, size).astype("f4"),
    )
    middle, up, down = (
        Circuit(windows, factors + by * change, np.array([0.3]), KERNELS) for by in (0, 1, -1)
    )
    drops = middle.drops(slice(None))
    slope = np.einsum("inl,jnl,nl->ij", drops, drops, change) * (1 if periodic else np.eye(len(shape)))
    assert np.abs(slope).max() > 2e-5
    np.testing.assert_allclose((up.tensor - down.tensor)[0] / 2, slope, atol=0.02 * np.abs(slope).max())


def test_circuit_equals_a_dense_solve_of_its_network():
    geometry, t = Geometry(2, 4, 2), 0.7
    image = speckled((20, 24))
    image[12:] = 1
    windows = windows_of(image[None], geometry, True)
    windows.read(slice(None))
    factors = np.random.default_rng(2).uniform(0.5, 1, (len(windows.mixed), 6)).astype("f4")
    cells = np.exp(-t * windows.states.reshape(-1, 1)) * np.ones(6)
    cells[windows.mixed[:, None], geometry.turns[2][windows.turns]] = factors
    incidence = np.zeros((30, 6, 30))
    for (cell, at), (link, ends) in product(enumerate(np.ndindex(5, 6)), enumerate(geometry.links)):
        nodes = np.ravel_multi_index((at + geometry.corners[ends]).T, (5, 6), mode="wrap")
        incidence[cell, link, nodes] = -1, 1
    roots = np.sqrt(cells * geometry.uniform[0]).reshape(-1, 1)
    matrix, ramps = roots * incidence.reshape(-1, 30), roots * np.tile(geometry.spans, (30, 1))
    drops = (ramps - matrix @ np.linalg.lstsq(matrix, ramps)[0]) * windows.layout.stretch
    np.testing.assert_allclose(
        Circuit(windows, factors, np.array([t]), KERNELS).tensor[0], drops.T @ drops / 30, atol=1e-5
    )
