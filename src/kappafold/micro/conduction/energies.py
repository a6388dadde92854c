"""The compiled pass over a solution that `dissipation.py` makes.

It works a row at a time, in loops that vectorise. Nothing is sliced inside them, since numba counts the references to
every view, which costs more than a short row does.
"""

from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel

_FEW_PHASES = 6


@kernel
def add_energies(
    first: int,
    last: int,
    nodal: bool,
    codes: Any,
    strides: Any,
    edges: Any,
    pair: Any,
    material: Any,
    phases: Any,
    blocks: Any,
) -> None:
    """Add up grad T_i . k grad T_j over the layers of blocks from `first` to `last`.

    Args:
        codes: (batch, z, y, x).
        pair: both fields, their loads' rises (3, faces) across each face along each axis, and the first load's axis.
        material: the resistivities along each axis, those with an interface on the far face added,
            each phase's conductivity, and the reference medium.
        phases: (layers, batch, phases). Elements leave out the phase's conductivity.
        blocks: (batch, quantities, *blocks), with no quantities if they are not wanted.
    """
    (all_u, all_v, rise_u, rise_v, load), (rho, far, levels, reference) = pair, material
    (depths, rows, columns), (batch, depth, height, width) = edges, codes.shape
    real, kinds, wanted = all_u.dtype.type, codes.ravel(), blocks.shape[1]
    energy, flux, means = (
        np.zeros(width, all_u.dtype),
        np.zeros(width, all_u.dtype),
        np.zeros(width, all_u.dtype),
    )
    lines, totals = np.zeros(5 * width, all_u.dtype), np.zeros(len(levels))
    weights = (real(reference[0]), real(reference[-2] * (strides[1] > 0)), real(reference[-1]))
    # Across a plate the rise is half of the others, so a row's two ends may need a pass of their own.
    cuts = np.array([0, width])
    if width > 1 and (rise_u[2, 0] != rise_u[2, 1] or rise_v[2, 0] != rise_v[2, 1]):
        cuts = np.array([0, 1, width - 1, width])
    out_z, out_y, out_x = (
        flux if load == 0 else means,
        flux if load == 1 else means,
        flux if load == 2 else means,
    )
    for item in range(batch):
        u, v, rho_z, rho_y, rho_x = all_u[item], all_v[item], rho[0][item], rho[1][item], rho[2][item]
        far_z, far_y, far_x = far[0][item], far[1][item], far[2][item]
        for layer in range(first, last):
            for band in range(len(rows) - 1):
                for z in range(depths[layer], depths[layer + 1]):
                    for y in range(rows[band], rows[band + 1]):
                        at, cell = (
                            (z + 1) * strides[0] + (y + 1) * strides[1] + 1,
                            ((item * depth + z) * height + y) * width,
                        )
                        if nodal:
                            _element_row(
                                u, v, at, strides, rise_u, rise_v, load, weights, energy, flux, means
                            )
                        else:
                            for x in range(width):
                                energy[uint64(x)] = 0
                            row = (at, 0, width)
                            rises = _rises(rise_u, rise_v, 0, z, z + 1)
                            _volume_row(u, v, rho_z, far_z, row, strides[0], rises, weights[0], energy, out_z)
                            if strides[1]:
                                rises = _rises(rise_u, rise_v, 1, y, y + 1)
                                _volume_row(
                                    u, v, rho_y, far_y, row, strides[1], rises, weights[1], energy, out_y
                                )
                            for part in range(len(cuts) - 1):
                                start, count = cuts[part], cuts[part + 1] - cuts[part]
                                rises = _rises(rise_u, rise_v, 2, start, start + 1)
                                _volume_row(
                                    u,
                                    v,
                                    rho_x,
                                    far_x,
                                    (at, start, count),
                                    1,
                                    rises,
                                    weights[2],
                                    energy,
                                    out_x,
                                )
                        _add_by_phase(energy, kinds, cell, totals)
                        if wanted and nodal:
                            _add_element_lines(energy, flux, means, kinds, cell, levels, lines)
                        elif wanted:
                            _add_volume_lines(energy, flux, u, rho_x, at, lines)
                for quantity in range(wanted):
                    for block in range(len(columns) - 1):
                        total = 0.0
                        for x in range(
                            quantity * width + columns[block], quantity * width + columns[block + 1]
                        ):
                            total += lines[uint64(x)]
                            lines[uint64(x)] = 0
                        blocks[item, quantity, layer, band, block] = total
            for kind in range(len(totals)):
                phases[layer, item, kind], totals[kind] = totals[kind], 0


@inlined
def _rises(rise_u: Any, rise_v: Any, axis: int, lower: int, upper: int) -> Any:
    return rise_u[axis, lower], rise_u[axis, upper], rise_v[axis, lower], rise_v[axis, upper]


@inlined
def _volume_row(
    u: Any,
    v: Any,
    rho: Any,
    far: Any,
    span: Any,
    step: int,
    rises: Any,
    weight: float,
    energy: Any,
    flux: Any,
) -> None:
    """Add the energy across one axis, and write its flux. Two cells share a face's energy as they resist."""
    (at, start, count), (u_into, u_out, v_into, v_out), one = span, rises, u.dtype.type(1)
    for x in range(count):
        cell, here = uint64(start + x), uint64(at + start + x)
        ahead, behind = uint64(at + start + x + step), uint64(at + start + x - step)
        front, back = one / (far[here] + rho[ahead]), one / (rho[here] + far[behind])
        out, into = (u[ahead] - u[here] + u_out) * front, (u[here] - u[behind] + u_into) * back
        both = out * (v[ahead] - v[here] + v_out) * front + into * (v[here] - v[behind] + v_into) * back
        energy[cell] += (weight + weight) * both * rho[here]
        flux[cell] = weight * (out + into)


@inlined
def _modes(u: Any, at: int, z: int, y: int) -> Any:
    """A cell's trilinear field in the orthogonal terms 1, z, y, x, zy, zx, yx, zyx, each times 8, 4, 2 or 1."""
    a, b, c, d = u[uint64(at)], u[uint64(at + y)], u[uint64(at + z)], u[uint64(at + z + y)]
    e, f, g, h = u[uint64(at + 1)], u[uint64(at + y + 1)], u[uint64(at + z + 1)], u[uint64(at + z + y + 1)]
    a, b, c, d, e, f, g, h = a + e, b + f, c + g, d + h, e - a, f - b, g - c, h - d
    a, b, c, d, e, f, g, h = a + b, b - a, c + d, d - c, e + f, f - e, g + h, h - g
    return a + c, c - a, b + d, e + g, d - b, g - e, f + h, h - f


@inlined
def _element_row(
    u: Any,
    v: Any,
    at: int,
    strides: Any,
    rise_u: Any,
    rise_v: Any,
    load: int,
    weights: Any,
    energy: Any,
    flux: Any,
    means: Any,
) -> None:
    """As if every cell were the reference medium."""
    real, (wz, wy, wx) = u.dtype.type, weights
    uz, uy, ux = real(4) * rise_u[0, 1], real(4) * rise_u[1, 1], real(4) * rise_u[2, 1]
    vz, vy, vx = real(4) * rise_v[0, 1], real(4) * rise_v[1, 1], real(4) * rise_v[2, 1]
    for x in range(len(energy)):
        p, q = _modes(u, at + x, strides[0], strides[1]), _modes(v, at + x, strides[0], strides[1])
        gz, gy, gx = wz * (p[1] + uz), wy * (p[2] + uy), wx * (p[3] + ux)
        linear = gz * (q[1] + vz) + gy * (q[2] + vy) + gx * (q[3] + vx)
        twists = (wz + wy) * p[4] * q[4] + (wz + wx) * p[5] * q[5] + (wy + wx) * p[6] * q[6]
        energy[uint64(x)] = (
            linear * real(1 / 16) + twists * real(1 / 48) + (wz + wy + wx) * p[7] * q[7] * real(1 / 144)
        )
        flux[uint64(x)] = (gz if load == 0 else gy if load == 1 else gx) * real(1 / 4)
        means[uint64(x)] = p[0] * real(1 / 8)


@inlined
def _add_by_phase(energy: Any, kinds: Any, cell: int, totals: Any) -> None:
    zero = energy.dtype.type(0)
    if len(totals) > _FEW_PHASES:
        for x in range(len(energy)):
            totals[kinds[uint64(cell + x)]] += energy[uint64(x)]
    else:
        for kind in range(len(totals)):  # a choice vectorises, where a look-up does not
            total, code = zero, kinds.dtype.type(kind)
            for x in range(len(energy)):
                value = energy[uint64(x)]
                total += value if kinds[uint64(cell + x)] == code else zero
            totals[kind] += total


@inlined
def _add_volume_lines(energy: Any, flux: Any, u: Any, rho: Any, at: int, lines: Any) -> None:
    """The quantities of `dissipation.py`, one line after the other. A loop for each keeps them vectorised."""
    zero, one, width = energy.dtype.type(0), energy.dtype.type(1), len(energy)
    for x in range(width):
        lines[uint64(x)] += flux[uint64(x)]
    for x in range(width):
        value = energy[uint64(x)]
        lines[uint64(width + x)] += value if rho[uint64(at + x)] < np.inf else zero
    for x in range(width):
        lines[uint64(2 * width + x)] += one if rho[uint64(at + x)] < np.inf else zero
    for x in range(width):
        value = u[uint64(at + x)]
        lines[uint64(3 * width + x)] += value if rho[uint64(at + x)] < np.inf else zero
    for x in range(width):
        lines[uint64(4 * width + x)] += one / rho[uint64(at + x)]


@inlined
def _add_element_lines(
    energy: Any, flux: Any, means: Any, kinds: Any, cell: int, levels: Any, lines: Any
) -> None:
    width = len(energy)
    for x in range(width):
        k = levels[kinds[uint64(cell + x)]]
        for quantity, value in enumerate(
            (k * flux[x], k * energy[x], 1.0 * (k > 0), 1.0 * (k > 0) * means[x], k)
        ):
            lines[quantity * width + x] += value
