"""Mixed finite volumes, for phases whose principal axes are not the grid's.

Any flux without sources bounds the tensor from below. This one is constant over each face. Inside a cell it is the
lowest Raviart-Thomas field plus an eddy in each plane, which lets it follow a strongly anisotropic tensor. The
unknowns are the faces' temperatures, the multipliers that keep the flux continuous, and their least energy is the
best bound that such fluxes give. Component i of a field lies on each cell's lower face across axis i. A resistance
belongs to the cell before its face.
"""

from functools import cache
from itertools import combinations, product

import numpy as np

from kappafold.micro.conduction.medium import times_cells
from kappafold.micro.conduction.resistive import ResistiveVolumes
from kappafold.micro.conduction.scheme import Scheme, Shared
from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.solver.grid import Array, Grid, along, differences, pair_sums, shared_grid
from kappafold.micro.solver.network import network_stencil
from kappafold.micro.solver.protocols import Preconditioner


class MixedVolumes(Scheme):
    """A network that links each two faces of a cell."""

    def make_grid(self) -> Grid:
        batch, *cells = self.medium.codes.shape
        return shared_grid(batch, tuple(cells), self.plates is None, True, None, len(cells))

    def assemble(self) -> None:
        d, self.gross_energy = self.grid.dimensions, self.mean_energy()
        faces = [(axis, self.grid.step(axis, side)) for axis in range(d) for side in (0, 1)]
        self.stencil = network_stencil(tuple(combinations(faces, 2)))
        self.coefficients = (self.shared.get(self.backend.dtype, self._links),)

    def coordinates(self, axis: int) -> np.ndarray:
        d = self.grid.dimensions
        return self.grid.coordinates(axis) - np.eye(d)[axis].reshape(d, *[1] * d) / 2

    def sweep(self, u: Array, out: Array) -> None:
        super().sweep(u, out)
        self._clear_plates(out)

    def clear(self, u: Array) -> None:
        super().clear(u)
        self._clear_plates(u)

    def preconditioner(self) -> Preconditioner:
        return _ThroughCentres(self)

    def faces(self, u: Array, axis: int) -> Array:
        """The part of a field on the faces across `axis`, the outer two included."""
        grid = self.grid
        index = (slice(1, 1 + count + (other == axis)) for other, count in enumerate(grid.cells))
        return grid.view(u)[(slice(axis, None, grid.dimensions), *index)]

    def load_energy(self, loads: np.ndarray) -> np.ndarray:
        if not self.medium.faces:
            return super().load_energy(loads)
        d, links = self.grid.dimensions, self.backend.get(self.coefficients[0])
        centres = np.kron(np.eye(d), [[-0.5], [0.5]])
        spans = np.array([b - a for a, b in combinations(centres, 2)]) @ loads.T
        sums = links[:, *self.grid.cell_window()].sum(axis=tuple(range(1, d + 2)), dtype=np.float64)
        return (spans.T * sums @ spans)[None]

    def cell_means(self, u: Array, load: int) -> Array:
        self.grid.wrap(self.grid.view(u))
        d = self.grid.dimensions
        sums: Array = sum(pair_sums(self.faces(u, axis), axis + 1) for axis in range(d))
        for faces, drops in zip(self.medium.faces, self.drops(u, load), strict=True):
            sums[0, *faces.cells] -= self.backend.put(drops.astype(self.backend.dtype))
        return sums / (2 * d)

    def cell_flows(self, u: Array, load: int) -> list[np.ndarray]:
        self.grid.wrap(self.grid.view(u))
        rises = [
            self.backend.get(differences(self.faces(u, axis), axis + 1) + (axis == load))
            for axis in range(self.grid.dimensions)
        ]
        for rise, faces, drops in zip(rises, self.medium.faces, self.drops(u, load), strict=False):
            rise[0, *faces.cells] -= drops
        return times_cells(self.medium.tensors, self.medium.codes, rises)

    def drops(self, u: Array, load: int) -> list[np.ndarray]:
        grid, d, drops = self.grid, self.grid.dimensions, []
        grid.wrap(grid.view(u))
        # From a cell's place to each of its faces, and their positions along the load.
        jumps = [
            axis * grid.strides[0] + side * grid.strides[axis + 1] for axis in range(d) for side in (0, 1)
        ]
        ramp = np.kron(np.eye(d)[load], [-0.5, 0.5])[:, None]
        for axis, faces in enumerate(self.medium.faces):
            places, far = faces.places(grid), 2 * axis + 1
            temperatures = self.backend.get(u)[0, np.add.outer(jumps, places)] + ramp
            links = self.backend.get(self.coefficients[0]).reshape(-1, grid.strides[0])
            flows = links[_pair_numbers(d)[far, :, None], places] * (temperatures[far] - temperatures)
            drops.append(faces.resistances * flows.sum(axis=0))
        return drops

    def _clear_plates(self, u: Array) -> None:
        if self.plates is not None:
            faces = self.faces(u, self.plates)
            faces[along(self.plates + 1, 0)] = faces[along(self.plates + 1, -1)] = 0

    def _links(self) -> Array:
        tables, grid = face_links(self.medium.tensors), self.grid
        links = self.backend.zeros((len(tables), grid.batch, *grid.padded[1:]))
        for link, table in enumerate(tables):
            links[link] = self.lookup(table)
        if not self.medium.faces:
            return links
        links = self.backend.get(links)
        for axis, faces in enumerate(self.medium.faces):
            _put_in_series(links.reshape(len(links), -1), 2 * axis + 1, faces.places(grid), faces.resistances)
        grid.wrap(links[:, 0])
        return self.backend.put(links)


@cache
def _pair_numbers(d: int) -> np.ndarray:
    """(2 d, 2 d): the link between each two faces of a cell. The diagonal holds any."""
    numbers = np.zeros((2 * d, 2 * d), int)
    numbers[np.triu_indices(2 * d, 1)] = range(d * (2 * d - 1))
    return numbers + numbers.T


def _put_in_series(links: np.ndarray, face: int, cells: np.ndarray, r: np.ndarray) -> None:
    """Eliminate the temperature on the cell's own side of a resisting face, which turns a star of links into a mesh."""
    pairs = _pair_numbers(2 if len(links) == 6 else 3)
    own, others = links[:, cells].astype(np.float64), np.delete(np.arange(len(pairs)), face)
    through = 1 / (1 + r * own[pairs[face, others]].sum(axis=0))
    for a, b in combinations(others, 2):
        own[pairs[a, b]] += r * through * own[pairs[face, a]] * own[pairs[face, b]]
    own[pairs[face, others]] *= through
    links[:, cells] = own


def face_links(tensors: np.ndarray) -> np.ndarray:
    """(pairs of faces, kinds): conductances between a cell's faces, which are ordered by axis and then by side.

    The faces' differences drive the mean flux through the tensor itself, and their means drive the rest of it.
    """
    d, conducts = tensors.shape[1], tensors[:, 0, 0] > 0
    products, outflows = _flux_modes(d)
    resistances = np.linalg.inv(tensors[conducts]).reshape(-1, d * d) @ products.reshape(d * d, -1)
    rises = np.kron(np.eye(d), [-1, 1])
    matrices = rises.T @ tensors @ rises
    matrices[conducts] += outflows.T @ np.linalg.solve(resistances.reshape(-1, *products.shape[2:]), outflows)
    return -matrices[:, *np.triu_indices(2 * d, 1)].T


@cache
def _flux_modes(d: int) -> tuple[np.ndarray, np.ndarray]:
    """The fluxes in a cell that have no source and no mean: d - 1 saddles and an eddy in each plane.

    Returns the integrals of their components' products, (d, d, modes, modes), and their outflows, (modes, 2 d).
    """
    points, weights = np.polynomial.legendre.leggauss(3)
    x = np.array(list(product(points / 2, repeat=d))).T
    unit = np.eye(d)[:, :, None]
    saddles = np.eye(d)[1:] - np.eye(d)[0]
    eddies = [
        unit[i] * x[j] * (1 - 4 * x[i] ** 2) - unit[j] * x[i] * (1 - 4 * x[j] ** 2)
        for i, j in combinations(range(d), 2)
    ]
    modes = np.array([*(saddles[:, :, None] * x), *eddies])
    volumes = np.prod(list(product(weights / 2, repeat=d)), axis=1)
    outflows = np.vstack([saddles.repeat(2, axis=1) / 2, np.zeros((len(eddies), 2 * d))])
    return np.einsum("aip,bjp,p->ijab", modes, modes, volumes), outflows


class _ThroughCentres:
    """The inverse of the network that links each face to the centres beside it, which plain finite volumes solve.

    The mixed operator lies above that network, as far as the tensors lie above their diagonal parts.
    """

    def __init__(self, mixed: MixedVolumes) -> None:
        medium, self.mixed = mixed.medium, mixed
        self.volumes = (ResistiveVolumes if medium.faces else Volumes)(
            medium.diagonal_part(), mixed.plates, mixed.backend, mixed.shared.get("centres", Shared)
        )
        self.inner = self.volumes.preconditioner()
        # Each face's resistance, and its shares in the centres before and behind it.
        self.shares = [mixed.backend.zeros(mixed.shape) for _ in range(3)]
        self.proven = self.inner.proven
        self.min_eigenvalue = self.inner.min_eigenvalue * (1 if self.proven else medium.diagonal_share)
        for axis in range(mixed.grid.dimensions):
            table = medium.tensors[:, axis, axis]
            table = np.full(len(table), medium.reference[axis]) if self.proven else table
            halves = self.volumes.lookup(2 * table)
            before, behind = self.volumes.sides(halves, axis)
            if medium.faces and not self.proven:
                series = mixed.backend.put(medium.faces[axis].field(self.volumes.grid, mixed.backend.dtype))
                before = before / (1 + before * self.volumes.sides(series.reshape(halves.shape), axis)[0])
            total = before + behind
            resistance = (total > 0) / (total + (total == 0))
            for field, values in zip(self.shares, (1, before, behind), strict=True):
                mixed.faces(field, axis)[...] = values * resistance

    def __call__(self, r: Array, z: Array) -> None:
        mixed, volumes, grid = self.mixed, self.volumes, self.mixed.grid
        grid.wrap(grid.view(r))
        # Whole flat components, shifted by a stride, are several times as fast as windows of them.
        faces, out, resistance, before, behind = (
            each.reshape(grid.batch, grid.dimensions, -1) for each in (r, z, *self.shares)
        )
        cells, centres, sources = (
            mixed.backend.zeros(shape) for shape in (faces[:, 0].shape, *[volumes.shape] * 2)
        )
        view, steps = cells.reshape(grid.batch, *grid.padded[1:]), list(enumerate(grid.strides[1:]))
        for axis, step in steps:
            cells += behind[:, axis] * faces[:, axis]
            cells[:, :-step] += before[:, axis, step:] * faces[:, axis, step:]
        volumes.grid.view(sources)[volumes.grid.interior] = view[grid.cell_window()]
        self.inner(sources, centres)
        volumes.grid.wrap(volumes.grid.view(centres))
        view[:, *map(slice, volumes.grid.padded[1:])] = volumes.grid.view(centres)
        for axis, step in steps:
            out[:, axis] = resistance[:, axis] * faces[:, axis] + behind[:, axis] * cells
            out[:, axis, step:] += before[:, axis, step:] * cells[:, :-step]
        for field in (r, z):
            mixed.clear(field)
