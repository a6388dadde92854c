"""The coarse problem: a network of conductances between the cells' corners, put to the exact solver."""

import math

import numpy as np

from kappafold._core.compiled import kernel
from kappafold.micro.conduction.element import corner_network
from kappafold.micro.conduction.scheme import GridOperator
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import Array, Grid, along, shared_grid
from kappafold.micro.solver.preconditioners.fourier import inverse_laplacian
from kappafold.micro.solver.preconditioners.laplacian import Laplacian
from kappafold.micro.solver.problem import minimise
from kappafold.micro.solver.protocols import Backend, Preconditioner
from kappafold.micro.surrogate.geometry import MASS_COUPLING
from kappafold.micro.surrogate.windows import GOOD, MIXED, Windows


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
        self._fields: dict[int, np.ndarray] = {}
        # A fraction of the error that the network has at this contrast.
        tol = np.maximum(3e-5 * log_contrast**3, 2e-6)[:, None]
        poor, grid = np.exp(-log_contrast), shared_grid(batch, layout.narrow.shape, layout.periodic, True)
        nodes = np.arange(math.prod(grid.padded), dtype=np.uint32).reshape(grid.padded)
        # The flat index of each cell's first corner, and the steps to the others.
        self._origins = nodes[grid.cell_window()].ravel()
        self._steps = (windows.geometry.corners @ grid.strides[1:]).astype(np.uint32)
        links, ramp_energy = self._assemble(grid, factors, poor)

        def solve(plates: int | None) -> None:
            own = shared_grid(batch, grid.cells, grid.periodic, True, plates)
            loads = np.arange(d) if plates is None else np.array([plates])
            operator = _CoarseOperator(own, backend, links_on_device, ramp_energy, poor)
            solved = minimise(operator, np.eye(d)[loads], tol.repeat(len(loads), axis=1))
            self.tensor[:, loads[:, None], loads] = solved.energy / grid.volume
            for load, u in zip(loads.tolist(), solved.fields, strict=True):
                grid.wrap(grid.view(u))
                self._fields[load] = backend.get(u).ravel()

        links_on_device = backend.put(links)
        parallel_map(solve, [None] if layout.periodic else range(d), windows.states.size, backend.device)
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
        origins, ends = self._origins[windows.mixed[part]], self._steps[geometry.links]
        for load, u in self._fields.items():
            slopes = geometry.spans[:, load].astype(np.float32)
            scales = (self._scale[:, load] / math.sqrt(len(narrow))).astype(np.float32)[items]
            roots = np.sqrt(geometry.uniform)
            _drops(u, origins, ends, slopes, roots, scales, *cells, drops[load])
        return drops

    def _assemble(self, grid: Grid, factors: np.ndarray, poor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of `corner_network`, and (batch, d, d) of their energy under uniform gradients."""
        windows, geometry = self.windows, self.windows.geometry
        offsets = corner_network(grid.dimensions)[0]
        links = np.zeros((len(offsets), *grid.padded), np.float32)
        slots = np.array([offsets.index(tuple(span)) for span in geometry.spans.tolist()])
        targets = (slots * links[0].size + self._steps[geometry.links[:, 0]]).astype(np.uint64)
        cells = (windows.states.reshape(grid.batch, -1), windows.layout.narrow.ravel(), windows.turns)
        tables = (geometry.uniform, geometry.turns[2], poor.astype(np.float32), factors)
        totals = _add_links(links.ravel(), self._origins, targets, *cells, *tables)
        if grid.periodic:
            stacked = links.reshape(-1, *grid.padded[1:])
            for axis in range(1, stacked.ndim):
                stacked[along(axis, 1)] += stacked[along(axis, -1)]
            grid.wrap(stacked)
        return links, geometry.spans.T * totals[:, None] @ geometry.spans


class _CoarseOperator(GridOperator):
    """The network as the solver sees it. `poor` (batch,) is the conductivity of the poor phase."""

    def __init__(
        self, grid: Grid, backend: Backend, links: Array, ramp_energy: np.ndarray, poor: np.ndarray
    ) -> None:
        super().__init__(grid, backend)
        self.stencil, self.coefficients = corner_network(grid.dimensions)[1], (links,)
        self._ramp_energy, self.poor = ramp_energy, poor

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        return loads @ self._ramp_energy @ loads.T

    def preconditioner(self) -> Preconditioner:
        laplacian = Laplacian(self.grid, (1.0,) * self.grid.dimensions, MASS_COUPLING)
        return inverse_laplacian(laplacian, self.backend, self.poor)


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
