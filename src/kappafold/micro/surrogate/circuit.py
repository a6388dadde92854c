"""The coarse problem: a network of conductances between the cells' corners, put to the exact solver."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.conduction.element import corner_network
from kappafold.micro.conduction.scheme import GridOperator
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import along, axis_orders, shared_grid
from kappafold.micro.solver.preconditioners.fourier import inverse_laplacian
from kappafold.micro.solver.preconditioners.laplacian import Laplacian
from kappafold.micro.solver.problem import minimise
from kappafold.micro.solver.protocols import Backend, Preconditioner
from kappafold.micro.surrogate.geometry import MASS_COUPLING, Geometry
from kappafold.micro.surrogate.windows import GOOD, MIXED, Windows


@dataclass(frozen=True)
class _Field:
    """The solution under one load, with the flat index of each cell's first corner and the steps to the others."""

    fluctuation: np.ndarray
    origins: np.ndarray
    corners: np.ndarray


class Circuit:
    """The solved network of a batch.

    A mixed cell's links conduct `factors` (cells, links) times those of a cell of the good phase, and a poor cell's
    exp(-log_contrast) times. `tensor` is (batch, d, d), with off-diagonal terms of 0 between plates.
    """

    def __init__(
        self, windows: Windows, factors: np.ndarray, log_contrast: np.ndarray, backend: Backend
    ) -> None:
        layout, (batch, d) = windows.layout, windows.layout.stretch.shape
        self.windows, self.tensor = windows, np.zeros((batch, d, d))
        self._fields: dict[int, _Field] = {}
        # A fraction of the error that the network has at this contrast.
        tol = np.maximum(3e-5 * log_contrast**3, 2e-6)[:, None].repeat(d if layout.periodic else 1, axis=1)
        orders = axis_orders(layout.narrow.shape, layout.periodic)

        def solve(index: int) -> None:
            operator = _CoarseOperator(windows, factors, np.exp(-log_contrast), orders[index], backend)
            solved, grid = minimise(operator, np.eye(d)[: tol.shape[1]], tol), operator.grid
            loads = np.array(orders[index][: tol.shape[1]])
            self.tensor[:, loads[:, None], loads] = solved.energy / grid.volume
            for load, u in zip(loads, solved.fields, strict=True):
                grid.wrap(grid.view(u))
                self._fields[load] = _Field(
                    backend.get(u).ravel(), operator.origins[windows.mixed], operator.steps
                )

        parallel_map(solve, range(len(orders)), windows.states.size, backend.device)
        # From cells of side 1 back to the image's own lengths and directions.
        self._scale = layout.stretch / np.sqrt(np.abs(layout.stretch.prod(axis=1, keepdims=True)))
        self.tensor *= self._scale[:, :, None] * self._scale[:, None, :]

    def drops(self, part: slice) -> np.ndarray:
        """(d, cells, links): the temperature drop over each link of `part` of the mixed cells, under each load.

        They are scaled so that d tensor[i, j] / d factor = drop_i drop_j, since the energy is stationary.
        """
        windows, geometry = self.windows, self.windows.geometry
        narrow, items = windows.layout.narrow.ravel(), windows.items[part]
        cells = (narrow[windows.mixed[part] - items * len(narrow)], windows.turns[part], geometry.turns[2])
        drops = np.empty((geometry.dimensions, len(items), len(geometry.links)), np.float32)
        for load, field in self._fields.items():
            ends, slopes = field.corners[geometry.links], geometry.spans[:, load].astype(np.float32)
            scales = (self._scale[:, load] / math.sqrt(len(narrow))).astype(np.float32)[items]
            roots = np.sqrt(geometry.uniform)
            _drops(field.fluctuation, field.origins[part], ends, slopes, roots, scales, *cells, drops[load])
        return drops


class _CoarseOperator(GridOperator):
    """The network with its axes in `order`. `poor` (batch,) is the conductivity of the poor phase."""

    def __init__(
        self,
        windows: Windows,
        factors: np.ndarray,
        poor: np.ndarray,
        order: tuple[int, ...],
        backend: Backend,
    ) -> None:
        layout, geometry, self.poor = windows.layout, windows.geometry, poor
        shape = tuple(layout.narrow.shape[axis] for axis in order)
        grid = shared_grid(len(poor), shape, layout.periodic, True, None if layout.periodic else 0)
        super().__init__(grid, backend)
        nodes = np.arange(math.prod(grid.padded), dtype=np.uint32).reshape(grid.padded)[grid.cell_window()]
        self.origins = nodes.transpose(0, *np.argsort(order) + 1).ravel()
        self.steps = (geometry.corners[:, order] @ grid.strides[1:]).astype(np.uint32)
        offsets, self.stencil = corner_network(len(order))
        slots, tails = _slots(geometry, order, offsets)
        links = np.zeros((len(offsets), *grid.padded), np.float32)
        targets = slots * links[0].size + self.steps[tails]
        cells = (windows.states.reshape(grid.batch, -1), layout.narrow.ravel(), windows.turns)
        tables = (geometry.uniform, geometry.turns[2], poor.astype(np.float32), factors)
        totals = _add_links(links.ravel(), self.origins, targets.astype(np.uint64), *cells, *tables)
        self._ramp_energy = geometry.spans[:, order].T * totals[:, None] @ geometry.spans[:, order]
        if grid.periodic:
            stacked = links.reshape(-1, *grid.padded[1:])
            for axis in range(1, stacked.ndim):
                stacked[along(axis, 1)] += stacked[along(axis, -1)]
            grid.wrap(stacked)
        self.coefficients = (backend.put(links),)

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        return loads @ self._ramp_energy @ loads.T

    def preconditioner(self) -> Preconditioner:
        laplacian = Laplacian(self.grid, (1.0,) * self.grid.dimensions, MASS_COUPLING)
        return inverse_laplacian(laplacian, self.backend, self.poor)


@cache
def _slots(
    geometry: Geometry, order: tuple[int, ...], offsets: tuple[tuple[int, ...], ...]
) -> tuple[np.ndarray, np.ndarray]:
    """For each link of a cell, its place among the solver's `offsets` and the corner at which it is stored."""
    slots, tails = [], []
    for (tail, head), span in zip(geometry.links, geometry.spans[:, order], strict=True):
        forward = tuple(span) in offsets
        slots.append(offsets.index(tuple(span if forward else -span)))
        tails.append(tail if forward else head)
    return np.array(slots), np.array(tails)


@kernel
def _add_links(
    links: np.ndarray,
    origins: np.ndarray,
    targets: np.ndarray,
    states: np.ndarray,
    narrow: np.ndarray,
    turns: np.ndarray,
    uniform: np.ndarray,
    turned_links: np.ndarray,
    poor: np.ndarray,
    factors: np.ndarray,
) -> np.ndarray:
    """Add each cell's conductances at `origins[cell] + targets[link]`, and return (batch, links) of their sums."""
    totals, own, mixed = np.zeros((len(states), len(targets))), np.empty(len(targets), np.float32), 0
    for item in range(len(states)):
        for cell in range(len(narrow)):
            state, origin, bits = states[item, cell], origins[item * len(narrow) + cell], narrow[cell]
            pure = np.float32(1) if state == GOOD else poor[item]
            if state == MIXED:
                for link in range(len(own)):
                    own[turned_links[turns[mixed], link]] = factors[mixed, link]
                mixed += 1
            for link in range(len(own)):
                conductance = uniform[bits, link] * (own[link] if state == MIXED else pure)
                links[origin + targets[link]] += conductance
                totals[item, link] += conductance
    return totals


@kernel
def _drops(
    u: np.ndarray,
    origins: np.ndarray,
    ends: np.ndarray,
    slopes: np.ndarray,
    roots: np.ndarray,
    scales: np.ndarray,
    narrow: np.ndarray,
    turns: np.ndarray,
    turned_links: np.ndarray,
    drops: np.ndarray,
) -> None:
    """drops = scale root (slope + u at a link's head - u at its tail), with links in the turned window's order."""
    for n in range(len(origins)):
        for turned in range(len(slopes)):
            link = turned_links[turns[n], turned]
            rise = u[origins[n] + ends[link, 1]] - u[origins[n] + ends[link, 0]] + slopes[link]
            drops[n, turned] = scales[n] * roots[narrow[n], link] * rise
