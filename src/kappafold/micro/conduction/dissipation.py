"""Where a solved medium turns its heat over: by phase, for the sensitivities, and by block, for the sampling error.

One compiled pass over a solution gives both. All that follows works on these few sums.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold.micro.conduction.element import Elements
from kappafold.micro.conduction.medium import Medium, times_cells
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.uncertainty.blocks import block_edges, block_sums

FLUX, ENERGY, CONDUCTING, RISE, CONDUCTIVITY = _QUANTITIES = range(5)
"""Along the load: k dT/dx, and q . grad T. Then 1, u and k, each over the cells that conduct."""

_FEW_PHASES = 6


class Dissipation:
    """An observer of every scheme's fields. Its sums are in the medium's units, with its axes in their order.

    Attributes:
        by_phase: for each kind of operator, (batch, phases, d, d), each phase's part of the energy.
        by_block: for each axis between plates, (batch, quantities, *blocks), from the last scheme.
    """

    def __init__(self, medium: Medium, last: type[Scheme]) -> None:
        self.medium, self.last = medium, last
        self.by_phase: dict[type[Scheme], np.ndarray] = {}
        self.by_block: dict[int, np.ndarray] = {}

    def __call__(
        self, operator: Scheme, loads: Sequence[int], fields: list[Array], order: tuple[int, ...]
    ) -> None:
        kind, medium, grid = type(operator), operator.medium, operator.grid
        compiled = kind is Volumes or (kind is Elements and medium.scalars is not None)
        if not (compiled or kind is self.last):
            return
        energy = self.by_phase.setdefault(kind, np.zeros((grid.batch, *medium.tensors.shape)))
        with_blocks = kind is self.last and not grid.periodic
        sums = _compiled_sums if compiled else _cell_sums
        for i, j, by_phase, blocks in sums(operator, loads, fields, with_blocks):
            energy[:, :, order[i], order[j]] = energy[:, :, order[j], order[i]] = by_phase
            if with_blocks:
                self.by_block[order[i]] = blocks.transpose(0, 1, *(2 + order.index(a) for a in sorted(order)))


def _compiled_sums(operator: Any, loads: Sequence[int], fields: list[Array], with_blocks: bool) -> Any:
    grid, medium, backend = operator.grid, operator.medium, operator.backend
    for u in fields if grid.periodic else ():
        grid.wrap(grid.view(u))
    edges, rises, strides = _layout(grid, backend.dtype)
    hosted = {load: backend.get(u) for load, u in zip(loads, fields, strict=True)}
    codes = medium.codes.reshape(grid.batch, *(each[-1] for each in edges))
    # Elements need no resistivities, and the kernel is compiled once for both schemes.
    rho = fields[:1] * 3 if grid.nodal else (operator.rho[0], *operator.rho[-2:])
    rho = tuple(backend.get(each).reshape(grid.batch, -1) for each in rho)
    levels = medium.tensors.trace(axis1=1, axis2=2) / medium.reference.sum()
    material = (rho, levels, medium.reference)
    counts = [len(each) - 1 for each in edges]
    for i, j in combinations_with_replacement(loads, 2):
        phases = np.zeros((counts[0], grid.batch, len(medium.tensors)))
        blocks = np.zeros((grid.batch, len(_QUANTITIES) * with_blocks, *counts))
        pair = (hosted[i], hosted[j], rises[i], rises[j], 2 * i if grid.dimensions == 2 else i)
        spread(
            _sums, counts[0], codes.size, grid.nodal, codes, strides, edges, pair, material, phases, blocks
        )
        # A pore's energy is 0 times infinity.
        by_phase = np.where(levels > 0, phases.sum(axis=0) * (levels if grid.nodal else 1), 0)
        yield i, j, by_phase, blocks if grid.dimensions == 3 else blocks[:, :, :, 0]


@lru_cache(maxsize=16)
def _layout(grid: Grid, dtype: type[np.floating]) -> tuple[Any, ...]:
    """The blocks' edges, each load's rise across each face, and the strides, all as of a volume.

    A 2D image is a volume whose middle axis has one cell and a stride of 0.
    """
    edges, strides = list(block_edges(grid.cells)), list(grid.strides[1:])
    rises = np.zeros((grid.dimensions, 3, max(grid.padded[1:])), dtype)
    for load, axis in enumerate((0, 1, 2) if grid.dimensions == 3 else (0, 2)):
        steps = np.diff(grid.coordinates(load).ravel())
        rises[load, axis, : len(steps)] = steps
    if grid.dimensions == 2:
        edges.insert(1, np.arange(2))
        strides.insert(1, 0)
    return tuple(edges), rises, tuple(strides)


def _cell_sums(operator: Scheme, loads: Sequence[int], fields: list[Array], with_blocks: bool) -> Any:
    """For any other scheme, from the cells' mean fluxes. It misses the energy of what varies inside a cell."""
    medium, d = operator.medium, operator.grid.dimensions
    flows = {load: operator.cell_flows(u, load) for load, u in zip(loads, fields, strict=True)}
    resistivities, levels = np.linalg.pinv(medium.tensors), medium.tensors.trace(axis1=1, axis2=2) / d
    for i, j in combinations_with_replacement(loads, 2):
        energy: Any = sum(map(np.multiply, times_cells(resistivities, medium.codes, flows[i]), flows[j]))
        images = zip(medium.codes, energy, strict=True)
        by_phase = [np.bincount(codes.ravel(), own.ravel(), len(levels)) for codes, own in images]
        blocks = None
        if with_blocks:
            k, u = (
                levels.astype(np.float32)[medium.codes],
                operator.backend.get(operator.cell_means(fields[0])),
            )
            blocks = np.stack(
                [block_sums(each, d) for each in (flows[i][i], energy, k > 0, u * (k > 0), k)], 1
            )
        yield i, j, np.array(by_phase), blocks


@kernel
def _sums(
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
    """Add up grad T_i . k grad T_j, a row at a time, over the layers of blocks from `first` to `last`."""
    (all_u, all_v, rise_u, rise_v, load), (rho, levels, reference) = pair, material
    width, real = codes.shape[3], all_u.dtype.type
    row, lines = np.zeros((3, width), all_u.dtype), np.zeros((blocks.shape[1], width), all_u.dtype)
    energy, flux, means = row[0], row[1], row[2]
    weights = (real(reference[0]), real(reference[-2] * (strides[1] > 0)), real(reference[-1]))
    for item in range(len(codes)):
        u, v = all_u[item], all_v[item]
        for layer in range(first, last):
            for band in range(len(edges[1]) - 1):
                for z in range(edges[0][layer], edges[0][layer + 1]):
                    for y in range(edges[1][band], edges[1][band + 1]):
                        at, kinds = (z + 1) * strides[0] + (y + 1) * strides[1] + 1, codes[item, z, y]
                        if nodal:
                            _element_row(
                                u, v, at, strides, rise_u, rise_v, load, weights, energy, flux, means
                            )
                        else:
                            energy[:] = 0
                            for axis in range(3):
                                if weights[axis]:
                                    own, place = rho[axis][item], (z, y, 0)[axis]
                                    rises = (rise_u[axis, place:], rise_v[axis, place:], uint64(axis == 2))
                                    out = flux if axis == load else means
                                    _volume_row(
                                        u, v, own, at, strides[axis], rises, weights[axis], energy, out
                                    )
                        _add_by_phase(energy, kinds, phases[layer, item])
                        if len(lines):
                            _add_lines(energy, flux, means if nodal else u[at:], kinds, levels, nodal, lines)
                for quantity in range(len(lines)):
                    for block in range(len(edges[2]) - 1):
                        total = 0.0
                        for x in range(edges[2][block], edges[2][block + 1]):
                            total += lines[quantity, uint64(x)]
                        blocks[item, quantity, layer, band, block] = total
                lines[:] = 0


@inlined
def _volume_row(
    u: Any, v: Any, rho: Any, start: int, step: int, rises: Any, weight: float, energy: Any, flux: Any
) -> None:
    """Across one axis. A face's energy goes to its two cells in the ratio of their resistivities."""
    (rise_u, rise_v, moving), one = rises, u.dtype.type(1)
    for x in range(len(energy)):
        here, ahead, behind = uint64(start + x), uint64(start + x + step), uint64(start + x - step)
        near, far = uint64(x) * moving, uint64(x) * moving + uint64(1)
        front, back = one / (rho[here] + rho[ahead]), one / (rho[here] + rho[behind])
        out, into = (u[ahead] - u[here] + rise_u[far]) * front, (u[here] - u[behind] + rise_u[near]) * back
        both = (
            out * (v[ahead] - v[here] + rise_v[far]) * front
            + into * (v[here] - v[behind] + rise_v[near]) * back
        )
        energy[uint64(x)] += (weight + weight) * both * rho[here]
        flux[uint64(x)] = weight * (out + into)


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
    start: int,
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
        p, q = _modes(u, start + x, strides[0], strides[1]), _modes(v, start + x, strides[0], strides[1])
        gz, gy, gx = wz * (p[1] + uz), wy * (p[2] + uy), wx * (p[3] + ux)
        slopes = gz * (q[1] + vz) + gy * (q[2] + vy) + gx * (q[3] + vx)
        twists = (wz + wy) * p[4] * q[4] + (wz + wx) * p[5] * q[5] + (wy + wx) * p[6] * q[6]
        last = (wz + wy + wx) * p[7] * q[7]
        energy[uint64(x)] = slopes * real(1 / 16) + twists * real(1 / 48) + last * real(1 / 144)
        flux[uint64(x)] = (gz if load == 0 else gy if load == 1 else gx) * real(1 / 4)
        means[uint64(x)] = p[0] * real(1 / 8)


@inlined
def _add_by_phase(energy: Any, kinds: Any, totals: Any) -> None:
    zero = energy.dtype.type(0)
    if len(totals) > _FEW_PHASES:
        for x in range(len(energy)):
            totals[kinds[x]] += energy[x]
    else:
        for kind in range(len(totals)):  # a choice vectorises, where a look-up does not
            total, code = zero, kinds.dtype.type(kind)
            for x in range(len(energy)):
                value = energy[uint64(x)]
                total += value if kinds[uint64(x)] == code else zero
            totals[kind] += total


@inlined
def _add_lines(energy: Any, flux: Any, u: Any, kinds: Any, levels: Any, scaled: bool, lines: Any) -> None:
    real = energy.dtype.type
    for x in range(len(energy)):
        at = uint64(x)
        k = real(levels[kinds[at]])
        factor, conducts = k if scaled else real(1), real(k > 0)
        lines[0, at] += factor * flux[at]
        lines[1, at] += factor * energy[at] if k > 0 else real(0)
        lines[2, at] += conducts
        lines[3, at] += conducts * u[at]
        lines[4, at] += k
