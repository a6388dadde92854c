"""The inverse Laplacian undoes the uniform medium's operator, at every kind of length and boundary."""

import numpy as np
import pytest

from kappafold.micro.conduction.homogenize import SCHEMES
from kappafold.micro.conduction.medium import phase_medium
from kappafold.micro.solver.backends import backend_for

# Every small length, powers of each radix, the largest radix, primes beyond it, and rows past one strip.
SHAPES = [(n, 70 - n) for n in range(1, 19)] + [(61, 1), (67, 2), (202, 33), (135, 3), (343, 17), (128, 64)]
SHAPES += [(1, 1, 1), (2, 3, 1), (1, 5, 40), (6, 71, 5), (20, 33, 37), (7, 1, 18)]


@pytest.mark.parametrize(("dtype", "accuracy"), [(np.float64, 1e-9), (np.float32, 2e-3)])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_is_the_inverse(scheme, dtype, accuracy):
    random = np.random.default_rng(0)
    for shape in SHAPES:
        d = len(shape)
        medium = phase_medium(
            np.zeros((2, *shape), np.uint8), np.eye(d)[None], np.ones((2, 1)), 1 + np.arange(d) / 2
        )
        for plates in (None, *range(d)):
            operator = SCHEMES[scheme](medium, plates, backend_for("cpu", dtype))
            u, (r, z) = (
                random.normal(size=operator.shape).astype(dtype),
                np.zeros((2, *operator.shape), dtype),
            )
            unknowns = operator.grid.view(u)[operator.grid.interior]
            if plates is None:
                unknowns -= unknowns.mean(axis=tuple(range(1, d + 1)), keepdims=True)
            operator.clear(u)
            operator.apply(u.copy(), r)
            operator.inverse_laplacian()(r, z)
            np.testing.assert_allclose(z, u, atol=accuracy, err_msg=f"{shape}, {plates}")
            assert not z[u == 0].any() or max(shape) == 1
