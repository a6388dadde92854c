"""A lower bound for phases whose principal axes are not the grid's, which finite volumes cannot hold.

Any flux without sources gives one: with mean fluxes Q and mean complementary energies C = q_i . K^-1 q_j, the
tensor is at least Q C^-1 Q^T. The flux here is the elements', moved to the faces and freed of its sources by one
volume solve. It varies linearly between a cell's faces, and its energy is integrated exactly.
"""

import numpy as np

from kappafold.micro.conduction.medium import times_cells
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.conduction.volume import Volumes, resistivities
from kappafold.micro.solver.backends import backend_for
from kappafold.micro.solver.grid import differences, pair_sums
from kappafold.micro.solver.krylov import conjugate_gradients
from kappafold.micro.solver.problem import Solution
from kappafold.micro.solver.protocols import Preconditioner
from kappafold.micro.solver.stopping import EnergyMonitor


def dual_bound(
    elements: Scheme, solved: Solution, projector: np.ndarray, tol: float, device: str
) -> Solution:
    """The bound from the element solution `solved`, within the conducting directions `projector` (batch, m, m)."""
    medium = elements.medium
    volumes = Volumes(medium, elements.grid.periodic, backend_for(device, np.float64))
    preconditioner, rho = volumes.preconditioner(), resistivities(medium.tensors)
    diagonal = solved.energy.diagonal(axis1=1, axis2=2)
    # Sources that are left over change the bound by the root of their energy.
    leftovers = (tol / 4) ** 2 * np.maximum(diagonal, 1e-30)
    flows, steps = [], np.zeros(volumes.grid.batch, int)
    for load, u in enumerate(solved.fields):
        faces = _to_faces(volumes, rho, [part.astype(np.float64) for part in elements.cell_flows(u, load)])
        steps += _remove_sources(volumes, preconditioner, faces, leftovers[:, load])
        flows.append(faces)

    cells, loads = tuple(range(1, medium.codes.ndim)), len(flows)
    means, energies = np.zeros((2, volumes.grid.batch, loads, loads))
    for j, right in enumerate(flows):
        centres = [pair_sums(face, axis + 1) / 2 for axis, face in enumerate(right)]
        means[:, :, j] = np.transpose([part.sum(axis=cells) for part in centres[:loads]])
        for axis, drop in enumerate(times_cells(rho, medium.codes, centres)):
            slope = rho[:, axis, axis][medium.codes] * differences(right[axis], axis + 1) / 12
            for i, left in enumerate(flows):
                density = (
                    pair_sums(left[axis], axis + 1) / 2 * drop + differences(left[axis], axis + 1) * slope
                )
                energies[:, i, j] += density.sum(axis=cells)
    means = projector @ means @ projector
    tensor = (
        means
        @ np.linalg.pinv(projector @ energies @ projector, 1e-13, hermitian=True)
        @ means.transpose(0, 2, 1)
    )
    excess = np.where(steps[:, None] > loads, tol / 2 * tensor.diagonal(axis1=1, axis2=2), 0.0)
    return Solution(tensor, excess, 0 * excess, steps, fields=[])


def _to_faces(volumes: Volumes, rho: np.ndarray, flux: list[np.ndarray]) -> list[np.ndarray]:
    """Two cells' fluxes on the face between them, weighted to the poorer conductor, so that none enters a pore."""
    grid, faces = volumes.grid, []
    for axis, part in enumerate(flux):
        drop = np.zeros(grid.padded)
        drop[grid.interior] = rho[:, axis, axis][volumes.medium.codes] * part
        grid.wrap(drop)
        before, behind = volumes.sides(drop, axis)
        faces.append(volumes.backend.get(volumes.axis_conductances(axis)) * (before + behind) / 2)
    return faces


def _remove_sources(
    volumes: Volumes, preconditioner: Preconditioner, faces: list[np.ndarray], leftover: np.ndarray
) -> np.ndarray:
    """Correct `faces` in place by the flux of a potential, and return the steps taken."""
    grid, backend = volumes.grid, volumes.backend
    sources, potential = backend.zeros(volumes.shape), backend.zeros(volumes.shape)
    grid.view(sources)[grid.interior] = backend.put(
        np.sum([differences(f, axis + 1) for axis, f in enumerate(faces)], axis=0)
    )
    monitor = EnergyMonitor(0 * leftover, preconditioner, lambda least: leftover, lambda done: None)
    conjugate_gradients(volumes, preconditioner, potential, sources, monitor, 1e-9 * leftover)
    for axis, face in enumerate(faces):
        face += volumes.face_flows(potential, axis)
    return monitor.step_counts()
