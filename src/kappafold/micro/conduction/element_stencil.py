"""The finite elements' stencil where each cell conducts a multiple k of one reference tensor.

The link between two nodes conducts `shares[their offset]` times the sum of k over the cells that hold both, and is
never stored. `shares` is indexed by the axes along which the nodes differ, as a binary number.
"""

from itertools import product
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, ordered
from kappafold.micro.solver.grid import Array, window
from kappafold.micro.solver.protocols import Stencil


def _expression(u: Array, k: Array, shares: Array) -> Array:
    centre, heat = u[window((0,) * (u.ndim - 1))], 0
    for offset in product((-1, 0, 1), repeat=u.ndim - 1):
        if any(offset):
            share = shares[sum([abs(by) << place for place, by in enumerate(offset[::-1])])]
            holders = product(*[(min(by, 0),) if by else (-1, 0) for by in offset])
            heat = heat + share * sum([k[window(cell)] for cell in holders]) * (centre - u[window(offset)])
    return heat


@inlined
def _line(
    u: Any, at: int, centre: float, left: float, right: float, slanted: float, straight: float
) -> float:
    """Heat to three nodes in a row round `at`, through cells that sum to `left` and `right` on either side."""
    ends = left * (centre - u[uint64(at - 1)]) + right * (centre - u[uint64(at + 1)])
    return slanted * ends + straight * (left + right) * (centre - u[uint64(at)])


@ordered
def _loop_2d(
    first: int, last: int, fields: Any, products: Any, strides: Any, cells: Any, shares: Any
) -> None:
    """(A u)_n = sum over the 8 neighbours m of share(m - n) (sum of k over cells at both) (u_n - u_m)."""
    dy = strides[0]
    x, y, xy = shares[1], shares[2], shares[3]
    for item in range(len(fields)):
        u, out, k = fields[item], products[item], cells[item]
        for at in range(first, last):
            centre = u[uint64(at)]
            a, b = k[uint64(at - dy - 1)], k[uint64(at - dy)]
            c, d = k[uint64(at - 1)], k[uint64(at)]
            heat = _line(u, at - dy, centre, a, b, xy, y) + _line(u, at + dy, centre, c, d, xy, y)
            heat += x * ((a + c) * (centre - u[uint64(at - 1)]) + (b + d) * (centre - u[uint64(at + 1)]))
            out[uint64(at)] = heat


@ordered
def _loop_3d(
    first: int, last: int, fields: Any, products: Any, strides: Any, cells: Any, shares: Any
) -> None:
    """As `_loop_2d`, over 26 neighbours."""
    dz, dy = strides[:2]
    x, y, xy, z, xz, yz, xyz = shares[1], shares[2], shares[3], shares[4], shares[5], shares[6], shares[7]
    for item in range(len(fields)):
        u, out, k = fields[item], products[item], cells[item]
        for at in range(first, last):
            centre = u[uint64(at)]
            a, b = k[uint64(at - dz - dy - 1)], k[uint64(at - dz - dy)]
            c, d = k[uint64(at - dz - 1)], k[uint64(at - dz)]
            e, f = k[uint64(at - dy - 1)], k[uint64(at - dy)]
            g, h = k[uint64(at - 1)], k[uint64(at)]
            heat = _line(u, at - dz - dy, centre, a, b, xyz, yz) + _line(
                u, at - dz + dy, centre, c, d, xyz, yz
            )
            heat += _line(u, at + dz - dy, centre, e, f, xyz, yz) + _line(
                u, at + dz + dy, centre, g, h, xyz, yz
            )
            heat += _line(u, at - dz, centre, a + c, b + d, xz, z) + _line(
                u, at + dz, centre, e + g, f + h, xz, z
            )
            heat += _line(u, at - dy, centre, a + e, b + f, xy, y) + _line(
                u, at + dy, centre, c + g, d + h, xy, y
            )
            left, right = (a + c) + (e + g), (b + d) + (f + h)
            heat += x * (left * (centre - u[uint64(at - 1)]) + right * (centre - u[uint64(at + 1)]))
            out[uint64(at)] = heat


@inlined
def _across(u: Any, at: int, centre: float, z: int, y: int, x: int) -> float:
    """The drops to the four corners of a cell, which lies in these directions, that no edge leads to."""
    diagonals = (
        (centre - u[uint64(at + z + y)]) + (centre - u[uint64(at + z + x)]) + (centre - u[uint64(at + y + x)])
    )
    return diagonals + (centre - u[uint64(at + z + y + x)])


@ordered
def _loop_cubes(
    first: int, last: int, fields: Any, products: Any, strides: Any, cells: Any, shares: Any
) -> None:
    """As `_loop_3d` for an isotropic reference, whose links along edges are 0 and whose others are equal."""
    (z, y, _), share = strides, shares[7]
    for item in range(len(fields)):
        u, out, k = fields[item], products[item], cells[item]
        for at in range(first, last):
            centre = u[uint64(at)]
            heat = k[uint64(at)] * _across(u, at, centre, z, y, 1) + k[uint64(at - 1)] * _across(
                u, at, centre, z, y, -1
            )
            heat += k[uint64(at - y)] * _across(u, at, centre, z, -y, 1)
            heat += k[uint64(at - y - 1)] * _across(u, at, centre, z, -y, -1)
            heat += k[uint64(at - z)] * _across(u, at, centre, -z, y, 1)
            heat += k[uint64(at - z - 1)] * _across(u, at, centre, -z, y, -1)
            heat += k[uint64(at - z - y)] * _across(u, at, centre, -z, -y, 1)
            heat += k[uint64(at - z - y - 1)] * _across(u, at, centre, -z, -y, -1)
            out[uint64(at)] = share * heat


def element_stencil(reference: np.ndarray) -> Stencil:
    """The stencil for the diagonal terms of a reference tensor."""
    loop = _loop_2d if len(reference) == 2 else _loop_3d if np.ptp(reference) else _loop_cubes
    return Stencil(loop, _expression)
