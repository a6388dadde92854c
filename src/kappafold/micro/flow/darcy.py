"""Darcy's law from voxel to voxel, which tells the iteration how pressure acts over long distances.

It only preconditions, so a face's mobility is kept in one byte: a float's six lowest bits of exponent, and two digits.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel, ordered
from kappafold.micro.solver.backends.cpu import CpuBackend, spread
from kappafold.micro.solver.grid import Grid
from kappafold.micro.solver.preconditioners.blocks import BlockMultigrid
from kappafold.micro.solver.preconditioners.cycle import OVERCORRECTION
from kappafold.micro.solver.preconditioners.hierarchy import Hierarchy, Outline
from kappafold.micro.solver.preconditioners.multigrid import Multigrid
from kappafold.micro.solver.protocols import Stencil
from kappafold.micro.solver.stencil_operator import StencilOperator

_DROPPED_BITS, _SCALE = 21, 2.0**95
"""Bytes then stand for 2^-31 to 2^31."""

_AHEAD = 1 / (OVERCORRECTION - 0.95)
"""The second cycle starts from this times the first's result. An eigenvalue e of one cycle, which is at most the
overcorrection, becomes e (1 + this - this e), and so stays positive."""


def darcy_cycle(voxels: Grid, viscous: BlockMultigrid, dtype: type[np.floating]) -> Multigrid:
    """An inverse of G^T w G, where each face's mobility w is its velocity under a unit force and no pressure."""
    networks, d = viscous.levels[0], voxels.dimensions
    grid = networks[0].grid
    weights, codes = np.zeros((d, voxels.size), dtype), np.zeros((d, voxels.size), np.uint8)
    force, mobility = np.zeros((2, grid.size), networks[0].ground.dtype)
    for axis, (network, step) in enumerate(zip(networks, grid.strides[1:], strict=True)):
        if grid.cells[axis] > 1:
            force.reshape(grid.padded[1], -1)[:] = network.shares[:, None]
            viscous(axis, force, mobility)
            # A cycle may overshoot to 0 or below. Plain sweeps from positive values give positive ones.
            np.maximum(mobility, 0, out=mobility)
            for colour in range(2):
                viscous.relax(axis, force, mobility, colour, factor=1.0)
            count = min(voxels.size, grid.size - step)
            spread(_encode, count, count, mobility[step:], codes[axis], weights[axis])
    for each in (weights, codes):
        voxels.wrap(each.reshape(d, *voxels.padded[1:]))
    operator = StencilOperator(voxels, CpuBackend(dtype))
    operator.stencil, operator.coefficients = _STENCIL, (codes,)
    return _TwoCycles(operator, Hierarchy(voxels, Outline(weights, 2.0), operator.backend))


class _TwoCycles(Multigrid):
    """In tight media one cycle is what holds the iteration back. A second halves its steps, and costs far less."""

    def _cycle(self, b: Any, x: Any, out: Any, warm: bool = False) -> None:
        super()._cycle(b, x, x)
        x *= _AHEAD
        super()._cycle(b, x, out, warm=True)


@inlined
def _decoded(code: int) -> Any:
    return np.uint32(np.uint32(code) << _DROPPED_BITS).view(np.float32) * np.float32(_SCALE)


@kernel
def _encode(first: int, last: int, values: Any, codes: Any, rounded: Any) -> None:
    for at in range(uint64(first), uint64(last)):
        bits = np.float32(min(max(values[at], 2.0**-31), 2.0**31) / _SCALE).view(np.uint32)
        codes[at] = (bits + (1 << _DROPPED_BITS - 1) >> _DROPPED_BITS) * (values[at] > 0)
        rounded[at] = _decoded(codes[at])


@inlined
def _faces(p: Any, codes: Any, at: int, step: int) -> float:
    here, ahead, behind = uint64(at), uint64(at + step), uint64(at - step)
    return _decoded(codes[here]) * (p[here] - p[ahead]) + _decoded(codes[behind]) * (p[here] - p[behind])


@ordered
def _loop(first: int, last: int, fields: Any, products: Any, strides: Any, codes: Any) -> None:
    """(A p)_n = sum over the 2d neighbours m of w (p_n - p_m), where `codes[axis, n]` leads to the next along it."""
    p, out, along_z, along_y, along_x = fields[0], products[0], codes[0], codes[-2], codes[-1]
    for at in range(first, last):
        flow = _faces(p, along_x, at, 1) + _faces(p, along_y, at, strides[-2])
        if len(strides) == 3:
            flow += _faces(p, along_z, at, strides[0])
        out[uint64(at)] = flow


_STENCIL = Stencil(_loop, NotImplemented)  # flow has no expressions for a GPU
