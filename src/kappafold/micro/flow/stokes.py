"""Stokes flow on the staggered grid, with unit viscosity and a uniform driving force as the load.

A field holds the velocities along each axis, on the voxels' low faces, and then the pressure at their centres. Each
velocity is divided by the voxel's side along it. Then G, the gradient, is a plain difference:

    A_i u_i + G_i p = load_i        sum over i of G_i^T u_i = 0

Plates lie across axis 0. The flow is that of the image mirrored in all its sides: the sides add no drag, and on the
plates the pressure is even and the flow is normal. Each of their faces stands for half a voxel.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import ordered
from kappafold.micro.flow.darcy import darcy_cycle
from kappafold.micro.flow.walls import FLUID, OUTSIDE, wall_ground
from kappafold.micro.solver.backends.cpu import CpuBackend, spread
from kappafold.micro.solver.grid import shared_grid
from kappafold.micro.solver.leaky import CLOSED, LeakyNetwork, product
from kappafold.micro.solver.preconditioners.blocks import BlockMultigrid
from kappafold.micro.solver.protocols import Backend

_VISCOUS, _DARCY = 1.3, 1.6
"""The weights of those two inverses. Both cycles fall somewhat short, and this makes up for it."""

_MILD_STRETCH = 10
"""Up to this, float32 serves Darcy's cycle at any tolerance."""


class Stokes:
    """The equations for voxels of these `states`, whose `sides` are at least 1. See `saddle.SaddlePoint`.

    The Schur complement is the identity for short waves, and Darcy's law for long ones. The sum of those two inverses
    stands for its own.
    """

    def __init__(
        self, states: np.ndarray, sides: np.ndarray, periodic: bool, dtype: type[np.floating]
    ) -> None:
        shape, d = states.shape, states.ndim
        self.backend: Backend = CpuBackend(dtype)
        self.sides = sides
        self.voxels = shared_grid(1, shape, periodic, False, None if periodic else 0)
        self.grid = grid = shared_grid(1, (shape[0] + (not periodic), *shape[1:]), periodic, False)
        self.shape = (1, (d + 1) * grid.size)
        padded, self.shares = np.full(grid.padded, OUTSIDE, np.uint8), np.ones((d, grid.padded[1]))
        padded[self.voxels.cell_window()] = states
        grid.wrap(padded)
        if not periodic:
            padded[0, 0], padded[0, -2], self.shares[0, [1, -2]] = padded[0, 1], padded[0, -3], 0.5
        self.states, self.networks = padded.ravel(), []
        for axis, shares in enumerate(self.shares):
            weights = (sides[axis] / sides) ** 2 * (np.array(grid.cells) > 1)
            ground = wall_ground(grid, self.states, axis, weights, shares, dtype)
            self.networks.append(LeakyNetwork(grid, ground, weights, shares))
        self.viscous = BlockMultigrid(self.networks)
        self.darcy = darcy_cycle(
            self.voxels, self.viscous, np.float32 if sides.max() <= _MILD_STRETCH else dtype
        )
        self.scratch = self.backend.zeros((1, grid.size))

    def parts(self, field: np.ndarray) -> np.ndarray:
        """(d + 1, size of the grid), without a copy."""
        return field.reshape(-1, self.grid.size)

    def residual(self, load: np.ndarray, x: np.ndarray, r: np.ndarray) -> None:
        grid, (*u, p), out = self.grid, self.parts(x), self.parts(r)
        grid.wrap(x.reshape(-1, *grid.padded[1:]))
        for axis, network in enumerate(self.networks):
            arguments = (load[axis] * network.shares, u[axis], p, grid.strides[axis + 1], out[axis])
            spread(_momentum, grid.cells[0], grid.size, *network.arguments, *arguments)
            self._add_differences(u[axis], grid.strides[axis + 1], out[-1], replace=not axis)
        self._clear(out[-1])

    def work(self, load: np.ndarray, x: np.ndarray) -> float:
        return float(load @ self.flows(x))

    def flows(self, x: np.ndarray) -> np.ndarray:
        """(d,): each velocity summed over the image."""
        velocities = x.reshape(-1, *self.grid.padded[1:])[:-1][self.grid.interior]
        layers = velocities.sum(axis=tuple(range(2, velocities.ndim)), dtype=np.float64)
        return (layers * self.shares[:, 1:-1]).sum(axis=1)

    def measure(self, r: np.ndarray) -> tuple[float, float]:
        backend, z, free = self.backend, self.scratch, 0.0
        *forces, sources = self.parts(r)
        for axis, force in enumerate(forces):
            self.viscous(axis, force, z[0])
            free += backend.dot(force[None], z)
            self._add_differences(z[0], self.grid.strides[axis + 1], sources)
        self._clear(sources)
        sources, z = sources[None, : self.voxels.size], z[:, : self.voxels.size]
        self.darcy(sources, z)
        backend.combine(z, _DARCY, sources, _VISCOUS)
        constrained = backend.dot(sources, z)
        backend.combine(sources, 0.0, z, -1.0)
        return free, constrained

    def turn(self, r: np.ndarray, p: np.ndarray, keep: float) -> None:
        (*forces, pressure), directions = self.parts(r), self.parts(p)[:, None]
        self.networks[0].wrap(pressure)
        for axis, force in enumerate(forces):
            self._add_differences(pressure, -self.grid.strides[axis + 1], force)
            self.viscous(axis, force, self.scratch[0])
            self.backend.combine(directions[axis], keep, self.scratch, 1.0)
        self.backend.combine(directions[-1], keep, pressure[None], 1.0)

    def write_fields(
        self, x: np.ndarray, axis: int, velocities: Sequence[np.ndarray], pressure: np.ndarray
    ) -> None:
        """The voxels' means under a unit pressure gradient down `axis`, from the solution for that load."""
        *views, states = (each.reshape(self.grid.padded) for each in (*self.parts(x), self.states))
        cells, side = self.voxels.cell_window(), self.sides[axis]
        for own, out in enumerate(velocities):
            ahead = tuple(
                slice(1 + by, 1 + by + n) for by, n in zip(self.grid.step(own), out.shape, strict=True)
            )
            np.add(views[own][cells][0], views[own][0][ahead], out=out)
            out *= side * self.sides[own] / 2
        depth = (np.arange(pressure.shape[axis]) + 0.5).reshape(-1, *[1] * (pressure.ndim - 1 - axis))
        np.subtract(views[-1][cells][0], depth, out=pressure, where=states[cells][0] == FLUID)
        pressure *= side

    def _add_differences(self, values: np.ndarray, step: int, out: np.ndarray, replace: bool = False) -> None:
        layer = self.grid.strides[1]
        spread(_add_differences, len(out) - 2 * layer, len(out), layer, step, replace, values, out)

    def _clear(self, sources: np.ndarray) -> None:
        """All but the voxels."""
        self.voxels.clear(self.voxels.view(sources[None]))


@ordered
def _momentum(
    first: int, last: int, ground: Any, links: Any, layer: int, row: int, forces: Any, u: Any, p: Any, step: int,
    out: Any,
) -> None:  # fmt: skip
    """out = each layer's force - A u - G p at the open faces, and 0 at the others."""
    real = u.dtype.type
    for z in range(first + 1, last + 1):
        wz, wy, wx, force = links[z, 0], links[z, 1], links[z, 2], real(forces[z])
        for at in range(z * layer, (z + 1) * layer):
            leak, push = ground[uint64(at)], force - (p[uint64(at)] - p[uint64(at - step)])
            rest = push - product(u, at, leak, wz, wy, wx, layer, row)
            out[uint64(at)] = rest if leak < real(CLOSED) else real(0)


@ordered
def _add_differences(
    first: int, last: int, origin: int, step: int, replace: bool, values: Any, out: Any
) -> None:
    """out += the value `step` further on, less this one: -G^T for a step forward, and -G for one back."""
    for at in range(origin + first, origin + last):
        before = out[uint64(at)]
        out[uint64(at)] = (out.dtype.type(0) if replace else before) + (
            values[uint64(at + step)] - values[uint64(at)]
        )
