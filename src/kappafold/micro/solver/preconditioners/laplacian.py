"""The Laplacian of a uniform reference medium, which waves diagonalise.

Its inverse (the medium's Green operator) preconditions a scalar equation whose coefficients lie between a share of
the reference and all of it. The spectrum then lies between that share and 1, whatever the size of the image.
"""

from dataclasses import dataclass

import numpy as np

from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.preconditioners.waves import wavenumbers


@dataclass(frozen=True)
class Laplacian:
    """The sum over axes of `weights[axis]` times the second difference along it.

    `mass_coupling` is the share of a node's mass that goes to each neighbour along the other axes: 1/6 for
    multilinear elements, and 0 for finite volumes.
    """

    grid: Grid
    weights: tuple[float, ...]
    mass_coupling: float

    def chains(self) -> tuple[np.ndarray, np.ndarray]:
        """(link, leak) for each mode of the leading axes, along whose rows that mode obeys

        link (2 u_i - u_(i-1) - u_(i+1)) + leak u_i = r_i.
        """
        mass, leak = np.ones(()), np.zeros(())
        for axis in range(self.grid.dimensions - 1):
            stiffness = second_difference(wavenumbers(self.grid, axis))
            own_mass = 1 - self.mass_coupling * stiffness
            leak = leak[..., None] * own_mass + self.weights[axis] * mass[..., None] * stiffness
            mass = mass[..., None] * own_mass
        return self.weights[-1] * mass - self.mass_coupling * leak, leak


def second_difference(angles: np.ndarray) -> np.ndarray:
    """2 - 2 cos(angle), without its cancellation for long waves."""
    return 4 * np.sin(angles / 2) ** 2
