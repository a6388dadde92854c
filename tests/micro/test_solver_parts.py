"""The transforms, the coarse networks and the sharing of cores, each by itself."""

import numpy as np
import pytest

from kappafold._core.jobs import cores, on_cores
from kappafold.micro.solver.backends import cpu
from kappafold.micro.solver.grid import Grid, axis_order
from kappafold.micro.solver.lengths import cheapest_length
from kappafold.micro.solver.preconditioners.fourier_cpu import _along_layers
from kappafold.micro.solver.preconditioners.waves import plans
from kappafold.micro.solver.sparse import Links, SparseNetwork


def test_the_transform_of_every_length_is_hartleys():
    lengths = [*range(1, 270), 7 * 113, 5 * 449]
    assert {cheapest_length(n)[1] == n for n in lengths} == {True, False}
    for n in lengths:
        plan, _ = plans(Grid(1, (n, 5), True, False, None), 0, np.float64)
        values = np.random.default_rng(n).normal(size=(n, 5))
        found, spectrum = np.empty(values.size), np.fft.fft(values, axis=0)
        _along_layers(0, 1, values.ravel(), found, *plan, np.ones(5), values.size, 0)
        np.testing.assert_allclose(found.reshape(n, 5), spectrum.real - spectrum.imag, atol=1e-10)


def test_the_dearest_length_is_left_untransformed():
    assert axis_order((401, 194, 204)) == (2, 1, 0)
    assert axis_order((400, 256, 192)) == (0, 1, 2)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("nodes", [2, 3, 4, 50, 70_001])
def test_a_coarse_network_applies_each_link_once(nodes, dimensions):
    rng = np.random.default_rng(nodes)
    tails = rng.integers(nodes, size=4 * nodes)
    heads = (tails + rng.choice([1, 1, 2, 7, nodes // 2], len(tails))) % nodes
    tails, heads = tails[tails != heads], heads[tails != heads]
    weights, (x, ground, found) = rng.random(len(tails)), rng.random((3, nodes))
    links = Links.between(np.array([tails, heads]), weights, nodes)
    SparseNetwork(links, dimensions, cpu.CpuBackend(np.float64)).apply(x, found, ground)
    flows = weights * (x[tails] - x[heads])
    exact = ground * x + np.bincount(tails, flows, nodes) - np.bincount(heads, flows, nodes)
    np.testing.assert_allclose(found, exact, atol=1e-12)


@pytest.mark.parametrize(("items", "each"), [(1, 2), (2, 1), (3, 1), (6, 1)])
def test_loads_get_a_core_each_and_a_lone_problem_gets_all(items, each):
    assert on_cores(2, cpu.parallel_map, lambda _: cores(), range(items), 400**2, "cpu") == [each] * items
