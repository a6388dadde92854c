"""Finite volumes written in the fluxes through the faces, whose energy is affine in the phases' resistivities.

A load is a mean flux, and the least energy over fluxes without sources is the inverse of the volumes' tensor. The
two ends of each row of faces count half. Fluxes are scaled so that the uniform medium has resistivity 1.
"""

import math

import numpy as np

from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.scheme import Shared
from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.solver.grid import Array, along, differences
from kappafold.micro.solver.protocols import Backend, Preconditioner


class Fluxes:
    """The operator for a medium whose `scalars` are read as resistivities. See `protocols.Operator`."""

    def __init__(self, medium: Medium, plates: int | None, backend: Backend, shared: Shared) -> None:
        assert medium.scalars is not None
        self.medium, self.backend, self.volumes = medium, backend, Volumes(medium, plates, backend, shared)
        grid = self.grid = self.volumes.grid
        self.shapes = [
            (grid.batch, *np.add(grid.cells, grid.step(axis)).tolist()) for axis in range(grid.dimensions)
        ]
        self.bounds = np.cumsum([0] + [math.prod(shape[1:]) for shape in self.shapes]).tolist()
        self.shape, self.resistances = (
            (grid.batch, self.bounds[-1]),
            backend.zeros((grid.batch, self.bounds[-1])),
        )
        # What an end face counts, relative to the sum of the cells beside it, of which a plate has one.
        self.ends = [0.5 if plates is None else float(axis == plates) for axis in range(grid.dimensions)]
        cells = self.volumes.lookup(medium.scalars / 2)
        for axis, faces in enumerate(self.faces(self.resistances)):
            faces += sum(self.volumes.sides(cells, axis))
            _scale_ends(faces, axis, self.ends[axis])

    def faces(self, field: Array) -> list[Array]:
        return [
            field[:, a:b].reshape(shape)
            for a, b, shape in zip(self.bounds, self.bounds[1:], self.shapes, strict=False)
        ]

    def apply(self, u: Array, out: Array) -> None:
        out[...] = u
        out *= self.resistances

    def rhs(self, load: np.ndarray) -> Array:
        b = 1 * self.resistances
        for faces, flux in zip(self.faces(b), load.tolist(), strict=True):
            faces *= -flux
        return b

    def inverse_laplacian(self) -> Preconditioner:
        return _Projection(self, self.volumes.inverse_laplacian())


class _Projection:
    """On to the fluxes with no source and no mean. The rest is dropped from the residual, or round-off would grow."""

    proven = True

    def __init__(self, fluxes: Fluxes, inverse: Preconditioner) -> None:
        self.fluxes, self.inverse, self.min_eigenvalue = fluxes, inverse, inverse.min_eigenvalue
        backend, shape = fluxes.backend, fluxes.volumes.shape
        self.sources, self.potential = backend.zeros(shape), backend.zeros(shape)
        self.roots = np.sqrt(fluxes.medium.reference).tolist()
        self.factors = []  # from a rise in the potential to a flux
        for axis, count in enumerate(fluxes.grid.cells):
            factors = np.full(
                np.r_[1, np.add(1, fluxes.grid.step(axis, count))], self.roots[axis], backend.dtype
            )
            _scale_ends(factors, axis, 2 * fluxes.ends[axis])
            self.factors.append(backend.put(factors))

    def __call__(self, r: Array, z: Array) -> None:
        fluxes, grid, by_layers = self.fluxes, self.fluxes.grid, self.fluxes.backend.by_layers
        residuals, projected, size = fluxes.faces(r), fluxes.faces(z), grid.batch * grid.size
        sources, potential = grid.view(self.sources)[grid.interior], grid.view(self.potential)
        means = [
            own.sum(tuple(range(1, own.ndim)), keepdims=True) / grid.volume if end else 0.0
            for own, end in zip(residuals, fluxes.ends, strict=True)
        ]
        for axis, own in enumerate(residuals):
            _scale_ends(own, axis, 2)

        def diverge(layers: slice) -> None:
            sources[:, layers] = self.roots[0] * differences(
                residuals[0][:, layers.start : layers.stop + 1], 1
            )
            for axis in range(1, grid.dimensions):
                sources[:, layers] += self.roots[axis] * differences(residuals[axis][:, layers], axis + 1)

        def correct(layers: slice) -> None:
            for axis, (own, out) in enumerate(zip(residuals, projected, strict=True)):
                before, behind = fluxes.volumes.sides(potential, axis)
                rise = behind[:, layers] - before[:, layers]
                rise *= self.factors[axis][:, layers] if axis == 0 else self.factors[axis]
                rise -= means[axis]
                own[:, layers] += rise
                out[:, layers] = own[:, layers]

        by_layers(diverge, grid.cells[0], size)
        self.inverse(self.sources, self.potential)
        grid.wrap(potential)
        by_layers(correct, grid.cells[0] + 1, size)
        for axis, own in enumerate(residuals):
            _scale_ends(own, axis, 0.5)


def _scale_ends(faces: Array, axis: int, factor: float) -> None:
    faces[along(axis + 1, slice(None, None, faces.shape[axis + 1] - 1))] *= factor
