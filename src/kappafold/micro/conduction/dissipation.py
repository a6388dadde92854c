"""Where a solved medium turns its heat over: by phase, for the sensitivities, and by block, for the sampling error.

One compiled pass over a solution gives both. All that follows works on these few sums.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from kappafold.micro.conduction.element import Elements
from kappafold.micro.conduction.energies import add_energies
from kappafold.micro.conduction.medium import Medium, times_cells
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.solver.backends.cpu import spread
from kappafold.micro.solver.grid import Array, Grid
from kappafold.micro.uncertainty.blocks import block_edges, block_sums

FLUX, ENERGY, CONDUCTING, RISE, CONDUCTIVITY = _QUANTITIES = range(5)
"""Along the load: k dT/dx, and q . grad T. Then 1, u and k, each over the cells that conduct."""


class Dissipation:
    """An observer of every scheme's fields. Its sums are in the medium's units, with its axes in their order.

    Attributes:
        by_phase: for each kind of operator, (batch, phases, d, d), each phase's part of the energy.
        by_block: for each axis between plates, (batch, quantities, *blocks), from the last scheme.
        by_interface: for each group of faces with a resistance, (d, d), its part of the last scheme's energy.
    """

    def __init__(self, medium: Medium, last: type[Scheme]) -> None:
        self.medium, self.last = medium, last
        self.by_phase: dict[type[Scheme], np.ndarray] = {}
        self.by_block: dict[int, np.ndarray] = {}
        self.by_interface: dict[int, np.ndarray] = {}

    def __call__(
        self, operator: Scheme, loads: Sequence[int], fields: list[Array], order: tuple[int, ...]
    ) -> None:
        kind, medium, grid = type(operator), operator.medium, operator.grid
        compiled = issubclass(kind, Volumes) or (kind is Elements and medium.scalars is not None)
        if not (compiled or kind is self.last):
            return
        energy = self.by_phase.setdefault(kind, np.zeros((grid.batch, *medium.tensors.shape)))
        with_blocks = kind is self.last and not grid.periodic
        sums = _compiled_sums if compiled else _cell_sums
        for i, j, by_phase, blocks in sums(operator, loads, fields, with_blocks):
            energy[:, :, order[i], order[j]] = energy[:, :, order[j], order[i]] = by_phase
            if with_blocks:
                self.by_block[order[i]] = blocks.transpose(0, 1, *(2 + order.index(a) for a in sorted(order)))
        drops = {load: operator.drops(u, load) for load, u in zip(loads, fields, strict=True)}
        for i, j in product(loads, repeat=2) if medium.faces else ():
            for faces, one, other in zip(medium.faces, drops[i], drops[j], strict=False):
                for group, part in enumerate(np.bincount(faces.groups, one * other / faces.resistances)):
                    self.by_interface.setdefault(group, 0 * medium.unit)[order[i], order[j]] += part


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
    far = rho
    if medium.faces:  # a cell's resistivity towards the next, with the interface between them
        added = [
            each.field(grid, backend.dtype) * float(2 * k)
            for each, k in zip(medium.faces, medium.reference, strict=True)
        ]
        far = tuple(own + more for own, more in zip(rho, (added[0], *added[-2:]), strict=True))
    levels = medium.tensors.trace(axis1=1, axis2=2) / medium.reference.sum()
    material = (rho, far, levels, medium.reference)
    counts = [len(each) - 1 for each in edges]
    for i, j in combinations_with_replacement(loads, 2):
        phases = np.zeros((counts[0], grid.batch, len(medium.tensors)))
        blocks = np.zeros((grid.batch, len(_QUANTITIES) * with_blocks, *counts))
        pair = (hosted[i], hosted[j], rises[i], rises[j], 2 * i if grid.dimensions == 2 else i)
        spread(
            add_energies,
            counts[0],
            codes.size,
            grid.nodal,
            codes,
            strides,
            edges,
            pair,
            material,
            phases,
            blocks,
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
                operator.backend.get(operator.cell_means(fields[0], i)),
            )
            blocks = np.stack(
                [block_sums(each, d) for each in (flows[i][i], energy, k > 0, u * (k > 0), k)], 1
            )
        yield i, j, np.array(by_phase), blocks
