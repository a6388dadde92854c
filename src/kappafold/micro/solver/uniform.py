"""The operator of the uniform reference medium, which waves diagonalise.

Its inverse preconditions the iteration. The preconditioned spectrum then lies between the medium's floor and 1,
whatever the size of the picture.
"""

import numpy as np

from kappafold.micro.solver.grid import Grid


def wavenumbers(grid: Grid, axis: int) -> np.ndarray:
    """The angle by which each mode along `axis` advances from one unknown to the next."""
    cells, modes = grid.cells[axis], grid.unknowns[axis]
    if grid.periodic:
        return 2 * np.pi / cells * np.arange(cells // 2 + 1 if axis == grid.dimensions - 1 else cells)
    return np.pi / cells * (np.arange(modes) + (axis == 0))


def second_difference(angles: np.ndarray) -> np.ndarray:
    """2 - 2 cos(angle), without its cancellation for long waves."""
    return 4 * np.sin(angles / 2) ** 2


def chains(grid: Grid, reference: tuple[float, ...], blur: float) -> tuple[np.ndarray, np.ndarray]:
    """(link, leak) for each mode across axis 0, along which that mode obeys

    link (2 u_i - u_(i-1) - u_(i+1)) + leak u_i = r_i.
    """
    mass, leak = np.ones(()), np.zeros(())
    for axis in range(1, grid.dimensions):
        stiffness = second_difference(wavenumbers(grid, axis))
        own_mass = 1 - blur * stiffness
        leak = leak[..., None] * own_mass + reference[axis] * mass[..., None] * stiffness
        mass = mass[..., None] * own_mass
    return reference[0] * mass - blur * leak, leak
