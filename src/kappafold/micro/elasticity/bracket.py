"""From the schemes' energies to the bounds on stiffness and expansion, and the estimate between them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kappafold.micro.brackets import geometric_mean, within
from kappafold.micro.elasticity.moduli import compliance
from kappafold.micro.elasticity.problems import CellProblems, Observer
from kappafold.micro.elasticity.schemes import Elements, SoftenedElements, Stresses

SOFTEN_FROM = 2.0
"""Where upper / lower is larger, the lower bound has missed paths one or two voxels thick, and drags the mean down."""


class _Law(NamedTuple):
    """A scheme's stiffness (batch, n, n), its free strain by the misfits (batch, n), and the energy then stored."""

    tensor: np.ndarray
    strain: np.ndarray
    stored: np.ndarray


def solve_bracket(problems: CellProblems, observers: Sequence[Observer]) -> tuple[np.ndarray, ...]:
    """Run the schemes that the settings and the medium call for.

    Returns:
        In the medium's units, the estimate, lower and upper of the stiffness (3, batch, n, n) and of the misfits'
        strain (3, batch, n), with NaN for a missing bound. Then (batch,), whether the estimate is the softened one.
    """
    bracket, projector = problems.settings.bracket, problems.projector
    voids = bracket and problems.medium.kinds.has_voids
    problems.solve([Elements, SoftenedElements] if voids else [Elements], observers)
    upper, softened = _under_strain(problems, Elements), np.full(len(projector), voids)
    tensors, strains = (np.array([each, np.nan * each, np.nan * each]) for each in upper[:2])
    if bracket:
        tensors[2] = upper.tensor
    if bracket and not voids:
        problems.solve([Stresses])
        lower = _under_stress(problems)
        tensors[:2] = geometric_mean(lower.tensor, upper.tensor), lower.tensor
        strains[:] = _strain_between(tensors[0], lower, upper), *_strain_bounds(lower, upper)
        softened = (upper.tensor > SOFTEN_FROM * lower.tensor).diagonal(axis1=1, axis2=2).any(axis=1)
        if softened.any():
            problems.solve([SoftenedElements])
    if softened.any():
        own = _under_strain(problems, SoftenedElements)
        inside = projector @ within(own.tensor, np.nan_to_num(tensors[1]), upper.tensor) @ projector
        tensors[0, softened], strains[0, softened] = inside[softened], own.strain[softened]
    strains[0] = np.fmin(np.fmax(strains[0], strains[1]), strains[2])
    return (tensors + tensors.swapaxes(2, 3)) / 2, strains, softened


def _under_strain(problems: CellProblems, scheme: type[Elements]) -> _Law:
    energy, projector, medium = problems.energies[scheme], problems.projector, problems.medium
    tensor, stress = projector @ energy[:, :-1, :-1] @ projector, -energy[:, :-1, -1]
    strain = np.einsum("bij,bj->bi", compliance(tensor, projector), stress)
    held = energy[:, -1, -1] - medium.mean(medium.kinds.misfit_energies)
    return _Law(tensor, strain, held - (stress * strain).sum(axis=1))


def _under_stress(problems: CellProblems) -> _Law:
    energy, medium = problems.energies[Stresses], problems.medium
    stored = 2 * medium.mean(medium.kinds.misfit_energies) - energy[:, -1, -1]
    return _Law(np.linalg.inv(energy[:, :-1, :-1]), energy[:, :-1, -1], stored)


def _strain_between(mean: np.ndarray, lower: _Law, upper: _Law) -> np.ndarray:
    """As far from the bounds' as the compliance of their geometric `mean` is, so that Levin's formula holds for it."""
    weights = np.eye(mean.shape[1]) + np.linalg.solve(mean, upper.tensor)
    return upper.strain + np.linalg.solve(weights, (lower.strain - upper.strain)[..., None])[..., 0]


def _strain_bounds(lower: _Law, upper: _Law) -> tuple[np.ndarray, np.ndarray]:
    """The true energy under stress and heat lies between the schemes', which confines each of its mixed terms."""
    gaps = (np.linalg.inv(lower.tensor) - np.linalg.inv(upper.tensor)).diagonal(axis1=1, axis2=2)
    half = np.sqrt(gaps.clip(0) * (upper.stored - lower.stored).clip(0)[:, None]) / 2
    middle = (lower.strain + upper.strain) / 2
    return middle - half, middle + half
