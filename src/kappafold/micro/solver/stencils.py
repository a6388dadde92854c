"""Compiled loops over the rows of flattened, padded fields.

Each takes the rows `first` to `last` of those that start at `rows` and hold `n` unknowns. An operator writes
out = A u, and each row's share of u . A u to `sums`. Sums by row make results independent of the thread count.
Indices are unsigned, because a check for negative ones would stop the loops from vectorising.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel

Flat = np.ndarray


@inlined
def _line(
    u: Flat, at: int, centre: float, left: float, right: float, slanted: float, straight: float
) -> float:
    """Heat to three nodes in a row round `at`, through cells that sum to `left` and `right` on either side."""
    ends = left * (centre - u[uint64(at - 1)]) + right * (centre - u[uint64(at + 1)])
    return slanted * ends + straight * (left + right) * (centre - u[uint64(at)])


@kernel
def elements_2d(
    first: int,
    last: int,
    rows: Flat,
    n: int,
    u: Flat,
    out: Flat,
    sums: Flat,
    k: Flat,
    shares: Flat,
    strides: Any,
) -> None:
    """(A u)_n = sum over the 8 neighbours m of share(m - n) (sum of k over cells at both) (u_n - u_m)."""
    dy = strides[0]
    x, y, xy = shares[1], shares[2], shares[3]
    for row in range(first, last):
        total = u.dtype.type(0)
        for at in range(rows[row], rows[row] + n):
            centre = u[uint64(at)]
            a, b = k[uint64(at - dy - 1)], k[uint64(at - dy)]
            c, d = k[uint64(at - 1)], k[uint64(at)]
            heat = _line(u, at - dy, centre, a, b, xy, y) + _line(u, at + dy, centre, c, d, xy, y)
            heat += x * ((a + c) * (centre - u[uint64(at - 1)]) + (b + d) * (centre - u[uint64(at + 1)]))
            out[uint64(at)] = heat
            total += centre * heat
        sums[row] = total


@kernel
def elements_3d(
    first: int,
    last: int,
    rows: Flat,
    n: int,
    u: Flat,
    out: Flat,
    sums: Flat,
    k: Flat,
    shares: Flat,
    strides: Any,
) -> None:
    """As `elements_2d`, over 26 neighbours."""
    dz, dy = strides[0], strides[1]
    x, y, xy, z, xz, yz, xyz = shares[1], shares[2], shares[3], shares[4], shares[5], shares[6], shares[7]
    for row in range(first, last):
        total = u.dtype.type(0)
        for at in range(rows[row], rows[row] + n):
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
            total += centre * heat
        sums[row] = total


@kernel
def network(
    first: int, last: int, rows: Flat, n: int, u: Flat, out: Flat, sums: Flat, links: np.ndarray, steps: Any
) -> None:
    """(A u)_n = sum over s of links[s, n] (u_n - u_(n + step_s)) + links[s, n - step_s] (u_n - u_(n - step_s))."""
    heat = np.empty(n, u.dtype)
    for row in range(first, last):
        start, total = rows[row], u.dtype.type(0)
        heat[:] = 0
        for link in range(len(steps)):  # a pass for each, since one loop over all 13 does not vectorise
            w, step = links[link], steps[link]
            for x in range(n):
                at, ahead, behind = uint64(start + x), uint64(start + x + step), uint64(start + x - step)
                heat[x] += w[at] * (u[at] - u[ahead]) + w[behind] * (u[at] - u[behind])
        for x in range(n):
            out[uint64(start + x)] = heat[x]
            total += u[uint64(start + x)] * heat[x]
        sums[row] = total


@inlined
def _faces(u: Flat, rho: Flat, at: int, step: int) -> float:
    """Heat through a cell's two faces across one axis, less their common factor."""
    here, ahead, behind = uint64(at), uint64(at + step), uint64(at - step)
    return (u[here] - u[ahead]) / (rho[here] + rho[ahead]) + (u[here] - u[behind]) / (rho[here] + rho[behind])


@kernel
def volumes(
    first: int,
    last: int,
    rows: Flat,
    n: int,
    u: Flat,
    out: Flat,
    sums: Flat,
    rho: Any,
    scale: Flat,
    strides: Any,
) -> None:
    """(A u)_n = sum over the 2d neighbours m of scale[axis] (u_n - u_m) / (rho_n + rho_m)."""
    rho_z, rho_y, rho_x = rho[0], rho[-2], rho[-1]
    z, y, x = scale[0], scale[-2], scale[-1]
    for row in range(first, last):
        total = u.dtype.type(0)
        for at in range(rows[row], rows[row] + n):
            heat = x * _faces(u, rho_x, at, 1) + y * _faces(u, rho_y, at, strides[-2])
            if len(strides) == 3:
                heat += z * _faces(u, rho_z, at, strides[0])
            out[uint64(at)] = heat
            total += u[uint64(at)] * heat
        sums[row] = total


@kernel
def combine(first: int, last: int, rows: Flat, n: int, y: Flat, keep: Flat, x: Flat, add: Flat) -> None:
    """y = keep y + add x, with a pair of factors for each picture."""
    rows_each = len(rows) // len(keep)
    for row in range(first, last):
        a, b = y.dtype.type(keep[row // rows_each]), y.dtype.type(add[row // rows_each])
        for at in range(rows[row], rows[row] + n):
            y[uint64(at)] = a * y[uint64(at)] + b * x[uint64(at)]


@kernel
def dot(first: int, last: int, rows: Flat, n: int, x: Flat, y: Flat, sums: Flat) -> None:
    """Each row's x . y, in float64."""
    for row in range(first, last):
        total = 0.0
        for at in range(rows[row], rows[row] + n):
            total += np.float64(x[uint64(at)]) * np.float64(y[uint64(at)])
        sums[row] = total


@kernel
def paint(first: int, last: int, rows: Flat, n: int, out: Flat, table: Flat, codes: Flat) -> None:
    """out = table[codes], where `codes` has no ghosts."""
    for row in range(first, last):
        start, source = rows[row], row * n
        if len(table) == 2:  # a choice vectorises, where a look-up does not
            dark, bright = table[0], table[1]
            for x in range(n):
                out[uint64(start + x)] = bright if codes[uint64(source + x)] else dark
        else:
            for x in range(n):
                out[uint64(start + x)] = table[codes[uint64(source + x)]]
