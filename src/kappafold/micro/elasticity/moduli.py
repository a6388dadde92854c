"""The engineer's moduli of a stiffness, and the bounds that need only the phases' fractions."""

import numpy as np

from kappafold.micro.elasticity.voigt import DIMENSIONS, PAIRS, isotropic, orthotropic

_CARRIED = 1 - 1e-9


def compliance(tensors: np.ndarray, projector: np.ndarray) -> np.ndarray:
    """The inverse of (..., n, n) on the stresses that it carries."""
    rest = np.eye(tensors.shape[-1]) - projector
    size = tensors.max(axis=(-2, -1), keepdims=True)
    return projector @ np.linalg.inv(tensors + rest * np.where(size > 0, size, 1)) @ projector


def is_carried(projector: np.ndarray) -> np.ndarray:
    """(..., n): whether a stress in that row alone is."""
    return projector.diagonal(axis1=-2, axis2=-1) > _CARRIED


def engineering_moduli(tensors: np.ndarray, projector: np.ndarray) -> np.ndarray:
    """(..., n): Young's modulus along each axis, and then each shear modulus."""
    own = compliance(tensors, projector).diagonal(axis1=-2, axis2=-1)
    return np.where(is_carried(projector), 1 / np.where(own == 0, np.inf, own), 0 * own)


def half_widths(value: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The distance to the further bound, or to the only one."""
    return np.fmax(upper - value, value - lower)


def poisson_ratios(tensors: np.ndarray, projector: np.ndarray) -> np.ndarray:
    """(..., d, d): the contraction along the column's axis for a stretch by a stress along the row's."""
    d = DIMENSIONS[tensors.shape[-1]]
    own, carried = compliance(tensors, projector)[..., :d, :d], is_carried(projector)[..., :d]
    defined = carried[..., None] & carried[..., None, :] & ~np.eye(d, dtype=bool)
    return -own / np.where(defined, own.diagonal(axis1=-2, axis2=-1)[..., None], np.nan) + 0.0


def directional_young(tensor: np.ndarray, projector: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Young's modulus along each of the unit vectors (..., d)."""
    rows, columns = np.transpose(PAIRS[directions.shape[-1]])
    stress = directions[..., rows] * directions[..., columns]
    carried = ((stress @ projector) * stress).sum(axis=-1) > _CARRIED * (stress * stress).sum(axis=-1)
    return 1 / np.where(carried, ((stress @ compliance(tensor, projector)) * stress).sum(axis=-1), np.inf)


def isotropic_moduli(tensors: np.ndarray) -> np.ndarray:
    """(..., 2): the bulk and shear moduli of the mean over all directions."""
    d = DIMENSIONS[tensors.shape[-1]]
    diagonal, bulk = tensors.diagonal(axis1=-2, axis2=-1), tensors[..., :d, :d].sum(axis=(-2, -1)) / d**2
    deviatoric = diagonal[..., :d].sum(axis=-1) + 2 * diagonal[..., d:].sum(axis=-1) - d * bulk
    return np.stack([bulk, deviatoric / (d * d + d - 2)], axis=-1)


def reuss_and_voigt(tensors: np.ndarray, fractions: np.ndarray, periodic: bool) -> np.ndarray:
    """(2, batch, n, n): the harmonic and arithmetic means of (phases, n, n) for `fractions` (batch, phases)."""
    kept = periodic or orthotropic(DIMENSIONS[tensors.shape[-1]])
    voigt = np.tensordot(fractions, tensors, 1) * kept
    if not tensors[:, 0, 0].all():
        return np.array([0 * voigt, voigt])
    return np.array([np.linalg.inv(np.tensordot(fractions, np.linalg.inv(tensors), 1) * kept), voigt])


def hashin_shtrikman(tensors: np.ndarray, fractions: np.ndarray) -> np.ndarray | None:
    """(batch, 2, 2): the least and the most bulk and shear modulus of an isotropic mixture of isotropic phases."""
    d, moduli = DIMENSIONS[tensors.shape[-1]], isotropic_moduli(tensors)
    rebuilt = np.tensordot(moduli, [isotropic(1, 0, d), isotropic(0, 1, d)], 1)
    if (np.abs(tensors - rebuilt) > 1e-9 * tensors[:, :1, :1]).any():
        return None
    bounds = np.zeros((len(fractions), 2, 2))
    for end, (bulk, shear) in enumerate((moduli.min(axis=0), moduli.max(axis=0))):
        if shear:
            ratio = (d * d * bulk + 2 * (d + 1) * (d - 2) * shear) / (2 * d * (bulk + 2 * shear))
            weights = fractions[..., None] / (moduli + shear * np.array([2 - 2 / d, ratio]))
            bounds[:, end] = (weights * moduli).sum(axis=1) / weights.sum(axis=1)
    return bounds
